{# Split-K's reduction. The partial results are operand a, and K counts the parts.
   The variables are the fields of ReductionParameters. #}
{% extends "kernel.cl" %}
{% import "epilogue.cl" as epilogue with context %}
{% import "numbers.cl" as numbers %}
{% import "views.cl" as views with context %}
{% block views %}
{% if multiword %}
{{ views.place("out", "gmn") }}
{{ epilogue.store(1) }}
{% include "multiword.cl" %}
{% else %}
{{ super() -}}
{% endif %}
{% endblock %}
{% block functions %}
typedef {{ c_type(c.accumulation, width) }} vector;
{% if width > 1 %}
{{ epilogue.store(width, order[0], aligned=true) }}
{% endif %}
{% endblock %}
{% block body %}
{% set first, second, third = order %}
{% if vectors_per_thread > 1 %}
    const index_t outputs = (index_t)G * M * N, begin = get_global_id(0) * {{ outputs_per_thread }};
    for (index_t output = begin; output < min(begin + {{ outputs_per_thread }}, outputs);
            output += {{ width }}) {
{% else %}
    const index_t outputs = (index_t)G * M * N, output = get_global_id(0) * {{ width }};
{% endif %}
    const index_t row = {{ scope.format_quotient("output", first, c.extent(first)) }};
    const index_t {{ third }} = {{ scope.format_quotient("row", second, c.extent(second)) }};
    const index_t {{ first }} = output - row * {{ first | upper }},
        {{ second }} = row - {{ third }} * {{ second | upper }};
    const out_place place = out_add(out_g(job, g), out_add(out_m(job, m), out_n(job, n)));
{% for i in range(width) %}
    const bool is_valid{{ i }} =
        output < outputs && out_inside(job, out_along_{{ first }}(job, place, {{ i }}));
{% endfor %}

    const int slice = get_local_id(1);
    vector sum = 0;
    if ({% for i in range(width) %}is_valid{{ i }}{{ " | " if not loop.last }}{% endfor %}) {
{% if multiword %}
        sum = add_partial_sums(job, output, outputs);
{% elif is_compensated %}
        // Kahan summation. The error of an infinite sum is NaN, and must not propagate.
        vector error = 0;
        #pragma unroll 8
        for (index_t part = 0; part < K; part++) {
            const vector term = *(global const vector *)(job->a + part * outputs + output) + error;
            const vector previous = sum;
            sum += term;
            error = term - (sum - previous);
            error = isfinite(error) ? error : 0;
        }
{% else %}
        #pragma unroll 8
        for (index_t part = slice; part < K; part += {{ slice_count }})
            sum += *(global const vector *)(job->a + part * outputs + output);
{% endif %}
    }
{% if slice_count > 1 %}
    local vector slice_totals[{{ slice_count }}][{{ thread_count }}];
    slice_totals[slice][get_local_id(0)] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice) return;
    for (int other = 1; other < {{ slice_count }}; other++)
        sum += slice_totals[other][get_local_id(0)];
{% endif %}
{% if c.e.windows %}
{% for i in range(width) %}
    if (is_valid{{ i }})
        store(job, out_along_{{ first }}(job, place, {{ i }}),
              {{ numbers.lane("sum", i, width) }});
{% endfor %}
{% else %}
    if (is_valid0) store{{ numbers.lanes(width) }}(job, place, sum);
{% endif %}
{% if vectors_per_thread > 1 %}
    }
{% endif %}
{% endblock %}
