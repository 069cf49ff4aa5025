{% from "shuffles.cl" import transpose_registers %}
#define OUTPUT_PREFETCH_LINES 4

// Runs the epilogue on a whole tile of accumulators, for an e that is contiguous along m.
// WIDTH rows are transposed in registers, unless they span the end of e's innermost axis of m.
NOINLINE void store_columns(const Job *caller_job, const KBlock *block) {
    const Job job_copy = *caller_job, *job = &job_copy;  // No store can alias a local copy.
    const AccumulatorRow *accumulators = block->accumulators;
    const index_t axis_extent = {{ scope.format_number("e_inner_m", e_inner_m_axis.extent) }};
    const int rows = block->rows, columns = block->columns;
    for (int n = 0; n < columns; n += WIDTH) {
        const int column_count = min(WIDTH, columns - n);
        for (int row = 0; row < rows;) {
            const index_t m = block->m0 + row;
            const int end_row = row + min((index_t)(rows - row), axis_extent - m % axis_extent);
            out_place output = out_along_n(job, out_add(block->first_column, out_m(job, m)), n);
            for (; row + WIDTH <= end_row; row += WIDTH, output = out_along_m(job, output, WIDTH)) {
                vector values[WIDTH];
                #pragma unroll
                for (int i = 0; i < WIDTH; i++) values[i] = accumulators[row + i][n / WIDTH];
                {{ transpose_registers(b_packing.transpose_exchanges, "values[%d]",
                                       uses_builtin=true) | trim | indent(16) }}
                #pragma unroll 1
                for (int i = 0; i < column_count; i++) {
                    const out_place column = out_along_n(job, output, i);
                    PREFETCH(job->e + column.at + OUTPUT_PREFETCH_LINES * PER_LINE(e));
                    store{{ width }}(job, column, values[i]);
                }
            }
            for (; row < end_row; row++, output = out_along_m(job, output, 1))
                #pragma unroll 1
                for (int i = 0; i < column_count; i++)
                    store(job, out_along_n(job, output, i),
                          ((const acc_t *)accumulators[row])[n + i]);
        }
    }
}
