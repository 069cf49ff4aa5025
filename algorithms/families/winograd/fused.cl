{#
The fused kernel, for CPUs. A work-item transforms one block of tiles. For each n block of its
partition, it then runs the GEMMs of all positions, transforms the products and stores the result.
#}
{% extends "kernel.cl" %}
{% import "families/winograd/tiles.cl" as tiles with context %}
{% import "families/winograd/blocks.cl" as blocks with context %}
{% import "families/winograd/microkernel.cl" as microkernel with context %}

{% block functions %}
{% set width = descriptor.width %}
{{ blocks.define_blocks() }}
#define MC {{ descriptor.m_per_block }}
// In vectors.
#define INPUT_PITCH ({{ blocking.input_pitch }} / WIDTH)
#define PRODUCT_PITCH ({{ blocking.product_size }} / POSITIONS / WIDTH)
{{ views.define_prefetch() }}
{{ views.define_partition_start() }}
{{ views.load("a", width) }}
{{ epilogue.store(width) }}
{{ tiles.define_image_places("a") }}
{{ tiles.define_image_places("out") }}
{% if descriptor.fused_weights %}
{{ blocks.define_weight_transform("private") }}

// Prefetches one of POSITIONS parts of the filters of a block.
INLINE void prefetch_filters(const Job *job, const int n0, const int k0, const uint part) {
    const b_place origin = b_along_k(job, b_along_n(job, b_g(job, 0), n0), k0);
    const uint part_length = ({{ filter_lines.count }} + POSITIONS - 1) / POSITIONS;
    for (uint line = part * part_length; line < (part + 1) * part_length; line++) {
        index_t at = origin.at;
        uint index = line;
{% for count, step in filter_lines.axes %}
        at += (index_t)(index % {{ count }}) * {{ step }}; index /= {{ count }};
{% endfor %}
        PREFETCH(job->b + at);
    }
}
{% endif %}

// A block's tiles, in balanced row blocks. The first `longer_count` have one row more.
typedef struct { int count, min_rows, longer_count, prefetch_step; } RowBlocks;

INLINE RowBlocks make_row_blocks(const int tile_count) {
    const int count = (tile_count + MR - 1) / MR;
    const int prefetched_bytes = NR * sizeof(acc_t) / {{ prefetches_per_step or 1 }};
    return (RowBlocks){count, tile_count / count, tile_count % count,
                       (prefetched_bytes + count - 1) / count};
}
INLINE int count_rows(const RowBlocks *blocks, const int block) {
    return blocks->min_rows + (block < blocks->longer_count);
}

{% set has_channel_tail = blocking.padded_channels != input_channels %}
{% if has_channel_tail %}
// The channels from INPUT_CHANNELS on are zero.
NOINLINE vector read_channel_tail(const Job *job, const a_place p, const int channel) {
    acc_t lanes[WIDTH];
    for (int lane = 0; lane < WIDTH; lane++)
        lanes[lane] = channel + lane < INPUT_CHANNELS ? a_read(job, a_along_k(job, p, lane)) : 0;
    return vload{{ width }}(0, lanes);
}
{% endif %}

INLINE vector read_channels(const Job *job, const a_place p, const bool is_interior) {
    return is_interior || a_inside(job, p) ? a_load{{ width }}(job, p.at) : (vector)(0);
}

// The first two columns are the previous tile's last.
INLINE void prefetch_patch(const Job *job, const a_place p) {
    #pragma unroll
    for (int y = 0; y < PATCH_HEIGHT; y++)
        #pragma unroll
        for (int x = 2; x < PATCH_WIDTH; x++) PREFETCH(job->a + a_move(job, p, y, x).at);
}

{% macro transform_channels(begin, end, source) %}
#pragma unroll 1
for (uint channel = {{ begin }}; channel < {{ end }}; channel += WIDTH) {
    const a_place p = a_along_k(job, patch, channel);
    const uint k = channel % KC;
    if (channel % PER_LINE(a) == 0) prefetch_patch(job, a_along_k(job, next_patch, channel));
    vector *destination = row + channel / KC * POSITIONS * INPUT_PITCH
        + (k / CHUNK * MR * CHUNK + k % CHUNK) / WIDTH;
    {{ tiles.transform_tile("input", source, "destination[position * INPUT_PITCH]")
        | trim | indent(4) }}
}
{%- endmacro %}
#define WHOLE_VECTOR_CHANNELS (INPUT_CHANNELS / WIDTH * WIDTH)
NOINLINE void transform_input_tile(const Job *restrict job, const index_t tile,
        vector *restrict row) {
    const a_place patch = a_tile(job, locate_tile(job, tile));
    const a_place next_patch = a_tile(job, locate_tile(job, tile + 1));
    const a_place last_pixel = a_move(job, patch, PATCH_HEIGHT - 1, PATCH_WIDTH - 1);
    if (a_inside(job, patch) && a_inside(job, last_pixel)) {
        {{ transform_channels(0, "WHOLE_VECTOR_CHANNELS",
            "read_channels(job, a_move(job, p, y, x), true)") | indent(8) }}
    } else {
        {{ transform_channels(0, "WHOLE_VECTOR_CHANNELS",
            "read_channels(job, a_move(job, p, y, x), false)") | indent(8) }}
    }
{% if has_channel_tail %}
    {{ transform_channels("WHOLE_VECTOR_CHANNELS", "PADDED_CHANNELS",
        "read_channel_tail(job, a_move(job, p, y, x), channel)") | indent(4) }}
{% endif %}
}

{{ microkernel.define_multiply_panel("private" if descriptor.fused_weights else "global") }}

INLINE void prefetch_outputs(const Job *job, const out_place first) {
    #pragma unroll
    for (int y = 0; y < TILE_HEIGHT; y++)
        #pragma unroll
        for (int x = 0; x < TILE_WIDTH; x++) {
            const out_place p = out_move(job, first, y, x);
            PREFETCH(job->e + p.at);
{% for name in prefetched_auxiliaries %}
            PREFETCH(job->{{ name }} + p.{{ name }});
{% endfor %}
        }
}

// `products` is [position][panel][tile][vector], from this tile on.
NOINLINE void store_output_tile(const Job *restrict job, const index_t tile, const int n0,
        const vector *restrict products) {
    const int column_count = N % NC ? min(NC, N - n0) : NC;
    const out_place next = out_along_n(job, out_tile(job, locate_tile(job, tile + 1)), n0);
    vector outputs[TILE_HEIGHT][TILE_WIDTH][NC / WIDTH];
    #pragma unroll 1
    for (uint v = 0; v * WIDTH < column_count; v++) {
        if (v * WIDTH % PER_LINE(e) == 0) prefetch_outputs(job, out_along_n(job, next, v * WIDTH));
        const vector *source = products + v / NR_VECTORS * MC * NR_VECTORS + v % NR_VECTORS;
        {{ tiles.transform_tile("output", "source[position * PRODUCT_PITCH]", "outputs[y][x][v]")
            | trim | indent(8) }}
    }
    const TileOrigin origin = locate_tile(job, tile);
    const out_place first = out_along_n(job, out_tile(job, origin), n0);
    const int height = min((index_t)TILE_HEIGHT, OUTPUT_HEIGHT - origin.y);
    const int width = min((index_t)TILE_WIDTH, OUTPUT_WIDTH - origin.x);
    #pragma unroll 1
    for (int y = 0; y < height; y++)
    #pragma unroll 1
    for (int x = 0; x < width; x++) {
        const out_place p = out_move(job, first, y, x);
        int n = 0;
        for (; n + WIDTH <= column_count; n += WIDTH)
            store{{ width }}(job, out_along_n(job, p, n), outputs[y][x][n / WIDTH]);
{% if c.extent("n") % width %}
        acc_t lanes[WIDTH];
        if (n < column_count) vstore{{ width }}(outputs[y][x][n / WIDTH], 0, lanes);
        for (int lane = 0; n + lane < column_count; lane++)
            store(job, out_along_n(job, p, n + lane), lanes[lane]);
{% endif %}
    }
}
{% endblock %}

{% block body %}
    const uint m_block_count = {{ m_block_count }}, partition_count = {{ partition_count }};
    const uint m_block = get_group_id(0) % m_block_count;
    const uint partition = get_group_id(0) / m_block_count;
    const index_t first_tile = partition_start(TILE_COUNT, m_block, m_block_count);
    const int tile_count = partition_start(TILE_COUNT, m_block + 1, m_block_count) - first_tile;
    const RowBlocks blocks = make_row_blocks(tile_count);

    vector inputs[K_BLOCKS * POSITIONS * INPUT_PITCH] __attribute__((aligned(128)));
    vector products[POSITIONS * PRODUCT_PITCH] __attribute__((aligned(128)));
    for (int block = 0, tile = 0; block < blocks.count; block++)
        for (int row = 0; row < count_rows(&blocks, block); row++, tile++)
            transform_input_tile(job, first_tile + tile,
                                 inputs + (block * MR * KC + row * CHUNK) / WIDTH);

    const int n_begin = partition_start(N_BLOCKS, partition, partition_count);
    const int n_end = partition_start(N_BLOCKS, partition + 1, partition_count);
    for (int n_block = n_begin; n_block < n_end; n_block++) {
        const int n0 = n_block * NC;
        for (int k_block = 0; k_block < K_BLOCKS; k_block++) {
{% if descriptor.fused_weights %}
            vector weights[WEIGHT_BLOCK] __attribute__((aligned(128)));
            transform_weight_block(job, n0, k_block * KC, weights);
{% else %}
            global const unaligned_vector *weights = (global const unaligned_vector *)job->b
                + (size_t)(n_block * K_BLOCKS + k_block) * WEIGHT_BLOCK;
{% endif %}
            const int depth = min(KC, PADDED_CHANNELS - k_block * KC);
            for (int position = 0; position < POSITIONS; position++) {
{% if descriptor.fused_weights %}
                const int next = k_block + 1;
                prefetch_filters(job, n0 + next / K_BLOCKS * NC, next % K_BLOCKS * KC, position);
{% endif %}
                const vector *a = inputs + (k_block * POSITIONS + position) * INPUT_PITCH;
                for (int panel = 0; panel < NC / NR && n0 + panel * NR < N; panel++)
                    multiply_panel(&blocks, (const acc_t *)a,
                                   weights + position * WEIGHT_PITCH + panel * KC * NR_VECTORS,
                                   products + position * PRODUCT_PITCH + panel * MC * NR_VECTORS,
                                   depth, k_block == 0);
            }
        }
        for (int tile = 0; tile < tile_count; tile++)
            store_output_tile(job, first_tile + tile, n0, products + tile * NR_VECTORS);
    }
{% endblock %}
