{# The two epilogues of portable.cl. Both expand in its kernel's body and use its variables. #}
{% from "numbers.cl" import lanes %}

{# Each work-item stores its own accumulators, `width` at a time. #}
{% macro store_directly(width) %}
    UNROLL for (int i = 0; i < ACCUMULATORS_M; i++)
    UNROLL for (int j = 0; j < ACCUMULATORS_N; j += {{ width }})
        store_guarded(job, origin,
            first_m + (index_t)m + i / FRAGMENT_M * STRIDE_M + i % FRAGMENT_M,
            first_n + (index_t)n + j / FRAGMENT_N * STRIDE_N + j % FRAGMENT_N,
            ({{ c_type(c.accumulation) }}{{ lanes(width) }})(
{%- for index in range(width) %}
accumulators[i][j + {{ index }}]{{ ", " if not loop.last }}
{%- endfor %}));
{% endmacro %}

{# Stores in the `ShufflePasses` `shuffle`, which also reduce the accumulators of `k_waves`. #}
{% macro store_shuffled(shuffle, k_waves, width) %}
{% set m, n = shuffle.m, shuffle.n %}
    // Each pass moves {{ m.pass_length }} x {{ n.pass_length }} outputs through local memory.
    const uint slice_m = item / {{ n.thread_count }} * {{ m.slice_length }},
               slice_n = item % {{ n.thread_count }} * {{ n.slice_length }};
    for (int pass = 0; pass < {{ shuffle.pass_count }}; pass++) {
        const int pass_m = pass / {{ n.pass_count }}, pass_n = pass % {{ n.pass_count }};
{% for k_wave in range(k_waves) %}
        barrier(CLK_LOCAL_MEM_FENCE);
        // Predicating every accumulator keeps the indices constant, and the array in registers.
        UNROLL for (int i = 0; i < ACCUMULATORS_M; i++)
        UNROLL for (int j = 0; j < ACCUMULATORS_N; j++) {
            const uint row =
                m + i % {{ m.accumulator_count }} / FRAGMENT_M * STRIDE_M + i % FRAGMENT_M;
            const uint column =
                n + j % {{ n.accumulator_count }} / FRAGMENT_N * STRIDE_N + j % FRAGMENT_N;
            if (k_wave == {{ k_wave }} && i / {{ m.accumulator_count }} == pass_m
                && j / {{ n.accumulator_count }} == pass_n)
                memory[row * {{ n.pass_length }} + column]
                    {{ "=" if loop.first else "+=" }} accumulators[i][j];
        }
{% endfor %}
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < {{ shuffle.thread_count }})
            for (uint i = slice_m; i < slice_m + {{ m.slice_length }}; i++)
            for (uint j = slice_n; j < slice_n + {{ n.slice_length }}; j += {{ width }})
                store_guarded(job, origin,
                    first_m + pass_m * {{ m.pass_length }} + (index_t)i,
                    first_n + pass_n * {{ n.pass_length }} + (index_t)j,
{% if width > 1 %}
                    vload{{ width }}(0, memory + i * {{ n.pass_length }} + j));
{% else %}
                    memory[i * {{ n.pass_length }} + j]);
{% endif %}
    }
{% endmacro %}
