// The depthwise convolution of one panel of channels, from its ring buffer of padded input rows.
#ifdef HAS_Y

#define FILTER_PANEL_STRIDE (FILTER_HEIGHT * FILTER_WIDTH * EXPANSION_VECTORS)

// Computes PIXELS adjacent outputs of one vector of channels, loading each input once.
#define FILTER_PIXELS(PIXELS, IS_SHORT, ...) { \
    prefetch_entries(queue, 1); \
    realv accumulators[PIXELS]; \
    UNROLL for (int i = 0; i < (PIXELS); i++) accumulators[i] = biases[v]; \
    NO_UNROLL for (int r = 0; r < FILTER_HEIGHT; r++) { \
        const realv *window = ring + ring_offsets[row * STRIDE_Y + r] \
            + column * STRIDE_X * EXPANSION_VECTORS + v; \
        global const realv *taps = filter + r * FILTER_WIDTH * EXPANSION_VECTORS + v; \
        UNROLL for (int j = 0; j < ((PIXELS) - 1) * STRIDE_X + FILTER_WIDTH; j++) \
            UNROLL for (int s = 0; s < FILTER_WIDTH; s++) \
                if (j >= s && (j - s) % STRIDE_X == 0 && (j - s) / STRIDE_X < (PIXELS)) \
                    accumulators[(j - s) / STRIDE_X] += \
                        window[j * EXPANSION_VECTORS] * taps[s * EXPANSION_VECTORS]; \
    } \
    realv *results = hidden + (row * width + column) * HIDDEN_STRIDE + v; \
    UNROLL for (int i = 0; i < (PIXELS); i++) \
        results[i * HIDDEN_STRIDE] = \
            HAS_PROJECTION ? depthwise_activation(accumulators[i]) : accumulators[i]; \
}

// Input row i is at `ring + ring_offsets[i]`. A row of outputs may overrun by DEPTHWISE_PIXELS,
// into the next one, which is computed later.
NOINLINE void filter_panel(const Job *restrict job, const realv *restrict ring,
                           const int *restrict ring_offsets, global const realv *restrict filter,
                           const realv *restrict biases, const int row_count, const int width,
                           const int vector_count, realv *restrict hidden,
                           PrefetchQueue *restrict queue) {
    NO_UNROLL for (int row = 0; row < row_count; row++)
        NO_UNROLL for (int v = 0; v < vector_count; v++)
            FOR_EACH_TILE(column, width, DEPTHWISE_PIXELS, FILTER_PIXELS, 0)
}

// Without a projection: applies the activation to `vector_count` vectors of each pixel, stores them
// to y from `first_channel` on, and adds them to `totals`.
NOINLINE void store_activations(const Job *restrict job, const index_t first_pixel,
                                const int pixel_count, const int first_channel,
                                const int vector_count, const realv *restrict hidden,
                                realv *restrict totals, PrefetchQueue *restrict queue) {
    NO_UNROLL for (int i = 0; i < pixel_count; i++) {
        prefetch_entries(queue, CEIL_DIV(vector_count, 2));
        NO_UNROLL for (int v = 0; v < vector_count; v++) {
            const realv value = depthwise_activation(hidden[i * HIDDEN_STRIDE + v]);
            if (HAS_MEAN) totals[v] += value;
            store_channels(job, first_pixel + i, first_channel + v * VECTOR_WIDTH, value);
        }
    }
}

#endif
