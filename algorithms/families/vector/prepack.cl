{#
Packs all of b into the panels that the microkernel streams. One work-item packs one panel: a
row of NR lanes for each K_PER_LANE indices of k, and then a summary row of two ints:

  0  whether every value is finite, so that the microkernel may skip padding
  1  the minimum biased exponent of the non-zero bf16 values; see exponents.cl

Columns past N repeat the last one. The variables are the fields of `PrepackParameters`.
#}
{% extends "kernel.cl" %}

{% block functions %}
{% if k_per_lane > 1 and not c.accumulation.is_integer %}
// The biased exponent, or the largest one for zero.
INLINE int get_exponent(const float value) {
    const uint magnitude = as_uint(value) << 1;
    return magnitude ? magnitude >> 24 : 0xFF;
}
{% endif %}
{% endblock %}

{% block body %}
#define NR {{ columns }}
#define K_PER_LANE {{ k_per_lane }}
    const index_t panel_count = (N + NR - 1) / NR, n0 = get_group_id(0) % panel_count * NR;
    const b_place origin = b_g(job, get_group_id(0) / panel_count);
    b_place columns[NR];
    for (int n = 0; n < NR; n++) columns[n] = b_n(job, min(n0 + n, (index_t)N - 1));

    global acc_t *row = job->e + (long)get_group_id(0) * {{ panel_rows }} * NR;
    acc_t zero_products[NR] = {0};
    int min_exponent = 0xFF;
    for (index_t k = 0; k < K; k += K_PER_LANE, row += NR) {
        const b_place line = b_add(origin, b_k(job, k));
{% for i in range(1, k_per_lane) %}
        const b_place line{{ i }} = b_add(origin, b_k(job, min(k + {{ i }}, (index_t)K - 1)));
{% endfor %}
        acc_t lanes[NR];
        #pragma unroll
        for (int n = 0; n < NR; n++) {
            const acc_t value = b_read(job, b_add(line, columns[n]));
{% if k_per_lane == 1 %}
            lanes[n] = value;
            zero_products[n] += 0 * value;
{% else %}
{% for i in range(1, k_per_lane) %}
            const acc_t value{{ i }} = k + {{ i }} < K ? b_read(job, b_add(line{{ i }}, columns[n])) : 0;
{% endfor %}
{% if k_per_lane == 4 %}
            lanes[n] = as_int((uchar4)((uchar)value, (uchar)value1, (uchar)value2, (uchar)value3));
{% elif c.accumulation.is_integer %}
            lanes[n] = (ushort)value | (uint)value1 << 16;
{% else %}
            lanes[n] = as_float(as_uint(value) >> 16 | as_uint(value1));
            zero_products[n] += 0 * value + 0 * value1;
            min_exponent = min(min_exponent, min(get_exponent(value), get_exponent(value1)));
{% endif %}
{% endif %}
        }
        #pragma unroll
        for (int n = 0; n < NR; n++) row[n] = lanes[n];
    }
    int is_finite = true;
    for (int n = 0; n < NR; n++) is_finite &= zero_products[n] == 0;
    ((global int *)row)[0] = is_finite;
    ((global int *)row)[1] = min_exponent;
{% endblock %}
