{# A tiled GEMM in OpenCL C 1.2. Its variables are the fields of `PortableParameters`. #}
{% extends "kernel.cl" %}

{% block functions %}
{% from "numbers.cl" import lanes, lane %}
{% from "families/portable/tile_loader.cl" import define_tile_loader with context %}
{% from "epilogue.cl" import store with context %}
{% set accumulator_type = c_type(c.accumulation) %}
#define UNROLL _Pragma("unroll")
#define TILE_K {{ tiling.tile_k }}
// Along M and N, a work-item holds REPEATS fragments of FRAGMENT accumulators, STRIDE apart.
{% for loader in loaders %}
{% set D = loader.dimension | upper %}
#define TILE_{{ D }} {{ loader.layout.tile_size }}
#define REPEATS_{{ D }} {{ loader.layout.repeat_count }}
#define FRAGMENT_{{ D }} {{ loader.layout.fragment_size }}
#define STRIDE_{{ D }} {{ loader.layout.fragment_stride }}
#define ACCUMULATORS_{{ D }} {{ loader.layout.accumulator_count }}
{% endfor %}

{% for loader in loaders %}
{{ define_tile_loader(loader) }}
{% endfor %}
{% if store_width > 1 %}
{{ store(store_width, aligned=true) }}
{% endif %}
// Accumulates the product of two local tiles, for the work-item whose first fragment is at (m, n).
INLINE void multiply_tiles(local const acc_t *a_tile, local const acc_t *b_tile,
                           const uint m, const uint n, const uint k_wave,
                           acc_t accumulators[ACCUMULATORS_M][ACCUMULATORS_N]) {
{% if not is_gpu %}
    // Intel's CPU runtime (2026.2) miscompiles this loop when it vectorises it over k / K1.
    #pragma clang loop vectorize(disable)
{% endif %}
    #pragma unroll {{ tiling.unroll_factor }}
    for (uint step = 0; step < {{ tiling.k_per_wave }}; step++) {
        const uint k = k_wave * {{ tiling.k_per_wave }} + step;
        acc_t a[ACCUMULATORS_M], b[ACCUMULATORS_N];
{% for loader in loaders %}
{% set x, D, width = loader.name, loader.dimension | upper, loader.local_read_width %}
{% set vector_type = accumulator_type ~ lanes(width) %}
        UNROLL for (int i = 0; i < ACCUMULATORS_{{ D }}; i += {{ width }}) {
            const uint row = {{ loader.dimension }} + i / FRAGMENT_{{ D }} * STRIDE_{{ D }}
                + i % FRAGMENT_{{ D }};
            const {{ vector_type }} value =
                *(local const {{ vector_type }} *)({{ x }}_tile + {{ x | upper }}_OFFSET(k, row));
{% for index in range(width) %}
            {{ x }}[i + {{ index }}] = {{ lane("value", index, width) }};
{% endfor %}
        }
{% endfor %}
        UNROLL for (int i = 0; i < ACCUMULATORS_M; i++)
        UNROLL for (int j = 0; j < ACCUMULATORS_N; j++)
            accumulators[i][j] += a[i] * b[j];
    }
}

// Applies the epilogue to a vector of width {{ store_width }} at (m, n), if it is within bounds.
INLINE void store_guarded(const Job *job, const out_place origin, const index_t m, const index_t n,
                          const {{ accumulator_type }}{{ lanes(store_width) }} accumulators) {
{% for dimension in guarded_dimensions %}
    if ({{ dimension }} >= {{ dimension | upper }}) return;
{% endfor %}
    store{{ lanes(store_width) }}(
        job, out_add(origin, out_add(out_m(job, m), out_n(job, n))), accumulators);
}
{% endblock %}

{% block body %}
{% from "families/portable/tile_store.cl" import store_directly, store_shuffled with context %}
{% macro load_fragments(stage, first_k) %}
a_load_fragment(job, &a_loader, {{ first_k }}, end, &a_fragments[{{ stage.index }}]);
b_load_fragment(job, &b_loader, {{ first_k }}, end, &b_fragments[{{ stage.index }}]);
{%- endmacro %}
    local acc_t memory[{{ local_element_count }}] __attribute__((aligned(64)));

    const uint tiles_m = (M + TILE_M - 1) / TILE_M, tiles_n = (N + TILE_N - 1) / TILE_N;
    const uint tile = get_group_id(0), batch_part = tile / tiles_n / tiles_m;
    const index_t first_m = (index_t)(tile / tiles_n % tiles_m) * TILE_M;
    const index_t first_n = (index_t)(tile % tiles_n) * TILE_N;
    const index_t g = batch_part / (uint)PARTS, part = batch_part % (uint)PARTS;

    const uint item = get_local_id(0), lane = item % {{ wave_size }}, wave = item / {{ wave_size }};
    const uint m = (wave / {{ tiling.n.wave_count }} % {{ tiling.m.wave_count }}
        * {{ tiling.m.lane_count }} + lane / {{ tiling.n.lane_count }}) * FRAGMENT_M;
    const uint n = (wave % {{ tiling.n.wave_count }}
        * {{ tiling.n.lane_count }} + lane % {{ tiling.n.lane_count }}) * FRAGMENT_N;
{% if tiling.k_waves > 1 %}
    const uint k_wave = wave / {{ waves_per_k_slice }};
{% else %}
    const uint k_wave = 0;
{% endif %}

    acc_t accumulators[ACCUMULATORS_M][ACCUMULATORS_N];
    UNROLL for (int i = 0; i < ACCUMULATORS_M; i++)
    UNROLL for (int j = 0; j < ACCUMULATORS_N; j++)
        accumulators[i][j] = 0;

    const a_loader_t a_loader = a_make_loader(job, g, first_m);
    const b_loader_t b_loader = b_make_loader(job, g, first_n);
    const index_t begin = K_BEGIN(part), end = K_END(part);
    a_fragment_t a_fragments[{{ stage_count }}];
    b_fragment_t b_fragments[{{ stage_count }}];
{% if tiling.prefetch_stages %}
{% for stage in stages %}
    {{ load_fragments(stage, "begin + " ~ stage.index ~ " * TILE_K") | indent(4) }}
{% endfor %}
{% endif %}

    uint buffer = 0;
{% if block_length %}
    // The totals are accessed once for each block, so `volatile` keeps them out of registers.
    volatile acc_t totals[ACCUMULATORS_M][ACCUMULATORS_N];
    UNROLL for (int i = 0; i < ACCUMULATORS_M; i++)
    UNROLL for (int j = 0; j < ACCUMULATORS_N; j++)
        totals[i][j] = 0;
    index_t block_end = begin + {{ block_length }};
{% endif %}
    for (index_t k = begin; k < end; k += {{ stage_count }} * TILE_K) {
{% if block_length %}
        if (k == block_end) {
            UNROLL for (int i = 0; i < ACCUMULATORS_M; i++)
            UNROLL for (int j = 0; j < ACCUMULATORS_N; j++)
                totals[i][j] += accumulators[i][j], accumulators[i][j] = 0;
            block_end += {{ block_length }};
        }
{% endif %}
{% for stage in stages %}
{% if not tiling.prefetch_stages %}
        {{ load_fragments(stage, "k") | indent(8) }}
{% endif %}
        a_store_fragment(job, &a_loader, &a_fragments[{{ stage.index }}], memory + buffer);
        b_store_fragment(job, &b_loader, &b_fragments[{{ stage.index }}], memory + buffer + A_SIZE);
        barrier(CLK_LOCAL_MEM_FENCE);
{% if tiling.prefetch_stages %}
        {{ load_fragments(stage, "k + " ~ stage.prefetch_offset ~ " * TILE_K") | indent(8) }}
{% endif %}
        multiply_tiles(memory + buffer, memory + buffer + A_SIZE, m, n, k_wave, accumulators);
{% if tiling.buffer_count == 2 %}
        buffer ^= A_SIZE + B_SIZE;  // The next step's barrier precedes this buffer's next write.
{% else %}
        barrier(CLK_LOCAL_MEM_FENCE);
{% endif %}
{% endfor %}
    }
{% if block_length %}
    UNROLL for (int i = 0; i < ACCUMULATORS_M; i++)
    UNROLL for (int j = 0; j < ACCUMULATORS_N; j++)
        accumulators[i][j] += totals[i][j];
{% endif %}

    const out_place origin = out_add(out_g(job, g), out_part(job, part));
{% if shuffle %}
{{ store_shuffled(shuffle, tiling.k_waves, store_width) -}}
{% else %}
{{ store_directly(store_width) -}}
{% endif %}
{% endblock %}
