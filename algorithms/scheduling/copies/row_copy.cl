{# Copies a to e bit for bit. Each work-item copies one vector of one of the M rows of length N. #}
{% extends "kernel.cl" %}
{% import "views.cl" as views with context %}
{% from "numbers.cl" import lanes, lane %}

{% block views %}
{{ views.place("a", "mn") }}
{{ views.place("out", "mn") }}
typedef {{ c_type(c.e.data_type) }}{{ lanes(width) }} vector;
{% endblock %}

{% block body %}
    const index_t work_item = get_global_id(0);
{% if is_column_major %}
    // Consecutive work-items take consecutive rows, which are adjacent in the source.
    const index_t vector_index = {{ scope.format_quotient("work_item", "m", c.extent("m")) }};
    const index_t m = work_item - vector_index * M;
    if (vector_index >= {{ vectors_per_row }}) return;
{% else %}
    const index_t m = (uindex_t)work_item / {{ vectors_per_row }};
    const index_t vector_index = work_item - m * {{ vectors_per_row }};
    if (m >= M) return;
{% endif %}
    const index_t n = vector_index * {{ width }};
    const a_place source = a_add(a_m(job, m), a_n(job, n));
    vector bits;
{% for i in range(width) %}
    {{ lane("bits", i, width) }} = n + {{ i }} < N ? job->a[a_along_n(job, source, {{ i }}).at] : 0;
{% endfor %}
    const out_place destination = out_add(out_m(job, m), out_n(job, n));
    *(global vector *)(job->e + destination.at) = bits;
{% endblock %}
