{#
Four-way products (VNNI): each 32-bit lane holds the bytes of four consecutive k indices. One operand
of the instruction is unsigned. If both are int8, a is packed as a + 128, and the accumulators start
at -128 times the sum of b.
#}
#define AS_VECTOR(value) __builtin_astype(value, vector)
// Joins the corresponding lanes of four vectors that were loaded at consecutive k indices.
#define INTERLEAVE(k0, k1, k2, k3) \
    AS_VECTOR(convert_uint16(k0) | convert_uint16(k1) << 8 | convert_uint16(k2) << 16 \
              | convert_uint16(k3) << 24)
// Joins the adjacent lanes of four consecutive vectors that were loaded along k.
#define CONCATENATE(v0, v1, v2, v3) \
    (vector)(as_int4(v0), as_int4(v1), as_int4(v2), as_int4(v3))

{% include "byte_dot.cl" %}


{% if has_unsigned_b %}
#define dot_lanes(accumulators, a, b) dot_bytes(accumulators, b, a)
{% else %}
#define dot_lanes dot_bytes
{% endif %}
{% if offsets_a %}
#define A_OFFSET as_int16((uint16)0x80808080u)

static void compute_offset_products(B_SPACE const vector *b_panels, const index_t panel_vectors,
                                    const int columns, const int depth, vector *products) {
    for (int panel = 0; panel * NR < columns; panel++, b_panels += panel_vectors) {
        vector totals[NR_VECTORS] = {0};
        for (int k = 0; k * K_PER_LANE < depth; k++)
            #pragma unroll
            for (int v = 0; v < NR_VECTORS; v++)
                totals[v] = dot_bytes(totals[v], A_OFFSET, b_panels[k * NR_VECTORS + v]);
        #pragma unroll
        for (int v = 0; v < NR_VECTORS; v++)
            products[panel * NR_VECTORS + v] = as_int16(-as_uint16(totals[v]));
    }
}
{% endif %}
