{#
The microkernel, which multiplies MR rows of a by one panel of b over one k block. The macros are
for macrokernel.cl, and `microkernel` is a `Microkernel`.
#}
{% set rows = range(descriptor.rows) %}

{# Runs the caller's code for each k segment, with `lane_count` lanes at the pointers a0, a1... #}
{% macro for_each_segment(macrokernel) %}
{% if macrokernel.is_indirect %}
{% if indirect.is_single_segment %}
{
    const KSegment *segment = a;
    const int first_lane = 0, lane_count = block->depth / K_PER_LANE;
{% else %}
for (const KSegment *segment = a->segments; segment < a->segments + a->segment_count; segment++) {
    const int first_lane = segment->k / K_PER_LANE, lane_count = segment->length / K_PER_LANE;
{% endif %}
{% for row in rows %}
    global const lane_t *a{{ row }} = (global const lane_t *)(segment->rows[{{ row }}] + a_offset);
{% endfor %}
{% else %}
{
    const int first_lane = 0, lane_count = CEIL_DIV(block->depth, K_PER_LANE);
{% for row in rows %}
    const lane_t *a{{ row }} = a + a_offset + {{ row }} * A_ROW_LANES;
{% endfor %}
{% endif %}
    {{ caller() | trim | indent(4) }}
}
{% endmacro %}

{# The rank-1 update of an accumulator set with lane k + `lane` of a and b. #}
{% macro update_accumulators(macrokernel, microkernel, lane) %}
{% set stride = " * A_K_STRIDE" if macrokernel.is_indirect else "" %}
{% for row in rows %}
{% for v in range(microkernel.vector_count) %}
{% set accumulator = "acc%d_%d_%d" | format(lane % microkernel.accumulator_sets, row, v) %}
{% set a = "(vector)(a%d[(k + %d)%s])" | format(row, lane, stride) %}
{% set b = "b[%d * NR_VECTORS + %d]" | format(lane, v) %}
{% if microkernel.uses_dot_product %}
{{ accumulator }} = {{ "dot_lanes" if k_per_lane == 4 else "dot_pairs" }}({{ accumulator }}, {{ a }}, {{ b }});
{% elif is_paired %}
{{ accumulator }} += WIDEN_ODD({{ a }}) * WIDEN_ODD({{ b }});
{{ accumulator }} += WIDEN_EVEN({{ a }}) * WIDEN_EVEN({{ b }});
{% else %}
{{ accumulator }} += {{ a }} * {{ b }};
{% endif %}
{% endfor %}
{% endfor %}
{% if needs_compiler_barrier %}
// Keeps the compiler from hoisting the next update's loads, which would spill accumulators.
__asm__ volatile("" ::: "memory");
{% endif %}
{% endmacro %}

{# Multiplies the lanes from k on, `step` in each iteration, after the caller's code. #}
{% macro loop_over_k(macrokernel, microkernel, step) %}
#pragma unroll 1
for (const long end = lane_count & -{{ step }}; k < end;
     k += {{ step }}, b += {{ step }} * NR_VECTORS) {
    {{ caller() | trim | indent(4) }}
{% for lane in range(step) %}
    {{ update_accumulators(macrokernel, microkernel, lane) | trim | indent(4) }}
{% endfor %}
}
{% endmacro %}

{% macro multiply_segment(macrokernel, microkernel) %}
{% set prefetches_a = macrokernel.is_indirect and microkernel.prefetches and prefetch.a_row_count %}
long k = 0;
{% if prefetches_a %}
global const lane_t *next_a = locate_next_a(job, a0, panel);
{% endif %}
{% if macrokernel.unrolled_lanes %}
{% for lane in range(macrokernel.unrolled_lanes) %}
{% if prefetches_a and lane % prefetch.lanes_per_line == 0 %}
prefetch_a_rows(job, next_a + {{ lane }});
{% endif %}
{{ update_accumulators(macrokernel, microkernel, lane) -}}
{% endfor %}
{% else %}
{% call loop_over_k(macrokernel, microkernel, microkernel.k_unroll) %}
{{ "prefetch_a_rows(job, next_a + k);" if prefetches_a }}
{{ "next_b = prefetch_b(next_b, next_b_step);" if microkernel.prefetches and prefetch.covers_b }}
{% endcall %}
{% call loop_over_k(macrokernel, microkernel, 1) %}{% endcall %}
{% endif %}
{% endmacro %}

{# Leaves the products with the vectors of b from `first_vector` on in acc0_<row>_<vector>. #}
{% macro multiply_panel(macrokernel, microkernel, first_vector) %}
{% set vectors = range(microkernel.vector_count) %}
{% for row in rows %}
{% for set in range(microkernel.accumulator_sets) %}
{% for v in vectors %}
{% set offset = "block->offset_products[%s + %d]" | format(first_vector, v) %}
vector acc{{ set }}_{{ row }}_{{ v }} = {{ offset if offsets_a and not set else 0 }};
{% endfor %}
{% endfor %}
{% endfor %}
{% call for_each_segment(macrokernel) %}
B_SPACE const vector *b = block->b_panels + B_PACKED_INDEX(first_lane, {{ first_vector }});
{{ multiply_segment(macrokernel, microkernel) }}
{% endcall %}
{% for set in range(1, microkernel.accumulator_sets) %}
{% for row in rows %}{% for v in vectors %}
acc0_{{ row }}_{{ v }} += acc{{ set }}_{{ row }}_{{ v }};
{% endfor %}{% endfor %}
{% endfor %}
{% endmacro %}

{% macro add_previous_blocks(microkernel, first_vector) %}
if (!block->is_first) {
{% for row in rows %}{% for v in range(microkernel.vector_count) %}
    acc0_{{ row }}_{{ v }} += accumulators[{{ row }}][{{ first_vector }} + {{ v }}];
{% endfor %}{% endfor %}
}
{% endmacro %}

{% macro save_accumulators(microkernel, first_vector) %}
{% for row in rows %}{% for v in range(microkernel.vector_count) %}
accumulators[{{ row }}][{{ first_vector }} + {{ v }}] = acc0_{{ row }}_{{ v }};
{% endfor %}{% endfor %}
{% endmacro %}

{# The epilogue, from registers. #}
{% macro store_accumulators(microkernel) %}
{% for row in rows %}
const Job row_job{{ row }} = offset_outputs(&panel_job, row_offsets[{{ row }}]);
{% for v in range(microkernel.vector_count) %}
store{{ width }}(&row_job{{ row }}, out_along_n(job, ORIGIN, {{ v }} * WIDTH),
       acc0_{{ row }}_{{ v }});
{% endfor %}
{% endfor %}
{% endmacro %}
