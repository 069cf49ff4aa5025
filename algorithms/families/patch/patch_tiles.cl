{# What the two patch kernels share: tiles of 8 × 8 output pixels, and loading their patches. #}
{% import "families/common/ptx.cl" as ptx_library with context %}
{% import "families/common/tensor_core/hopper.cl" as hopper with context %}

{% macro define_tiles() %}
{% set x, row_axis, column_axis = layout.image_operand, layout.pixels[-2], layout.pixels[-1] %}
#define WARPGROUPS {{ descriptor.warpgroups }}
#define STAGES {{ descriptor.stages }}
#define STAGE_BYTES {{ stage_bytes }}
#define CHANNELS {{ layout.channel_count }}  // of the image, at each tap
#define INNER_TAPS {{ layout.inner_tap_count }}
#define OUTER_TAPS {{ layout.outer_tap_count }}
#define LINE_BYTES {{ layout.line_bytes }}  // one pixel in one plane
#define PLANE_BYTES {{ layout.plane_bytes }}
#define TILE_ROW_BYTES ({{ layout.lines_per_tile_row }} * LINE_BYTES)
#define OUTPUT_WIDTH {{ scope.format_number(column_axis.name, column_axis.extent) }}
#define OUTPUT_HEIGHT {{ scope.format_number(row_axis.name, row_axis.extent) }}

{{ hopper.define_primitives() }}
{{ ptx_library.define_async_copy(patch_loader.copy) }}
// The flat index of a tile's first pixel, and how many of its rows and columns are in bounds.
typedef struct { index_t first_pixel; int rows, columns; } Tile;

INLINE Tile get_tile(const Job *job, const index_t index) {
    const index_t tile_row =
        {{ scope.format_quotient("index", "column_tiles", layout.column_tile_count) }},
        slice = {{ scope.format_quotient("tile_row", "row_tiles", layout.row_tile_count) }};
    const index_t y =
        (tile_row - slice * {{ scope.format_number("row_tiles", layout.row_tile_count) }}) * 8, x =
        (index - tile_row * {{ scope.format_number("column_tiles", layout.column_tile_count) }})
        * 8;
    return (Tile){(slice * OUTPUT_HEIGHT + y) * OUTPUT_WIDTH + x,
                  min(OUTPUT_HEIGHT - y, (index_t)8), min(OUTPUT_WIDTH - x, (index_t)8)};
}

INLINE {{ x }}_place advance_image_rows(const Job *job, {{ x }}_place p, const int row_count) {
    p.at += row_count * {{ scope.format_number("image_row_pitch", layout.image_row_pitch) }};
    p.w{{ layout.row_window_index }} += row_count;
    return p;
}
{% endmacro %}

{#
Defines the function `name` for a `PixelLoader`, with `extra_parameters` before its last one. The
caller's block declares `p` and `in_bounds` for the vector at `row`, `column` and `channel`.
#}
{% macro define_pixel_loader(name, loader, line_bytes, extra_parameters="") %}
{% set x, row_vectors = loader.copy.operand, loader.vectors_per_row %}
{% set height, pass_rows = loader.height, loader.rows_per_pass %}
INLINE void {{ name }}(const Job *job, local char *stage, const {{ x }}_place corner,
        {{ extra_parameters }}const int thread) {
    #pragma unroll
    for (int first = 0; first < {{ row_vectors }}; first += {{ loader.thread_count }}) {
        const int first_row = {{ "thread / " ~ row_vectors if loader.loads_several_rows else 0 }},
            in_row = first + thread - first_row * {{ row_vectors }};
        const int column = in_row / {{ loader.vectors_per_pixel }},
            channel = in_row % {{ loader.vectors_per_pixel }} * {{ loader.copy.vector_width }};
        const uint address = (uint)(size_t)stage + channel / 64 * PLANE_BYTES
            + (first_row * {{ loader.width }} + column) * {{ line_bytes }} + channel % 64 * 2;
{% if loader.has_invariant_swizzle %}
        const uint swizzled = make_opaque(swizzle(address, {{ line_bytes }}));
{% endif %}
        if (in_row < {{ row_vectors }} & first_row < {{ pass_rows }})
            #pragma unroll
            for (int i = 0; i < {{ height }}; i += {{ pass_rows }}) {
                const int row = first_row + i, offset = i * {{ loader.width }} * {{ line_bytes }};
                {{ caller() | trim | indent(16) }}
                if (i + {{ pass_rows }} <= {{ height }} || row < {{ height }})
                    {{ x }}_copy(job, (local char *)(size_t)
{% if loader.has_invariant_swizzle %}
                           (swizzled + offset), p, in_bounds);
{% else %}
                           (swizzle(address + offset, {{ line_bytes }})), p, in_bounds);
{% endif %}
            }
    }
}
{% endmacro %}

{% macro define_load_patch() %}
{% set x = layout.image_operand %}
{% call define_pixel_loader("load_patch", patch_loader, "LINE_BYTES") %}
const {{ x }}_place row_offset = {{ x }}_along_{{ layout.pixel_dimension }}(job,
    {{ x }}_{{ layout.tap_dimension }}(job, channel), column);
const {{ x }}_place p = advance_image_rows(job, {{ x }}_add(corner, row_offset), row);
const bool in_bounds = true;
{% endcall %}
{% endmacro %}

{# Uninitialised memory could hold NaN, which multiplying by zero does not remove. #}
{% macro clear_local_memory(start, size) %}
for (int i = get_local_id(0); i < {{ size }} / 16; i += {{ descriptor.block_size }})
    ((local uint4 *)({{ start }}))[i] = 0;
barrier(CLK_LOCAL_MEM_FENCE);
{%- endmacro %}

{#
Zeros that only pad the instruction's shape turn an adjacent infinity into NaN, and propagate a NaN
to outputs that do not depend on it. A warp that finds a NaN therefore recomputes its fragment with
scalar code that omits those zeros.
#}
{% macro define_warp_has_nan() %}
INLINE bool warp_has_nan(const float *accumulators) {
    float total = 0;
    #pragma unroll
    for (int i = 0; i < {{ instruction.accumulator_count }}; i++) total += accumulators[i];
    return warp_ballot(isnan(total));
}
{% endmacro %}
