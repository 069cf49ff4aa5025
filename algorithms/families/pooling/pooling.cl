// The spatial axes are D, H and W. One that the problem lacks has one element.
#if IS_MAX
#define IDENTITY (-INFINITY)
#define COMBINE max_nan
#else
#define IDENTITY 0
#define COMBINE sum_nan
#endif
#define TAP_COUNT ((long)SIZE_D * SIZE_H * SIZE_W)
#if IS_UNROLLED
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif

// A CPU prefetches PREFETCH_OFFSET elements ahead of each tap that earlier windows did not have.
#define IS_NEW_TAP(tap, axis) (tap >= SIZE_##axis - STRIDE_##axis)

// Splits an output row's index into batch, out_d and out_h, and finds its window's first taps.
#define DECLARE_ROW(row)                                                    \
    const index_t plane = SPATIAL_RANK > 1 ? y_divide(2, row) : row;        \
    const index_t batch = SPATIAL_RANK > 2 ? y_divide(1, plane) : plane;    \
    const index_t out_h = SPATIAL_RANK > 1 ? row - plane * y_size(2) : 0;   \
    const index_t out_d = SPATIAL_RANK > 2 ? plane - batch * y_size(1) : 0; \
    const index_t first_d = out_d * STRIDE_D - PADDING_D, first_h = out_h * STRIDE_H - PADDING_H

// A tap in the padding reads the nearest element, which lies in the same window. It cannot change
// a maximum, and a sum replaces it by 0.
#define CLAMP_TAP(index, axis, padding) \
    ((padding) ? min(max(index, (index_t)0), x_size(axis) - 1) : (index))
#define COUNT_TAPS(first, size, axis) \
    (min(first + (index_t)size, x_size(axis)) - max(first, (index_t)0))
#define COUNT_ROWS (COUNT_TAPS(first_d, SIZE_D, 1) * COUNT_TAPS(first_h, SIZE_H, 2))

// Tensors are (batch, d, h, w, channel). A work-item takes VECTORS_PER_ITEM vectors of channels, or
// in a work-group of one, every channel of several pixels.
kernel void pool_pixels(input x, output y, index_t unit_count, index_t units_per_group) {
#if BLOCK_SIZE == 1
    const index_t first = get_group_id(0) * units_per_group;
    const index_t step_count = min(units_per_group, unit_count - first);
    const index_t vector_count = HAS_CHANNELS ? (y_size(4) + VECTOR_WIDTH - 1) / VECTOR_WIDTH : 1;
#else
    const index_t first = get_group_id(0) * (BLOCK_SIZE * VECTORS_PER_ITEM) + get_local_id(0);
    const index_t step_count = VECTORS_PER_ITEM, vector_count = 1;
    const index_t end = unit_count * (y_size(4) / VECTOR_WIDTH);
#pragma unroll
#endif
    for (index_t step = 0; step < step_count; step++) {
#if BLOCK_SIZE == 1
        const bool is_active = true;
        const index_t pixel = first + step, first_vector = 0;
#else
        // Without a branch around them, the loads of all steps can be in flight together.
        const bool is_active = first + step * BLOCK_SIZE < end;
        const index_t element = min(first + step * BLOCK_SIZE, end - 1) * VECTOR_WIDTH;
        const index_t pixel = HAS_CHANNELS ? y_divide(4, element) : element;
        const index_t first_vector = (element - pixel * y_size(4)) / VECTOR_WIDTH * HAS_CHANNELS;
#endif
        const index_t row = y_divide(3, pixel), out_w = pixel - row * y_size(3);
        const index_t first_w = out_w * STRIDE_W - PADDING_W;
        DECLARE_ROW(row);
        const real divisor =
            COUNTS_PADDING ? TAP_COUNT : COUNT_ROWS * COUNT_TAPS(first_w, SIZE_W, 3);
        for (index_t i = 0; i < vector_count; i++) {
            index_t channel = (first_vector + i) * VECTOR_WIDTH;
            // A partial vector is moved back until it ends with the axis.
            if (BLOCK_SIZE == 1) channel = min(channel, y_size(4) - VECTOR_WIDTH);
            realv total = IDENTITY, finished_blocks = 0;
            int block_length = 0;
            UNROLL for (index_t tap_d = 0; tap_d < SIZE_D; tap_d++)
            UNROLL for (index_t tap_h = 0; tap_h < SIZE_H; tap_h++)
            UNROLL for (index_t tap_w = 0; tap_w < SIZE_W; tap_w++) {
                const index_t d = CLAMP_TAP(first_d + tap_d, 1, PADDING_D);
                const index_t h = CLAMP_TAP(first_h + tap_h, 2, PADDING_H);
                const index_t w = CLAMP_TAP(first_w + tap_w, 3, PADDING_W);
                if (PREFETCH_OFFSET && IS_NEW_TAP(tap_h, H) && IS_NEW_TAP(tap_w, W))
                    x_prefetch(batch, d, h, w, channel + PREFETCH_OFFSET);
                const realv value = x_loadv_inside(batch, d, h, w, channel);
                const bool is_inside =
                    (d == first_d + tap_d) & (h == first_h + tap_h) & (w == first_w + tap_w);
                const realv term = IS_MAX || is_inside ? value : (realv)0;
                total = COMBINE(total, term);
                if (BLOCK_TAPS && ++block_length == BLOCK_TAPS)
                    finished_blocks += total, total = 0, block_length = 0;
            }
            if (BLOCK_TAPS) total += finished_blocks;
            if (!IS_MAX) total /= divisor;
            if (is_active) y_storev_inside(batch, out_d, out_h, out_w, channel, total);
        }
    }
}

