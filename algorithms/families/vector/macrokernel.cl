{#
The macrokernels, which loop the microkernel over register blocks of rows and the panels of b. There
is one for packed rows of a, and one for rows that are read through k segments.
#}
{% import "families/vector/microkernel.cl" as micro with context %}

{% macro declare_a(macrokernel) %}
{% if not macrokernel.is_indirect %}const lane_t *a
{%- elif indirect.is_single_segment %}const KSegment *a
{%- else %}const IndirectRows *a{% endif %}
{%- endmacro %}

{% macro call_widened(macrokernel) %}
multiply_{{ macrokernel.name }}_widened(job, block, a, a_offset, accumulators)
{%- endmacro %}

{% macro check_a_exponents(macrokernel) %}
// After the first panel, the rows of a are in the cache and no accumulator has been stored yet.
if (panel == 0) {
    MinExponents min_exponents = INITIAL_MIN_EXPONENTS;
{% filter indent(4, first=true) %}
{% call micro.for_each_segment(macrokernel) %}
{% for row in range(descriptor.rows) %}
min_exponents = scan_{{ macrokernel.name }}_row(min_exponents, a{{ row }}, lane_count);
{% endfor %}
{% endcall %}
{% endfilter %}
    if (reduce_min_exponents(min_exponents) < block->min_safe_exponent)
        return {{ call_widened(macrokernel) }};
}
{% endmacro %}

{% macro run_microkernel(macrokernel, microkernel) %}
{% if microkernel.prefetches and prefetch.covers_b %}
size_t next_b = block->next_b[panel];
{% endif %}
{{ micro.multiply_panel(macrokernel, microkernel, "panel * NR_VECTORS") -}}
{% if microkernel.prefetches and prefetch.covers_b %}
block->next_b[panel] = next_b;
{% endif %}
{{ check_a_exponents(macrokernel) if flushes_denormals -}}
{{ micro.add_previous_blocks(microkernel, "panel * NR_VECTORS") -}}
{% if microkernel.stores_results %}
if (panel * NR < stored_columns) {
    {{ micro.store_accumulators(microkernel) | trim | indent(4) }}
    continue;
}
{% endif %}
{{ micro.save_accumulators(microkernel, "panel * NR_VECTORS") -}}
{% endmacro %}

{# Whether the microkernel's last vector starts within the tile, in the current panel. #}
{% macro is_last_vector_used(microkernel) %}
panel * NR{% for _ in range(1, microkernel.vector_count) %} + WIDTH{% endfor %} < block->columns
{%- endmacro %}

{% for macrokernel in macrokernels %}
{% set name = macrokernel.name %}
{% if flushes_denormals %}
// The fallback, which widens each bf16 value to fp32 and so keeps denormal numbers.
NOINLINE int multiply_{{ name }}_widened(const Job *job, const KBlock *block,
        {{ declare_a(macrokernel) }}, const long a_offset, AccumulatorRow *accumulators) {
    for (int v = 0; v * WIDTH < block->columns; v++) {
        {{ micro.multiply_panel(macrokernel, macrokernel.widened, "v") | trim | indent(8) }}
        {{ micro.add_previous_blocks(macrokernel.widened, "v") | trim | indent(8) }}
        {{ micro.save_accumulators(macrokernel.widened, "v") | trim | indent(8) }}
    }
    return 0;
}

{% endif %}
// Multiplies the MR rows from index row of the tile on by every panel. Returns the number of
// leading columns whose results it has stored. The others are left in accumulators.
INLINE int multiply_{{ name }}_rows(const Job *job, const KBlock *block,
        {{ declare_a(macrokernel) }}, const long a_offset, AccumulatorRow *accumulators,
        const int row) {
{% if flushes_denormals %}
    if (block->min_safe_exponent == NO_SAFE_EXPONENT) return {{ call_widened(macrokernel) }};
{% endif %}
{% if macrokernel.main.stores_results %}
    const int stored_columns =
        block->is_last && row + MR <= block->rows ? block->columns / NR * NR : 0;
{% else %}
    const int stored_columns = 0;
{% endif %}
    const index_t m = block->m0 + row;
    out_place row_offsets[MR];
{% if has_linear_output_rows %}
    const out_place first_output = out_add(block->first_column, out_m(job, m));
    #pragma unroll
    for (int r = 0; r < MR; r++) row_offsets[r] = out_along_m(job, ORIGIN, r);
{% else %}
    const out_place first_output = block->first_column;
    #pragma unroll
    for (int r = 0; r < MR; r++) row_offsets[r] = out_m(job, m + r);
{% endif %}
{% if prefetch.covers_b %}
    const size_t next_b_step = row < block->first_prefetching_row ? 0 : block->next_b_step;
{% endif %}
{% if prefetch.a_dimension and not macrokernel.is_indirect %}
    const APrefetch a_prefetch = plan_a_prefetch(job, block, row);
{% endif %}
    int panel = 0;
    for (; {{ is_last_vector_used(macrokernel.main) }}; panel++) {
        const Job panel_job = offset_outputs(job, out_along_n(job, first_output, panel * NR));
        prefetch_accumulators(block, accumulators, panel);
        prefetch_outputs(&panel_job, block, row_offsets);
{% if prefetch.a_dimension and not macrokernel.is_indirect %}
        prefetch_a(job, &a_prefetch, panel);
{% endif %}
        {{ run_microkernel(macrokernel, macrokernel.main) | trim | indent(8) }}
    }
{% for edge in macrokernel.edges %}
    {{ "else " if not loop.first }}if ({{ is_last_vector_used(edge) }}) {
        {{ run_microkernel(macrokernel, edge) | trim | indent(8) }}
    }
{% endfor %}
    return stored_columns;
}

// Multiplies the tile's rows [first_row, end_row), and stores them after the last k block.
NOINLINE void multiply_{{ name }}(const Job *caller_job, const KBlock *caller_block,
        {{ declare_a(macrokernel) }}, const int first_row, const int end_row) {
    // No store can alias a local copy.
    const Job job_copy = *caller_job, *job = &job_copy;
    KBlock block_copy = *caller_block, *block = &block_copy;
{% if macrokernel.is_indirect and indirect.is_single_segment %}
    const KSegment segment_copy = *a;
    a = &segment_copy;
{% endif %}
{% if has_single_k_block %}
    block->is_first = block->is_last = true;
    block->depth = K;
{% endif %}
    for (int row = first_row; row < end_row; row += MR) {
{% set row_stride = "A_M_STRIDE" if macrokernel.is_indirect else "A_ROW_LANES" %}
        const long a_offset = (long)(row - first_row) * {{ row_stride }};
{% if stores_columns %}
        multiply_{{ name }}_rows(job, block, a, a_offset, block->accumulators + row, row);
{% else %}
        // With a single k block, every register block reuses the same cached rows.
        AccumulatorRow *accumulators =
            block->accumulators + (block->is_first && block->is_last ? 0 : row);
        const int stored_columns =
            multiply_{{ name }}_rows(job, block, a, a_offset, accumulators, row);
        if (block->is_last && stored_columns < block->columns)
            store_rows(caller_job, caller_block, accumulators, row, stored_columns);
{% endif %}
    }
}

{% endfor %}
