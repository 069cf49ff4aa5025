// The two matrix products: the expansion, from rows of x to a panel of hidden channels, and the
// projection, from a chunk of hidden channels to the output's accumulators. Strides are in vectors.
#ifdef HAS_Y

#define K_UNROLL 4
#define PANEL_CHANNELS (EXPANSION_VECTORS * VECTOR_WIDTH)
#define PANEL_COUNT CEIL_DIV(HIDDEN_CHANNELS, PANEL_CHANNELS)
#define OUTPUT_VECTORS CEIL_DIV(OUTPUT_CHANNELS, VECTOR_WIDTH)

// With AVX-512, an unrolled loop's loads are hoisted until the accumulators spill.
#if VECTOR_WIDTH == 16 && (defined(__INTEL_LLVM_COMPILER) || defined(__x86_64__))
#define COMPILER_BARRIER __asm__ volatile("" ::: "memory")
#else
#define COMPILER_BARRIER
#endif

// Runs TILE(length, is_short, ...) with `index` over [0, count), in tiles of LENGTH and then of
// LENGTH - 1. They cover a count of (LENGTH - 1) * (LENGTH - 2) or more exactly. Below that, the
// last short tile may overrun.
#define FOR_EACH_TILE(index, count, LENGTH, TILE, ...) { \
    const int long_end = ((count) - CEIL_DIV(count, LENGTH) * ((LENGTH) - 1)) * (LENGTH); \
    int index = 0; \
    NO_UNROLL for (; index < long_end; index += (LENGTH)) TILE(LENGTH, false, __VA_ARGS__) \
    NO_UNROLL for (; index < (count); index += (LENGTH) - 1) TILE((LENGTH) - 1, true, __VA_ARGS__) \
}

#define FOR_EACH_ACCUMULATOR(ROWS, VECTORS) \
    UNROLL for (int i = 0; i < (ROWS); i++) UNROLL for (int v = 0; v < (VECTORS); v++)

#define UPDATE_ACCUMULATORS(ROWS, VECTORS, STAGE, k) { \
    FOR_EACH_ACCUMULATOR(ROWS, VECTORS) accumulators[i][v] += \
        a_column[i * STAGE##_A_STRIDE * VECTOR_WIDTH + (k)] * b_row[(k) * STAGE##_VECTORS + v]; \
    COMPILER_BARRIER; \
}

