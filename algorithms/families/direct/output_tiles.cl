{# Tiles of ROWS × PIXELS outputs, for the kernels that take `ForwardParameters`. #}
{% import "views.cl" as views with context %}
{% import "families/common/blocked_summation.cl" as summation %}
{% import "families/direct/sliding_window.cl" as window with context %}

{# The weights of a filter are `k_stride` apart in k. #}
{% macro define_tiles(k_stride, filter_count) %}
#define K_STRIDE {{ k_stride }}
{% if is_single_work_item %}
// A vector's weights are contiguous, so that a CPU streams them.
#define WEIGHT(entry, v) ((v) * {{ filter_count }} * FILTER_SIZE + (entry))
{% else %}
#define WEIGHT(entry, v) ((entry) * PITCH + (v))
{% endif %}
#define ROWS {{ tile_rows }}
#define TILES {{ scope.format_number("tiles", grid.tile_count) }}

// A tile that would extend past the image is shifted back, and overlaps the previous one.
typedef struct { index_t m; int overlap_rows, overlap_pixels; } Tile;

INLINE Tile get_tile(const Job *job, const index_t index) {
    const index_t width = {{ scope.format_number(grid.width.name, grid.width.extent) }};
    const index_t height = {{ scope.format_number(grid.height.name, grid.height.extent) }};
    const index_t grid_row = {{ scope.format_quotient("index", "grid_columns", grid.columns) }},
        plane = {{ scope.format_quotient("grid_row", "grid_rows", grid.rows) }};
    const index_t
        top = (grid_row - plane * {{ scope.format_number("grid_rows", grid.rows) }}) * ROWS,
        left = (index - grid_row * {{ scope.format_number("grid_columns", grid.columns) }})
            * PIXELS;
    const index_t y = min(top, height - ROWS), x = min(left, width - PIXELS);
    return (Tile){(plane * height + y) * width + x, top - y, left - x};
}
{% if image.has_rows %}
{{ views.define_move_along("out", "row", stencil.pixels[-2].name) }}
{% endif %}
{% if restores_padding %}

// For each output of the tile at `origin`, the sum of the products that `for_each_fma` skips.
// Under PoCL, a function that takes a local array must be inlined.
INLINE void multiply_padding(const Job *job, const a_place origin, local const vector *filter,
                             vector *products) {
    #pragma unroll 1
    for (int i = 0; i < ROWS * PIXELS; i++) {
        const a_place row =
            {{ "a_along_row(job, origin, i / PIXELS)" if image.has_rows else "origin" }};
        const a_place pixel = a_along_pixel(job, row, i % PIXELS);
        products[i] = 0;
        #pragma unroll 1
        for (int entry = 0; entry < FILTER_SIZE; entry++)
            if (!a_inside(job, a_add(pixel, a_k(job, entry * K_STRIDE))))
                products[i] += 0 * filter[entry];
    }
}
{% endif %}
{% endmacro %}

{#
Adds one stride phase's filter times the image at `origin` to `accumulators`, for vector `v`. The
filter is column `n` of b and entry `filter_index` of `weights`. With `restores_padding`, it
needs the flag `has_nonfinite_weights`.
#}
{% macro accumulate_phase(phase, n, filter_index) %}
{% if phase.register_blocks %}
{% if restores_padding %}
if (__builtin_expect(has_nonfinite_weights, 0)) {
    vector totals[ROWS * PIXELS];
    multiply_padding(job, origin, weights + WEIGHT({{ filter_index }} * FILTER_SIZE, v), totals);
    {{ summation.add_totals("ROWS * PIXELS") | indent(4) }}
}
{% endif %}
{% set term_counts = {} %}
{% if block_length > 1 %}
vector totals[ROWS][PIXELS] = {0};
{% endif %}
#pragma unroll {{ outer_unroll_count }}
for (int outer = 0; outer < OUTER_TAPS; outer++) {
{% if block_length > 1 %}
    if (outer % {{ flush_period }} == 0) {
        {{ summation.end_block("ROWS * PIXELS") | indent(8) }}
    }
{% endif %}
    const int entry = outer * (FILTER_SIZE / OUTER_TAPS);
{% if c.b.windows %}
    // Skips the outer taps that belong to other stride phases.
    const b_place weight = b_k(job, (entry + {{ phase.first_weight }}) * K_STRIDE);
    if (!b_inside(job, b_add(b_add(b_g(job, 0), b_n(job, {{ n }})), weight))) continue;
{% endif %}
    const a_place outer_corner = a_add(origin, a_k(job, entry * K_STRIDE));
{% if is_single_work_item and not image.has_rows %}
    if (!is_row_inside(job, outer_corner)) continue;
{% endif %}
{% filter indent(4, first=true) %}
{% call window.for_each_channel_step("outer_corner") %}
{% if block_length > 1 and channel_step_count > channel_flush_period %}
if (__builtin_expect(step % {{ channel_flush_period }} == 0 && step, 0)) {
    {{ summation.end_block("ROWS * PIXELS") | indent(4) }}
}
{% endif %}
{% if phase.reloads_weights %}
// Reloading each weight costs less than the spills that hoisting the loads would cause.
volatile
{% endif %}
local const vector *filter =
    weights + WEIGHT({{ filter_index }} * FILTER_SIZE + entry + first_channel, v);
{% for register_block in phase.register_blocks %}
{
{% for weight in register_block.weights if preloads_weights %}
    const vector weight{{ weight }} = filter[{{ weight }}];
{% endfor %}
{% if has_register_blocks %}
    // An opaque address makes each register block reload the inputs, which frees registers.
    volatile index_t opaque_zero = 0;
    a_place opaque_corner = corner;
    opaque_corner.at += opaque_zero;
    const a_place corner = opaque_corner;
{% endif %}
{% filter indent(4, first=true) %}
{% call(input, fma) window.for_each_fma(register_block.footprint) %}
{% set subscripts = "[%d][%d]" % (fma.row, fma.pixel) %}
{% set weight = ("weight%d" if preloads_weights else "filter[WEIGHT(%d, 0)]") % fma.weight %}
accumulators{{ subscripts }} += {{ input }} * {{ weight }};
{{- summation.count_term(subscripts, term_counts, block_length) }}
{% endcall %}
{% endfilter %}
}
{% endfor %}
{% endcall %}
{% endfilter %}
}
{% if block_length > 1 %}
{{ summation.add_totals("ROWS * PIXELS") }}
{% endif %}
{% endif %}
{% endmacro %}

{#
Runs `statement` for each output of the tile: row `r` and pixel `i`, at the position `output`.
`column` is the position of the output channel. A single work-item stores the overlap with the
previous tile again, since a CPU compiler would sink each output's multiply-adds into its branch.
The output must therefore not alias an auxiliary tensor.
#}
{% macro for_each_output(column, statement) %}
out_place first = out_add(out_m(job, tile.m), {{ column }});
{% if is_single_work_item %}
{{ window.declare_rebased_job("e", "first") }}
first.at = 0;
{% for _ in c.ds %}
rebased.d{{ loop.index0 }} += first.d{{ loop.index0 }}, first.d{{ loop.index0 }} = 0;
{% endfor %}
const Job *job = &rebased;
{% endif %}
#pragma unroll
for (int r = 0; r < ROWS; r++)
    #pragma unroll
    for (int i = 0; i < PIXELS; i++) {
        const out_place output = out_along_m(
            job, {{ "out_along_row(job, first, r)" if image.has_rows else "first" }}, i);
{% if is_single_work_item %}
        if (out_inside(job, output))
{% else %}
        if (r >= tile.overlap_rows & i >= tile.overlap_pixels & out_inside(job, output))
{% endif %}
            {{ statement }};
    }
{% endmacro %}
