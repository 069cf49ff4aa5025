{# The blocks of the CPU kernels, and their weight transform. `Blocking` describes the layouts. #}
{% import "views.cl" as views with context %}
{% import "families/winograd/tiles.cl" as tiles with context %}
{% from "shuffles.cl" import transpose_registers %}

{% macro define_blocks() %}
#define WIDTH {{ descriptor.width }}
#define MR {{ descriptor.rows }}
#define NR_VECTORS {{ descriptor.vectors }}
#define NR (NR_VECTORS * WIDTH)
#define NC {{ blocking.n_block_length }}
#define KC {{ blocking.k_block_length }}
#define N_BLOCKS {{ blocking.n_block_count }}
#define K_BLOCKS {{ blocking.k_block_count }}
#define CHUNK {{ blocking.chunk_length }}
#define PADDED_CHANNELS {{ blocking.padded_channels }}
// In vectors.
#define WEIGHT_PITCH ({{ blocking.weight_pitch }} / WIDTH)
#define WEIGHT_BLOCK ({{ blocking.weight_block_size }} / WIDTH)
typedef {{ c_type(c.accumulation, descriptor.width) }} vector;
// Workspaces need not be aligned to a whole vector.
typedef vector unaligned_vector __attribute__((aligned(sizeof(acc_t))));

{{ tiles.define_tiles() }}
{% endmacro %}

{# Defines `transform_weight_block`, which writes to the address space `space`. #}
{% macro define_weight_transform(space) %}
{% set width = descriptor.width %}
{{ views.load("b", width) }}
{{ tiles.define_move("b", c.k[:2]) }}
// For WIDTH output channels from `first`, the 9 taps of WIDTH input channels. Columns from N on
// repeat the last one, and channels from INPUT_CHANNELS on are zero.
INLINE void load_filters(const Job *job, const int first, const int channel,
        vector filters[9][WIDTH]) {
    const b_place origin = b_along_k(job, b_g(job, 0), channel);
    const bool is_full = first + WIDTH <= N && channel + WIDTH <= INPUT_CHANNELS;
    for (int tap = 0; tap < 9; tap++) {
        const b_place p = b_along_n(job, b_move(job, origin, tap / 3, tap % 3), first);
        if (is_full) {
            vector loaded[WIDTH];
            #pragma unroll
            for (int i = 0; i < WIDTH; i++)
{% if c.is_contiguous(c.b, "n") %}
                loaded[i] = b_load{{ width }}(job, b_along_k(job, p, i).at);
{% elif c.is_contiguous(c.b, "k") %}
                loaded[i] = b_load{{ width }}(job, b_along_n(job, p, i).at);
            {{ transpose_registers(transpose_exchanges, "loaded[%d]", true) | trim | indent(12) }}
{% else %}
                loaded[i] = (vector)(
{% for lane in range(width) %}
                    b_load(job, b_along_n(job, b_along_k(job, p, i), {{ lane }}).at)
                    {{- "," if not loop.last else ");" }}
{% endfor %}
{% endif %}
            #pragma unroll
            for (int i = 0; i < WIDTH; i++) filters[tap][i] = loaded[i];
            continue;
        }
        for (int i = 0; i < WIDTH; i++) {
            acc_t lanes[WIDTH];
            for (int lane = 0; lane < WIDTH; lane++) {
                const b_place q = b_along_n(job, p, min(lane, N - 1 - first));
                const bool is_padding = channel + i >= INPUT_CHANNELS;
                lanes[lane] = is_padding ? 0 : b_load(job, b_along_k(job, q, i).at);
            }
            filters[tap][i] = vload{{ width }}(0, lanes);
        }
    }
}

NOINLINE void transform_weight_block(const Job *job, const int n0, const int k0,
        {{ space }} unaligned_vector *block) {
    const int depth = min(KC, PADDED_CHANNELS - k0);
    for (int panel = 0; panel < NC / NR && n0 + panel * NR < N; panel++)
    for (int k = 0; k < depth; k += WIDTH) {
        vector filters[NR_VECTORS][9][WIDTH];
        for (int v = 0; v < NR_VECTORS; v++)
            load_filters(job, n0 + panel * NR + v * WIDTH, k0 + k, filters[v]);
        {{ space }} unaligned_vector *destination = block + (panel * KC + k) * NR_VECTORS;
        #pragma unroll 1
        for (int i = 0; i < WIDTH * NR_VECTORS; i++) {
            {{ tiles.transform_tile("weights", "filters[i % NR_VECTORS][y * 3 + x][i / NR_VECTORS]",
                "destination[position * WEIGHT_PITCH + i]") | trim | indent(12) }}
        }
    }
}
{% endmacro %}
