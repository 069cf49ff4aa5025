{# Vectors of output channels, and blocks of them. `blocking` is a `ChannelBlocking`. #}
{% import "views.cl" as views with context %}
{% from "numbers.cl" import lanes with context %}

{% macro define_channel_blocks(blocking) %}
#define WIDTH {{ blocking.width }}
#define VECTORS {{ blocking.vectors }}  // in a work-group's channel block
#define CHANNELS {{ blocking.stencil.channel_count }}  // output channels of all groups
#define GROUP_CHANNELS {{ blocking.stencil.output_channels_per_group }}
#define PHASES {{ blocking.stencil.phase_count }}
#define SLICES {{ blocking.slice_count }}  // tiles that a work-group processes concurrently
#define FILTER_SIZE {{ blocking.filter_size }}  // weights of one output channel
#define PITCH (VECTORS | 1)  // odd, to avoid bank conflicts
#define BLOCK_SIZE {{ blocking.block_size }}

typedef {{ c_type(c.accumulation) }}{{ lanes(blocking.width) }} vector;

// If WIDTH does not divide CHANNELS, the last vector overlaps the previous one.
INLINE int get_first_channel(const int channel_block, const int vector_index) {
{% if blocking.has_partial_block %}
    return min((channel_block * VECTORS + vector_index) * WIDTH, CHANNELS - WIDTH);
{% else %}
    return (channel_block * VECTORS + vector_index) * WIDTH;
{% endif %}
}
INLINE bool has_channels(const int channel_block, const int vector_index) {
{% if blocking.has_partial_block %}
    return (channel_block * VECTORS + vector_index) * WIDTH < CHANNELS;
{% else %}
    return true;
{% endif %}
}
{{ views.define_partition_start() -}}
{% endmacro %}

{# `stage_weights` copies a channel block's filters to local memory, as [phase][weight][vector]. #}
{% macro define_stage_weights(blocking) %}
INLINE void stage_weights(const Job *job, local vector *weights, const int channel_block,
                          const int local_id) {
    #pragma unroll {{ blocking.staging_unroll_count }}
    for (int first = 0; first < PHASES * FILTER_SIZE * VECTORS * WIDTH; first += BLOCK_SIZE) {
        const uint i = min(first + local_id, PHASES * FILTER_SIZE * VECTORS * WIDTH - 1);
        const uint entry = i % (PHASES * FILTER_SIZE), lane = i / (PHASES * FILTER_SIZE);
        const uint channel = get_first_channel(channel_block, lane / WIDTH) + lane % WIDTH;
        const b_place column = b_add(
            b_g(job, channel / GROUP_CHANNELS),
            b_n(job, entry / FILTER_SIZE * GROUP_CHANNELS + channel % GROUP_CHANNELS));
        ((local acc_t *)weights)[entry * PITCH * WIDTH + lane] =
            b_read(job, b_add(column, b_k(job, entry % FILTER_SIZE)));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
{% endmacro %}
