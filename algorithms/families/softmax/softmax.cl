#if IS_GPU || REAL_IS_DOUBLE
#define exp_nonpositive exp
#else
#define PASTE(first, second) first##second
#define WITH_WIDTH(name, width) PASTE(name, width)
#if VECTOR_WIDTH == 1
#define SCALE_FROM_EXPONENT(bits) as_float(as_uint(bits) << 23)
#else
#define SCALE_FROM_EXPONENT(bits) \
    WITH_WIDTH(as_float, VECTOR_WIDTH)(WITH_WIDTH(as_uint, VECTOR_WIDTH)(bits) << 23)
#endif

// Within 2 units in the last place for x <= 0. A subnormal result becomes 0, and NaN stays NaN.
INLINE realv exp_nonpositive(const realv x) {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves the biased exponent in the low bits.
    const float offset = 0x1.8p23f + 127;
    const realv exponent = x * M_LOG2E_F + offset, n = exponent - offset;
    const realv r = (x - n * 0x1.62e4p-1f) - n * 0x1.7f7d1cp-20f;  // x - n * log(2)
    realv series = r * 0x1.0e4020p-7f + 0x1.573e2ep-5f;
    series = series * r + 0x1.555e66p-3f;
    series = series * r + 0x1.fffdb6p-2f;
    series = series * r + 0x1.ffffecp-1f;
    series = series * r + 1;
    return x < -87.3f ? 0 : series * SCALE_FROM_EXPONENT(exponent);
}
#endif

#define X x_loadv_inside(ROW, COLUMN)

kernel void softmax(input x, output y, index_t units_per_group, index_t block_units,
                    index_t block_steps, index_t prefetch_offset) {
    DECLARE_SCRATCH;
    DECLARE_CACHE;
    const index_t first = FIRST_UNIT((index_t)get_group_id(0)), count = OWN_UNIT_COUNT(first);
    FOR_EACH_UNIT_BLOCK(count) {
        total_t maxima[MAX_BLOCK_UNITS], scales[MAX_BLOCK_UNITS];
        FOR_EACH_UNIT(count) {
            DECLARE_UNIT(first);
            // The maximum may ignore a NaN, which reaches every result through the sum.
            realv lanes = -INFINITY;
            FOR_EACH_STEP({
                const realv value = WRITE_CACHE(X);
                lanes = max_ordered(lanes, value);
            }, {})
            maxima[i] = combine_max(scratch, lanes);
        }
        FOR_EACH_UNIT(count) {
            DECLARE_UNIT(first);
            Sum sum = {(realv)0, (realv)0};
            FOR_EACH_STEP({
                PREFETCH_LATER(x_prefetch)
                PREFETCH_LATER(y_prefetch)
                ADD_TERM(sum, WRITE_CACHE(exp_nonpositive(READ_CACHE(X) - maxima[i])))
            }, END_BLOCK(sum))
            scales[i] = 1 / combine_sum(scratch, sum.total);
        }
        FOR_EACH_UNIT(count) {
            DECLARE_UNIT(first);
            FOR_EACH_STEP({
                const realv value = READ_CACHE(exp_nonpositive(X - maxima[i])) * scales[i];
                if (IS_UNIT_INSIDE(unit) && IS_STEP_INSIDE(step))
                    y_storev_inside(ROW, COLUMN, value);
            }, {})
        }
    }
}
