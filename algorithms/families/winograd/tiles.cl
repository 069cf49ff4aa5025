{#
What all Winograd kernels share: the tile grid and the three transforms. The including template
must define the type `vector`.
#}
{% import "views.cl" as views with context %}

{% macro define_tiles() %}
#define TILE_HEIGHT {{ tile_height }}
#define TILE_WIDTH {{ tile_width }}
#define PATCH_HEIGHT (TILE_HEIGHT + 2)
#define PATCH_WIDTH (TILE_WIDTH + 2)
#define POSITIONS (PATCH_HEIGHT * PATCH_WIDTH)
#define INPUT_CHANNELS {{ input_channels }}
#define OUTPUT_HEIGHT {{ output_height }}
#define OUTPUT_WIDTH {{ output_width }}
#define TILE_COUNT {{ tile_count }}

// A tile's first output pixel.
typedef struct { index_t image, y, x; } TileOrigin;

INLINE TileOrigin locate_tile(const Job *job, const uindex_t tile) {
    const uindex_t row = tile / (uindex_t){{ tile_column_count }};
    const uindex_t image = row / (uindex_t){{ tile_row_count }};
    return (TileOrigin){image, (row - image * {{ tile_row_count }}) * TILE_HEIGHT,
                        (tile - row * {{ tile_column_count }}) * TILE_WIDTH};
}

// The 1D transforms work in place on x[0], x[s], x[2 * s] and so on.
// F(2, 3) interpolates at 0, 1, -1 and infinity.
INLINE void transform_input2(vector *x, const int s) {
    const vector d0 = x[0], d1 = x[s], d2 = x[2 * s], d3 = x[3 * s];
    x[0] = d0 - d2; x[s] = d2 + d1; x[2 * s] = d2 - d1; x[3 * s] = d3 - d1;
}
INLINE void transform_weights2(vector *x, const int s) {
    const vector even = (x[0] + x[2 * s]) / 2, odd = x[s] / 2;
    x[3 * s] = x[2 * s]; x[s] = even + odd; x[2 * s] = even - odd;
}
INLINE void transform_output2(vector *x, const int s) {
    x[0] += x[s] + x[2 * s];
    x[s] = x[s] - x[2 * s] + x[3 * s];
}

// F(4, 3) interpolates at 0, P, -P, Q, -Q and infinity. These points have under half the error of
// 1 and 2, and their powers are exact.
#define P ((acc_t)0.625f)
#define Q ((acc_t)1.5f)
#define P2 (P * P)
#define Q2 (Q * Q)
INLINE void transform_input4(vector *x, const int s) {
    const vector d0 = x[0], d1 = x[s], d2 = x[2 * s], d3 = x[3 * s], d4 = x[4 * s], d5 = x[5 * s];
    const vector p_even = d4 - Q2 * d2, p_odd = d3 - Q2 * d1;
    const vector q_even = d4 - P2 * d2, q_odd = d3 - P2 * d1;
    x[0] = p_even - P2 * (d2 - Q2 * d0);
    x[s] = p_even + P * p_odd; x[2 * s] = p_even - P * p_odd;
    x[3 * s] = q_even + Q * q_odd; x[4 * s] = q_even - Q * q_odd;
    x[5 * s] = (d5 - Q2 * d3) - P2 * p_odd;
}
INLINE void transform_weights4(vector *x, const int s) {
    const acc_t p_scale = 1 / (2 * P2 * (P2 - Q2)), q_scale = 1 / (2 * Q2 * (Q2 - P2));
    const vector g0 = x[0], g1 = x[s], g2 = x[2 * s];
    const vector p_even = p_scale * (g0 + P2 * g2), q_even = q_scale * (g0 + Q2 * g2);
    x[0] = g0 * (1 / (P2 * Q2));
    x[s] = p_even + (p_scale * P) * g1; x[2 * s] = p_even - (p_scale * P) * g1;
    x[3 * s] = q_even + (q_scale * Q) * g1; x[4 * s] = q_even - (q_scale * Q) * g1;
    x[5 * s] = g2;
}
INLINE void transform_output4(vector *x, const int s) {
    const vector p_sum = x[s] + x[2 * s], p_difference = x[s] - x[2 * s];
    const vector q_sum = x[3 * s] + x[4 * s], q_difference = x[3 * s] - x[4 * s];
    x[0] += p_sum + q_sum;
    x[s] = P * p_difference + Q * q_difference;
    x[2 * s] = P2 * p_sum + Q2 * q_sum;
    x[3 * s] = (P2 * P) * p_difference + ((Q2 * Q) * q_difference + x[5 * s]);
}
{% endmacro %}

{#
The 2D transform `name`: "input", "weights" or "output". `source` and `destination` are C
expressions of the element's row y, its column x, and its `position` in a patch.
#}
{% macro transform_tile(name, source, destination) %}
{% set patch = "PATCH_HEIGHT", "PATCH_WIDTH" %}
{% set source_shape = (3, 3) if name == "weights" else patch %}
{% set result_shape = ("TILE_HEIGHT", "TILE_WIDTH") if name == "output" else patch %}
vector values[POSITIONS];
#pragma unroll
for (int x = 0; x < {{ source_shape[1] }}; x++) {
    #pragma unroll
    for (int y = 0; y < {{ source_shape[0] }}; y++) {
        const int position = y * PATCH_WIDTH + x;
        values[position] = {{ source }};
    }
    transform_{{ name }}{{ tile_height }}(values + x, PATCH_WIDTH);
}
#pragma unroll
for (int y = 0; y < {{ result_shape[0] }}; y++) {
    transform_{{ name }}{{ tile_width }}(values + y * PATCH_WIDTH, 1);
    #pragma unroll
    for (int x = 0; x < {{ result_shape[1] }}; x++) {
        const int position = y * PATCH_WIDTH + x;
        {{ destination }} = values[position];
    }
}
{% endmacro %}

{# Defines `name`_move, which advances a place by y and x along the two `axes`. #}
{% macro define_move(name, axes) %}
{{ views.define_move_along(name, "y", axes[0].name) -}}
{{ views.define_move_along(name, "x", axes[1].name) -}}
INLINE {{ name }}_place {{ name }}_move(const Job *job, const {{ name }}_place p,
        const index_t y, const index_t x) {
    return {{ name }}_along_x(job, {{ name }}_along_y(job, p, y), x);
}
{% endmacro %}

{# For the image "a" or "out", also defines `name`_tile: the place of a tile's first channel. #}
{% macro define_image_places(name) %}
{{ views.define_move_along(name, "image", c.m[0].name) -}}
{{ define_move(name, c.m[1:]) -}}
INLINE {{ name }}_place {{ name }}_tile(const Job *job, const TileOrigin origin) {
    const {{ name }}_place image = {{ name }}_along_image(job, {{ name }}_g(job, 0), origin.image);
    return {{ name }}_move(job, image, origin.y, origin.x);
}
{% endmacro %}