#if STAGES_ROWS
typedef realv unaligned_realv __attribute__((aligned(sizeof(real))));

// The elements first[0], first[STRIDE_W], and so on.
INLINE realv load_strided(const real *first) {
    const unaligned_realv *vectors = (const unaligned_realv *)first;
#if STRIDE_W == 1
    return vectors[0];
#elif STRIDE_W == 2
    const realv low = vectors[0], high = vectors[1];
    return (realv)(low.even, high.even);
#else
    real lanes[VECTOR_WIDTH];
#pragma unroll
    for (int lane = 0; lane < VECTOR_WIDTH; lane++) lanes[lane] = first[lane * STRIDE_W];
    return *(const unaligned_realv *)lanes;
#endif
}
#endif

// Tensors are (batch and channel, d, h, w). A unit is a tile of one output row, and the last tile
// also takes the row's remainder. The window's rows are combined into `staged`, with padding, and
// then its columns.
kernel void pool_rows(input x, output y, index_t unit_count, index_t units_per_group) {
    real storage[2 * TILE_WIDTH * STRIDE_W + SIZE_W + 4 * VECTOR_WIDTH]
        __attribute__((aligned(sizeof(realv))));
    real *const staged = storage + VECTOR_WIDTH;  // A partial vector may begin before the tile.
    const index_t tile_count = max(y_size(3) / TILE_WIDTH, (index_t)1);
    const index_t first = get_group_id(0) * units_per_group;
    index_t row = first / tile_count, tile = first % tile_count;
    for (index_t unit = first; unit < min(first + units_per_group, unit_count); unit++) {
        DECLARE_ROW(row);
        const index_t first_out = tile * TILE_WIDTH;
        const index_t end_out = tile == tile_count - 1 ? y_size(3) : first_out + TILE_WIDTH;
        const index_t first_w = first_out * STRIDE_W - PADDING_W;
        const index_t end_w = (end_out - 1) * STRIDE_W - PADDING_W + SIZE_W;
        for (index_t w = max(first_w, (index_t)0); w < min(end_w, x_size(3)); w += VECTOR_WIDTH) {
            const index_t column = min(w, x_size(3) - VECTOR_WIDTH);
            realv total = IDENTITY;
            UNROLL for (index_t tap_d = 0; tap_d < SIZE_D; tap_d++)
            UNROLL for (index_t tap_h = 0; tap_h < SIZE_H; tap_h++) {
                const index_t d = CLAMP_TAP(first_d + tap_d, 1, PADDING_D);
                const index_t h = CLAMP_TAP(first_h + tap_h, 2, PADDING_H);
                if (PREFETCH_OFFSET && IS_NEW_TAP(tap_h, H))
                    x_prefetch(batch, d, h, column + PREFETCH_OFFSET);
                const realv value = x_loadv_inside(batch, d, h, column);
                const bool is_inside = (d == first_d + tap_d) & (h == first_h + tap_h);
                const realv term = IS_MAX || is_inside ? value : (realv)0;
                total = tap_d + tap_h == 0 ? term : COMBINE(total, term);
            }
            *(unaligned_realv *)(staged + column - first_w) = total;
        }
        for (index_t i = 0; i < PADDING_W; i++) {
            if (first_w + i < 0) staged[i] = IDENTITY;
            if (x_size(3) + i < end_w) staged[x_size(3) + i - first_w] = IDENTITY;
        }

        for (index_t next = first_out; next < end_out; next += VECTOR_WIDTH) {
            const index_t out_w = min(next, end_out - VECTOR_WIDTH);
            const index_t w = out_w * STRIDE_W - PADDING_W;
            realv total = load_strided(staged + w - first_w);
            UNROLL for (index_t tap_w = 1; tap_w < SIZE_W; tap_w++) {
                const realv term = load_strided(staged + w - first_w + tap_w);
                total = COMBINE(total, term);
            }
            const realv left_padding = fmax((real)-w - LANE_INDICES * STRIDE_W, 0);
            const realv right_padding =
                fmax((real)(w + SIZE_W - x_size(3)) + LANE_INDICES * STRIDE_W, 0);
            const realv divisor = COUNTS_PADDING
                ? (realv)TAP_COUNT : (real)COUNT_ROWS * (SIZE_W - left_padding - right_padding);
            y_storev_inside(batch, out_d, out_h, out_w, IS_MAX ? total : total / divisor);
        }
        if (++tile == tile_count) tile = 0, row++;
    }
}
