{# The producer warpgroups' half of wgmma.cl. #}
{% macro load_with_cp_async(x) %}
{{ x }}_load_stage(job, {{ x }}_stage, &iterator_{{ x }}, k, k_end, thread);
{%- endmacro %}
INLINE void run_producer(const Job *job, local char *stages, PipelineState state,
                         global char *maps, const uint local_maps, const int thread) {
    // The first pass over the stages uses cp.async, so that it does not wait for the tensor maps.
    bool has_maps = false;
    for (index_t index = get_group_id(0); index < {{ tile_count }}; index += get_num_groups(0)) {
        const Tile tile = get_tile(job, index);
        const a_iterator iterator_a = a_make_iterator(job, tile, thread);
        const b_iterator iterator_b = b_make_iterator(job, tile, thread);
        const index_t k_end = K_END(tile.part);
        for (index_t k = K_BEGIN(tile.part); k < k_end; k += K_STEP) {
            if (!is_step_needed(job, tile, k)) continue;
            local char *a_stage = stages + state.stage * STAGE_BYTES, *b_stage = a_stage + A_BYTES;
            const uint full_barrier = state.full + 8 * state.stage;
{% if tma_loads %}
            if (state.phase && !has_maps) {
                has_maps = true;
{% for load in tma_loads %}
                if (make_warp_uniform(thread / 32) == {{ load.warp_index }})
                    {{ load.loader.operand }}_make_tensor_map(
                        job, maps + {{ load.map_offset }}, local_maps + {{ load.map_offset }});
{% endfor %}
            }
{% endif %}
            mbarrier_wait(state.empty + 8 * state.stage, state.phase ^ 1);
{% for load in tma_loads %}
{% set x = load.loader.operand %}
            if (!has_maps) {{ load_with_cp_async(x) }}
            else if (thread == {{ load.issuing_thread }}) {
                mbarrier_expect_tx(full_barrier, {{ load.transaction_bytes }});
                {{ x }}_load_tma(job, maps + {{ load.map_offset }}, (size_t){{ x }}_stage,
                           full_barrier, tile, k);
            }
{% endfor %}
{% for loader in cp_async_loaders %}
            {{ load_with_cp_async(loader.operand) }}
{% endfor %}
            cp_async_mbarrier_arrive(full_barrier);
{% if has_synchronous_copies %}
            mbarrier_arrive(full_barrier);  // Releases the copies that are ordinary stores.
{% endif %}
            advance_pipeline(&state);
        }
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
}
