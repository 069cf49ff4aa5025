{% from "transcendentals.cl" import define_transcendentals %}
{#
Defines `name`(job, x, d0, ...) for `code`, an OperationCode. The source must already define INLINE,
and a Job whose `call` has the fields in `code.parameter_types`. No Contraction is needed.

Each stage is a separate function, so that an expression sees only its own names.
#}
{% macro define_operation(name, code) %}
{% set stages, type = code.stages, code.c_type %}
{% for stage in stages %}
{% if stage.transcendental_width %}
{{ define_transcendentals(stage.transcendental_width) -}}
{% endif %}
{% for macro in stage.macros %}
#define {{ macro.signature }} {{ macro.ptx_body if ptx else macro.body }}
{% endfor %}
INLINE {{ stage.c_type }} {{ name }}_stage{{ loop.index }}({{ stage.declarations | join(", ") }}) {
    typedef {{ stage.c_type }} real;
    return {{ stage.expression }};
}
{% endfor %}
INLINE {{ type }} {{ name }}(const Job *job, {{ type }} x
        {%- for auxiliary in code.auxiliary_names %}, const {{ type }} {{ auxiliary }}
        {%- endfor %}) {
{% for temporary in code.temporaries %}
    {{ type }} {{ temporary }};
{% endfor %}
{% for stage in stages %}
{% set number = loop.index %}
{% for call in stage.calls %}
    {{ call.destination }} = {{ name }}_stage{{ number }}({{ call.arguments | join(", ") }});
{% endfor %}
{% endfor %}
    return {{ code.result }};
}
{% endmacro %}
