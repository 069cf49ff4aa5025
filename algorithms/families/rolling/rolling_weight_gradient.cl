{#
The rolling kernel for backward weight, in which a is the output's gradient and b is the image. It
takes `WeightGradientParameters`.
#}
{% extends "kernel.cl" %}
{% import "families/rolling/strips.cl" as pipeline with context %}
{% from "numbers.cl" import lane with context %}

{% block functions %}
{{ pipeline.define_strips() }}
#define PARTITIONS ({{ strip_count }} * {{ partition_count }})  // of all strips
#define CHUNK_TAPS {{ taps_per_reduction }}  // taps that are reduced across the slices together

{% if not c.accumulation.is_integer %}
// Outside the output, a step multiplies by a zero gradient, so an infinity in the image gives
// NaN. This slow path recomputes such a sum without those products.
INLINE acc_t recompute_sum(const Job *job, const index_t first, const int channel, const int tap) {
    acc_t sum = 0;
    for (index_t index = first; index < PARTITIONS; index += PARTS * SLICES) {
        const Strip strip = get_strip(job, index);
        #pragma unroll 1
        for (index_t step = strip.begin; step < strip.end && !isnan(sum); step++) {
            const a_place gradient_origin = a_move_to_step(job, a_g(job, channel), strip, step);
            const b_place image_origin =
                b_move_to_step(job, b_add(b_g(job, channel), b_n(job, tap)), strip, step);
            #pragma unroll 1
            for (int i = 0; i < TILE_SIZE; i++) {
                a_place gradient = gradient_origin;
                b_place value = image_origin;
                int quotient = i;
{% for extent in strips.tile %}
                gradient = a_along_axis{{ loop.index0 }}(job, gradient, quotient % {{ extent }});
                value = b_along_axis{{ loop.index0 }}(job, value, quotient % {{ extent }});
                quotient /= {{ extent }};
{% endfor %}
                if (a_inside(job, gradient)) sum += a_load(job, gradient.at) * b_read(job, value);
            }
        }
    }
    return sum;
}
{% endif %}
{% endblock %}

{% block body %}
{% set gradient = loaders[1] %}
    local uint4 memory[{{ local_uint4_count }}] __attribute__((aligned(64)));
    const int local_id = get_local_id(0),
        channel_block = get_group_id(0) % {{ blocking.block_count }},
        part = get_group_id(0) / {{ blocking.block_count }};
    const int channel = get_first_channel(channel_block, VECTOR_OF(local_id));
    const index_t first = has_channels(channel_block, VECTOR_OF(local_id))
        ? part * SLICES + SLICE_OF(local_id) : PARTITIONS;
    vector accumulators[FILTER_SIZE] = {0};
    for (index_t index = first; index < PARTITIONS; index += PARTS * SLICES) {
        const Strip strip = get_strip(job, index);
        vector live_outputs[(LAG + 1) * TILE_SIZE] = {0};
{% filter indent(8, first=true) %}
{% call pipeline.for_each_step() %}
{% for load, index in gradient_lanes %}
live_outputs[LAG * TILE_SIZE + {{ loop.index0 }}] =
    {{ lane(pipeline.loaded_value(gradient, load), index, gradient.pixels_per_load) }};
{% endfor %}
{% call(input, fma) pipeline.for_each_fma() %}
accumulators[{{ fma.weight }}] += {{ input }} * live_outputs[{{ fma.output }}];
{% endcall %}
{% endcall %}
{% endfilter %}
{% if is_pipelined %}
        CP_ASYNC_WAIT(0);
{% endif %}
    }

    // Reduces the accumulators across the slices. `partials` is [tap][slice][channel].
    local acc_t *partials = (local acc_t *)memory;
    const int slot = SLICE_OF(local_id) * VECTORS + VECTOR_OF(local_id);
    #pragma unroll 1
    for (int first_tap = 0; first_tap < FILTER_SIZE; first_tap += CHUNK_TAPS) {
        const int count = min(FILTER_SIZE - first_tap, CHUNK_TAPS);
        vector checksum = 0;  // NaN if any of the chunk's accumulators is
        barrier(CLK_LOCAL_MEM_FENCE);
{% for first_tap, tap_count in reduction_chunks %}
        if (first_tap == {{ first_tap }})
            #pragma unroll
            for (int i = 0; i < {{ tap_count }}; i++)
                checksum += ((local vector *)partials)[i * BLOCK_SIZE + slot] =
                    accumulators[{{ first_tap }} + i];
{% endfor %}
{% if not c.accumulation.is_integer %}
        if ({{ "any" if blocking.width > 1 }}(isnan(checksum)))
            #pragma unroll 1
            for (int i = 0; i < count * WIDTH; i++) {
                local acc_t *sum = partials + (i / WIDTH * BLOCK_SIZE + slot) * WIDTH + i % WIDTH;
                if (isnan(*sum))
                    *sum = recompute_sum(job, first, channel + i % WIDTH, first_tap + i / WIDTH);
            }
{% endif %}
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll 2
        for (int i = local_id; i < count * VECTORS * WIDTH; i += BLOCK_SIZE) {
            const int tap = i / (VECTORS * WIDTH), lane = i % (VECTORS * WIDTH),
                g = channel_block * VECTORS * WIDTH + lane;
            acc_t sum = 0;
            for (int slice = 0; slice < SLICES; slice++)
                sum += partials[(tap * SLICES + slice) * VECTORS * WIDTH + lane];
            if (g < CHANNELS)
                store(job, out_add(out_add(out_g(job, g), out_part(job, part)),
                                   out_n(job, first_tap + tap)), sum);
        }
    }
{% endblock %}
