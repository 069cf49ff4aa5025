// Two sums over k in one pass: the moments of x, or the sums of x * y and x. It needs partition.cl.
// A set of values is described by its count, its mean, and its squared deviations from that mean.

#if IS_MOMENTS
// `first` is the rounded mean of the earlier blocks, so a large mean cancels nothing. `residual`
// and `second` are the sums of all deviations from it, and of their squares.
#define ADD_TERMS(mask)                                                       \
    {                                                                         \
        const realv deviation = mask(x_loadv_inside(batch, ROW, COLUMN) - first[i]); \
        first_block += deviation, second_block += deviation * deviation;      \
    }
#define END_BLOCK(count, reciprocal)                                          \
    {                                                                         \
        const realv deviations = first_block + residual[i];                   \
        const realv mean = first[i] + deviations * (reciprocal);              \
        const realv change = mean - first[i];                                 \
        first[i] = mean, residual[i] = deviations - (count) * change;         \
        second[i] += second_block - change * (deviations + residual[i]);      \
    }
#else
#if HAS_WEIGHT
#define X (x_loadv_inside(batch, ROW, COLUMN) * weight_loadv_inside(batch, ROW, COLUMN))
#else
#define X x_loadv_inside(batch, ROW, COLUMN)
#endif
#if HAS_CENTER
#define CENTERED_Y (y_loadv_inside(batch, ROW, COLUMN) - center_loadv_inside(batch, ROW, COLUMN))
#else
#define CENTERED_Y y_loadv_inside(batch, ROW, COLUMN)
#endif
#if HAS_SCALE
#define Y (CENTERED_Y * scale_loadv_inside(batch, ROW, COLUMN))
#else
#define Y CENTERED_Y
#endif
#define ADD_TERMS(mask)                                                \
    {                                                                  \
        const realv value = X;                                         \
        first_block += mask(value * Y), second_block += mask(value);   \
    }
#define END_BLOCK(count, reciprocal) { first[i] += first_block, second[i] += second_block; }
#endif

#define MASK_STEP(value) (IS_STEP_INSIDE(step) ? (value) : (realv)0)
#define MASK_OVERLAP(value) MASK_TAIL(value, 0)
#if IS_VECTORIZED_ALONG_K
#define LOAD_TOTAL(k) x_load(batch, m, k)
#define STORE_PART(store, storev, value) store(part, batch * M_SIZE + m, value)
#else
#define LOAD_TOTAL(k) x_loadv_inside(batch, k, m)
#define STORE_PART(store, storev, value) storev(part, batch * M_SIZE + m, value)
#endif

// Reduces one part of k. The loops are those of reduction.cl.
kernel void reduce_parts(input x, input y, input weight, input center, input scale,
                         workspace first_parts, workspace second_parts, workspace counts,
                         index_t units_per_group, index_t part_steps, index_t groups_per_part) {
    DECLARE_SCRATCH;
    const index_t part = (uindex_t)get_group_id(0) / groups_per_part;
    const index_t first_unit = FIRST_UNIT((index_t)get_group_id(0) - part * groups_per_part);
    const index_t batch = get_group_id(1);
    const index_t unit_count = OWN_UNIT_COUNT(first_unit), first_step = part * part_steps;
    const index_t end_step = min(first_step + part_steps, WHOLE_STEP_COUNT);

    for (index_t slice = 0; slice < unit_count; slice += SLICE_UNITS) {
        const index_t unit = first_unit + slice;
        const index_t slice_units = min(unit_count - slice, (index_t)SLICE_UNITS);
        realv first[SLICE_UNITS], second[SLICE_UNITS], residual[SLICE_UNITS];
        for (index_t i = 0; i < slice_units; i++) {
            const index_t m = GET_M(unit + i), k = min(GET_K(first_step), K_SIZE - K_WIDTH);
            first[i] = IS_MOMENTS ? x_loadv_inside(batch, ROW, COLUMN) : (realv)0;
            second[i] = residual[i] = 0;
        }

        real step_count = 0;
        for (index_t block = first_step; block < end_step; block += BLOCK_STEPS) {
            const index_t end = min(block + BLOCK_STEPS, end_step);
            const index_t own_end = (K_SIZE / K_WIDTH - K_THREAD + K_THREADS - 1) / K_THREADS;
            step_count += max(min(end, own_end) - block, (index_t)0);
            const real reciprocal = 1 / max(step_count, (real)1);
            for (index_t i = 0; i < slice_units; i++) {
                const index_t m = GET_M(unit + i);
                realv first_block = 0, second_block = 0;
#if SLICE_UNITS > 1
                if (end - block == BLOCK_STEPS) {
                    #pragma unroll
                    for (index_t offset = 0; offset < BLOCK_STEPS; offset++) {
                        const index_t k = block + offset;
                        if (PREFETCHES) x_prefetch(batch, k + BLOCK_STEPS, m);
#if HAS_Y
                        if (PREFETCHES) y_prefetch(batch, k + BLOCK_STEPS, m);
#endif
                        ADD_TERMS()
                    }
                } else
#endif
                FOR_STEPS(block, end, {
                    const index_t k = GET_K(step);
                    ADD_TERMS(MASK_STEP)
                })
                END_BLOCK(step_count, reciprocal)
            }
        }

        for (index_t i = 0; i < slice_units; i++) {
            const index_t m = GET_M(unit + i);
            realv count = step_count;
#if HAS_K_TAIL
            if (part == 0 && K_SIZE % K_WIDTH) {
                const index_t k = K_SIZE - K_WIDTH;
                realv first_block = 0, second_block = 0;
                count += MASK_OVERLAP((realv)1);
                ADD_TERMS(MASK_OVERLAP)
                END_BLOCK(count, 1 / count)
            }
#endif
#if IS_MOMENTS
            const total_t shift = LOAD_TOTAL(min(first_step * K_THREADS * K_WIDTH, K_SIZE - 1));
            const total_t total_count = combine_sum(scratch, count);
            const total_t first_total = K_THREADS * K_WIDTH == 1 ? combine_sum(scratch, first[i])
                : shift + combine_sum(scratch, count * (first[i] - shift))
                    / max(total_count, (total_t)1);
            const realv offset = first[i] - first_total;
            const total_t second_total = combine_sum(scratch, second[i] + count * offset * offset);
#else
            const total_t first_total = combine_sum(scratch, first[i]);
            const total_t second_total = combine_sum(scratch, second[i]);
#endif
            if (K_THREAD > 0 || !IS_UNIT_INSIDE(unit + i)) continue;
            STORE_PART(first_parts_store, first_parts_storev_inside, first_total);
            STORE_PART(second_parts_store, second_parts_storev_inside, second_total);
#if IS_MOMENTS
            STORE_PART(counts_store, counts_storev_inside, total_count);
#endif
        }
    }
}

