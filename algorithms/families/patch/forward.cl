{#
The patch kernel for forward and backward data. a is the image and b the filter. Each warpgroup
runs a mainloop over its own tiles. See `ForwardParameters`.
#}
{% extends "kernel.cl" %}
{% import "families/common/tensor_core/hopper.cl" as hopper with context %}
{% import "families/patch/patch_tiles.cl" as patch_tiles with context %}

{% block functions %}
{{ patch_tiles.define_tiles() }}
#define COLUMNS {{ instruction.column_count }}

{{ hopper.define_wgmma(instruction) }}
{{ patch_tiles.define_load_patch() }}
{{ patch_tiles.define_warp_has_nan() }}
{% include "families/common/tensor_core/epilogue_store.cl" %}

{% include "families/patch/filter.cl" %}

// A step is one outer tap of one tile.
INLINE void load_step(const Job *job, local char *stage, const index_t g, const index_t first_tile,
                      const index_t tile_stride, const index_t step, const int thread) {
    const index_t index = first_tile + step / OUTER_TAPS * tile_stride;
    if (index < {{ tile_count }}) {
        const a_place tap = a_k(job, step % OUTER_TAPS * INNER_TAPS * CHANNELS);
        load_patch(job, stage,
            a_add(a_add(a_g(job, g), tap), a_m(job, get_tile(job, index).first_pixel)), thread);
    }
    cp_async_commit();
}

// A warp's fragment is two rows of the tile's pixels.
INLINE FragmentRows get_warp_rows(const Job *job, const index_t index, const int warp) {
    const Tile tile = get_tile(job, index);
    const index_t m = tile.first_pixel + 2 * warp * OUTPUT_WIDTH;
    return (FragmentRows){ {m, m + OUTPUT_WIDTH},
        {2 * warp < tile.rows ? tile.columns : 0, 2 * warp + 1 < tile.rows ? tile.columns : 0} };
}

// The scalar fallback for a fragment with NaN. It skips the weights' padding.
INLINE void recompute_fragment(const Job *job, const index_t g, const FragmentRows rows,
                               const int lane) {
    #pragma unroll 1
    for (int i = lane; i < 16 * N; i += 32) {
        const int row = i / N, n = i % N;
        const index_t m = row < 8 ? rows.first[0] + row : rows.first[1] + row - 8;
        const out_place output = out_add(out_g(job, g), out_add(out_m(job, m), out_n(job, n)));
        if (row % 8 >= (row < 8 ? rows.count[0] : rows.count[1]) || !out_inside(job, output))
            continue;
        const a_place pixel = a_add(a_g(job, g), a_m(job, m));
        float sum = 0;
        #pragma unroll 1
        for (int k = 0; k < K; k++) {
            const b_place weight = b_add(b_g(job, g), b_add(b_n(job, n), b_k(job, k)));
            if (b_inside(job, weight))
                sum += a_read(job, a_add(pixel, a_k(job, k))) * b_load(job, weight.at);
        }
        store(job, output, sum);
    }
}
{% endblock %}

{% block body %}
    local char memory[{{ filter_bytes }} + WARPGROUPS * STAGES * STAGE_BYTES]
        __attribute__((aligned(128)));
    const int warpgroup = make_warp_uniform(get_local_id(0) / 128), thread = get_local_id(0) % 128,
        warp = thread / 32;
    local char *stages = memory + {{ filter_bytes }} + warpgroup * STAGES * STAGE_BYTES;
    const index_t g = get_group_id(0) % G, partition_count = get_num_groups(0) / G;
    const index_t first_tile = warpgroup * partition_count + get_group_id(0) / G,
        tile_stride = partition_count * WARPGROUPS;

{% if clears_stages %}
    {{ patch_tiles.clear_local_memory(
        "memory + " ~ filter_bytes, "WARPGROUPS * STAGES * STAGE_BYTES") | indent(4) }}
{% endif %}
    load_filter(job, memory, g);
    #pragma unroll 1
    for (int step = 0; step < STAGES - 1; step++)
        load_step(job, stages + step * STAGE_BYTES, g, first_tile, tile_stride, step, thread);
    CP_ASYNC_WAIT({{ pending_copy_groups }});
    fence_async_proxy();
    barrier(CLK_LOCAL_MEM_FENCE);

    float accumulators[COLUMNS / 2];
    index_t step = 0;
    for (index_t index = first_tile; index < {{ tile_count }}; index += tile_stride) {
{% if store.has_residual %}
        prefetch_residual(job, out_g(job, g), get_warp_rows(job, index, warp), 0, thread % 32);
{% endif %}
        local char *stage;
        #pragma unroll 1
        for (int outer_tap = 0; outer_tap < OUTER_TAPS; outer_tap++, step++) {
            stage = stages + (uindex_t)step % STAGES * STAGE_BYTES;
            CP_ASYNC_WAIT({{ pending_copy_groups }});
            fence_async_proxy();
            sync_warpgroup(warpgroup);
            const ulong patch =
                make_swizzled_descriptor((uint)(size_t)stage, LINE_BYTES, TILE_ROW_BYTES, 16);
            const ulong filter = make_filter_descriptor(memory, outer_tap * INNER_TAPS * CHANNELS);
            WGMMA_FENCE();
{% for patch_offset, filter_offset in operand_offsets %}
            wgmma(accumulators, advance_descriptor(patch, {{ patch_offset }}),
                  advance_descriptor(filter, {{ filter_offset }}),
                  {{- " outer_tap" if loop.first else " 1" }});
{% endfor %}
            WGMMA_COMMIT();
            const index_t next_step = step + STAGES - 1;
            load_step(job, stages + (uindex_t)next_step % STAGES * STAGE_BYTES, g, first_tile,
                      tile_stride, next_step, thread);
            WGMMA_WAIT(0);
            fence_accumulators(accumulators);
        }
{% if store.staging %}
        sync_warpgroup(warpgroup);  // The epilogue reuses the stage as its staging buffers.
{% endif %}
        const FragmentRows rows = get_warp_rows(job, index, warp);
{% if has_padded_weights %}
        if (warp_has_nan(accumulators)) recompute_fragment(job, g, rows, thread % 32);
        else
{% endif %}
        store_fragment(job, out_g(job, g), rows, 0, accumulators,
                       stage + warp * {{ store.bytes_per_warp }}, thread % 32);
    }
{% endblock %}
