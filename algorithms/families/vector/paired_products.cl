{#
Paired products (the VNNI layout): each 32-bit lane holds the 16-bit values of two consecutive k
indices, which are bf16 values or widened 8-bit integers. `dot_pairs` accumulates both products.
#}
#define AS_VECTOR(value) __builtin_astype(value, vector)
// Pairs the corresponding lanes of two vectors that were loaded at consecutive k indices.
#define INTERLEAVE(even_k, odd_k) \
    AS_VECTOR(convert_uint{{ width }}(even_k) | convert_uint{{ width }}(odd_k) << 16)
// Pairs the adjacent lanes of two consecutive vectors that were loaded along k.
#define CONCATENATE(low, high) \
    AS_VECTOR(__builtin_shufflevector(low, high, {{ range(pair_lane_count) | join(", ") }}))

{% if flushes_denormals %}
{% include "dot.cl" %}


{% include "families/vector/exponents.cl" %}
{% else %}
typedef short short_pairs __attribute__((ext_vector_type({{ pair_lane_count }})));
typedef int int_pairs __attribute__((ext_vector_type({{ pair_lane_count }})));
#define WIDEN_PAIRS(pairs) __builtin_convertvector(__builtin_astype(pairs, short_pairs), int_pairs)

// Compilers match this pattern to pmaddwd, or with the accumulation to vpdpwssd.
INLINE vector dot_pairs(const vector accumulators, const vector a, const vector b) {
    const int_pairs products = WIDEN_PAIRS(a) * WIDEN_PAIRS(b);
    return accumulators + (products.even + products.odd);
}
{% endif %}
