{# What both rolling kernels share: a work-item's strip, and the pipelined loop over its steps. #}
{% import "views.cl" as views with context %}
{% import "families/common/channel_blocking.cl" as channels with context %}
{% import "families/common/ptx.cl" as nvidia with context %}
{% from "numbers.cl" import lanes, lane with context %}

{% macro define_strips() %}
{{ channels.define_channel_blocks(blocking) }}
#define STAGES {{ stages }}
#define LAG {{ strips.lag }}  // steps from a tile's first input to its last
#define TILE_SIZE {{ strips.outputs_per_step }}
#define STEPS {{ scope.format_number("step_count", strips.step_count) }}
{% if is_pipelined %}
{{ nvidia.define_primitives() }}
{% endif %}

// Consecutive work-items access adjacent memory.
{% if strips.is_channels_first %}
#define VECTOR_OF(local_id) ((local_id) / SLICES)
#define SLICE_OF(local_id) ((local_id) % SLICES)
{% else %}
#define VECTOR_OF(local_id) ((local_id) % VECTORS)
#define SLICE_OF(local_id) ((local_id) / VECTORS)
{% endif %}

// One partition of a strip: its range of steps, and its first output along each other axis.
typedef struct {
    index_t begin, end{% for _ in strips.grid %}, first{{ loop.index }}{% endfor %};
} Strip;

INLINE Strip get_strip(const Job *job, index_t index) {
    Strip strip;
{% for count in strips.grid | reverse %}
{% set axis = loop.revindex %}
    {
        const index_t quotient = {{ scope.format_quotient("index", "grid%d" % axis, count) }};
        strip.first{{ axis }} =
            (index - quotient * {{ scope.format_number("grid%d" % axis, count) }})
            * {{ strips.tile[axis] }};
        index = quotient;
    }
{% endfor %}
    strip.begin = partition_start(STEPS, index, {{ partition_count }});
    strip.end = partition_start(STEPS, index + 1, {{ partition_count }});
    return strip;
}

{% for loader in loaders %}
{{ define_move_to_step(loader.name) }}
{{ define_fetch(loader) }}
{% endfor %}
{% endmacro %}

{# Defines `x`_move_to_step, which moves a position to the origin of one step of a strip. #}
{% macro define_move_to_step(x) %}
{{ views.define_move_along(x, "batch", strips.batch_axis.name) -}}
{% for pixel in strips.pixels %}
{{ views.define_move_along(x, "axis%d" % loop.index0, pixel.name) -}}
{% endfor %}
INLINE {{ x }}_place {{ x }}_move_to_step(const Job *job, {{ x }}_place p, const Strip strip,
                              const index_t step) {
    const index_t image =
        {{ scope.format_quotient("step", "steps_per_image", strips.steps_per_image) }};
{% for _ in strips.grid %}
    p = {{ x }}_along_axis{{ loop.index }}(job, p, strip.first{{ loop.index }});
{% endfor %}
    return {{ x }}_along_axis0(
        job, {{ x }}_along_batch(job, p, image),
        (step - image * {{ scope.format_number("steps_per_image", strips.steps_per_image) }})
            * {{ strips.tile[0] }});
}
{% endmacro %}

{# The C type in which a load is kept until its use. #}
{% macro raw_type(loader) %}
{% if loader.word_count %}uint{{ lanes(loader.word_count) }}
{%- else %}{{ c_type(loader.data_type) }}{{ lanes(loader.width) }}{% endif %}
{% endmacro %}

{# For the loader's operand x, defines `x_fetch`, which issues the loads of one step. #}
{% macro define_fetch(loader) %}
{% set x = loader.name %}
{% if loader.word_count %}
// A vector of 16-bit values would be unpacked right after its load, which stalls on the load.
INLINE float{{ loader.width }} {{ x }}_value{{ loader.width }}(
        const Job *job, const {{ raw_type(loader) }} words) {
    float{{ loader.width }} value;
    value.even = as_float{{ lanes(loader.word_count) }}(words << 16);
    value.odd = as_float{{ lanes(loader.word_count) }}(words & 0xFFFF0000u);
    return value;
}
{% elif loader.width > 1 %}
{{ views.load(x, loader.width, aligned=true) }}
{% endif %}
{% if is_pipelined %}
{{ nvidia.define_async_copy(loader.async_copy) }}
{% endif %}
typedef {{ raw_type(loader) }} {{ x }}_raw;

INLINE {{ x }}_place {{ x }}_move_by(const Job *job, {{ x }}_place p
        {%- for _ in strips.tile %}, const int offset{{ loop.index0 }}{% endfor %}) {
{% for pitch in loader.pitches %}
    p.{{ pitch.field }} += offset{{ pitch.axis }}
        * {{ scope.format_number("%s_%s_pitch%d" % (x, pitch.field, pitch.axis), pitch.value) }};
{% endfor %}
    return p;
}

INLINE void {{ x }}_fetch(const Job *job, {{ "local " if is_pipelined }}{{ x }}_raw *destination,
                    const {{ x }}_place origin, const bool in_bounds) {
    {{ x }}_place p;
{% for load in loader.loads %}
    p = {{ x }}_move_by(job, origin, {{ load.offsets | join(", ") }});
{% for window in load.interior_windows %}
    p.w{{ window }} = 0;  // never padding
{% endfor %}
{% if is_pipelined %}
    {{ x }}_copy(job, (local char *)(destination + {{ loop.index0 }} * BLOCK_SIZE), p, in_bounds);
{% else %}
    destination[{{ loop.index0 }}] = in_bounds & {{ x }}_inside(job, p)
        ? *(global const {{ raw_type(loader) }} *)(job->{{ x }} + p.at) : ({{ raw_type(loader) }})0;
{% endif %}
{% endfor %}
}
{% endmacro %}

{# Issues the loads of `step` into `stage`. The gradient is zero past the partition's own steps. #}
{% macro fetch_step(step, stage) %}
{% for loader in loaders %}
{% set x = loader.name %}
{{ x }}_fetch(job, {{ x }}_next
    {%- if is_pipelined %} + {{ stage }} * {{ loader.load_count }} * BLOCK_SIZE{% endif %},
        {{ x }}_move_to_step(job, {{ x }}_g(job, channel), strip, {{ step }}),
        {{ step }} < {{ "image_end" if loop.first else "strip.end" }});
{% endfor %}
{% if is_pipelined %}
cp_async_commit();
{% endif %}
{% endmacro %}

{#
The loop over the steps of `strip`. The caller's block reads the step's loads with `loaded_value`.
After it, the array `live_outputs` is shifted by one tile.
#}
{% macro for_each_step() %}
const index_t image_end = min(strip.end + LAG, (index_t)STEPS);
{% for loader in loaders %}
{% set x, previous = loader.name, loop.previtem %}
{% if not is_pipelined %}
{{ x }}_raw {{ x }}_next[{{ loader.load_count }}];
{% elif loop.first %}
local {{ x }}_raw *{{ x }}_next = (local {{ x }}_raw *)(memory) + local_id;
{% else %}
local {{ x }}_raw *{{ x }}_next = (local {{ x }}_raw *)(memory
    + (STAGES * {{ previous.load_count }} * BLOCK_SIZE * sizeof({{ previous.name }}_raw) + 15) / 16)
    + local_id;
{% endif %}
{% endfor %}
#pragma unroll 1
for (int prologue = 0; prologue < {{ prefetch_distance }}; prologue++) {
    {{ fetch_step("strip.begin + prologue", "prologue") | trim | indent(4) }}
}
int stage = 0;
#pragma unroll 1
for (index_t step = strip.begin; step < strip.end + LAG; step++) {
{% if is_pipelined %}
    {{ fetch_step("step + STAGES - 1", "(stage ? stage - 1 : STAGES - 1)") | trim | indent(4) }}
    CP_ASYNC_WAIT({{ prefetch_distance }});
{% for loader in loaders %}
    local const {{ loader.name }}_raw *{{ loader.name }}_current =
        {{ loader.name }}_next + stage * {{ loader.load_count }} * BLOCK_SIZE;
{% endfor %}
    stage = stage + 1 == STAGES ? 0 : stage + 1;
{% else %}
{% for loader in loaders %}
    const {{ loader.name }}_raw {{ loader.name }}_current[] = {
        {%- for _ in loader.loads %}
        {{- loader.name }}_next[{{ loop.index0 }}]{{ ", " if not loop.last }}
        {%- endfor -%} };
{% endfor %}
    {{ fetch_step("step + 1", none) | trim | indent(4) }}
{% endif %}
    {{ caller() | trim | indent(4) }}
    #pragma unroll
    for (int i = 0; i < LAG * TILE_SIZE; i++) live_outputs[i] = live_outputs[i + TILE_SIZE];
}
{% endmacro %}

{# An expression for the current step's load `index`, in the accumulation type. #}
{% macro loaded_value(loader, index) %}
{{ loader.name }}_value{{ lanes(loader.width) }}(job, {{ loader.name }}_current[
    {{- index }}{{ " * BLOCK_SIZE" if is_pipelined }}])
{%- endmacro %}

{# Expands the caller's block for each multiply-add of a step, with the input and the `Fma`. #}
{% macro for_each_fma() %}
{% set image = loaders[0] %}
{% for load_fmas in fmas %}
{
    const {{ c_type(c.accumulation) }}{{ lanes(image.width) }} input =
        {{- " " }}{{ loaded_value(image, loop.index0) }};
{% for fma in load_fmas %}
    {{ caller(lane("input", fma.element, image.pixels_per_load), fma) | trim }}
{% endfor %}
}
{% endfor %}
{% endmacro %}
