{% from "numbers.cl" import lanes, widen with context %}
{% from "operations.cl" import define_operation with context %}

{#
A place is an address (`at`) with its window coordinates; "out" also has an address for each
auxiliary tensor. An element's place is the sum of one offset from each dimension, so an engine can
compute the offsets separately and reuse them:

  a_add(a_add(a_g(job, g), a_m(job, m)), a_k(job, k))

  a_inside(job, place)      false where the view holds padding, which reads as zero
  a_along_k(job, place, i)  the place advanced by i along the fastest axis of k
  out_part(job, part)       the offset of a split-K part

Indices must be within their extents: engines guard the edges of M, N and K themselves.
#}
{% macro place(name, dimensions) %}
{% set fields, type = scope.forms(name), name ~ "_place" %}
typedef struct { index_t {{ fields | join(", ") }}; } {{ type }};

INLINE {{ type }} {{ name }}_add(const {{ type }} p, const {{ type }} q) {
    return ({{ type }}){
        {%- for field in fields %}p.{{ field }} + q.{{ field }}{{ ", " if not loop.last }}
        {%- endfor %}};
}
{% for dimension in dimensions %}
INLINE {{ type }} {{ name }}_{{ dimension }}(const Job *job, const index_t index) {
{% for constant, value in scope.decompose_index(name, dimension, "index").items() %}
    const index_t {{ constant }} = {{ value }};
{% endfor %}
    return ({{ type }}){ {{- scope.format_offsets(name, dimension) | join(", ") -}} };
}
{{ define_move_along(name, dimension, scope.get_fastest_axis(dimension).name) -}}
{% endfor %}
{% if name == "out" %}
INLINE out_place out_part(const Job *job, const index_t part) {
    return (out_place){part * {{ scope.format_step("out", "at", "part") }}};
}
{% endif %}
INLINE bool {{ name }}_inside(const Job *job, const {{ type }} p) {
    return {% for limit in scope.format_window_limits(name) -%}
        ((uindex_t)p.w{{ loop.index0 }} < (uindex_t){{ limit }}){{ " & " if not loop.last }}
    {%- else %}true{% endfor %};
}
{% endmacro %}

{# Defines `name`_along_`label`, which advances a place along one axis. #}
{% macro define_move_along(name, label, axis) %}
{% set type = name ~ "_place" %}
INLINE {{ type }} {{ name }}_along_{{ label }}(const Job *job, const {{ type }} p,
        const index_t i) {
    return ({{ type }}){
        {%- for field in scope.forms(name) -%}
        p.{{ field }} + i * {{ scope.format_step(name, field, axis) }}{{ ", " if not loop.last }}
        {%- endfor %}};
}
{% endmacro %}

{# Reads `width` stored elements at a pointer. A GPU vectorises only an aligned access. #}
{% macro fetch(stored, pointer, width, aligned) %}
{% if width == 1 %}*({{ pointer }})
{%- elif aligned %}*(global const {{ stored }}{{ width }} *)({{ pointer }})
{%- else %}vload{{ width }}(0, {{ pointer }}){% endif %}
{% endmacro %}

{#
Defines, for the operand "a" or "b" (the names have no suffix when the width is 1):

  a_value4(job, bits)  stored elements as acc_t, with the operand's operation applied
  a_load4(job, at)     the same, for consecutive elements in memory
  a_read(job, place)   one element, or zero for padding
#}
{% macro load(name, width, aligned=false) %}
{% set view, conversion = scope.operands[name], scope.get_conversion(name, width) %}
{% set w, real = conversion.suffix, conversion.value_c_type %}
{{ widen(name ~ "_widen" ~ w, conversion) -}}
{{ define_operation(name ~ "_operation" ~ w, scope.get_operation_code(name, width)) -}}
INLINE {{ real }} {{ name }}_value{{ w }}(const Job *job,
        const {{ conversion.stored_c_type }} bits) {
    return {{ name }}_operation{{ w }}(job, {{ name }}_widen{{ w }}(bits))
        {%- if view.limb %} >> {{ view.limb.shift }} & {{ view.limb.mask }}L{% endif %};
}
INLINE {{ real }} {{ name }}_load{{ w }}(const Job *job, const index_t at) {
    return {{ name }}_value{{ w }}(job, {{
        fetch(c_type(view.data_type), "job->%s + at" % name, width, aligned) }});
}
{% if width == 1 %}
INLINE acc_t {{ name }}_read(const Job *job, const {{ name }}_place p) {
    return {{ name }}_inside(job, p) ? {{ name }}_load(job, p.at) : 0;
}
{% endif %}
{% endmacro %}

{# For CPUs, whose runtimes compile OpenCL's own `prefetch` to nothing. Any address is valid. #}
{% macro define_prefetch() %}
#define PER_LINE(tensor) (64 / (int)sizeof(tensor##_t))
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
{% endmacro %}

{% macro define_partition_start() %}
// The first of `count` items that belongs to one of `partition_count` balanced partitions.
INLINE index_t partition_start(const index_t count, const uint partition,
        const uint partition_count) {
    const uindex_t min_size = (uindex_t)count / partition_count;
    return min_size * partition + min((uindex_t)partition, count - min_size * partition_count);
}
{% endmacro %}

{# Defines `sum_lanes`, the sum of a vector's lanes. #}
{% macro define_sum_lanes(width) %}
INLINE acc_t sum_lanes(const vector of{{ width }}) {
{% for full, half in scope.get_halved_widths(width) %}
    const {{ c_type(c.accumulation, half) }} of{{ half }} = of{{ full }}.lo + of{{ full }}.hi;
{% endfor %}
    return of1;
}
{% endmacro %}
