{#
Vector loads from an operand of any layout. `operand` is an `OperandPacking`.

A load table has one entry for every WIDTH consecutive indices of the load dimension, and serves
every line of a block. An entry is loaded in the cheapest way that applies:

  contiguous  One load. The lanes are adjacent in memory, and padding cannot lie between the ends.
  tail        One load. Only the end of the table keeps the entry from being contiguous.
  split       Two loads and a blend. The address jumps forward at most once, so both loads lie
              between the entry's ends.
  otherwise   A gather.
#}
{% macro define_load_table(operand) %}
{{ define_table_type(operand) }}
{{ define_build_table(operand) }}
{{ define_gather(operand) }}
{{ define_fetch(operand) }}
{% endmacro %}

{% macro define_table_type(operand) %}
{% set name = operand.name %}
#define {{ name | upper }}_TABLE_ENTRIES ({{ operand.table_length }} / WIDTH)
typedef struct { {{ name }}_place lanes[WIDTH]; } {{ name }}_table_entry;
typedef struct {
    {{ name }}_place low, high;  // bounds on the window coordinates of all entries
    int fast_count;  // the number of leading entries that {{ name }}_fetch_fast can load
    int first_tail;  // From this entry on, all lanes within the table are adjacent in memory.
    index_t address[{{ name | upper }}_TABLE_ENTRIES];
    bool is_contiguous[{{ name | upper }}_TABLE_ENTRIES];
{% if operand.has_split_vectors %}
    bool is_split[{{ name | upper }}_TABLE_ENTRIES];
    index_t second_address[{{ name | upper }}_TABLE_ENTRIES];
    {{ operand.mask_type }} second_mask[{{ name | upper }}_TABLE_ENTRIES];
{% endif %}
    {{ name }}_table_entry entries[{{ name | upper }}_TABLE_ENTRIES];
} {{ name }}_load_table;
{% endmacro %}

{% macro define_build_table(operand) %}
{% set name, dimension = operand.name, operand.load_dimension %}
{% set multiple = operand.indices_per_vector %}
// Tabulates count indices of {{ dimension }} from first on. Surplus lanes repeat the last index.
static void {{ name }}_build_table(const Job *job, {{ name }}_load_table *table,
                          const index_t first, const int count) {
    {{ name }}_place low = {{ name }}_{{ dimension }}(job, first), high = low;
    table->fast_count = 0;
    table->first_tail = count / WIDTH;
    for (int entry = 0; entry * WIDTH < CEIL_DIV(count, {{ multiple }}) * {{ multiple }}; entry++) {
        {{ name }}_place *lanes = table->entries[entry].lanes;
        for (int i = 0; i < WIDTH; i++)
            lanes[i] = {{ name }}_{{ dimension }}(job, first + min(entry * WIDTH + i, count - 1));
        bool is_contiguous = true;
        for (int i = 0; i < WIDTH; i++) {
            is_contiguous &= lanes[i].at == lanes[0].at + i;
            if (entry * WIDTH + i < count && lanes[i].at != lanes[0].at + i)
                table->first_tail = max(table->first_tail, entry + 1);
{% for w in range(operand.view.windows | length) %}
            is_contiguous &= lanes[0].w{{ w }} <= lanes[i].w{{ w }}
                && lanes[i].w{{ w }} <= lanes[WIDTH - 1].w{{ w }};
            low.w{{ w }} = min(low.w{{ w }}, lanes[i].w{{ w }});
            high.w{{ w }} = max(high.w{{ w }}, lanes[i].w{{ w }});
{% endfor %}
        }
        table->is_contiguous[entry] = is_contiguous;
        table->address[entry] = lanes[0].at;
{% if operand.has_split_vectors %}
        table->second_address[entry] = lanes[WIDTH - 1].at - (WIDTH - 1);
        table->is_split[entry] = table->second_address[entry] >= lanes[0].at;
        for (int i = 0; i < WIDTH; i++) {
            table->second_mask[entry][i] = -(lanes[i].at != lanes[0].at + i);
            table->is_split[entry] &=
                !table->second_mask[entry][i] || lanes[i].at == table->second_address[entry] + i;
        }
        table->fast_count += table->fast_count == entry && table->is_split[entry];
{% else %}
        table->fast_count += table->fast_count == entry && table->is_contiguous[entry];
{% endif %}
    }
    table->low = low;
    table->high = high;
}

// Whether no entry of the table touches padding in this line.
INLINE bool {{ name }}_is_interior(const Job *job, const {{ name }}_load_table *table,
                          const {{ name }}_place line) {
    return BOTH_INSIDE({{ name }}, {{ name }}_add(line, table->low),
                       {{ name }}_add(line, table->high));
}
{% endmacro %}

{# Converts the caller's vector of stored elements to a `loaded_vector`. #}
{% macro convert_loaded(name) %}
{% if is_paired %}
convert_{{ a_packing.element_type }}{{ width }}({{ caller() }})
{%- else %}
{{ name }}_value{{ width }}(job, {{ caller() }})
{%- endif %}
{% endmacro %}

{% macro load_entry(name, address_field) %}
{% call convert_loaded(name) %}
vload{{ width }}(0, job->{{ name }} + (line.at + table->{{ address_field }}[entry]))
{%- endcall %}
{% endmacro %}

{# One lane of a `loaded_vector`, which is zero in padding. #}
{% macro read_lane(operand, lane) %}
{% set value = "{0}_read(job, {0}_add(line, lanes[{1}]))".format(operand.name, lane) %}
{% if is_paired %}
({{ operand.element_type }})(as_uint({{ value }}) >> {{ operand.paired_value_shift }})
{%- else %}
{{ value }}
{%- endif %}
{% endmacro %}

{% macro define_gather(operand) %}
{% set name = operand.name %}
NOINLINE void {{ name }}_gather(const Job *job, const {{ name }}_place *lanes,
                       const {{ name }}_place line, const bool is_interior, loaded_vector *result) {
    if (is_interior) {
        *result = {% call convert_loaded(name) %}({{ c_type(operand.view.data_type) }}{{ width }})(
{% for lane in range(width) %}
            job->{{ name }}[line.at + lanes[{{ lane }}].at]{{ ",\n" if not loop.last else ")" }}
{%- endfor %}{% endcall %};
    } else {
        *result = (loaded_vector)(
{% for lane in range(width) %}
            {{ read_lane(operand, lane) }}{{ "," if not loop.last else ");" }}
{% endfor %}
    }
}
{% endmacro %}

{% macro define_fetch(operand) %}
{% set name = operand.name %}
// Loads a contiguous or split entry of an interior line.
INLINE loaded_vector {{ name }}_fetch_fast(const Job *job, const {{ name }}_load_table *table,
                                  const int entry, const {{ name }}_place line) {
{% if operand.has_split_vectors %}
    return select({{ load_entry(name, "address") }},
                  {{ load_entry(name, "second_address") }}, table->second_mask[entry]);
{% else %}
    return {{ load_entry(name, "address") }};
{% endif %}
}

// Loads any entry of any line.
INLINE loaded_vector {{ name }}_fetch(const Job *job, const {{ name }}_load_table *table,
                             const int entry, const {{ name }}_place line, const bool is_interior) {
    const {{ name }}_place *lanes = table->entries[entry].lanes;
    const {{ name }}_place first = {{ name }}_add(line, lanes[0]);
    const {{ name }}_place last = {{ name }}_add(line, lanes[WIDTH - 1]);
    // The load of a tail reads past its last index, so it must end within the buffer.
    if (table->is_contiguous[entry]
            ? is_interior || BOTH_INSIDE({{ name }}, first, last)
            : is_interior && entry >= table->first_tail && first.at + (WIDTH - 1)
                <= {{ scope.format_number(name ~ "_last", operand.view.last) }})
        return {{ load_entry(name, "address") }};
{% for limit in scope.format_window_limits(name) %}
{% set w = loop.index0 %}
    if (table->is_contiguous[entry] && (last.w{{ w }} < 0 || first.w{{ w }} >= {{ limit }}))
        return 0;
{% endfor %}
{% if operand.has_split_vectors %}
    if (is_interior && table->is_split[entry])
        return {{ name }}_fetch_fast(job, table, entry, line);
{% endif %}
    loaded_vector gathered;
    {{ name }}_gather(job, lanes, line, is_interior, &gathered);
    return gathered;
}
{% endmacro %}