// Multiplies ROWS rows of `a` from `row` on by `k_count` rows of the panel `b`. Unless `is_first`,
// it adds the sums to the destination, which is blocked summation. Rows that overrun take the last
// row's destination, and are stored before it.
#define RUN_MICROKERNEL(ROWS, IS_SHORT, VECTORS, STAGE) { \
    prefetch_entries(queue, STAGE##_K < 32 ? 3 : 6); \
    realv accumulators[ROWS][VECTORS], *c[ROWS]; \
    FOR_EACH_ACCUMULATOR(ROWS, VECTORS) accumulators[i][v] = initial[v]; \
    const real *a_column = a + row * (STAGE##_A_STRIDE * VECTOR_WIDTH); \
    global const realv *b_row = b; \
    NO_UNROLL for (int k = 0; k < k_count / K_UNROLL; k++) { \
        UNROLL for (int line = 0; line < PREFETCH_COUNT(STAGE); line++) \
            prefetch_line(prefetch_address), prefetch_address += prefetch_step; \
        UNROLL for (int u = 0; u < K_UNROLL; u++) UPDATE_ACCUMULATORS(ROWS, VECTORS, STAGE, u) \
        a_column += K_UNROLL, b_row += K_UNROLL * STAGE##_VECTORS; \
    } \
    if (STAGE##_K % K_UNROLL) \
        NO_UNROLL for (int k = 0; k < k_count % K_UNROLL; k++) \
            UPDATE_ACCUMULATORS(ROWS, VECTORS, STAGE, k) \
    UNROLL for (int i = 0; i < (ROWS); i++) \
        c[i] = STAGE##_DESTINATION(IS_SHORT && row + i >= row_count ? row_count - 1 : row + i); \
    if (!is_first) FOR_EACH_ACCUMULATOR(ROWS, VECTORS) accumulators[i][v] += c[i][v]; \
    FOR_EACH_ACCUMULATOR(ROWS, VECTORS) \
        c[(ROWS) - 1 - i][v] = STAGE##_FINISH(accumulators[(ROWS) - 1 - i][v]); \
}

// The panel starts at the channel `first_n`. It also prefetches `k_count` rows from `next_b`,
// evenly over all the microkernels' iterations.
#define PREFETCH_COUNT(STAGE) CEIL_DIV(STAGE##_VECTORS * (int)sizeof(realv), 128)
#define RUN_MACROKERNEL(ROWS, VECTORS, STAGE, next_b) { \
    global const realv *b = weights + first_k * STAGE##_VECTORS; \
    realv initial[VECTORS]; \
    UNROLL for (int v = 0; v < (VECTORS); v++) \
        initial[v] = first_k ? (realv)0 : STAGE##_BIAS(first_n + v * VECTOR_WIDTH); \
    size_t prefetch_address = (size_t)(next_b); \
    const size_t prefetch_step = (uint)(K_UNROLL * STAGE##_VECTORS * sizeof(realv) \
        / PREFETCH_COUNT(STAGE)) / CEIL_DIV((uint)row_count, ROWS); \
    FOR_EACH_TILE(row, row_count, ROWS, RUN_MICROKERNEL, VECTORS, STAGE) \
}

#ifdef expand_bias_loadv
#define EXPANSION_BIAS(channel) expand_bias_loadv(channel, 0)
#else
#define EXPANSION_BIAS(channel) (realv)0
#endif
#define EXPANSION_K INPUT_CHANNELS
#define EXPANSION_A_STRIDE INPUT_STRIDE
#define EXPANSION_DESTINATION(i) (hidden + offsets[i])
#define EXPANSION_FINISH(value) (is_last ? activation(value) : (value))

// Writes the activations of one panel of hidden channels, for row i of `inputs`, to
// `hidden + offsets[i]`. It may read up to EXPANSION_ROWS rows past the last.
NOINLINE void expand_panel(const Job *restrict job, const realv *restrict inputs,
                           const int row_count, global const realv *restrict panels,
                           const int panel, realv *restrict hidden, const int *restrict offsets,
                           PrefetchQueue *restrict queue) {
    global const realv *weights = panels + (size_t)panel * INPUT_CHANNELS * EXPANSION_VECTORS;
    const int first_n = panel * PANEL_CHANNELS;
    NO_UNROLL for (int first_k = 0; first_k < INPUT_CHANNELS; first_k += K_BLOCK) {
        const bool is_first = first_k == 0, is_last = first_k + K_BLOCK >= INPUT_CHANNELS;
        const int k_count = is_last ? INPUT_CHANNELS - first_k : K_BLOCK;
        const real *a = (const real *)inputs + first_k;
        RUN_MACROKERNEL(EXPANSION_ROWS, EXPANSION_VECTORS, EXPANSION,
                        b + k_count * EXPANSION_VECTORS)
    }
}

#ifdef project_bias_loadv
#define PROJECTION_BIAS(channel) project_bias_loadv(channel, 0)
#else
#define PROJECTION_BIAS(channel) (realv)0
#endif
#define PROJECTION_K HIDDEN_CHANNELS
#define PROJECTION_A_STRIDE HIDDEN_STRIDE
#define PROJECTION_DESTINATION(i) (outputs + (i) * OUTPUT_STRIDE)
#define PROJECTION_FINISH(value) (value)
#define PROJECTION_PANEL_STRIDE ((size_t)HIDDEN_CHANNELS * PROJECTION_VECTORS)

// Adds the terms of the hidden channels [first_k, first_k + k_count) to `outputs`, or with
// `is_first` overwrites them. The bias goes with the channel 0.
NOINLINE void project_chunk(const Job *restrict job, const realv *restrict hidden,
                            const int row_count, global const realv *restrict panels,
                            const int first_k, const int k_count, const bool is_first,
                            realv *restrict outputs, PrefetchQueue *restrict queue) {
    const real *a = (const real *)hidden;
    global const realv *weights = panels;
    int first_n = 0;
    global const realv *next_chunk = panels + (first_k + k_count) * PROJECTION_VECTORS;
    NO_UNROLL for (int panel = 1; panel <= OUTPUT_VECTORS / PROJECTION_VECTORS; panel++) {
        RUN_MACROKERNEL(PROJECTION_ROWS, PROJECTION_VECTORS, PROJECTION,
                        panel * PROJECTION_VECTORS < OUTPUT_VECTORS
                            ? b + PROJECTION_PANEL_STRIDE : next_chunk)
        weights += PROJECTION_PANEL_STRIDE, outputs += PROJECTION_VECTORS;
        first_n += PROJECTION_VECTORS * VECTOR_WIDTH;
    }
#ifdef TAIL_VECTORS
    RUN_MACROKERNEL(TAIL_ROWS, TAIL_VECTORS, PROJECTION, next_chunk)
#endif
}

#endif
