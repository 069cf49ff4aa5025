{# Blocks of output pixels and their staging buffer, which `tiling.py` describes. #}
{% import "views.cl" as views with context %}
{% from "numbers.cl" import lane with context %}

{% macro define_blocks() %}
{% set vertical, horizontal = tiling.vertical, tiling.horizontal %}
#define WIDTH {{ width }}
#define INPUT_CHANNELS {{ stencil.input_channels_per_group }}
#define SLAB_TAPS {{ tiling.slab_tap_count }}
#define LINE_PITCH {{ tiling.line_pitch }}
#define ROW_PITCH {{ tiling.row_pitch }}
#define SLAB_PITCH {{ tiling.slab_pitch }}
#define SLABS {{ tiling.slab_count }}
// The index in a filter of the weight for one slab and one of its taps.
#define WEIGHT_INDEX(slab, tap) {# -#}
    (((slab) / INPUT_CHANNELS * SLAB_TAPS + (tap)) * INPUT_CHANNELS + (slab) % INPUT_CHANNELS)
#define LOAD(source) vload{{ width }}(0, source)
#define STORE(value, destination) vstore{{ width }}(value, 0, destination)

typedef {{ c_type(c.accumulation) }}{{ width }} vector;
{{ views.define_partition_start() }}

// `first` indexes the output pixels of the whole batch.
typedef struct { index_t first; int rows, columns; } Block;

INLINE Block get_block(const Job *job, const index_t index) {
{% for name, axis in (("height", vertical), ("width", horizontal)) %}
    const index_t {{ name }} = {{ scope.format_number(axis.pixel.name, axis.pixel.extent) }},
        block_{{ name }} = {{ scope.format_number("block_" ~ name, axis.block_extent) }};
{% endfor %}
    const index_t
        grid_row = {{ scope.format_quotient("index", "grid_columns", horizontal.block_count) }},
        plane = {{ scope.format_quotient("grid_row", "grid_rows", vertical.block_count) }};
    const index_t
        y = (grid_row - plane * {{ scope.format_number("grid_rows", vertical.block_count) }})
            * block_height,
        x = (index - grid_row * {{ scope.format_number("grid_columns", horizontal.block_count) }})
            * block_width;
    return (Block){(plane * height + y) * width + x,
                   min(block_height, height - y), min(block_width, width - x)};
}
{% endmacro %}

{# Defines `name`_copy_row, which converts `count` contiguous elements of an operand to acc_t. #}
{% macro define_copy_row(name) %}
{% for load_width in vector_widths %}
{{ views.load(name, load_width) }}
{% endfor %}
// The last vector overlaps the previous one, so that no load extends past the row.
INLINE void {{ name }}_copy_row(const Job *job, const index_t at, acc_t *destination,
                       const int count) {
    if (count >= WIDTH) {
        #pragma clang loop vectorize(disable) unroll(disable)
        for (int i = 0; i < count - WIDTH; i += WIDTH)
            STORE({{ name }}_load{{ width }}(job, at + i), destination + i);
        STORE({{ name }}_load{{ width }}(job, at + count - WIDTH), destination + count - WIDTH);
{% for tail in tail_widths[:-1] %}
    } else if (count >= {{ tail }}) {
        vstore{{ tail }}({{ name }}_load{{ tail }}(job, at), 0, destination);
        vstore{{ tail }}({{ name }}_load{{ tail }}(job, at + count - {{ tail }}), 0,
                destination + count - {{ tail }});
{% endfor %}
    } else if (count)
        *destination = {{ name }}_load(job, at);
}
{% endmacro %}

{# Defines `Staging` and `stage_block`. It needs the image's `define_copy_row`. #}
{% macro define_staging() %}
{% set vertical, horizontal, x = tiling.vertical, tiling.horizontal, image_name %}
{% set is_strided = horizontal.stride > 1 %}
// A row has `count` elements. Those outside [low, high) are padding, and stay zero between blocks.
typedef struct {
    vector slabs[SLABS * SLAB_PITCH / WIDTH];
{% if is_strided %}
    vector interleaved[ROW_PITCH / WIDTH];
{% endif %}
    int low, high, count;
} Staging;

NOINLINE void stage_block(const Job *shared_job, const index_t g, const Block block,
                          Staging *staging) {
    const Job local_job = *shared_job, *job = &local_job;
    {{ x }}_place corner =
        {{ x }}_add({{ x }}_g(job, g), {{ x }}_{{ stencil.pixel_dimension }}(job, block.first));
    const index_t count =
        (block.columns - 1) * {{ horizontal.stride }} + {{ horizontal.effective_filter_size }};
    const int low = clamp(-corner.w{{ column_window }}, (index_t)0, count);
    const int high = clamp(
        {{ scope.format_number(x ~ "_limit" ~ column_window, stencil.image.windows[-1].limit) }}
            - corner.w{{ column_window }},
        (index_t)low, count);
    if (low != staging->low || high != staging->high || count != staging->count) {
{% if is_strided %}
        for (int i = 0; i < ROW_PITCH / WIDTH; i++) staging->interleaved[i] = 0;
{% else %}
        for (int i = 0; i < SLABS * SLAB_PITCH; i += ROW_PITCH)
            for (int j = 0; j < count + WIDTH; j += WIDTH) staging->slabs[(i + j) / WIDTH] = 0;
{% endif %}
        staging->low = low;
        staging->high = high;
        staging->count = count;
    }
    corner.at += low;
    corner.w{{ column_window }} = 0;
    const index_t pitch = {{ scope.format_number("image_row_pitch", tiling.image_row_pitch) }};
    for (int slab = 0; slab < SLABS; slab++) {
        {{ x }}_place source =
            {{ x }}_add(corner, {{ x }}_{{ stencil.tap_dimension }}(job, WEIGHT_INDEX(slab, 0)));
        vector *row = staging->slabs + slab * SLAB_PITCH / WIDTH;
        for (int remaining =
                 (block.rows - 1) * {{ vertical.stride }} + {{ vertical.effective_filter_size }};
             remaining; remaining--) {
            acc_t *destination = (acc_t *){{ "staging->interleaved" if is_strided else "row" }};
            if ({{ x }}_inside(job, source))
                {{ x }}_copy_row(job, source.at, destination + low, high - low);
            else
                #pragma clang loop vectorize(disable) unroll(disable)
                for (int i = low; i < high; i += WIDTH) STORE((vector)0, destination + i);
{% if is_strided %}
            {{ deinterleave_row(horizontal.stride) | indent(12) }}
{% endif %}
            source.at += pitch, source.w{{ row_window }}++, row += ROW_PITCH / WIDTH;
        }
    }
}
{% endmacro %}

{% macro deinterleave_row(stride) %}
for (int i = 0; i * {{ stride }} * WIDTH < count; i++) {
    const vector
{% for j in range(stride) %}
        v{{ j }} = staging->interleaved[i * {{ stride }} + {{ j }}]{{ ";" if loop.last else "," }}
{% endfor %}
{% for shuffle in deinterleave_shuffles %}
    row[{{ loop.index0 }} * LINE_PITCH / WIDTH + i] = (vector)(
        {%- for source, index in shuffle %}
        {{- lane("v%d" % source, index, width) }}{{ ", " if not loop.last }}
        {%- endfor %});
{% endfor %}
}
{%- endmacro %}
