{# The AXPY form: lines of b run along n, and each is scaled by one element of a row of a. #}

{# Adds `stream_count` lines, from index k, to `vector_count` vectors of totals, from column n. #}
{% macro multiply_step(stream_count, vector_count, is_partial=false) %}
for (int r = 0; r < {{ row_limit }}; r += ROWS) {
    vector accumulators[ROWS][{{ vector_count }}];
{% for s in range(stream_count) %}
    {
        global const b_t *line = first_line + {{ s }} * B_STEP_K;
{% for v in range(vector_count) %}
{% if is_partial %}
        const vector b0 = b_load_partial(job, line, n, columns - n);
{% else %}
        const vector b{{ v }} = b_load_vector(job, line, n + {{ v * width }});
{% if v in prefetching_vectors %}
        PREFETCH(line + STREAMS * B_STEP_K + n + {{ v * width }});
{% endif %}
{% endif %}
{% endfor %}
{% for row in range(rows) %}
        const acc_t a{{ row }} = ((const acc_t *)staged[r + {{ row }}])[k + {{ s }}];
{% for v in range(vector_count) %}
        accumulators[{{ row }}][{{ v }}] {{ "+=" if s else "=" }} a{{ row }} * b{{ v }};
{% endfor %}
{% endfor %}
    }
{% endfor %}
{% for row in range(rows) %}
{% for v in range(vector_count) %}
    totals[r + {{ row }}][(ulong)n / WIDTH + {{ v }}] += accumulators[{{ row }}][{{ v }}];
{% endfor %}
{% endfor %}
}
{%- endmacro %}

{% macro multiply_lines(stream_count, vector_count) %}
global const b_t *first_line = block + k * B_STEP_K;
long n = 0;
{% for count in [vector_count, 1] | unique %}
#pragma unroll 1
for (; n + {{ count * width }} <= columns; n += {{ count * width }})
    {{ multiply_step(stream_count, count) | indent(4) }}
{% endfor %}
if (n < columns)
    {{ multiply_step(stream_count, 1, true) | indent(4) }}
{%- endmacro %}

INLINE void multiply_block(const Job *job, TotalRow *totals, const StagedRow *staged,
                           global const b_t *block, const int row_count, const int columns,
                           const int depth) {
    long k = 0;
    #pragma unroll 1
    for (; k + STREAMS <= depth; k += STREAMS) {
        {{ multiply_lines(streams, vectors) | indent(8) }}
    }
    #pragma unroll 1
    for (; k < depth; k++) {
        {{ multiply_lines(1, 1) | indent(8) }}
    }
}
