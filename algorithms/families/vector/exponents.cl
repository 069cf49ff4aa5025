{#
vdpbf16ps flushes denormal inputs and results to zero. The macrokernel therefore keeps its result
only if the minimum exponents of a and b rule those out, and otherwise multiplies in fp32.
#}
// The bf16 values of the even and the odd k indices, as fp32.
#define WIDEN_EVEN(pairs) as_float16(as_uint16(pairs) << 16)
#define WIDEN_ODD(pairs) as_float16(as_uint16(pairs) & 0xFFFF0000u)

typedef vector unaligned_vector __attribute__((aligned(2)));

// The high byte of each lane is a lower bound on the biased exponents of its non-zero values.
typedef ushort MinExponents __attribute__((ext_vector_type(32)));
#define INITIAL_MIN_EXPONENTS ((MinExponents)0xFFFF)

INLINE MinExponents update_min_exponents(const MinExponents min_exponents, const vector pairs) {
    // Doubling drops the sign, and subtracting 1 wraps a zero round to the maximum.
    const MinExponents bits = __builtin_astype(pairs, MinExponents);
    const MinExponents magnitudes = bits + bits + (MinExponents)0xFFFF;
    return magnitudes < min_exponents ? magnitudes : min_exponents;
}

INLINE int reduce_min_exponents(const MinExponents min_exponents) {
    const ushort16 min16 = min(min_exponents.lo, min_exponents.hi);
    const ushort8 min8 = min(min16.lo, min16.hi);
    const ushort4 min4 = min(min8.lo, min8.hi);
    return min(min(min4.x, min4.y), min(min4.z, min4.w)) >> 8;
}

#define EXPONENT_BIAS 127
#define BF16_FRACTION_BITS 7
#define MIN_NORMAL_EXPONENT (-126)
#define NO_SAFE_EXPONENT 256

// The minimum biased exponent of a for which every product with b is a multiple of 2^-126, so that
// no sum of products is denormal. There is none if b may hold a denormal number.
INLINE int get_min_safe_exponent(const int min_b_exponent) {
    if (min_b_exponent)
        return max(2 * (EXPONENT_BIAS + BF16_FRACTION_BITS) + MIN_NORMAL_EXPONENT
                   - min_b_exponent, 1);
    return NO_SAFE_EXPONENT;
}
{% for macrokernel in macrokernels %}
{% set address_space = "global " if macrokernel.is_indirect else "" %}

// Updates min_exponents with lane_count lanes of a row of a, and reads nothing beyond them.
INLINE MinExponents scan_{{ macrokernel.name }}_row(
        MinExponents min_exponents, {{ address_space }}const lane_t *row, const int lane_count) {
    {{ address_space }}const ushort *values = ({{ address_space }}const ushort *)row;
    int k = 0;
    #pragma unroll 1
    for (; k + 16 <= lane_count; k += 16)
        min_exponents = update_min_exponents(
            min_exponents, *({{ address_space }}const unaligned_vector *)(row + k));
    if (k < lane_count && lane_count >= 8)  // Two overlapping half vectors cover the remainder.
        return update_min_exponents(min_exponents, CONCATENATE(
            vload16(0, values + 2 * min(k, lane_count - 8)),
            vload16(0, values + 2 * (lane_count - 8))));
    #pragma unroll 1
    for (; k < lane_count; k++)
        min_exponents = update_min_exponents(min_exponents, (vector)(row[k]));
    return min_exponents;
}
{% endfor %}
