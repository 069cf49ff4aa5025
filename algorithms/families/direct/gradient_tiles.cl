{#
Tiles of the output's gradient, for the kernels that take `WeightGradientParameters`. In these, a is
the gradient and b is the image.
#}
{% import "views.cl" as views with context %}
{% import "families/direct/sliding_window.cl" as window with context %}

{% macro define_gradient_access() %}
{{ window.define_image_access() }}
#define OUTER_TAP_WEIGHTS (FILTER_SIZE / OUTER_TAPS)
{% if gradient_width > 1 %}
{{ views.load("a", gradient_width, aligned=has_aligned_gradients) }}
{% endif %}

// The offsets of a channel's gradient, its input and its filter.
INLINE a_place get_gradient_offset(const Job *job, const int channel) {
    return a_add(a_g(job, channel / GROUP_CHANNELS), a_m(job, channel % GROUP_CHANNELS));
}
INLINE b_place get_image_offset(const Job *job, const int channel) {
    return b_g(job, channel / GROUP_CHANNELS);
}
INLINE out_place get_filter_offset(const Job *job, const int channel, const uint part) {
    return out_add(out_add(out_g(job, channel / GROUP_CHANNELS), out_part(job, part)),
                   out_m(job, channel % GROUP_CHANNELS));
}
{% endmacro %}

{#
Runs the caller's block for the tiles of split-K's `part` that belong to `slice`: first the whole
tiles, then the remaining pixels of each output row. It passes the `RowSegment`, and defines `k` as
the index of the tile's first pixel.
#}
{% macro for_each_tile(slice) %}
{% set columns = stencil.pixels[-1] %}
{% for segment in segments %}
{% set count_name = segment.name ~ "s_per_row" %}
{
    const index_t width = {{ scope.format_number(columns.name, columns.extent) }},
        row_count = {{ scope.format_number(rows.name, rows.extent) }},
        count = {{ scope.format_number(count_name, segment.count) }},
        end = partition_start(row_count * count, part + 1, PARTS);
    for (index_t i = partition_start(row_count * count, part, PARTS) + {{ slice }}; i < end;
         i += SLICES) {
        const index_t row = {{ scope.format_quotient("i", count_name, segment.count) }};
{% if segment.is_remainder %}
        const index_t k = row * width + width - count + (i - row * count);
{% else %}
        const index_t k = row * width + (i - row * count) * PIXELS;
{% endif %}
{{ caller(segment) | indent(8, first=true) }}
    }
}
{% endfor %}
{% endmacro %}
