{#
The direct kernel whose vectors run along the input channels, so CHANNELS counts those of one
group. It takes `ForwardParameters`, and a work-group has one work-item.
#}
{% extends "kernel.cl" %}
{% import "families/direct/output_tiles.cl" as tiles with context %}
{% import "families/direct/sliding_window.cl" as window with context %}

{% block functions %}
{{ window.define_image_access() }}
{{ tiles.define_tiles(k_stride="CHANNELS", filter_count="N") }}
#define OUTPUT_CHANNELS {{ c.n[-1].extent }}  // of one group
{% endblock %}

{% block body %}
    const int g = get_group_id(0) % G;
    local vector weights[N * FILTER_SIZE * PITCH];
    bool has_nonfinite_weights = false;
    for (int n = 0; n < N; n++)
        for (int k = 0; k < K; k++) {
            const acc_t weight = b_read(job, b_add(b_g(job, g), b_add(b_n(job, n), b_k(job, k))));
            const int index = WEIGHT(n * FILTER_SIZE + k / CHANNELS, k % CHANNELS / WIDTH);
            ((local acc_t *)weights)[index * WIDTH + k % WIDTH] = weight;
            has_nonfinite_weights |= 0 * weight != 0;
        }

    const uint partition = get_group_id(0) / G, partition_count = get_num_groups(0) / G;
    const index_t end = partition_start(TILES, partition + 1, partition_count);
    for (index_t index = partition_start(TILES, partition, partition_count); index < end; index++) {
        const Tile tile = get_tile(job, index);
        const a_place pixel = a_add(a_g(job, g), a_m(job, tile.m));
{% for phase in phases %}
        for (int n = {{ loop.index0 }} * OUTPUT_CHANNELS; n < {{ loop.index }} * OUTPUT_CHANNELS;
             n++) {
            vector accumulators[ROWS][PIXELS] = {0};
            #pragma unroll 1
            for (int v = 0; v < VECTORS; v++) {
                const a_place origin = a_along_k(job, pixel, v * WIDTH);
                {{ tiles.accumulate_phase(phase, "n", "n") | indent(16) }}
            }
            {{ tiles.for_each_output(
                "out_add(out_g(job, g), out_n(job, n))",
                "store(job, output, sum_lanes(accumulators[r][i]))") | indent(12) }}
        }
{% endfor %}
    }
{% endblock %}
