{% from "numbers.cl" import lanes, lane, widen, narrow with context %}
{% from "operations.cl" import define_operation with context %}
{% from "views.cl" import fetch with context %}

{#
Defines the epilogue (the names have no suffix when the width is 1):

  finish4(job, place, accumulators)  reads the auxiliary tensors, applies the operation and rounds
  store4(job, place, accumulators)   also writes the result

The lanes run along the fastest axis of `dimension`, and must all lie within it. Any strides are
valid: each tensor gets the widest access that it allows. A caller that sets `aligned` guarantees
that the first lane's index is a multiple of the width.
#}
{% macro store(width, dimension="n", aligned=false) %}
{% set w, accesses = lanes(width), scope.get_epilogue_accesses(width, dimension, aligned) %}
{% set output = accesses[-1] %}
{% set stored = output.conversion.stored_c_type %}
{% for auxiliary in accesses[:-1] %}
{{ widen(auxiliary.name ~ "_widen" ~ w, auxiliary.conversion) -}}
{% endfor %}
{{ define_operation("e_operation" ~ w, scope.get_operation_code("e", width)) -}}
{{ narrow("e_narrow" ~ w, output.conversion) -}}
{{ define_finish("finish" ~ w, width, dimension, aligned) -}}
INLINE void store{{ w }}(const Job *job, const out_place p,
        const {{ c_type(c.accumulation, width) }} accumulators) {
    const {{ stored }} result = finish{{ w }}(job, p, accumulators);
{% if width == 1 %}
    job->e[p.at] = result;
{% elif output.is_aligned %}
    *(global {{ stored }} *)(job->e + p.at) = result;
{% elif output.is_contiguous %}
    vstore{{ width }}(result, 0, job->e + p.at);
{% else %}
{% for i in range(width) %}
    job->e[out_along_{{ dimension }}(job, p, {{ i }}).at] = {{ lane("result", i, width) }};
{% endfor %}
{% endif %}
}
{% endmacro %}

{# The auxiliary tensor with the index `given` is not read, but passed as a last argument. #}
{% macro define_finish(name, width, dimension, aligned, given=none) %}
{% set w, auxiliaries = lanes(width), scope.get_epilogue_accesses(width, dimension, aligned)[:-1] %}
INLINE {{ c_type(c.e.data_type, width) }} {{ name }}(const Job *job, const out_place p,
        const {{ c_type(c.accumulation, width) }} accumulators
        {%- if given is not none %}, const {{ c_type(c.ds[given].data_type, width) }} d{{ given }}
        {%- endif %}) {
{% for auxiliary in auxiliaries %}
{% set d, conversion = auxiliary.name, auxiliary.conversion %}
{% if loop.index0 == given %}
{% elif auxiliary.is_contiguous %}
    const {{ conversion.stored_c_type }} {{ d }} = {{ fetch(
        c_type(conversion.data_type), "job->%s + p.%s" % (d, d), width, auxiliary.is_aligned) }};
{% else %}
    const {{ conversion.stored_c_type }} {{ d }} = ({{ conversion.stored_c_type }})(
{% for i in range(width) %}
        job->{{ d }}[out_along_{{ dimension }}(job, p, {{ i }}).{{ d }}]{{ "," if not loop.last }}
{% endfor %}
    );
{% endif %}
{% endfor %}
{% if scope.rounds_accumulators_to_odd %}
    // Values of more than 24 bits are rounded to odd, so that only the conversion to bf16 rounds.
    const int{{ w }} odd = abs(accumulators) < (1u << 24) ? accumulators
        : (accumulators | (((accumulators & 0xFF) + 0xFF) & 0x100)) & ~0xFF;
{% endif %}
    return e_narrow{{ w }}(e_operation{{ w }}(job, convert_{{ c_type(scope.epilogue_type, width) }}(
        {{- "odd" if scope.rounds_accumulators_to_odd else "accumulators" }})
        {%- for d in auxiliaries %}, {{ d.name }}_widen{{ w }}({{ d.name }}){% endfor %}));
}
{% endmacro %}
