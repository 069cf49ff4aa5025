{# Packing: copies a block of an operand to a private array. `operand` is an `OperandPacking`. #}
{% from "shuffles.cl" import transpose_registers %}

{% macro define_pack(operand) %}
{% set name, dimension = operand.name, operand.line_dimension %}
// Packs line_count indices of {{ dimension }} from first_line on, by count indices of the table.
{% if operand.tracks_exponents %}
// Returns the minimum exponent of a whose products with this block are safe from flushing.
{% endif %}
NOINLINE {{ "int" if operand.tracks_exponents else "void" }} {{ name }}_pack(
        const Job *caller_job, const {{ name }}_load_table *table, const int count,
        const {{ name }}_place origin, const index_t first_line, const int line_count,
        vector *block) {
    const Job job_copy = *caller_job, *job = &job_copy;  // No store can alias a local copy.
    const int vector_count = CEIL_DIV(count, {{ operand.indices_per_vector }});
    const int fast_count = table->fast_count / {{ operand.entries_per_vector }};
{% if operand.tracks_exponents %}
    MinExponents min_exponents = INITIAL_MIN_EXPONENTS;
{% endif %}
    for (int line = 0; line < line_count; line += {{ operand.lines_per_step }}) {
        {{ name }}_place lines[{{ operand.lines_per_step }}];
        bool is_interior = true;
        #pragma unroll
        for (int i = 0; i < {{ operand.lines_per_step }}; i++) {
            lines[i] = {{ name }}_add(origin,
                {{ name }}_{{ dimension }}(job, first_line + min(line + i, line_count - 1)));
            is_interior &= {{ name }}_is_interior(job, table, lines[i]);
        }
        int v = 0;
        for (; is_interior && v < fast_count; v++) {
            {{ pack_step(operand, is_fast=true) | trim | indent(12) }}
        }
        for (; v < vector_count; v++) {
            {{ pack_step(operand, is_fast=false) | trim | indent(12) }}
        }
    }
{% if operand.tracks_exponents %}
    return get_min_safe_exponent(reduce_min_exponents(min_exponents));
{% endif %}
}
{% endmacro %}

{# Packs vector `v` of each of the current `lines`. #}
{% macro pack_step(operand, is_fast) %}
{% set name, packed_index = operand.name, operand.name | upper ~ "_PACKED_INDEX" %}
vector values[{{ operand.vectors_per_step }}];
#pragma unroll{{ " 1" if not is_fast }}
for (int i = 0; i < {{ operand.vectors_per_step }}; i++) {
{% if not is_paired %}
    values[i] = {{ fetch_entry(name, is_fast, "v", "i") }};
{% else %}
    values[i] = {{ "INTERLEAVE" if operand.line_dimension == "k" else "CONCATENATE" }}(
{% for index in range(k_per_lane) %}
{% set position = "%d * %%s + %d" | format(k_per_lane, index) %}
{% set entry, line = ("v", position % "i") if operand.line_dimension == "k" else (position % "v", "i") %}
        {{ fetch_entry(name, is_fast, entry, line) }}{{ ");" if loop.last else "," }}
{% endfor %}
{% endif %}
{% if offsets_a and name == "a" %}
    values[i] ^= A_OFFSET;
{% endif %}
{% if operand.prefetches %}
{% for offset in range(operand.lines_per_vector) %}
{% if name == "a" %}
    if (N <= MAX_UNPREFETCHED_COLUMNS)  // Otherwise the macrokernel has prefetched it.
{% endif %}
    PREFETCH(job->{{ name }} + {{ name }}_along_{{ operand.line_dimension }}(
        job, lines[{{ operand.lines_per_vector }} * i + {{ offset }}],
        {{ operand.prefetch_distance }}).at + table->address[v]);
{% endfor %}
{% endif %}
{% if operand.tracks_exponents %}
    min_exponents = update_min_exponents(min_exponents, values[i]);
{% endif %}
}
{% if operand.transposes %}
{{ transpose_registers(operand.transpose_exchanges, "values[%d]", uses_builtin=true) -}}
#pragma unroll
for (int i = 0; i < WIDTH; i++)
    block[{{ packed_index }}(v * WIDTH + i, line / {{ operand.lines_per_step }})] = values[i];
{% else %}
block[{{ packed_index }}(line / {{ operand.lines_per_step }}, v)] = values[0];
{% endif %}
{% endmacro %}

{% macro fetch_entry(name, is_fast, entry, line) %}
{% if is_fast %}
{{ name }}_fetch_fast(job, table, {{ entry }}, lines[{{ line }}])
{%- else %}
{{ name }}_fetch(job, table, {{ entry }}, lines[{{ line }}], is_interior)
{%- endif %}
{% endmacro %}
