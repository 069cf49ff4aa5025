{# The planar kernel for the forward direction and backward data. It takes `ForwardParameters`. #}
{% extends "kernel.cl" %}
{% import "views.cl" as views with context %}
{% import "epilogue.cl" as epilogue with context %}
{% import "families/common/blocked_summation.cl" as summation %}
{% import "families/planar/staging.cl" as staging with context %}

{% block functions %}
{% set tile = tiling.descriptor %}
{{ staging.define_blocks() }}
{{ staging.define_copy_row("a") }}
{{ staging.define_staging() }}

{{ views.define_prefetch() }}
#define ROWS {{ tile.rows }}
#define VECTORS {{ tile.vectors }}
#define FILTERS {{ tile.filters }}
#define OUTPUT_CHANNELS {{ stencil.output_channels_per_group }}
{% for store_width in vector_widths %}
{{ epilogue.store(store_width, "m") }}
{% endfor %}
{{ views.define_move_along("out", "row", tiling.vertical.pixel.name) }}

INLINE void store_row(const Job *job, const out_place first, const vector *results, int count) {
{% if c.e.windows %}
    // The last row or column of a stride phase may lie outside the image.
    if (!out_inside(job, first)) return;
    count -= !out_inside(job, out_along_m(job, first, count - 1));
{% endif %}
    int i = 0;
    for (int v = 0; v < VECTORS && i + WIDTH <= count; v++, i += WIDTH)
        store{{ width }}(job, out_along_m(job, first, i), results[v]);
{% for tail in tail_widths %}
    if (count & {{ tail }}) {
{% if tail > 1 %}
        store{{ tail }}(job, out_along_m(job, first, i),
               vload{{ tail }}(0, (const acc_t *)results + i));
{% else %}
        store(job, out_along_m(job, first, i), ((const acc_t *)results)[i]);
{% endif %}
        i += {{ tail }};
    }
{% endfor %}
}

{% for phase in phases %}
// The microkernel of stride phase {{ phase.phase }}: one staged tile times FILTERS filters.
NOINLINE void compute_tile{{ phase.index }}(const Job *job, const acc_t *corner,
                            const acc_t *weights, vector results[FILTERS][ROWS][VECTORS]) {
    vector accumulators[FILTERS][ROWS][VECTORS] = {0};
{% if phase.loads %}
{% set term_counts = {} %}
{% if block_length > 1 %}
    vector totals[FILTERS][ROWS][VECTORS] = {0};
{% endif %}
    #pragma unroll 1
    for (int slab = 0; slab < SLABS; slab++)
    #pragma unroll 1
    for (int row = 0; row < {{ tiling.outer_tap_rows }}; row++) {
{% if block_length > 1 %}
        if ((slab * {{ tiling.outer_tap_rows }} + row) % {{ phase.flush_period }} == 0) {
            {{ summation.end_block("FILTERS * ROWS * VECTORS") | indent(12) }}
        }
{% endif %}
        const int k = WEIGHT_INDEX(slab, row * {{ tiling.horizontal.tap_count }});
{% if c.b.windows %}
        // Skips the outer taps that belong to other stride phases.
        const b_place weight = b_add(b_n(job, {{ phase.index }} * OUTPUT_CHANNELS),
                                     b_k(job, k + {{ phase.first_tap }} * INPUT_CHANNELS));
        if (!b_inside(job, b_add(b_g(job, 0), weight))) continue;
{% endif %}
        const acc_t
            *input = corner + slab * SLAB_PITCH + row * {{ tiling.vertical.dilation }} * ROW_PITCH,
            *filter = weights + k;
{% for load in phase.loads %}
        {
            const vector value = LOAD(input + {{ load.offset }});
{% for fma in load.fmas %}{% for f in range(tile.filters) %}
{% set subscripts = "[%d][%d][%d]" % (f, fma.row, fma.vector) %}
            accumulators{{ subscripts }} +=
                value * filter[{{ f }} * K + {{ fma.tap }} * INPUT_CHANNELS];
            {{- summation.count_term(subscripts, term_counts, block_length) }}
{% endfor %}{% endfor %}
        }
{% endfor %}
    }
{% if block_length > 1 %}
    {{ summation.add_totals("FILTERS * ROWS * VECTORS") | indent(4) }}
{% endif %}
{% endif %}
{% for f in range(tile.filters) %}{% for r in range(tile.rows) %}{% for v in range(tile.vectors) %}
    results[{{ f }}][{{ r }}][{{ v }}] = accumulators[{{ f }}][{{ r }}][{{ v }}];
{% endfor %}{% endfor %}{% endfor %}
}
{% endfor %}
{% endblock %}

{% block body %}
    Staging staging;
    staging.low = staging.high = staging.count = 0;
    // The last tile of filters may extend past N, and then reads zeros.
    acc_t weights[(N + FILTERS) * K];
    for (int i = N * K; i < (N + FILTERS) * K; i++) weights[i] = 0;

    // Blocks are numbered in memory order: by image, then by group.
    const index_t per_image =
        {{ scope.format_number("blocks_per_image", tiling.blocks_per_image) }};
    const index_t end =
        partition_start(G * {{ block_count }}, get_group_id(0) + 1, get_num_groups(0));
    for (index_t index = partition_start(G * {{ block_count }}, get_group_id(0), get_num_groups(0)),
                 staged_g = -1;
         index < end; index++) {
        const index_t image_and_g =
            {{ scope.format_quotient("index", "blocks_per_image", tiling.blocks_per_image) }};
        const index_t image = (uindex_t)image_and_g / G, g = image_and_g - image * G,
            index_in_image = index - image_and_g * per_image;
        const Block block = get_block(job, image * per_image + index_in_image);
        if (g != staged_g)
            for (int n = 0; n < N; n++)
                #pragma unroll {{ weight_copy_unroll_count }}
                for (int k = 0; k < K; k++)
                    weights[n * K + k] =
                        b_read(job, b_add(b_add(b_g(job, g), b_n(job, n)), b_k(job, k)));
        staged_g = g;
        stage_block(job, g, block, &staging);

        const out_place origin = out_add(out_g(job, g), out_m(job, block.first));
        for (int y = 0; y < block.rows; y += ROWS)
        for (int f = 0; f < OUTPUT_CHANNELS; f += FILTERS)
        for (int x = 0; x < block.columns; x += VECTORS * WIDTH)
        for (int phase = 0; phase < {{ stencil.phase_count }}; phase++) {
            const acc_t *corner =
                (const acc_t *)staging.slabs + y * {{ tiling.vertical.stride }} * ROW_PITCH + x;
            const int n = phase * OUTPUT_CHANNELS + f;
            vector results[FILTERS][ROWS][VECTORS];
{% for phase in phases %}
            if (phase == {{ phase.index }})
                compute_tile{{ phase.index }}(job, corner, weights + n * K, results);
{% endfor %}
            for (int i = 0; i < min(FILTERS, OUTPUT_CHANNELS - f); i++) {
                const out_place first = out_along_m(job, out_add(origin, out_n(job, n + i)), x);
                #pragma unroll 1
                for (int r = 0; r < min(ROWS, block.rows - y); r++) {
                    const out_place row = out_along_row(job, first, y + r);
                    store_row(job, row, results[i][r], min(VECTORS * WIDTH, block.columns - x));
                    PREFETCH(job->e + (OUTPUT_CHANNELS > FILTERS
                        ? out_along_n(job, row, FILTERS) : out_along_row(job, row, ROWS)).at);
                }
            }
        }
    }
{% endblock %}
