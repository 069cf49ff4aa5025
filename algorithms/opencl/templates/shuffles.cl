{#
Transposes a square of registers of the type `vector` in place. `exchanges` comes from
`plan_register_transpose`, and `register_format` makes a register's name from its index.

`uses_builtin` selects clang's __builtin_shufflevector. CPUs need it: from a vector literal of
single components, Intel's compiler makes twice as many shuffles.
#}
{% macro transpose_registers(exchanges, register_format, uses_builtin) %}
{% for exchange in exchanges %}
{% set low = register_format | format(exchange.low) %}
{% set high = register_format | format(exchange.high) %}
{
{% if uses_builtin %}
    const vector new_low = {{ shuffle_vectors(low, high, exchange.new_low) }},
                 new_high = {{ shuffle_vectors(low, high, exchange.new_high) }};
{% else %}
    const vector new_low = {{ select_components(register_format, exchange.new_low) }},
                 new_high = {{ select_components(register_format, exchange.new_high) }};
{% endif %}
    {{ low }} = new_low; {{ high }} = new_high;
}
{% endfor %}
{% endmacro %}

{% macro shuffle_vectors(low, high, shuffle) -%}
__builtin_shufflevector({{ low }}, {{ high }}, {{ shuffle.mask | join(", ") }})
{%- endmacro %}

{% macro select_components(register_format, shuffle) -%}
(vector)(
{%- for register, lane in shuffle.sources %}
{{ register_format | format(register) }}.s{{ "%x" | format(lane) }}{{ ", " if not loop.last }}
{%- endfor %})
{%- endmacro %}
