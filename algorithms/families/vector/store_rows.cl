// Runs the epilogue on the accumulators of the MR rows from index first_row of the tile on, and
// stores them from first_column on.
NOINLINE void store_rows(const Job *caller_job, const KBlock *block,
                         const AccumulatorRow *accumulators, const int first_row,
                         const int first_column) {
    const Job job_copy = *caller_job, *job = &job_copy;  // No store can alias a local copy.
    const int row_count = min(MR, block->rows - first_row), columns = block->columns;
    for (int r = 0; r < row_count; r++) {
        const out_place row = out_m(job, block->m0 + first_row + r);
{% if has_single_n_axis %}
        const out_place start = out_add(row, block->first_column);
        int n = first_column;
        #pragma unroll {{ store_unroll_factor }}
        for (; n + WIDTH <= columns; n += WIDTH)
            store{{ width }}(job, out_along_n(job, start, n), accumulators[r][(uint)n / WIDTH]);
{% if has_narrow_stores %}
        #pragma unroll 1
        for (; n + 4 <= columns; n += 4)
            store4(job, out_along_n(job, start, n), vload4(0, (const acc_t *)accumulators[r] + n));
{% endif %}
        #pragma unroll 1
        for (; n < columns; n++)
            store(job, out_along_n(job, start, n), ((const acc_t *)accumulators[r])[n]);
{% else %}
        const out_place *column_offsets = block->column_offsets;
        for (int n = first_column; n < columns; n += WIDTH) {
            if (block->is_within_axis[n / WIDTH]) {
                store{{ width }}(job, out_add(row, column_offsets[n]), accumulators[r][n / WIDTH]);
                continue;
            }
            #pragma unroll 1
            for (int i = n; i < min(n + WIDTH, columns); i++)
                store(job, out_add(row, column_offsets[i]), ((const acc_t *)accumulators[r])[i]);
        }
{% endif %}
    }
}
