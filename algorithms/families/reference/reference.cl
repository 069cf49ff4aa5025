{# The naive kernel. Its variables are the fields of `ReferenceParameters`. #}
{% extends "kernel.cl" %}
{% block body %}
    const size_t part = get_group_id(0) % PARTS;
    const size_t output = get_group_id(0) / PARTS * get_local_size(0) + get_local_id(0);
    const index_t n = output % N, m = output / N % M, g = output / N / M;
    if (g >= G) return;

    const a_place row = a_add(a_g(job, g), a_m(job, m));
    const b_place column = b_add(b_g(job, g), b_n(job, n));
    acc_t sum = 0;
    for (index_t k = K_BEGIN(part); k < K_END(part);) {
        const index_t block_end = min(k + {{ block_length }}, (index_t)K_END(part));
        acc_t block_sum = 0;
        for (; k < block_end; k++)
            block_sum += a_read(job, a_add(row, a_k(job, k)))
                * b_read(job, b_add(column, b_k(job, k)));
        sum += block_sum;
    }

    const out_place origin = out_add(out_g(job, g), out_part(job, part));
    store(job, out_add(origin, out_add(out_m(job, m), out_n(job, n))), sum);
{% endblock %}
