{#
The CPU mapping. A work-item takes consecutive tiles of M_PER_BLOCK rows by `tile_columns`. For each
block of k it stages its rows of a, and adds their products with b to `totals`. The epilogue follows
the last block.
#}
{% extends "kernel.cl" %}
{% import "views.cl" as views with context %}
{% import "epilogue.cl" as epilogue with context %}
{% set width, rows = algorithm.width, algorithm.rows %}
{% set row_limit = "row_count" if algorithm.m_per_block > rows else "ROWS" %}
{% set streams, vectors = algorithm.streams, algorithm.vectors %}

{# Defines `name`_load_vector and `name`_load_partial, whose lanes run along `dimension`. #}
{% macro define_loads(name, dimension) %}
{% set view = scope.operands[name] %}
{% set step = scope.format_step(name, "at", scope.get_fastest_axis(dimension).name) %}
{% set stored, is_contiguous = c_type(view.data_type, width), c.is_contiguous(view, dimension) %}
{{ views.load(name, width) }}
INLINE vector {{ name }}_load_vector(const Job *job, global const {{ name }}_t *line,
                            const long i) {
{% if is_contiguous %}
    return {{ name }}_value{{ width }}(job, vload{{ width }}(0, line + i));
{% else %}
    return {{ name }}_value{{ width }}(job, ({{ stored }})(
{% for lane in range(width) %}
        line[(i + {{ lane }}) * {{ step }}]{{ "," if not loop.last }}
{% endfor %}
    ));
{% endif %}
}
// The lanes from `count` on are zero.
INLINE vector {{ name }}_load_partial(const Job *job, global const {{ name }}_t *line, const long i,
                             const int count) {
    {{ stored }} bits;
{% if is_contiguous %}
    const long last = {{ scope.format_number(name ~ "_last", view.last) }};
    if (line + i - job->{{ name }} + WIDTH - 1 <= last)
        bits = vload{{ width }}(0, line + i);
    else
{% endif %}
    {
        {{ stored }} gathered;
        #pragma unroll 1
        for (int lane = 0; lane < WIDTH; lane++)
            (({{ name }}_t *)&gathered)[lane] = line[(i + min(lane, count - 1)) * {{ step }}];
        bits = gathered;
    }
    const vector lanes = (vector)({{ range(width) | join(", ") }});
    return lanes < (vector)((acc_t)count) ? {{ name }}_value{{ width }}(job, bits) : (vector)(0);
}
{% endmacro %}

{% block functions %}
#define WIDTH {{ width }}
#define ROWS {{ rows }}
#define STREAMS {{ streams }}
#define VECTORS {{ vectors }}
#define M_PER_BLOCK {{ algorithm.m_per_block }}
#define K_PER_BLOCK {{ k_per_block }}
#define B_STEP_K ((long){{ scope.format_step("b", "at", c.k[0].name) }})
#define B_STEP_N ((long){{ scope.format_step("b", "at", c.n[0].name) }})

typedef {{ c_type(c.accumulation, width) }} vector;
typedef vector StagedRow[({{ k_per_block }} + {{ row_padding }}) / WIDTH];
typedef vector TotalRow[({{ n_per_block }} + {{ row_padding }}) / WIDTH];

{{ define_loads("a", "k") }}
{{ define_loads("b", line_dimension) }}
{{ epilogue.store(width) }}
{{ views.define_prefetch() }}
{{ views.define_partition_start() }}
{% if line_dimension == "n" %}
{% include "families/gemv/axpy.cl" %}
{% else %}
{% include "families/gemv/dot_product.cl" %}
{% endif %}

INLINE void stage_row(const Job *job, vector *staged, global const a_t *line, const int depth) {
    int k = 0;
    for (; k + WIDTH <= depth; k += WIDTH) *staged++ = a_load_vector(job, line, k);
    if (k < depth) *staged = a_load_partial(job, line, k, depth - k);
}

// Stores the columns from `begin`, which is a multiple of WIDTH, to `end`.
INLINE void store_row(const Job *job, const out_place start, const vector *totals, const int begin,
                      const int end) {
    int n = begin;
    #pragma unroll 1
    for (; n + WIDTH <= end; n += WIDTH)
        store{{ width }}(job, out_along_n(job, start, n), totals[(uint)n / WIDTH]);
    #pragma unroll 1
    for (; n < end; n++) store(job, out_along_n(job, start, n), ((const acc_t *)totals)[n]);
}

NOINLINE void compute_tile(const Job *caller_job, const index_t part, const index_t g,
                           const index_t m, const index_t n, const int columns) {
    const Job job_copy = *caller_job, *job = &job_copy;  // No store can alias a local copy.
    StagedRow staged[M_PER_BLOCK];
    TotalRow totals[M_PER_BLOCK];
    const int row_count = min((index_t)M_PER_BLOCK, (index_t)(M - m));
    const int padded_row_count = (row_count + ROWS - 1) / ROWS * ROWS;
    for (int r = 0; r < padded_row_count; r++)
        for (int i = 0; i * WIDTH < columns; i++) totals[r][i] = 0;

    const index_t k_end = K_END(part);
    for (index_t k = K_BEGIN(part); k < k_end; k += K_PER_BLOCK) {
        const int depth = min((index_t)K_PER_BLOCK, k_end - k);
        const index_t a_at = a_g(job, g).at + a_k(job, k).at;
        for (int r = 0; r < padded_row_count; r++) {
            const index_t row = m + min(r, row_count - 1);
            stage_row(job, staged[r], job->a + a_at + a_m(job, row).at, depth);
        }
        global const b_t *block = job->b + b_g(job, g).at + b_n(job, n).at + b_k(job, k).at;
        multiply_block(job, totals, staged, block, row_count, columns, depth);
    }

    const out_place origin = out_add(out_add(out_part(job, part), out_g(job, g)), out_n(job, n));
{% if c.is_contiguous(c.e, "m") and algorithm.m_per_block > 1 %}
    // The rows share cache lines, so all of them are stored for one vector of columns at a time.
    const int step = WIDTH;
{% else %}
    const int step = columns;
{% endif %}
    for (int begin = 0; begin < columns; begin += step)
        #pragma unroll 1
        for (int r = 0; r < row_count; r++)
            store_row(job, out_add(origin, out_m(job, m + r)), totals[r], begin,
                      min(begin + step, columns));
}
{% endblock %}

{% block body %}
    const uindex_t m_tiles = {{ m_tile_count }}, n_tiles = {{ n_tile_count }};
    const uint group_count = get_num_groups(0) / PARTS;
    const uint part = get_group_id(0) / group_count, group = get_group_id(0) % group_count;
    const uindex_t first = partition_start(G * m_tiles * n_tiles, group, group_count);
    const uindex_t end = partition_start(G * m_tiles * n_tiles, group + 1, group_count);
    for (uindex_t tile = first; tile < end; tile++) {
        const index_t n = tile / m_tiles % n_tiles * {{ tile_columns }};
        compute_tile(job, part, tile / m_tiles / n_tiles, tile % m_tiles * M_PER_BLOCK, n,
                     min((index_t){{ tile_columns }}, (index_t)(N - n)));
    }
{% endblock %}
