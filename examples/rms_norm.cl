// One work-group normalises one row.
kernel void rms_norm(input x, input weight, output y, real epsilon) {
    const index_t row = get_group_id(0), width = x_size(1);
    const index_t first = get_local_id(0) * VECTOR_WIDTH, step = BLOCK_SIZE * VECTOR_WIDTH;

    realv squares = 0;
    for (index_t column = first; column < width; column += step) {
        const realv value = x_loadv(row, column, 0);
        squares += value * value;
    }
    const real scale = rsqrt(group_sum(sum_lanes(squares)) / width + epsilon);
    for (index_t column = first; column < width; column += step)
        y_storev(row, column, x_loadv(row, column, 0) * scale * weight_loadv(column, 0));
}
