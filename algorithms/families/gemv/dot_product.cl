{# The dot-product form: lines of b run along k, and each gives one column of the result. #}
{% if has_joint_lane_sum %}
{% set quad = c_type(c.accumulation, 4) %}
// In each group of four lanes: x0 + x1, x2 + x3, y0 + y1, y2 + y3.
INLINE vector add_pairs(const vector x, const vector y) {
    return __builtin_shufflevector(x, y, {{ even_lanes | join(", ") }})
        + __builtin_shufflevector(x, y, {{ odd_lanes | join(", ") }});
}
INLINE void add_to_totals(acc_t *totals, const vector *streams) {
    const vector of{{ width }} =
        add_pairs(add_pairs(streams[0], streams[1]), add_pairs(streams[2], streams[3]));
{% for full, half in scope.get_halved_widths(width) if half >= 4 %}
    const {{ c_type(c.accumulation, half) }} of{{ half }} = of{{ full }}.lo + of{{ full }}.hi;
{% endfor %}
    *({{ quad }} *)totals += of4;
}
{% else %}
{{ views.define_sum_lanes(width) }}
INLINE void add_to_totals(acc_t *totals, const vector *streams) {
    #pragma unroll
    for (int s = 0; s < STREAMS; s++) totals[s] += sum_lanes(streams[s]);
}
{% endif %}

{# Adds the products of the vector `v` of each line, counted from k. #}
{% macro multiply_vector(v, is_partial=false) %}
{% set offset = v * width %}
{
{% for s in range(streams) %}
{% if is_partial %}
    const vector b{{ s }} = b_load_partial(job, line{{ s }}, k, depth - k);
{% else %}
    const vector b{{ s }} = b_load_vector(job, line{{ s }}, k + {{ offset }});
{% if v in prefetching_vectors %}
    PREFETCH(line{{ s }} + STREAMS * B_STEP_N + k + {{ offset }});
{% endif %}
{% endif %}
{% endfor %}
{% for row in range(rows) %}
    const vector a{{ row }} =
        *(const vector *)((const acc_t *)staged[r + {{ row }}] + k + {{ offset }});
{% for s in range(streams) %}
    accumulators[{{ row }}][{{ v }}][{{ s }}] += a{{ row }} * b{{ s }};
{% endfor %}
{% endfor %}
}
{%- endmacro %}

INLINE void multiply_block(const Job *job, TotalRow *totals, const StagedRow *staged,
                           global const b_t *block, const int row_count, const int columns,
                           const int depth) {
    #pragma unroll 1
    for (int n = 0; n < columns; n += STREAMS) {
        // Streams beyond the last column repeat it. Their totals are not stored.
{% for s in range(streams) %}
        global const b_t *line{{ s }} = block + min(n + {{ s }}, columns - 1) * B_STEP_N;
{% endfor %}
        #pragma unroll 1
        for (int r = 0; r < {{ row_limit }}; r += ROWS) {
            vector accumulators[ROWS][VECTORS][STREAMS] = {0};
            long k = 0;
{% for count in [vectors, 1] | unique %}
            #pragma unroll 1
            for (; k + {{ count * width }} <= depth; k += {{ count * width }}) {
{% for index in range(count) %}
                {{ multiply_vector(index) | indent(16) }}
{% endfor %}
            }
{% endfor %}
            if (k < depth) {{ multiply_vector(0, true) | indent(12) }}
{% for row in range(rows) %}
{% for v in range(1, vectors) %}
{% for s in range(streams) %}
            accumulators[{{ row }}][0][{{ s }}] += accumulators[{{ row }}][{{ v }}][{{ s }}];
{% endfor %}
{% endfor %}
            add_to_totals((acc_t *)totals[r + {{ row }}] + n, accumulators[{{ row }}][0]);
{% endfor %}
        }
    }
}
