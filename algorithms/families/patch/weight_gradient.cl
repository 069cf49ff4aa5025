{#
The patch kernel for backward weight. a is the output gradient and b the image. A work-group
accumulates one outer tap of 64 output channels over its split-K part of the tiles. Its warpgroups
divide the inner taps. See `WeightGradientParameters`.
#}
{% extends "kernel.cl" %}
{% import "families/common/ptx.cl" as ptx_library with context %}
{% import "families/common/tensor_core/hopper.cl" as hopper with context %}
{% import "families/patch/patch_tiles.cl" as patch_tiles with context %}

{% block functions %}
{{ patch_tiles.define_tiles() }}
#define WARPGROUP_TAPS {{ taps_per_warpgroup }}
#define WGMMA_TAPS {{ taps_per_instruction }}
#define COLUMNS (WGMMA_TAPS * CHANNELS)
#define GRADIENT_BYTES (64 * 128)

{{ hopper.define_wgmma(instruction) }}
{{ ptx_library.define_async_copy(gradient_loader.copy) }}
{{ patch_tiles.define_load_patch() }}
{% call patch_tiles.define_pixel_loader(
    "load_gradient", gradient_loader, 128, "const index_t m, const Tile tile, ") %}
a_place p = a_along_k(job, a_add(corner, a_m(job, m + channel)), column);
p.at += row * {{ scope.format_step("a", "at", layout.pixels[-2].name) }};
const bool in_bounds = m + channel < M & row < tile.rows & column < tile.columns;
{% endcall %}
{{ patch_tiles.define_warp_has_nan() }}
{% include "families/common/tensor_core/epilogue_store.cl" %}

// The work-group's tile of the weight gradient, and its split-K part.
typedef struct { index_t g, m, n, part; } WorkTile;

// A step is one tile of pixels.
INLINE void load_step(const Job *job, local char *memory, const WorkTile work, const index_t step) {
    const index_t index = work.part + step * PARTS;
    if (index < {{ tile_count }}) {
        local char *stage = memory + (uindex_t)step % STAGES * STAGE_BYTES;
        const Tile tile = get_tile(job, index);
        const b_place tap = b_add(b_g(job, work.g), b_n(job, work.n));
        load_gradient(job, stage, a_add(a_g(job, work.g), a_k(job, tile.first_pixel)), work.m, tile,
                      get_local_id(0));
        load_patch(job, stage + GRADIENT_BYTES, b_add(tap, b_k(job, tile.first_pixel)),
                   get_local_id(0));
    }
    cp_async_commit();
}

// The scalar fallback for a fragment with NaN. It skips the pixels past the edge of the output.
INLINE void recompute_fragment(const Job *job, const WorkTile work, const out_place origin,
                               const index_t first_m, const index_t first_n, const int lane) {
    #pragma unroll 1
    for (int i = lane; i < 16 * COLUMNS; i += 32) {
        const index_t m = first_m + i / COLUMNS, n = first_n + i % COLUMNS;
        const out_place output = out_add(origin, out_add(out_m(job, m), out_n(job, n)));
        if (m >= M || !out_inside(job, output)) continue;
        const a_place gradient = a_add(a_g(job, work.g), a_m(job, m));
        const b_place image = b_add(b_g(job, work.g), b_n(job, n));
        float sum = 0;
        for (index_t index = work.part; index < {{ tile_count }}; index += PARTS) {
            const Tile tile = get_tile(job, index);
            #pragma unroll 1
            for (int pixel = 0; pixel < 64; pixel++) {
                const index_t k = tile.first_pixel + pixel / 8 * OUTPUT_WIDTH + pixel % 8;
                if (pixel / 8 < tile.rows & pixel % 8 < tile.columns)
                    sum += a_read(job, a_add(gradient, a_k(job, k)))
                        * b_read(job, b_add(image, b_k(job, k)));
            }
        }
        store(job, output, sum);
    }
}
{% endblock %}

{% block body %}
    local char memory[STAGES * STAGE_BYTES] __attribute__((aligned(128)));
    const int warpgroup = make_warp_uniform(get_local_id(0) / 128), lane = get_local_id(0) % 32;
    const uint outer_tap = get_group_id(0) % OUTER_TAPS, block_index = get_group_id(0) / OUTER_TAPS,
        m_blocks = (M + 63) / 64;
    const WorkTile work = {block_index / m_blocks % G, block_index % m_blocks * 64,
                           outer_tap * INNER_TAPS * CHANNELS, block_index / m_blocks / G};
{% if clears_stages %}
    {{ patch_tiles.clear_local_memory("memory", "STAGES * STAGE_BYTES") | indent(4) }}
{% endif %}

    uint tap_offsets[WARPGROUP_TAPS / WGMMA_TAPS];
    float accumulators[WARPGROUP_TAPS / WGMMA_TAPS][COLUMNS / 2] = {0};
    #pragma unroll
    for (int t = 0; t < WARPGROUP_TAPS / WGMMA_TAPS; t++) {
        const int tap = min(warpgroup * WARPGROUP_TAPS + t * WGMMA_TAPS, INNER_TAPS - WGMMA_TAPS);
        tap_offsets[t] = tap / {{ layout.column_tap_count }} * {{ tap_row_bytes }}
            + tap % {{ layout.column_tap_count }} * {{ tap_column_bytes }};
        fence_accumulators(accumulators[t]);
    }

    // One step's wgmma instructions stay in flight, so a stage is free two steps after its use.
    #pragma unroll 1
    for (int step = 0; step < STAGES - 2; step++) load_step(job, memory, work, step);
    for (index_t step = 0; work.part + step * PARTS < {{ tile_count }}; step++) {
        CP_ASYNC_WAIT({{ pending_copy_groups }});
        fence_async_proxy();
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint stage = (uint)(size_t)memory + (uindex_t)step % STAGES * STAGE_BYTES;
        const ulong gradient = make_swizzled_descriptor(stage, 128, 1024, 16);
        const ulong patch = make_swizzled_descriptor(stage + GRADIENT_BYTES, LINE_BYTES,
            TILE_ROW_BYTES, {{ tap_column_bytes if joins_taps else "PLANE_BYTES" }});
        WGMMA_FENCE();
        #pragma unroll
        for (int row = 0; row < 8; row += 2)
            #pragma unroll
            for (int t = 0; t < WARPGROUP_TAPS / WGMMA_TAPS; t++)
                wgmma(accumulators[t], advance_descriptor(gradient, row * 1024),
                      advance_descriptor(patch, tap_offsets[t] + row * TILE_ROW_BYTES), 1);
        WGMMA_COMMIT();
        load_step(job, memory, work, step + STAGES - 2);
        WGMMA_WAIT(1);
    }
    WGMMA_WAIT(0);

    const out_place origin = out_add(out_g(job, work.g), out_part(job, work.part));
    const index_t m = work.m + get_local_id(0) / 32 % 4 * 16;
    uint nan_mask = 0;
    #pragma unroll
    for (int t = 0; t < WARPGROUP_TAPS / WGMMA_TAPS; t++) {
        const int tap = warpgroup * WARPGROUP_TAPS + t * WGMMA_TAPS;
        fence_accumulators(accumulators[t]);
        if (tap >= INNER_TAPS) break;
        if (warp_has_nan(accumulators[t])) nan_mask |= 1u << t;
        else store_fragment(job, origin, make_fragment_rows(job, m), work.n + tap * CHANNELS,
                            accumulators[t], memory, lane);
    }
    for (int t = 0; nan_mask; t++, nan_mask >>= 1)
        if (nan_mask & 1)
            recompute_fragment(job, work, origin, m,
                work.n + (warpgroup * WARPGROUP_TAPS + t * WGMMA_TAPS) * CHANNELS, lane);
{% endblock %}
