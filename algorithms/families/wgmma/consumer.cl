{# The consumer warpgroups' half of wgmma.cl: the mainloop and the epilogue. #}
INLINE out_place get_output_origin(const Job *job, const Tile tile) {
    return out_add(out_g(job, tile.g), out_part(job, tile.part));
}
INLINE FragmentRows get_warp_rows(const Job *job, const Tile tile, const int m_block,
                                  const int thread) {
    return make_fragment_rows(job,
        tile.m + (thread / 128 * M_BLOCKS + m_block) * 64 + thread / 32 % 4 * 16);
}
#define EPILOGUE_THREAD(thread) ((thread) % {{ store.thread_count }})

{% if defers_epilogue %}
// A finished tile's outputs. One chunk is stored in each k step of the next tile. The chunk number
// `stored_count` is in the staging buffer.
typedef struct {
    Tile tile;
    int stored_count;
    uint pairs[M_BLOCKS * CHUNKS][CHUNK_COLUMNS / 4];
} DeferredEpilogue;

INLINE void store_next_chunk(const Job *job, DeferredEpilogue *deferred, local char *staging,
                             const int thread) {
    const Tile tile = deferred->tile;
    const uint chunk = deferred->stored_count++;
    store_chunk(job, get_output_origin(job, tile), get_warp_rows(job, tile, chunk / CHUNKS, thread),
                tile.n, chunk % CHUNKS, staging, EPILOGUE_THREAD(thread));
{% for chunk in range(1, deferred_chunk_count) %}
    if (deferred->stored_count == {{ chunk }}) {
        stage_chunk(deferred->pairs[{{ chunk }}], staging, EPILOGUE_THREAD(thread));
        // Keeps the branches distinct. Merged, they would index `pairs` dynamically and spill it.
        asm volatile("/* {{ chunk }} */");
    }
{% endfor %}
}
{% endif %}

{% macro flush_deferred_epilogue() %}
#pragma unroll 1
while (deferred.stored_count < M_BLOCKS * CHUNKS) store_next_chunk(job, &deferred, staging, thread);
{%- endmacro %}
INLINE void run_consumer(const Job *job, const uint stages, local char *staging,
                         PipelineState state, const int thread) {
    const int first_m_block = make_warp_uniform(thread / 128) * M_BLOCKS;
    acc_t accumulators[M_BLOCKS][TILE_N / 2];
{% if defers_epilogue %}
    DeferredEpilogue deferred = {0};  // NVIDIA's driver miscompiles it if it is uninitialised.
    deferred.stored_count = M_BLOCKS * CHUNKS;
{% endif %}
    for (index_t index = get_group_id(0); index < {{ tile_count }}; index += get_num_groups(0)) {
        const Tile tile = get_tile(job, index);
        const index_t k_end = K_END(tile.part);
        // The "empty" mbarrier of the stage that wgmma is still reading; 0 before the first step.
        uint pending_release = 0;
{% if store.has_residual %}
        bool is_prefetched = false;
{% endif %}
        for (index_t k = K_BEGIN(tile.part); k < k_end; k += K_STEP) {
            if (!is_step_needed(job, tile, k)) continue;
            const uint stage = stages + state.stage * STAGE_BYTES;
            // A block of 64 rows takes 8192 bytes.
            const ulong a = make_swizzled_descriptor(stage + first_m_block * 8192, 128, 1024, 8192);
            const ulong b = make_swizzled_descriptor(stage + A_BYTES, 128, 1024, 8192);
            mbarrier_wait(state.full + 8 * state.stage, state.phase);
            fence_async_proxy();
            WGMMA_FENCE();
            #pragma unroll
            for (int i = 0; i < 4; i++)
                #pragma unroll
                for (int m_block = 0; m_block < M_BLOCKS; m_block++)
                    wgmma(accumulators[m_block],
                          advance_descriptor(a, m_block * 8192 + i * {{ a_k_block_bytes }}),
                          advance_descriptor(b, i * {{ b_k_block_bytes }}), pending_release | i);
            WGMMA_COMMIT();
            WGMMA_WAIT(1);
            if (pending_release && thread % 32 == 0) mbarrier_arrive(pending_release);
            pending_release = state.empty + 8 * state.stage;
            advance_pipeline(&state);
{% if store.has_residual %}
            if (!is_prefetched && k_end - k <= 8 * K_STEP) {
                is_prefetched = true;
                for (int m_block = 0; m_block < M_BLOCKS; m_block++)
                    prefetch_residual(job, get_output_origin(job, tile),
                        get_warp_rows(job, tile, m_block, thread), tile.n, EPILOGUE_THREAD(thread));
            }
{% elif defers_epilogue %}
            if (deferred.stored_count < M_BLOCKS * CHUNKS)
                store_next_chunk(job, &deferred, staging, thread);
{% endif %}
        }
{% if defers_epilogue %}
        {{ flush_deferred_epilogue() | indent(8) }}
{% endif %}
        WGMMA_WAIT(0);
        if (pending_release && thread % 32 == 0) mbarrier_arrive(pending_release);
        #pragma unroll
        for (int m_block = 0; m_block < M_BLOCKS; m_block++) {
            fence_accumulators(accumulators[m_block]);
{% if may_skip_all_steps %}
            #pragma unroll
            for (int i = 0; i < TILE_N / 2; i++)
                accumulators[m_block][i] = pending_release ? accumulators[m_block][i] : 0;
{% endif %}
{% if defers_epilogue %}
            #pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk++) {
                finish_chunk(job, get_output_origin(job, tile),
                    get_warp_rows(job, tile, m_block, thread), tile.n, chunk, accumulators[m_block],
                    deferred.pairs[m_block * CHUNKS + chunk], thread % 32);
                if (m_block + chunk == 0)
                    stage_chunk(deferred.pairs[0], staging, EPILOGUE_THREAD(thread));
            }
            deferred.tile = tile, deferred.stored_count = 0;
{% else %}
            store_fragment(job, get_output_origin(job, tile),
                get_warp_rows(job, tile, m_block, thread), tile.n, accumulators[m_block], staging,
                EPILOGUE_THREAD(thread));
{% endif %}
        }
    }
{% if defers_epilogue %}
    {{ flush_deferred_epilogue() | indent(4) }}
{% endif %}
}
