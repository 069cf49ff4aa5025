{# One work-group computes one tile, and every warp both loads and multiplies. See MmaParameters. #}
{% extends "kernel.cl" %}
{% import "families/common/ptx.cl" as ptx_library with context %}
{% from "families/common/tensor_core/mainloop.cl" import define_mainloop with context %}

{#
ldmatrix loads four 8 × 8 matrices, each at the addresses that eight lanes give. `outer_half` and
`k_half` say where a lane's matrix lies, in the order in which mma.sync expects the operand.
#}
{% macro define_load_fragment(loader, outer_half, k_half) %}
// The fragment of 16 indices along {{ loader.outer_dimension }}, for one half of a k step.
INLINE uint4 {{ loader.operand }}_load_fragment(const uint stage, const int first,
                             const int k_block, const int lane) {
    const int outer = first + {{ outer_half }} * 8, k_vector = 2 * k_block + {{ k_half }};
{% if loader.is_k_major %}
    const uint offset = swizzle((outer + lane % 8) * 64 + k_vector * 16, 64);
{% else %}
    const uint offset =
        swizzle((outer / 64 * K_STEP + k_vector * 8 + lane % 8) * 128 + outer % 64 * 2, 128);
{% endif %}
    uint x, y, z, w;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4{{ ".trans" if not loader.is_k_major }}"
                 ".shared.b16 {{ "{%0, %1, %2, %3}" }}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(stage + offset) : "memory");
    return (uint4)(x, y, z, w);
}
{% endmacro %}

{% block functions %}
{{ ptx_library.define_primitives() }}
{{ define_mainloop(mainloop, scheduler) }}
#define WARP_M (TILE_M / {{ descriptor.m_warps }})
#define WARP_N (TILE_N / {{ descriptor.n_warps }})

{{ define_load_fragment(mainloop.a, outer_half="lane / 8 % 2", k_half="lane / 16") }}
{{ define_load_fragment(mainloop.b, outer_half="lane / 16", k_half="lane / 8 % 2") }}
INLINE void mma_sync(acc_t *accumulators, const uint4 a, const uint2 b) {
    asm("{{ opcode }} "
        {% raw %}"{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"{% endraw +%}
{% for i in range(4) %}
        {{ ":" if loop.first else "," }} "{{ accumulator_constraint }}"(accumulators[{{ i }}])
{% endfor %}
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

{% include "families/common/tensor_core/epilogue_store.cl" %}
{% endblock %}

{% block body %}
    local char memory[STAGES * STAGE_BYTES] __attribute__((aligned(128)));
    const int thread = get_local_id(0), lane = thread % 32, warp = thread / 32;
    const int m = warp / {{ descriptor.n_warps }} * WARP_M,
        n = warp % {{ descriptor.n_warps }} * WARP_N;
    const Tile tile = get_tile(job, get_group_id(0));
    const a_iterator iterator_a = a_make_iterator(job, tile, thread);
    const b_iterator iterator_b = b_make_iterator(job, tile, thread);
    const index_t k_begin = K_BEGIN(tile.part), k_end = K_END(tile.part);
    acc_t accumulators[WARP_M / 16][WARP_N / 2] = {0};

    // The first STAGES - 1 iterations are the prologue, and only load. Each later one refills the
    // stage that the previous iteration read.
    int write_stage = 0;
    for (index_t k = k_begin - (STAGES - 1) * K_STEP; k < k_end; k += K_STEP) {
        CP_ASYNC_WAIT({{ pending_copy_groups }});
        barrier(CLK_LOCAL_MEM_FENCE);
        const index_t load_k = k + (STAGES - 1) * K_STEP;
        if (load_k < k_end) {
            a_load_stage(job, memory + write_stage * STAGE_BYTES,
                         &iterator_a, load_k, k_end, thread);
            b_load_stage(job, memory + write_stage * STAGE_BYTES + A_BYTES,
                         &iterator_b, load_k, k_end, thread);
        }
        cp_async_commit();
        write_stage = write_stage + 1 == STAGES ? 0 : write_stage + 1;
        if (k < k_begin) continue;

        // The stage that is written next is the oldest.
        const uint stage = (uint)(size_t)memory + write_stage * STAGE_BYTES;
        #pragma unroll
        for (int k_block = 0; k_block < 2; k_block++) {
            uint4 a_fragments[WARP_M / 16], b_fragments[WARP_N / 16];
            #pragma unroll
            for (int i = 0; i < WARP_M / 16; i++)
                a_fragments[i] = a_load_fragment(stage, m + 16 * i, k_block, lane);
            #pragma unroll
            for (int j = 0; j < WARP_N / 16; j++)
                b_fragments[j] = b_load_fragment(stage + A_BYTES, n + 16 * j, k_block, lane);
            #pragma unroll
            for (int i = 0; i < WARP_M / 16; i++)
                #pragma unroll
                for (int j = 0; j < WARP_N / 16; j++) {
                    mma_sync(accumulators[i] + 8 * j, a_fragments[i], b_fragments[j].lo);
                    mma_sync(accumulators[i] + 8 * j + 4, a_fragments[i], b_fragments[j].hi);
                }
        }
    }

    barrier(CLK_LOCAL_MEM_FENCE);  // The epilogue reuses the stages as staging buffers.
    const out_place origin = out_add(out_g(job, tile.g), out_part(job, tile.part));
    #pragma unroll
    for (int i = 0; i < WARP_M / 16; i++)
        store_fragment(job, origin, make_fragment_rows(job, tile.m + m + 16 * i), tile.n + n,
                       accumulators[i], memory + warp * {{ store.bytes_per_warp }}, lane);
{% endblock %}
