{#
One transform as a launch of its own. `stage` is "input", "weights" or "output". A work-item
transforms one channel of one tile, or one filter. The workspace is a matrix for each position.
#}
{% extends "kernel.cl" %}
{% import "families/winograd/tiles.cl" as tiles with context %}

{% block functions %}
typedef acc_t vector;
{{ tiles.define_tiles() }}
{% if stage == "weights" %}
{{ tiles.define_move("b", c.k[:2]) }}
{% else %}
{{ tiles.define_image_places("a" if stage == "input" else "out") }}
{% endif %}
{% endblock %}

{% block body %}
{% set columns = "INPUT_CHANNELS" if stage == "input" else "N" %}
    const ulong matrix_size =
        (ulong){{ "INPUT_CHANNELS" if stage == "weights" else "TILE_COUNT" }} * {{ columns }};
    const ulong element = get_global_id(0);
    if (element >= matrix_size) return;
    const index_t row = element / {{ columns }}, column = element % {{ columns }};
{% set transformed = "[position * matrix_size + element]" %}
{% if stage == "input" %}
    const a_place patch = a_along_k(job, a_tile(job, locate_tile(job, row)), column);
    {{ tiles.transform_tile("input", "a_read(job, a_move(job, patch, y, x))",
        "job->e" ~ transformed) | trim | indent(4) }}
{% elif stage == "weights" %}
    const b_place filter = b_along_n(job, b_along_k(job, b_g(job, 0), row), column);
    {{ tiles.transform_tile("weights", "b_read(job, b_move(job, filter, y, x))",
        "job->e" ~ transformed) | trim | indent(4) }}
{% else %}
    acc_t outputs[TILE_HEIGHT][TILE_WIDTH];
    {{ tiles.transform_tile("output", "job->a" ~ transformed, "outputs[y][x]") | trim | indent(4) }}
    const TileOrigin origin = locate_tile(job, row);
    const out_place first = out_along_n(job, out_tile(job, origin), column);
    #pragma unroll
    for (int y = 0; y < TILE_HEIGHT; y++)
        #pragma unroll
        for (int x = 0; x < TILE_WIDTH; x++)
            if (origin.y + y < OUTPUT_HEIGHT && origin.x + x < OUTPUT_WIDTH)
                store(job, out_move(job, first, y, x), outputs[y][x]);
{% endif %}
{% endblock %}
