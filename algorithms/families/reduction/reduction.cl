#if IS_MAX
#define IDENTITY (-INFINITY)
#define COMBINE max_nan
#define combine_all combine_max
#else
#define IDENTITY 0
#define COMBINE sum_nan
#define combine_all combine_sum
#endif

// Reduces one part of k to y(batch, m, part). A slice of adjacent units advances along k together,
// one block at a time, so that a CPU reads few streams even if k is the slower index.
kernel void reduce(input x, output y, real divisor, index_t units_per_group, index_t part_steps,
                   index_t groups_per_part) {
    DECLARE_SCRATCH;
    const index_t part = (uindex_t)get_group_id(0) / groups_per_part;
    const index_t first = FIRST_UNIT((index_t)get_group_id(0) - part * groups_per_part);
    const index_t batch = get_group_id(1);
    const index_t count = OWN_UNIT_COUNT(first), first_step = part * part_steps;
    const index_t end_step = min(first_step + part_steps, WHOLE_STEP_COUNT);

    for (index_t slice = 0; slice < count; slice += SLICE_UNITS) {
        const index_t unit = first + slice;
        const index_t slice_units = SLICE_UNITS > 1 ? min(count - slice, (index_t)SLICE_UNITS) : 1;
        realv totals[SLICE_UNITS];
        for (index_t i = 0; i < slice_units; i++) totals[i] = IDENTITY;

        for (index_t block = first_step; block < end_step; block += BLOCK_STEPS) {
            const index_t end = min(block + BLOCK_STEPS, end_step);
            for (index_t i = 0; i < slice_units; i++) {
                const index_t m = GET_M(unit + i);
                realv partial = IDENTITY;
#if SLICE_UNITS > 1
                if (end - block == BLOCK_STEPS) {
                    #pragma unroll
                    for (index_t offset = 0; offset < BLOCK_STEPS; offset++) {
                        if (PREFETCHES) x_prefetch(batch, end + offset, m);
                        const realv term = x_loadv_inside(batch, block + offset, m);
                        partial = offset ? COMBINE(partial, term) : term;
                    }
                } else
#endif
                FOR_STEPS(block, end, {
                    const index_t k = GET_K(step);
                    const realv value = x_loadv_inside(batch, ROW, COLUMN);
                    const realv term = IS_STEP_INSIDE(step) ? value : (realv)IDENTITY;
                    partial = COMBINE(partial, term);
                })
                totals[i] = COMBINE(totals[i], partial);
            }
        }

        for (index_t i = 0; i < slice_units; i++) {
            const index_t m = GET_M(unit + i);
#if HAS_K_TAIL
            if (part == 0 && K_SIZE % K_WIDTH) {
                const realv term = MASK_TAIL(x_loadv_inside(batch, m, K_SIZE - K_WIDTH), IDENTITY);
                totals[i] = COMBINE(totals[i], term);
            }
#endif
            total_t total = combine_all(scratch, totals[i]);
            if (MAY_DIVIDE) total /= divisor;
            if (K_THREAD > 0 || !IS_UNIT_INSIDE(unit + i)) continue;
#if IS_VECTORIZED_ALONG_K
            y_store(batch, m, part, total);
#else
            y_storev_inside(batch, part, m, total);
#endif
        }
    }
}
