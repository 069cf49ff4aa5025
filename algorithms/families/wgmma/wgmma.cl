{#
A persistent, warp-specialised kernel. Producer warpgroups fill the stages, and consumer warpgroups
multiply them and run the epilogue. See `WgmmaParameters`.
#}
{% extends "kernel.cl" %}
{% import "families/common/tensor_core/hopper.cl" as hopper with context %}
{% from "families/common/tensor_core/mainloop.cl" import define_mainloop with context %}
{% from "families/wgmma/tma.cl" import define_tma_loads with context %}

{% block functions %}
{{ hopper.define_primitives() }}
{{ hopper.define_wgmma(instruction) }}
{{ define_mainloop(mainloop, scheduler) }}
{% if tma_loads %}
{{ define_tma_loads(tma_loads, tma_element_type) }}
{% endif %}
#define CONSUMERS {{ consumer_count }}
#define M_BLOCKS {{ m_block_count }}  // of 64 rows, for each consumer
#define FULL_ARRIVALS {{ full_arrival_count }}

// The stages are a circular buffer. `full` and `empty` are arrays of one mbarrier for each stage.
typedef struct { uint full, empty, stage, phase; } PipelineState;

INLINE void advance_pipeline(PipelineState *state) {
    if (++state->stage == STAGES) state->stage = 0, state->phase ^= 1;
}

// False for a k step whose filter tap is not in the tile's stride phase.
INLINE bool is_step_needed(const Job *job, const Tile tile, const index_t k) {
{% if skips_taps %}
    return b_inside(job, b_add(b_g(job, tile.g), b_add(b_n(job, tile.n), b_k(job, k))));
{% else %}
    return true;
{% endif %}
}

{% include "families/wgmma/producer.cl" %}

{% include "families/common/tensor_core/epilogue_store.cl" %}

{% include "families/wgmma/consumer.cl" %}
{% endblock %}

{% block body %}
    // The swizzle needs stages that are aligned to 1024 bytes. The padding before and after them
    // holds the mbarriers, in its first 256 bytes, and the tensor maps while they are built.
    local char memory[1024 + STAGES * STAGE_BYTES + 4 * CONSUMERS * {{ store.bytes_per_warp }}]
        __attribute__((aligned(256)));
    const uint base = (uint)(size_t)memory, padding = 1024 - base % 1024;
    local char *stages = memory + padding;
    const PipelineState state = {base, base + 8 * STAGES, 0, 0};
    const int thread = get_local_id(0);
    if (thread < STAGES) {
        mbarrier_init(state.full + 8 * thread, FULL_ARRIVALS);
        mbarrier_init(state.empty + 8 * thread, 4 * CONSUMERS);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    local char *staging = stages + STAGES * STAGE_BYTES
        + (thread - EPILOGUE_THREAD(thread)) / 32 * {{ store.bytes_per_warp }};
    if (make_warp_uniform(thread / 128) < CONSUMERS) {
{% if register_allocation %}
        // The consumers take the registers that the producers release.
        asm volatile(SM90A("setmaxnreg.inc.sync.aligned.u32 {{ register_allocation.consumer }};"));
{% endif %}
        run_consumer(job, base + padding, staging, state, thread);
    } else {
{% if register_allocation %}
        asm volatile(SM90A("setmaxnreg.dec.sync.aligned.u32 {{ register_allocation.producer }};"));
{% endif %}
        const uint local_maps = padding > {{ tensor_maps_bytes }}
            ? base + 256 : base + sizeof memory - {{ tensor_maps_bytes }};
        run_producer(job, stages, state,
{% if tma_loads %}
                     scratch + {{ tensor_maps_bytes }} * get_group_id(0),
{% else %}
                     0,
{% endif %}
                     local_maps, thread - 128 * CONSUMERS);
    }
{% endblock %}
