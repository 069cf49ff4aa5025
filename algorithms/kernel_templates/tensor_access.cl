{# Defines a tensor's size, load and store macros, each over a function that takes the `job`. #}
{% from "numbers.cl" import widen, narrow with context %}
{% from "operations.cl" import define_operation with context %}

{% macro define_tensor(t) %}
{% set name, indices = t.name, t.indices | join(", ") %}
{% set declarations = "const Job *job, index_t " ~ t.indices | join(", index_t ") %}
#define {{ name }}_size(axis) job->sizes.{{ name }}_size##axis
{% for division in t.divisions %}
#define {{ name }}_divide{{ loop.index0 }}(index) ({{ division.format("index") }})
{% endfor %}
{% if t.divisions %}
#define {{ name }}_divide(axis, index) {{ name }}_divide##axis(index)
{% endif %}
INLINE global {{ t.c_type }} *{{ name }}_address({{ declarations }}) {
    return job->{{ name }}_data + ({{ t.addressing.offset }});
}
#define {{ name }}_prefetch({{ indices }}) prefetch_line({{ name }}_address(job, {{ indices }}))
{% for access in t.accesses %}
{{ widen(name ~ "_widen" ~ access.suffix, access.conversion) -}}
{{ narrow(name ~ "_narrow" ~ access.suffix, access.conversion) -}}
{{ define_operation(name ~ "_operation" ~ access.suffix, access.operation) -}}
{% endfor %}
{% if t.is_index %}
#define {{ name }}_load({{ indices }}) ((int)*{{ name }}_address(job, {{ indices }}))
{% elif t.is_loaded %}
INLINE real {{ name }}_load_at({{ declarations }}) {
    return {{ name }}_operation(job, {{ name }}_widen(*{{ name }}_address(job, {{ indices }})));
}
#define {{ name }}_load({{ indices }}) {{ name }}_load_at(job, {{ indices }})
{% endif %}
{% if t.is_stored %}
INLINE void {{ name }}_store_at({{ declarations }}, const real value) {
    *{{ name }}_address(job, {{ indices }}) = {{ name }}_narrow({{ name }}_operation(job, value
        {%- for d in t.auxiliary_names %}, {{ d }}_load({{ indices }}){% endfor %}));
}
#define {{ name }}_store({{ indices }}, value) {{ name }}_store_at(job, {{ indices }}, value)
{% endif %}
{% if t.has_vectors %}
{{ define_vectors(t, declarations, indices) }}
{% endif %}
{% endmacro %}

{#
A vector runs along the last index. Lanes outside that axis are filled, or not stored. The `_inside`
macros omit that test, for a vector that the caller knows to lie within the axis.
#}
{% macro define_vectors(t, declarations, indices) %}
{% set name, last, stored = t.name, t.indices[-1], t.accesses[-1].conversion.stored_c_type %}
{% set is_whole = "__builtin_expect(%s >= 0 && %s + VECTOR_WIDTH <= %s, 1)"
    % (last, last, t.extents[-1]) %}
{% set is_inside = "(uindex_t)(%s + %%d) < (uindex_t)%s" % (last, t.extents[-1]) %}
{% set address = "%s_address(job, %s + %%d)" % (name, indices) %}
{% set stride, is_in_one_run = t.addressing.lane_stride, t.addressing.is_in_one_run %}
typedef {{ stored }} {{ name }}_unaligned __attribute__((aligned(sizeof({{ t.c_type }}))));
{#
A GPU accesses an aligned vector as 32-bit words, and any other lane by lane. If both were vector
accesses, the compiler would merge them into one with the lower alignment.
#}
{% set words = t.word_c_type %}
typedef {{ words }} {{ name }}_aligned
    __attribute__((aligned({{ t.addressing.vector_alignment }})));
{% if t.is_loaded %}
INLINE realv {{ name }}_loadv_inside_at({{ declarations }}) {
    global const {{ t.c_type }} *first = {{ address % 0 }};
    {{ stored }} bits;
{% if is_in_one_run %}
    if (!({{ is_in_one_run }})) {
{% for lane in lanes %}
        bits{{ lane }} = *{{ address % loop.index0 }};
{% endfor %}
    } else
{% endif %}
{% if stride == "1" and not is_gpu %}
    bits = *(global const {{ name }}_unaligned *)first;
{% else %}
{% if stride == "1" %}
    if ({{ last }} % VECTOR_WIDTH == 0)
        bits = as_{{ stored }}(*(global const {{ name }}_aligned *)first);
    else
{% endif %}
    {
{% for lane in lanes %}
        bits{{ lane }} = first[{{ loop.index0 }} * {{ stride }}];
{% endfor %}
    }
{% endif %}
    return {{ name }}_operationv(job, {{ name }}_widenv(bits));
}
INLINE realv {{ name }}_loadv_at({{ declarations }}, const real fill) {
    if ({{ is_whole }}) return {{ name }}_loadv_inside_at(job, {{ indices }});
    {{ stored }} bits = 0;
{% for lane in lanes %}
    if ({{ is_inside % loop.index0 }}) bits{{ lane }} = *{{ address % loop.index0 }};
{% endfor %}
    realv value = {{ name }}_operationv(job, {{ name }}_widenv(bits));
{% for lane in lanes %}
    value{{ lane }} = {{ is_inside % loop.index0 }} ? value{{ lane }} : fill;
{% endfor %}
    return value;
}
#define {{ name }}_loadv_inside({{ indices }}) {{ name }}_loadv_inside_at(job, {{ indices }})
#define {{ name }}_loadv({{ indices }}, fill) {{ name }}_loadv_at(job, {{ indices }}, fill)
{% endif %}
{% if t.is_stored %}
INLINE void {{ name }}_storev_inside_at({{ declarations }}, const realv value) {
    global {{ t.c_type }} *first = {{ address % 0 }};
    const {{ stored }} bits = {{ name }}_narrowv({{ name }}_operationv(job, value
        {%- for d in t.auxiliary_names %}, {{ d }}_loadv_inside({{ indices }}){% endfor %}));
{% if is_in_one_run %}
    if (!({{ is_in_one_run }})) {
{% for lane in lanes %}
        *{{ address % loop.index0 }} = bits{{ lane }};
{% endfor %}
        return;
    }
{% endif %}
{% if stride == "1" and not is_gpu %}
    *(global {{ name }}_unaligned *)first = bits;
{% else %}
{% if stride == "1" %}
    if ({{ last }} % VECTOR_WIDTH == 0) {
        *(global {{ name }}_aligned *)first = as_{{ words }}(bits);
        return;
    }
{% endif %}
{% for lane in lanes %}
    first[{{ loop.index0 }} * {{ stride }}] = bits{{ lane }};
{% endfor %}
{% endif %}
}
INLINE void {{ name }}_storev_at({{ declarations }}, const realv value) {
    if ({{ is_whole }}) {
        {{ name }}_storev_inside_at(job, {{ indices }}, value);
        return;
    }
    const {{ stored }} bits = {{ name }}_narrowv({{ name }}_operationv(job, value
        {%- for d in t.auxiliary_names %}, {{ d }}_loadv({{ indices }}, 0){% endfor %}));
{% for lane in lanes %}
    if ({{ is_inside % loop.index0 }}) *{{ address % loop.index0 }} = bits{{ lane }};
{% endfor %}
}
#define {{ name }}_storev_inside({{ indices }}, value) \
    {{ name }}_storev_inside_at(job, {{ indices }}, value)
#define {{ name }}_storev({{ indices }}, value) {{ name }}_storev_at(job, {{ indices }}, value)
{% endif %}
{% endmacro %}
