{# The direct kernel for the forward direction and backward data. It takes `ForwardParameters`. #}
{% extends "kernel.cl" %}
{% import "epilogue.cl" as epilogue with context %}
{% import "families/common/channel_blocking.cl" as channels with context %}
{% import "families/direct/output_tiles.cl" as tiles with context %}
{% import "families/direct/sliding_window.cl" as window with context %}
{% from "numbers.cl" import lanes with context %}

{% block functions %}
{{ window.define_image_access() }}
{{ tiles.define_tiles(k_stride=1, filter_count="PHASES") }}
{% if is_single_work_item %}
// Returns whether a weight is infinite or NaN.
INLINE bool gather_weights(const Job *job, local vector *weights, const int channel_block) {
    vector zero_products = 0;
    #pragma unroll 1
    for (int v = 0; v < VECTORS; v++) {
        const uint channel = get_first_channel(channel_block, v);
        #pragma unroll 1
        for (uint entry = 0; entry < PHASES * FILTER_SIZE; entry++) {
            const b_place first = b_add(
                b_add(b_g(job, channel / GROUP_CHANNELS), b_k(job, entry % FILTER_SIZE)),
                b_n(job, entry / FILTER_SIZE * GROUP_CHANNELS + channel % GROUP_CHANNELS));
            {{ window.declare_rebased_job("b", "first") }}
            const vector weight = !b_inside(job, first) ? 0 : (vector)(
{% for i in range(blocking.width) %}
                b_load(&rebased, b_along_n(job, b_along_g(job, first, {{ i }} / GROUP_CHANNELS),
                    {{- " " }}{{ i }} % GROUP_CHANNELS).at - first.at){{ "," if not loop.last }}
{% endfor %}
            );
            weights[WEIGHT(entry, v)] = weight;
            zero_products += 0 * weight;
        }
    }
    return sum_lanes(zero_products) != 0;
}
{% else %}
{{ channels.define_stage_weights(blocking) }}
{% endif %}
{% if blocking.width > 1 %}
{{ epilogue.store(blocking.width, store_dimension, aligned=has_aligned_stores) }}
{% endif %}
{% endblock %}

{% block body %}
    const int local_id = get_local_id(0),
        channel_block = get_group_id(0) % {{ blocking.block_count }};
    local vector weights[PHASES * FILTER_SIZE * PITCH];
{% if is_single_work_item %}
    // Unless it is volatile, the comparison behind the flag occupies two vector registers.
    const volatile bool has_nonfinite_weights = gather_weights(job, weights, channel_block);
{% else %}
    stage_weights(job, weights, channel_block, local_id);
{% endif %}

    const uint partition = get_group_id(0) / {{ blocking.block_count }},
        partition_count = get_num_groups(0) / {{ blocking.block_count }};
    const index_t end = partition_start(TILES, partition + 1, partition_count);
    for (index_t index = partition_start(TILES, partition, partition_count) + local_id / VECTORS;
         index < end; index += SLICES) {
        const Tile tile = get_tile(job, index);
        const a_place pixel = a_m(job, tile.m);
        #pragma unroll 1
        for (int v = local_id % VECTORS; v < VECTORS && has_channels(channel_block, v);
             v += BLOCK_SIZE) {
            const int channel = get_first_channel(channel_block, v);
            const a_place origin = a_add(pixel, a_g(job, channel / GROUP_CHANNELS));
{% if image_prefetches %}
            {{ window.prefetch_next_tile(
                "a", image_prefetches, "a_add(pixel, a_g(job, 0))", "a_k") | indent(12) }}
            {{ window.prefetch_next_tile(
                "e", output_prefetches, "out_m(job, tile.m)", "out_n") | indent(12) }}
{% for auxiliary in scope.contraction.ds %}
{% if auxiliary.address == scope.contraction.e.address %}
            {{ window.prefetch_next_tile(
                "d" ~ loop.index0, output_prefetches, "out_m(job, tile.m)", "out_n") | indent(12) }}
{% endif %}
{% endfor %}
{% endif %}
{% for phase in phases %}
{% set n = "%d * GROUP_CHANNELS" % phase.index %}
            {
                vector accumulators[ROWS][PIXELS] = {0};
                {{ tiles.accumulate_phase(phase, n, phase.index) | indent(16) }}
                {{ tiles.for_each_output(
                    "out_add(out_g(job, channel / GROUP_CHANNELS), "
                    "out_n(job, %s + channel %% GROUP_CHANNELS))" % n,
                    "store%s(job, output, accumulators[r][i])" % lanes(blocking.width),
                ) | indent(16) }}
            }
{% endfor %}
        }
    }
{% endblock %}
