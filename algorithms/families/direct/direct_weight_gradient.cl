{# The direct kernel for backward weight on a work-group. It takes `WeightGradientParameters`. #}
{% extends "kernel.cl" %}
{% import "families/direct/gradient_tiles.cl" as tiles with context %}
{% import "families/direct/sliding_window.cl" as window with context %}
{% from "numbers.cl" import lanes with context %}

{% block functions %}
{{ tiles.define_gradient_access() }}
#define TASKS (VECTORS * OUTER_TAPS)  // A task is one vector of channels and one outer tap.
#define TOTAL(task, i) {# -#}
    totals[((task) / VECTORS * OUTER_TAP_WEIGHTS + (i)) * PITCH + (task) % VECTORS]

{% for segment in segments %}
INLINE void accumulate_{{ segment.name }}(
        const Job *job, vector *accumulators, const a_place first, const b_place corner) {
    const vector gradients[] = {
{% for i in range(segment.pixels) %}
        a_load{{ lanes(blocking.width) }}(job, a_along_k(job, first, {{ i }}).at),
{% endfor %}
    };
{% filter indent(4, first=true) %}
{% call(input, fma) window.for_each_fma(segment.register_blocks[0].footprint) %}
accumulators[{{ fma.weight }}] += {{ input }} * gradients[{{ fma.pixel }}];
{% endcall %}
{% endfilter %}
}
{% endfor %}
{% endblock %}

{% block body %}
    const int local_id = get_local_id(0),
        channel_block = get_group_id(0) % {{ blocking.block_count }};
    const uint part = get_group_id(0) / {{ blocking.block_count }};
    local vector totals[FILTER_SIZE * PITCH];
    for (int i = local_id; i < FILTER_SIZE * PITCH; i += BLOCK_SIZE) totals[i] = 0;
    vector accumulators[OUTER_TAP_WEIGHTS] = {0};

{% filter indent(4, first=true) %}
{% call(segment) tiles.for_each_tile(slice="local_id / TASKS") %}
const int task = local_id % TASKS, channel = get_first_channel(channel_block, task % VECTORS);
accumulate_{{ segment.name }}(
    job, accumulators, a_add(a_k(job, k), get_gradient_offset(job, channel)),
    b_add(b_k(job, k),
          b_add(get_image_offset(job, channel), b_n(job, task / VECTORS * OUTER_TAP_WEIGHTS))));
{% endcall %}
{% endfilter %}
    // The slices add to the totals in a fixed order, so the result is reproducible.
    for (int slice = 0; slice < SLICES; slice++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (local_id / TASKS == slice)
            #pragma unroll
            for (int j = 0; j < OUTER_TAP_WEIGHTS; j++)
                TOTAL(local_id % TASKS, j) += accumulators[j];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int i = local_id; i < FILTER_SIZE * VECTORS * WIDTH; i += BLOCK_SIZE) {
        const int n = i / (VECTORS * WIDTH), lane = i % (VECTORS * WIDTH);
        const int channel = get_first_channel(channel_block, lane / WIDTH) + lane % WIDTH;
        // Skips the channels that the last vector shares with the previous one.
        if (channel < channel_block * VECTORS * WIDTH + lane / WIDTH * WIDTH) continue;
        store(job, out_add(get_filter_offset(job, channel, part), out_n(job, n)),
              ((local acc_t *)totals)[n * PITCH * WIDTH + lane]);
    }
{% endblock %}