// Declares `total`, the blocked sum of `term` over the parts k.
#define SUM_PARTS(total, term)                                                          \
    realv total = 0;                                                                    \
    for (index_t block = 0; block < WHOLE_STEP_COUNT; block += block_steps) {           \
        realv partial = 0;                                                              \
        for (index_t step = block; step < min(block + block_steps, WHOLE_STEP_COUNT); step++) { \
            const index_t k = GET_K(step);                                              \
            partial += MASK_STEP(term);                                                 \
        }                                                                               \
        total += partial;                                                               \
    }                                                                                   \
    total = combine_sum(scratch, total)

// In these two kernels x holds the first parts, and vectors run along m.
kernel void combine_totals(input x, input second_parts, output products, output totals,
                         index_t units_per_group, index_t block_steps) {
    DECLARE_SCRATCH;
    const index_t first_unit = FIRST_UNIT((index_t)get_group_id(0));
    for (index_t i = 0; i < OWN_UNIT_COUNT(first_unit); i++) {
        const index_t m = GET_M(first_unit + i);
        SUM_PARTS(product_total, x_loadv_inside(k, m));
        SUM_PARTS(total, second_parts_loadv_inside(k, m));
        if (K_THREAD > 0 || !IS_UNIT_INSIDE(first_unit + i)) continue;
        products_storev_inside(m, product_total);
        totals_storev_inside(m, total);
    }
}

kernel void combine_moments(input x, input second_parts, input counts, input running_mean,
                            input running_variance, output mean, output inverse_std,
                            output new_mean, output new_variance, real term_count, real momentum,
                            real epsilon, index_t units_per_group, index_t block_steps) {
    DECLARE_SCRATCH;
    const index_t first_unit = FIRST_UNIT((index_t)get_group_id(0));
    for (index_t i = 0; i < OWN_UNIT_COUNT(first_unit); i++) {
        const index_t m = GET_M(first_unit + i);
        const realv shift = x_loadv_inside(0, m);
        SUM_PARTS(shifted, counts_loadv_inside(k, m) * (x_loadv_inside(k, m) - shift));
        const realv average = shift + shifted / term_count;
#define OFFSET (x_loadv_inside(k, m) - average)
        SUM_PARTS(squares,
                  second_parts_loadv_inside(k, m) + counts_loadv_inside(k, m) * OFFSET * OFFSET);
        if (K_THREAD > 0 || !IS_UNIT_INSIDE(first_unit + i)) continue;
        squares = squares < 0 ? (realv)0 : squares;
        mean_storev_inside(m, average);
        inverse_std_storev_inside(m, 1 / sqrt(squares / term_count + epsilon));
        const realv unbiased = squares / (term_count - 1);
#if HAS_RUNNING_MEAN
#define BLEND(old, value) ((1 - momentum) * (old) + momentum * (value))
#else
#define BLEND(old, value) (value)
#endif
        new_mean_storev_inside(m, BLEND(running_mean_loadv_inside(m), average));
        new_variance_storev_inside(m, BLEND(running_variance_loadv_inside(m), unbiased));
    }
}
