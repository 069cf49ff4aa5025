{#
The direct kernel for backward weight on a single work-item. It takes `WeightGradientParameters`.
Each tile is one block of blocked summation, which is added to `totals` by register blocks.
#}
{% extends "kernel.cl" %}
{% import "families/direct/gradient_tiles.cl" as tiles with context %}
{% import "families/direct/sliding_window.cl" as window with context %}
{% from "numbers.cl" import lane, lanes with context %}

{% block functions %}
{{ tiles.define_gradient_access() }}
#define FILTERS {{ filters_per_vector }}  // output channels that share one vector of inputs
#define TOTAL_COUNT (VECTORS * FILTERS * FILTER_SIZE)
#define TOTALS(v, filter) (totals + ((v) * FILTERS + (filter)) * FILTER_SIZE)

{% for segment in segments %}
INLINE void accumulate_{{ segment.name }}(
        const Job *job, local vector *totals, const a_place first, const b_place origin) {
    {{ window.declare_rebased_job("a", "first") }}
    const {{ "volatile " if reloads_gradients }}vector gradients[] = {
{% for i in range(segment.pixels) %}
        (vector)a_load{{ lanes(gradient_width) }}(
            &rebased, a_along_k(job, first, {{ i }}).at - first.at),
{% endfor %}
    };
    #pragma unroll {{ outer_unroll_count }}
    for (int outer = 0; outer < OUTER_TAPS; outer++, totals += OUTER_TAP_WEIGHTS) {
        const b_place outer_corner = b_add(origin, b_n(job, outer * OUTER_TAP_WEIGHTS));
{% if not image.has_rows %}
        if (!is_row_inside(job, outer_corner)) continue;
{% endif %}
{% filter indent(8, first=true) %}
{% call window.for_each_channel_step("outer_corner") %}
{% for register_block in segment.register_blocks %}
{
{% for weight in register_block.weights %}
    vector accumulator{{ weight }} = 0;
{% endfor %}
{% filter indent(4, first=true) %}
{% call(input, fma) window.for_each_fma(register_block.footprint) %}
accumulator{{ fma.weight }} += {{ input }} * gradients[{{ fma.pixel }}];
{% endcall %}
{% endfilter %}
{% for weight in register_block.weights %}
    totals[first_channel + {{ weight }}] += accumulator{{ weight }};
{% endfor %}
}
{% endfor %}
{% endcall %}
{% endfilter %}
    }
}
{% endfor %}
{% if restores_padding %}

// Adds the products that `for_each_fma` skips, for `pixel_count` pixels from the index `first`.
INLINE void multiply_padding(const Job *job, local vector *totals, const int channel_block,
                             const index_t first, const int pixel_count) {
    #pragma unroll 1
    for (index_t k = first; k < first + pixel_count; k++)
        #pragma unroll 1
        for (int n = 0; n < FILTER_SIZE; n++) {
            if (b_inside(job, b_add(b_g(job, 0), b_add(b_k(job, k), b_n(job, n))))) continue;
            #pragma unroll 1
            for (int i = 0; i < VECTORS * FILTERS; i++) {
                const int v = i / FILTERS, filter = i % FILTERS;
                const a_place p = a_add(a_along_m(job, a_k(job, k), filter),
                    get_gradient_offset(job, get_first_channel(channel_block, v)));
                TOTALS(v, filter)[n] += 0 * a_load{{ lanes(gradient_width) }}(job, p.at);
            }
        }
}
{% endif %}
{% endblock %}

{% block body %}
    const int channel_block = get_group_id(0) % {{ blocking.block_count }};
    const uint part = get_group_id(0) / {{ blocking.block_count }};
    local vector totals[TOTAL_COUNT];
    for (int i = 0; i < TOTAL_COUNT; i++) totals[i] = 0;

{% filter indent(4, first=true) %}
{% call(segment) tiles.for_each_tile(slice=0) %}
const a_place gradient = a_k(job, k);
const b_place image = b_k(job, k);
#pragma unroll 1
for (int v = 0; v < VECTORS; v++) {
    const int channel = get_first_channel(channel_block, v);
    const a_place first = a_add(gradient, get_gradient_offset(job, channel));
    const b_place origin = b_add(image, get_image_offset(job, channel));
{% if image_prefetches and not segment.is_remainder %}
    {{ window.prefetch_next_tile("a", output_prefetches, "gradient", "a_m") | indent(4) }}
    {{ window.prefetch_next_tile(
        "b", image_prefetches, "b_add(image, b_g(job, 0))", "b_n") | indent(4) }}
{% endif %}
    #pragma unroll 1
    for (int filter = 0; filter < FILTERS; filter++)
        accumulate_{{ segment.name }}(
            job, TOTALS(v, filter), a_along_m(job, first, filter), origin);
}
{% endcall %}
{% endfilter %}
{% if restores_padding %}

    // A gradient that is not finite makes a total so, unless all of its taps are padding.
    vector zero_products = 0;
    for (int i = 0; i < TOTAL_COUNT; i++) zero_products += 0 * totals[i];
    if ({{ "true || " if has_padding_only_pixels }}sum_lanes(zero_products) != 0) {
{% filter indent(8, first=true) %}
{% call(segment) tiles.for_each_tile(slice=0) %}
multiply_padding(job, totals, channel_block, k, {{ segment.pixels }});
{% endcall %}
{% endfilter %}
    }
{% endif %}

    #pragma unroll 1
    for (int i = 0; i < VECTORS * FILTERS && has_channels(channel_block, i / FILTERS); i++) {
        const int v = i / FILTERS, filter = i % FILTERS;
        const out_place first = out_along_m(
            job, get_filter_offset(job, get_first_channel(channel_block, v), part), filter);
        #pragma unroll 1
        for (int n = 0; n < FILTER_SIZE; n++) {
            const out_place p = out_add(first, out_n(job, n));
{% for i in range(blocking.width) %}
            store(job, out_along_m(job, out_along_g(job, p, {{ i }} / GROUP_CHANNELS),
                {{- " " }}{{ i }} % GROUP_CHANNELS),
                  {{ lane("TOTALS(v, filter)[n]", i, blocking.width) }});
{% endfor %}
        }
    }
{% endblock %}
