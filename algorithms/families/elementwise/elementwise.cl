// A copy, in which the loads and stores apply the operations.
kernel void apply(input x, output y, index_t units_per_group) {
    const index_t count = BLOCK_SIZE > 1 ? BLOCK_SIZE * VECTORS_PER_ITEM : units_per_group;
    const index_t first = (index_t)get_group_id(0) * count + get_local_id(0);
    const index_t end = min(first + count, x_size(0) / VECTOR_WIDTH);
    for (index_t vector = first; vector < end; vector += BLOCK_SIZE)
        y_storev_inside(vector * VECTOR_WIDTH, x_loadv_inside(vector * VECTOR_WIDTH));
#if HAS_TAIL
    if (get_global_id(0) == 0)
        for (index_t i = x_size(0) / VECTOR_WIDTH * VECTOR_WIDTH; i < x_size(0); i++)
            y_store(i, x_load(i));
#endif
}

// The same for one work-item and tensors (batch, row, column), where operands broadcast along rows
// or columns. It takes consecutive vectors. A row's partial vector overlaps its predecessor.
kernel void apply_rows(input x, output y, index_t unit_count, index_t units_per_group) {
    const index_t units_per_row = x_size(2) / VECTOR_WIDTH, last = x_size(2) - VECTOR_WIDTH;
    const index_t first = get_group_id(0) * units_per_group;
    index_t batch = first / units_per_row / x_size(1), row = first / units_per_row % x_size(1);
    index_t begin = first % units_per_row;
    for (index_t count = min(units_per_group, unit_count - first); count > 0; begin = 0) {
        const index_t end = min(begin + count, units_per_row);
        const index_t end_column = end == units_per_row ? x_size(2) : end * VECTOR_WIDTH;
        for (index_t next = begin * VECTOR_WIDTH; next < end_column; next += VECTOR_WIDTH) {
            const index_t column = min(next, last);
            y_storev_inside(batch, row, column, x_loadv_inside(batch, row, column));
        }
        count -= end - begin;
        if (++row == x_size(1)) row = 0, batch++;
    }
}
