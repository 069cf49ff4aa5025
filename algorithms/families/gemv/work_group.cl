{#
The GPU mapping. A work-group computes ROWS rows by GROUP_COLUMNS columns. Adjacent work-items read
adjacent vectors of b. The K_THREADS work-items of a column add their results in local memory.
#}
{% extends "kernel.cl" %}
{% import "views.cl" as views with context %}
{% from "numbers.cl" import lanes, lane with context %}

{% block functions %}
#define WIDTH {{ width }}
#define ROWS {{ algorithm.rows }}
#define N_THREADS {{ algorithm.n_threads }}
#define K_THREADS {{ algorithm.k_threads }}
#define ACCUMULATOR_COUNT {{ accumulator_count }}
#define GROUP_COLUMNS {{ group_columns }}

typedef {{ c_type(c.accumulation, width) }} vector;
{% if width > 1 %}
{{ views.load("b", width, aligned=true) }}
{% if has_aligned_a %}
{{ views.load("a", width, aligned=true) }}
{% endif %}
{% endif %}
{% if line_dimension == "k" %}
{{ views.define_sum_lanes(width) }}
{% endif %}
{% endblock %}

{% block body %}
{% set is_axpy = line_dimension == "n" %}
{% set unit, a_type = (1, "acc_t") if is_axpy else (width, "vector") %}
    local acc_t partials[K_THREADS][ROWS * GROUP_COLUMNS];
    const uint thread = get_local_id(0);
{% if is_axpy %}
    const uint n_thread = thread % N_THREADS, k_thread = thread / N_THREADS;
#define COLUMN(i) (((i) * N_THREADS + n_thread) * WIDTH)
#define LAST_COLUMN (N - WIDTH)
{% else %}
    const uint k_thread = thread % K_THREADS, n_thread = thread / K_THREADS;
#define COLUMN(i) (n_thread * ACCUMULATOR_COUNT + (i))
#define LAST_COLUMN (N - 1)
{% endif %}
    const uindex_t m_tiles = {{ m_tile_count }}, n_tiles = {{ n_tile_count }};
    const uindex_t tile = get_group_id(0), matrix = tile / m_tiles / n_tiles;
    const index_t m = tile % m_tiles * ROWS, n = tile / m_tiles % n_tiles * GROUP_COLUMNS;
    const index_t g = matrix % G, part = matrix / G;

    // Rows and columns beyond the edge repeat the last one. Their results are not stored.
    a_place rows[ROWS];
    index_t lines[ACCUMULATOR_COUNT];
    #pragma unroll
    for (int r = 0; r < ROWS; r++)
        rows[r] = a_add(a_g(job, g), a_m(job, min(m + r, (index_t)(M - 1))));
    #pragma unroll
    for (int i = 0; i < ACCUMULATOR_COUNT; i++)
        lines[i] = b_g(job, g).at + b_n(job, min(n + (index_t)COLUMN(i), (index_t)LAST_COLUMN)).at;

    vector accumulators[ROWS][ACCUMULATOR_COUNT] = {0};
    const index_t k_end = K_END(part);
    #pragma unroll {{ algorithm.streams if is_axpy else algorithm.vectors }}
    for (index_t k = K_BEGIN(part) + k_thread * {{ unit }}; k < k_end;
         k += K_THREADS * {{ unit }}) {
        {{ a_type }} a_values[ROWS];
        #pragma unroll
        for (int r = 0; r < ROWS; r++) {
{% if has_aligned_a %}
            a_values[r] = a_load{{ lanes(width) }}(job, a_along_k(job, rows[r], k).at);
{% else %}
{% for i in range(unit) %}
            {{ lane("a_values[r]", i, unit) }} =
                a_load(job, a_along_k(job, rows[r], k + {{ i }}).at);
{% endfor %}
{% endif %}
        }
        #pragma unroll
        for (int i = 0; i < ACCUMULATOR_COUNT; i++) {
            const vector b_value = b_load{{ lanes(width) }}(job, lines[i] + b_k(job, k).at);
            #pragma unroll
            for (int r = 0; r < ROWS; r++) accumulators[r][i] += a_values[r] * b_value;
        }
    }

    #pragma unroll
    for (int r = 0; r < ROWS; r++) {
        #pragma unroll
        for (int i = 0; i < ACCUMULATOR_COUNT; i++) {
            local acc_t *sum = partials[k_thread] + r * GROUP_COLUMNS + COLUMN(i);
{% if is_axpy %}
{% for index in range(width) %}
            sum[{{ index }}] = {{ lane("accumulators[r][i]", index, width) }};
{% endfor %}
{% else %}
            *sum = sum_lanes(accumulators[r][i]);
{% endif %}
        }
    }
{% for half in tree_strides %}
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = thread; i < {{ half }} * ROWS * GROUP_COLUMNS; i += N_THREADS * K_THREADS)
        ((local acc_t *)partials)[i] += ((local acc_t *)partials[{{ half }}])[i];
{% endfor %}
    barrier(CLK_LOCAL_MEM_FENCE);
    const out_place origin = out_add(out_part(job, part), out_g(job, g));
    for (uint i = thread; i < ROWS * GROUP_COLUMNS; i += N_THREADS * K_THREADS) {
        const index_t row = m + i / GROUP_COLUMNS, column = n + i % GROUP_COLUMNS;
        if (row < M && column < N)
            store(job, out_add(origin, out_add(out_m(job, row), out_n(job, column))), partials[0][i]);
    }
{% endblock %}
