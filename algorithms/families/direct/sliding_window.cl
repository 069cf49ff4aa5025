{# The unrolled pass over a tile's footprint, which all direct kernels share. #}
{% import "views.cl" as views with context %}
{% import "families/common/channel_blocking.cl" as channels with context %}
{% from "numbers.cl" import lanes, lane with context %}

{% macro define_image_access() %}
{{ channels.define_channel_blocks(blocking) }}
{% if image_prefetches %}
{{ views.define_prefetch() -}}
{% endif %}
#define PIXELS {{ tile_pixels }}
#define OUTER_TAPS {{ outer_tap_count }}  // iterations of the loop around the unrolled taps
{% if is_single_work_item %}
{{ views.define_sum_lanes(blocking.width) -}}
#define LIKELY(condition) __builtin_expect(condition, 1)
INLINE bool is_row_inside(const Job *job, {{ image.name }}_place p) {
{% if image.column_window is not none %}
    p.w{{ image.column_window }} = 0;
{% endif %}
    return LIKELY({{ image.name }}_inside(job, p));
}
{% endif %}
{% if image.width > 1 %}
{{ views.load(image.name, image.width, aligned=not is_single_work_item) }}
{% endif %}
{{ views.define_move_along(image.name, "pixel", stencil.pixels[-1].name) -}}
{{ views.define_move_along(image.name, "tap", stencil.taps[-1].name) -}}
{% if image.has_rows %}
{{ views.define_move_along(image.name, "row", stencil.pixels[-2].name) -}}
{{ views.define_move_along(image.name, "tap_row", stencil.taps[-2].name) -}}
{% endif %}
{% endmacro %}

{# Expressions for the image position `start`, moved by a pixel index and a tap index. #}
{% macro move_along_row(start, pixel, tap) %}
{{ image.name }}_along_tap(job, {{ image.name }}_along_pixel(job, {{ start }}, {{ pixel }}),
    {{- " " }}{{ tap }})
{%- endmacro %}
{% macro move_along_column(start, pixel, tap) %}
{{ image.name }}_along_tap_row(job, {{ image.name }}_along_row(job, {{ start }}, {{ pixel }}),
    {{- " " }}{{ tap }})
{%- endmacro %}

{#
Declares `rebased`, a job whose operand `name` starts at `position`. PoCL recomputes an address for
every load unless it is a constant offset from such a base.
#}
{% macro declare_rebased_job(name, position) %}
Job rebased = *job; rebased.{{ name }} += {{ position }}.at;
{%- endmacro %}

{#
Runs the caller's block for each `step` of the loop over a group's input channels. The block gets
the image position `corner`, and the index `first_channel`.
#}
{% macro for_each_channel_step(origin) %}
#pragma unroll 1
for (int step = 0; step < {{ channel_step_count }}; step++) {
    const int first_channel = step * {{ unrolled_channel_count }};
    const {{ image.name }}_place corner =
        {{- " " }}{{ image.name }}_along_{{ stencil.tap_dimension }}(
        job, {{ origin }}, first_channel);
{{ caller() | indent(4, first=true) }}
}
{% endmacro %}

{#
Loads each pixel of `footprint` once, relative to the image position `corner`. The caller's block
is expanded for each multiply-add, with the name of the input vector and the `Fma`.

A single work-item branches around the multiply-adds of padding. Zero times an infinity or a NaN is
NaN, so the kernel must add those products itself if the other operand is not finite.
#}
{% macro for_each_fma(footprint) %}
{% for row in footprint.rows %}
{
{% if ptx %}
    asm volatile("" ::: "memory");  // Stops the compiler from hoisting every weight's load.
{% endif %}
{% if image.has_rows %}
    {{ image.name }}_place row_start =
        {{ move_along_column("corner", row.position.pixel, row.position.tap) }};
{% else %}
    {{ image.name }}_place row_start = corner;
{% endif %}
{% if row.position.interior_window is not none %}
    row_start.w{{ row.position.interior_window }} = 0;  // never padding
{% endif %}
{% if is_single_work_item %}
    {{ declare_rebased_job(image.name, "row_start") }}
    if (is_row_inside(job, row_start)) {
{% for _ in stencil.image.windows %}
{% if loop.index0 != image.column_window %}
        row_start.w{{ loop.index0 }} = 0;  // Only the column still needs testing.
{% endif %}
{% endfor %}
{{ unroll_row(row, caller) | indent(8, first=true) }}
    }
{% else %}
{{ unroll_row(row, caller) | indent(4, first=true) }}
{% endif %}
}
{% endfor %}
{% endmacro %}

{#
The test of a run of interior pixels always passes. Without it, a CPU compiler sinks their
multiply-adds below the following branches, and spills the loaded inputs.
#}
{% macro unroll_row(row, emit_fma) %}
{% for run in row.runs %}
{% if is_single_work_item %}
{% set first = run[0].position %}
if (LIKELY({{ image.name }}_inside(job,
        {{ move_along_row("row_start", first.pixel, first.tap) }}))) {
{% else %}
{
{% endif %}
{% for pixel in run %}
{{ unroll_pixel(pixel, emit_fma) | indent(4, first=true) }}
{% endfor %}
}
{% endfor %}
{% endmacro %}

{% macro unroll_pixel(pixel, emit_fma) %}
{
    {{ image.name }}_place p =
        {{- " " }}{{ move_along_row("row_start", pixel.position.pixel, pixel.position.tap) }};
{% if pixel.position.interior_window is not none %}
    p.w{{ pixel.position.interior_window }} = 0;  // never padding
{% endif %}
{% for offset in image.offsets %}
    const {{ c_type(c.accumulation) }}{{ lanes(image.width) }} loaded{{ loop.index0 }} =
        {{- " " }}{{ load_channels(offset) | trim }};
{% endfor %}
{% for shuffle in image.shuffles %}
{% set input = "input%d" % loop.index0 %}
    const vector {{ input }} = (vector)(
        {%- for load, index in shuffle %}
        {{- lane("loaded%d" % load, index, image.width) }}{{ ", " if not loop.last }}
        {%- endfor %});
{% for fma in pixel.fmas[loop.index0] %}
    {{ emit_fma(input, fma) | trim }}
{% endfor %}
{% endfor %}
}
{%- endmacro %}

{# An expression for the channels at `offset` from the image position `p`, or zeros for padding. #}
{% macro load_channels(offset) %}
{% set name, suffix, stored = image.name, lanes(image.width), c_type(stencil.image.data_type) %}
{% if is_single_work_item %}
{{ name }}_load{{ suffix }}(&rebased, p.at - row_start.at + {{ offset }})
{% elif image.selects_raw_bits %}
{{ name }}_value{{ suffix }}(job, {{ name }}_inside(job, p)
        ? {{ views.fetch(stored, "job->%s + p.at + %d" % (name, offset), image.width, true) }}
        : ({{ stored }}{{ suffix }})0)
{% else %}
{{ name }}_inside(job, p) ? {{ name }}_load{{ suffix }}(job, p.at + {{ offset }}) : 0
{% endif %}
{% endmacro %}

{#
Prefetches the `RowPrefetch` entries `rows` of the operand `name`, whose position for this tile is
`start`. `move` is the function that gives a row's offset. The tile's vectors `v` prefetch
consecutive parts, so that memory is read in address order.
#}
{% macro prefetch_next_tile(name, rows, start, move) %}
{% for row in rows %}
#pragma unroll
for (int i = 0; i < {{ row.vector_length }}; i += PER_LINE({{ name }}))
    PREFETCH(job->{{ name }} + ({{ start }}.at + {{ move }}(job, {{ row.index }}).at
        + (VECTORS + v) * {{ row.vector_length }}) + i);
{% endfor %}
{%- endmacro %}
