{#
A GEMM with BLIS's structure. One work-item computes one output tile of at most MC x NC:

  for each k block of at most KC:
      pack b into panels of NR columns, which stay in L2, unless it is prepacked (prepack.cl)
      for each MR rows of a:
          pack the rows, or find pointers to them (indirect_access.cl)
          for each panel of b: run the microkernel on an MR x NR register block
          in the last k block: run the epilogue, from the registers or in store_rows.cl
  if e is contiguous along m, run the epilogue only now (store_columns.cl)

Between k blocks, the accumulators are kept in a private array. The variables are the fields of
`VectorParameters`.
#}
{% extends "kernel.cl" %}
{% import "views.cl" as views with context %}
{% import "epilogue.cl" as epilogue with context %}
{% from "families/vector/load_table.cl" import define_load_table with context %}
{% from "families/vector/packing.cl" import define_pack with context %}

{% block functions %}
#define CEIL_DIV(dividend, divisor) (((dividend) + (divisor) - 1) / (divisor))
#define BOTH_INSIDE(operand, p, q) (operand##_inside(job, p) & operand##_inside(job, q))

// The register block and the cache block.
#define WIDTH {{ width }}
#define MR {{ descriptor.rows }}
#define NR_VECTORS {{ descriptor.vectors }}
#define NR (NR_VECTORS * WIDTH)
#define MC {{ descriptor.m_per_block }}
#define NC {{ descriptor.n_per_block }}
#define KC {{ descriptor.k_per_block }}

// The packed blocks. Their padding keeps rows and panels out of the same cache sets.
#define K_PER_LANE {{ k_per_lane }}
#define A_BLOCK_ROWS {{ a_block_rows }}
#define A_ROW_LANES (KC / K_PER_LANE + {{ a_row_padding }})
{% if is_b_prepacked %}
#define B_SPACE global
#define B_PANEL_VECTORS ((long)(CEIL_DIV(K, K_PER_LANE) + 1) * NR_VECTORS)
{% else %}
#define B_SPACE private
#define B_PANEL_VECTORS ((KC / K_PER_LANE + {{ b_panel_padding }}) * NR_VECTORS)
{% endif %}
#define A_PACKED_INDEX(row, k_vector) ((row) * (A_ROW_LANES / WIDTH) + (k_vector))
#define B_PACKED_INDEX(k, n_vector) \
    ((uint)(n_vector) / NR_VECTORS * B_PANEL_VECTORS + (k) * NR_VECTORS \
     + (uint)(n_vector) % NR_VECTORS)

typedef {{ c_type(c.accumulation) }}{{ width }} vector;
typedef vector AccumulatorRow[NC / WIDTH + {{ accumulator_row_padding }}];
{% if is_paired %}
typedef acc_t lane_t __attribute__((aligned(2), may_alias));  // K_PER_LANE values
typedef {{ a_packing.element_type }}{{ width }} loaded_vector;

{% include "families/vector/" ~ ("byte" if k_per_lane == 4 else "paired") ~ "_products.cl" %}
{% else %}
typedef acc_t lane_t;
typedef vector loaded_vector;
{% endif %}

// One k block of one tile.
typedef struct {
    index_t m0, k0;
    int rows, columns, depth;
    bool is_first, is_last;
    a_place a_origin;
    B_SPACE const vector *b_panels;
    AccumulatorRow *accumulators;
    out_place first_column;  // in row 0 of e
{% if not has_single_n_axis %}
    const out_place *column_offsets;
    const bool *is_within_axis;  // whether all lanes of a vector lie within n's innermost axis
{% endif %}
{% if flushes_denormals %}
    int min_safe_exponent;
{% endif %}
{% if offsets_a %}
    const vector *offset_products;
{% endif %}
{% if prefetch.covers_b %}
    size_t *next_b;  // See plan_b_prefetch.
    int next_b_step, first_prefetching_row;
{% endif %}
} KBlock;

#define ORIGIN ((out_place){0})

// Moves the pointers to e and the auxiliary tensors by an offset. Constant offsets from the result
// fold into the addressing, as the 32-bit additions of out_add do not.
INLINE Job offset_outputs(const Job *job, const out_place offset) {
    Job result = *job;
    result.e += offset.at;
{% for index in range(c.ds | length) %}
    result.d{{ index }} += offset.d{{ index }};
{% endfor %}
    return result;
}

{{ views.define_prefetch() }}
// With this many columns or fewer, the macrokernel is too short to hide prefetch latency.
#define MAX_UNPREFETCHED_COLUMNS 48
{% if not is_paired %}
{{ views.load("a", width) }}
{{ views.load("b", width) }}
{% endif %}
{{ epilogue.store(width, "m" if stores_columns else "n") }}
{% if has_narrow_stores %}
{{ epilogue.store(4) }}
{% endif %}
{% if packs_a %}
{{ define_load_table(a_packing) }}
{{ define_pack(a_packing) }}
{% endif %}
{% if not is_b_prepacked %}
{{ define_load_table(b_packing) }}
{{ define_pack(b_packing) }}
{% endif %}

{% if indirect %}
{% include "families/vector/indirect_access.cl" %}
{% endif %}

{% include "families/vector/prefetch.cl" %}

{% include "families/vector/store_" ~ ("columns" if stores_columns else "rows") ~ ".cl" %}

{% include "families/vector/macrokernel.cl" %}
{% endblock %}

{% block body %}
{% macro locate_columns() %}
{% if not has_single_n_axis %}
out_place column_offsets[NC];
bool is_within_axis[NC / WIDTH];
const index_t axis_extent = {{ scope.format_number(inner_n_axis.name, inner_n_axis.extent) }};
for (int n = 0; n < columns; n++) column_offsets[n] = out_add(out_origin, out_n(job, n0 + n));
for (int n = 0; n < columns; n += WIDTH)
    is_within_axis[n / WIDTH] = (n0 + n) % axis_extent + WIDTH <= axis_extent;
block.column_offsets = column_offsets;
block.is_within_axis = is_within_axis;
{% endif %}
block.first_column = out_add(out_origin, out_n(job, n0));
{% endmacro %}
{% macro locate_prepacked_b() %}
global const vector *b_panels =
    (global const vector *)job->b + (g * CEIL_DIV(N, NR) + n0 / NR) * B_PANEL_VECTORS;
{% if prefetch.covers_b %}
const index_t next_n_tile = (n_tile + (shares_rows || m0 + rows == M)) % n_tile_count;
global const vector *next_tile_panels =
    b_panels + (next_n_tile - n_tile) * ({{ tile_columns }} / NR) * B_PANEL_VECTORS;
size_t next_b[NC / NR];
block.next_b = next_b;
{% endif %}
{% if checks_b_is_finite or flushes_denormals %}
int is_b_finite = true, min_b_exponent = INT_MAX;
for (int panel = 0; panel * NR < columns; panel++) {
    global const int *summary =
        (global const int *)(b_panels + (panel + 1) * B_PANEL_VECTORS - NR_VECTORS);
    is_b_finite &= summary[0];
    min_b_exponent = min(min_b_exponent, summary[1]);
}
{% endif %}
{% if flushes_denormals %}
block.min_safe_exponent = get_min_safe_exponent(min_b_exponent);
{% endif %}
{% endmacro %}
{% macro pack_b() %}
{% set assignment = "block.min_safe_exponent = " if flushes_denormals else "" %}
{% if b_packing.transposes %}
b_build_table(job, &b_table, k0, depth);
{{ assignment }}b_pack(job, &b_table, depth, b_origin, n0, columns, b_block);
{% else %}
{{ assignment }}b_pack(job, &b_table, columns, b_origin, k0, depth, b_block);
{% endif %}
{% if is_paired %}
// The last lane's values past the depth must be zero. In a they must too, if they can be infinite.
for (int v = 0; depth % K_PER_LANE && v * WIDTH < columns; v++) {
    vector *last = &b_block[B_PACKED_INDEX(depth / K_PER_LANE, v)];
    *last = AS_VECTOR(as_uint{{ width }}(*last) & ~(~0u << depth % K_PER_LANE * (32 / K_PER_LANE)));
}
{% endif %}
{% endmacro %}
{% macro multiply_indirect_a() %}
KPartitions partitions;
partition_k_block(job, &partitions, k0, depth);
{% if not checks_b_is_finite %}
partitions.must_multiply_padding = false;
{% elif is_b_prepacked %}
partitions.must_multiply_padding = !is_b_finite;
{% else %}
partitions.must_multiply_padding = !is_block_finite(b_block, depth, columns);
{% endif %}
for (int row = 0; row < rows;) {
    IndirectRows a_rows;
    const int end_row = row + find_segments(job, &partitions, block.a_origin, m0 + row, rows - row,
                                            {{ "padding" if scratch_length else "0" }}, &a_rows);
    multiply_indirect(job, &block,
                      {{ "a_rows.segments" if indirect.is_single_segment else "&a_rows" }},
                      row, end_row);
    row = end_row;
}
{% endmacro %}
{% macro multiply_packed_a() %}
vector a_block[A_BLOCK_ROWS * A_ROW_LANES / WIDTH];
a_load_table a_table;
{% if not a_packing.transposes %}
a_build_table(job, &a_table, k0, depth);
{% endif %}
for (int row = 0; row < rows; row += A_BLOCK_ROWS) {
    const int row_count = min(A_BLOCK_ROWS, rows - row);
{% if a_packing.transposes %}
    a_build_table(job, &a_table, m0 + row, row_count);
    a_pack(job, &a_table, row_count, block.a_origin, k0, depth, a_block);
{% else %}
    a_pack(job, &a_table, depth, block.a_origin, m0 + row, row_count, a_block);
{% endif %}
{% if flushes_denormals %}
    for (int r = 0; depth % 2 && r < row_count; r++)
        ((ushort *)&a_block[A_PACKED_INDEX(r, 0)])[depth] = 0;
{% endif %}
    // Clear the unused rows, whose stale bits could be slow denormal numbers.
    for (int r = row_count; r % MR; r++)
        for (int k = 0; k * WIDTH * K_PER_LANE < depth; k++) a_block[A_PACKED_INDEX(r, k)] = 0;
    multiply_packed(job, &block, (const lane_t *)a_block, row, row + row_count);
}
{% endmacro %}
    const index_t m_tile_count = CEIL_DIV(M, {{ tile_rows }});
    const index_t n_tile_count = CEIL_DIV(N, {{ tile_columns }});
    const index_t tile = get_group_id(0), gemm_index = tile / n_tile_count / m_tile_count;
    // A core usually runs consecutive tiles, which share the rows of a or the panels of b.
    const bool shares_rows = {{ shares_rows }};
    const index_t m_tile = (shares_rows ? tile / n_tile_count : tile) % m_tile_count;
    const index_t n_tile = (shares_rows ? tile : tile / m_tile_count) % n_tile_count;
    const index_t m0 = m_tile * {{ tile_rows }}, n0 = n_tile * {{ tile_columns }};
    const index_t g = gemm_index % G, part = gemm_index / G;
    const int rows = min((index_t){{ tile_rows }}, M - m0);
    const int columns = min((index_t){{ tile_columns }}, N - n0);
    const out_place out_origin = out_add(out_g(job, g), out_part(job, part));

    AccumulatorRow accumulators[MC] __attribute__((aligned(64)));
    KBlock block = {.m0 = m0, .rows = rows, .columns = columns, .accumulators = accumulators};
    block.a_origin = a_g(job, g);
    {{ locate_columns() | trim | indent(4) }}
{% if is_b_prepacked %}
    {{ locate_prepacked_b() | trim | indent(4) }}
{% else %}
    const b_place b_origin = b_g(job, g);
    vector b_block[NC / NR * B_PANEL_VECTORS] __attribute__((aligned(64)));
    block.b_panels = b_block;
    b_load_table b_table;
{% if not b_packing.transposes %}
    b_build_table(job, &b_table, n0, columns);
{% endif %}
{% endif %}
{% if scratch_length %}
    global a_t *padding = (global a_t *)scratch + get_group_id(0) * {{ scratch_length }};
{% if not indirect.copies_padded_rows %}
    for (int k = 0; k < {{ scratch_length }}; k++) padding[k] = 0;
{% endif %}
{% endif %}

    // The k blocks have nearly equal depths, so that the last is not inefficiently short.
    const index_t k_begin = K_BEGIN(part), k_end = K_END(part);
    const index_t block_count = CEIL_DIV(k_end - k_begin, {{ max_block_depth }});
    const int block_depth = CEIL_DIV(CEIL_DIV(k_end - k_begin, block_count),
                                     {{ block_depth_multiple }}) * {{ block_depth_multiple }};
    for (index_t k0 = k_begin; k0 < k_end; k0 += block_depth) {
        const int depth = min((index_t)block_depth, k_end - k0);
        block.k0 = k0;
        block.depth = depth;
        block.is_first = k0 == k_begin;
        block.is_last = k0 + depth == k_end;
{% if is_b_prepacked %}
        block.b_panels = b_panels + B_PACKED_INDEX((long)k0 / K_PER_LANE, 0);
{% if prefetch.covers_b %}
        plan_b_prefetch(job, &block, block.is_last
            ? next_tile_panels + B_PACKED_INDEX((long)k_begin / K_PER_LANE, 0)
            : block.b_panels + B_PACKED_INDEX(depth / K_PER_LANE, 0));
{% endif %}
{% else %}
        {{ pack_b() | trim | indent(8) }}
{% endif %}
{% if offsets_a %}
        vector offset_products[NC / WIDTH];
        compute_offset_products(block.b_panels, B_PANEL_VECTORS, columns, depth, offset_products);
        block.offset_products = offset_products;
{% endif %}
{% if not indirect %}
        {{ multiply_packed_a() | trim | indent(8) }}
{% elif packs_a %}
        if (depth % K_PER_LANE) {
            {{ multiply_packed_a() | trim | indent(12) }}
        } else {
            {{ multiply_indirect_a() | trim | indent(12) }}
        }
{% else %}
        {{ multiply_indirect_a() | trim | indent(8) }}
{% endif %}
    }
{% if stores_columns %}
    store_columns(job, &block);
{% endif %}
{% endblock %}
