{#
The planar kernel for backward weight, in which a is the output's gradient and b is the image. It
takes `WeightGradientParameters`.
#}
{% extends "kernel.cl" %}
{% import "views.cl" as views with context %}
{% import "families/planar/staging.cl" as staging with context %}

{% block functions %}
{{ staging.define_blocks() }}
{{ staging.define_copy_row("a") }}
{{ staging.define_copy_row("b") }}
{{ staging.define_staging() }}

#define GRADIENT_PITCH ({{ tiling.descriptor.block_columns }} / WIDTH + 1)  // in vectors
{{ views.define_move_along("a", "row", tiling.vertical.pixel.name) }}
{{ views.define_sum_lanes(width) }}

// Adds one block's products to `totals`, which has a vector for each unrolled tap.
NOINLINE void accumulate_taps(const acc_t *corner, const vector *gradients, const Block block,
                              vector *totals) {
    const vector lane = (vector)({{ range(width) | join(", ") }}),
        remainder = block.columns % WIDTH;
{% for taps in register_blocks %}
    {
        vector
{% for tap, _ in taps %}
            sum{{ tap }} = totals[{{ tap }}]{{ ";" if loop.last else "," }}
{% endfor %}
        for (int y = 0; y < block.rows; y++) {
            const acc_t *input = corner + y * {{ tiling.vertical.stride }} * ROW_PITCH;
            const vector *gradient = gradients + y * GRADIENT_PITCH;
            #pragma unroll 1
            for (int remaining = block.columns / WIDTH; remaining;
                 remaining--, input += WIDTH, gradient++) {
{% for tap, offset in taps %}
                sum{{ tap }} += LOAD(input + {{ offset }}) * *gradient;
{% endfor %}
            }
            if (block.columns % WIDTH == 0) continue;
            // Past the end of the row, both factors are masked, because either could be infinite.
            const vector last = lane < remainder ? *gradient : 0;
{% for tap, offset in taps %}
            sum{{ tap }} += (lane < remainder ? LOAD(input + {{ offset }}) : 0) * last;
{% endfor %}
        }
{% for tap, _ in taps %}
        totals[{{ tap }}] = sum{{ tap }};
{% endfor %}
    }
{% endfor %}
}
{% endblock %}

{% block body %}
    const index_t g = get_group_id(0) % G, part = get_group_id(0) / G;
    Staging staging;
    staging.low = staging.high = staging.count = 0;
    vector gradients[{{ tiling.descriptor.block_rows }} * GRADIENT_PITCH], totals[M * N];
    for (int i = 0; i < M * N; i++) totals[i] = 0;

    const index_t end = partition_start({{ block_count }}, part + 1, PARTS);
    for (index_t index = partition_start({{ block_count }}, part, PARTS); index < end; index++) {
        const Block block = get_block(job, index);
        stage_block(job, g, block, &staging);
        for (int m = 0; m < M; m++) {
            const a_place first = a_add(a_add(a_g(job, g), a_m(job, m)), a_k(job, block.first));
            for (int y = 0; y < block.rows; y++)
                a_copy_row(job, a_along_row(job, first, y).at,
                           (acc_t *)(gradients + y * GRADIENT_PITCH), block.columns);
            for (int slab = 0; slab < SLABS; slab++)
            for (int row = 0; row < {{ tiling.outer_tap_rows }}; row++)
                accumulate_taps(
                    (const acc_t *)staging.slabs + slab * SLAB_PITCH
                        + row * {{ tiling.vertical.dilation }} * ROW_PITCH,
                    gradients, block,
                    totals + m * N + slab * SLAB_TAPS + row * {{ tiling.horizontal.tap_count }});
        }
    }

    for (int i = 0; i < M * N; i++) {
        const int n = WEIGHT_INDEX(i % N / SLAB_TAPS, i % SLAB_TAPS);
        const out_place filter =
            out_add(out_add(out_g(job, g), out_part(job, part)), out_m(job, i / N));
        store(job, out_add(filter, out_n(job, n)), sum_lanes(totals[i]));
    }
{% endblock %}
