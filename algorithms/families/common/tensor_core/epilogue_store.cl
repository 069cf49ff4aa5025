{# Defines `store_fragment`. The variable `store` is an `EpilogueStore`. #}
{% import "epilogue.cl" as epilogue with context %}
{{ epilogue.store(2, "n", aligned=true) }}
typedef {{ c_type(c.accumulation) }}2 acc_pair;

// A warp's accumulator fragment has two groups of 8 rows. Each group has its first m, and the count
// of its rows that are in bounds. Of every 8 columns, a lane holds two in one row of each group.
typedef struct { index_t first[2]; int count[2]; } FragmentRows;

// The 16 consecutive rows that start at m.
INLINE FragmentRows make_fragment_rows(const Job *job, const index_t m) {
    const int count = clamp(M - m, (index_t)0, (index_t)16);
    return (FragmentRows){ {m, m + 8}, {count, count - 8} };
}

// A row that is out of bounds becomes row 0, so that auxiliary tensors can be read unpredicated.
INLINE out_place get_lane_row(const Job *job, const out_place origin, const FragmentRows rows,
                              const int row_group, const int lane) {
    return out_add(origin,
        out_m(job, lane / 4 < rows.count[row_group] ? rows.first[row_group] + lane / 4 : 0));
}
{% if store.staging %}
{% include "families/common/tensor_core/staging.cl" %}
{% endif %}

// Applies the epilogue to {{ store.column_count }} columns from first_n on, and stores them.
INLINE void store_fragment(const Job *job, const out_place origin, const FragmentRows rows,
                           const index_t first_n, const acc_t *accumulators, local char *staging,
                           const int thread) {
{% if not store.is_transposed %}
    if (rows.count[0] <= 0) return;
{% endif %}
{% if store.staging %}
{% if store.has_residual %}
    access_t residual[CHUNKS][CHUNK_ACCESSES];
    #pragma unroll
    for (int chunk = 0; chunk < {{ store.staging.prefetch_distance }}; chunk++)
        load_residual(job, origin, rows, first_n, chunk, residual[chunk], thread);
{% endif %}
    #pragma unroll
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        uint pairs[CHUNK_COLUMNS / 4];
{% if store.has_residual %}
        redistribute_residual(residual[chunk], pairs, staging, thread);
        const int next = chunk + {{ store.staging.prefetch_distance }};
        if (next < CHUNKS) load_residual(job, origin, rows, first_n, next, residual[next], thread);
{% endif %}
        finish_chunk(job, origin, rows, first_n, chunk, accumulators, pairs, thread % 32);
        stage_chunk(pairs, staging, thread);
        store_chunk(job, origin, rows, first_n, chunk, staging, thread);
    }
{% else %}
    const out_place lane_rows[2] = {get_lane_row(job, origin, rows, 0, thread),
                                    get_lane_row(job, origin, rows, 1, thread)};
    #pragma unroll
    for (int i = 0; i < {{ store.accumulator_count }}; i += 2) {
        const int row_group = i / 2 % 2;
        const bool has_row = thread / 4 < rows.count[row_group];
        const index_t n = first_n + i / 4 * 8 + thread % 4 * 2;
        const out_place left = out_add(lane_rows[row_group], out_n(job, n));
{% if store.has_column_pairs %}
        if (has_row & n < N & out_inside(job, left))
            store2(job, left, (acc_pair)(accumulators[i], accumulators[i + 1]));
{% else %}
        const out_place right = out_add(lane_rows[row_group], out_n(job, n + 1));
        if (has_row & n < N & out_inside(job, left)) store(job, left, accumulators[i]);
        if (has_row & n + 1 < N & out_inside(job, right)) store(job, right, accumulators[i + 1]);
{% endif %}
    }
{% endif %}
}
