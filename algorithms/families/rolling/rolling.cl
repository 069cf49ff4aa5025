{# The rolling kernel for the forward direction and backward data. It takes `ForwardParameters`. #}
{% extends "kernel.cl" %}
{% import "epilogue.cl" as epilogue with context %}
{% import "families/common/channel_blocking.cl" as channels with context %}
{% import "families/rolling/strips.cl" as pipeline with context %}
{% from "numbers.cl" import lanes with context %}

{% block functions %}
{{ pipeline.define_strips() }}
{{ pipeline.define_move_to_step("out") }}
{{ channels.define_stage_weights(blocking) }}
{% if store_width > 1 %}
{{ epilogue.store(store_width, store_dimension, aligned=true) }}
{% endif %}
{% endblock %}

{% block body %}
    local uint4 memory[{{ local_uint4_count }}] __attribute__((aligned(64)));
    const int local_id = get_local_id(0),
        channel_block = get_group_id(0) % {{ blocking.block_count }};
    stage_weights(job, (local vector *)memory, channel_block, local_id);
    vector weights[PHASES * FILTER_SIZE], live_outputs[(LAG + 1) * TILE_SIZE] = {0};
    #pragma unroll
    for (int i = 0; i < PHASES * FILTER_SIZE; i++)
        weights[i] = ((local vector *)memory)[i * PITCH + VECTOR_OF(local_id)];
    barrier(CLK_LOCAL_MEM_FENCE);  // The pipeline's ring buffer reuses `memory`.

    const index_t index =
        get_group_id(0) / {{ blocking.block_count }} * SLICES + SLICE_OF(local_id);
    if (index >= {{ strip_count }} * {{ partition_count }}
        || !has_channels(channel_block, VECTOR_OF(local_id))) return;
    const int channel = get_first_channel(channel_block, VECTOR_OF(local_id));
    const Strip strip = get_strip(job, index);
{% filter indent(4, first=true) %}
{% call pipeline.for_each_step() %}
#pragma unroll
for (int i = 0; i < TILE_SIZE; i++) live_outputs[LAG * TILE_SIZE + i] = 0;
{% call(input, fma) pipeline.for_each_fma() %}
live_outputs[{{ fma.output }}] += {{ input }} * weights[{{ fma.weight }}];
{% endcall %}
if (step - LAG >= strip.begin) {
    const out_place origin = out_move_to_step(job, out_g(job, channel), strip, step - LAG);
    out_place output;
{% for store in stores %}
    output = out_add(origin, out_n(job, {{ store.phase }}));
{% for offset in store.offsets %}{% if offset %}
    output = out_along_axis{{ loop.index0 }}(job, output, {{ offset }});
{% endif %}{% endfor %}
    if (out_inside(job, output))
        store{{ lanes(store_width) }}(job, output, (
            {{- c_type(c.accumulation) }}{{ lanes(store_width) }})(
            {%- for i in store.outputs %}live_outputs[{{ i }}]{{ ", " if not loop.last }}
            {%- endfor %}));
{% endfor %}
}
{% endcall %}
{% endfilter %}
{% endblock %}
