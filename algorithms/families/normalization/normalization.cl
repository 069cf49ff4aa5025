#define X x_loadv_inside(ROW, COLUMN)
#if HAS_WEIGHT
#define SCALE(value) ((value) * weight_loadv_inside(ROW, COLUMN))
#else
#define SCALE(value) (value)
#endif
#if HAS_BIAS
#define SHIFT(value) ((value) + bias_loadv_inside(ROW, COLUMN))
#else
#define SHIFT(value) (value)
#endif

// The mean uses the corrected two-pass algorithm: the deviations' own mean is the first mean's
// rounding error, which matters when the mean is large.
kernel void normalize(input x, input weight, input bias, output y, real epsilon,
                      index_t units_per_group, index_t block_units, index_t block_steps,
                      index_t prefetch_offset) {
    DECLARE_SCRATCH;
    DECLARE_CACHE;
    const index_t first = FIRST_UNIT((index_t)get_group_id(0)), count = OWN_UNIT_COUNT(first);
    const real reciprocal = 1 / (real)K_SIZE;
    FOR_EACH_UNIT_BLOCK(count) {
        total_t means[MAX_BLOCK_UNITS], errors[MAX_BLOCK_UNITS], scales[MAX_BLOCK_UNITS];
#if IS_CENTERED
        FOR_EACH_UNIT(count) {
            DECLARE_UNIT(first);
            Sum values = {(realv)0, (realv)0};
            FOR_EACH_STEP(ADD_TERM(values, WRITE_CACHE(X)), END_BLOCK(values))
            means[i] = combine_sum(scratch, values.total) * reciprocal;
        }
#endif
        FOR_EACH_UNIT(count) {
            DECLARE_UNIT(first);
            Sum squares = {(realv)0, (realv)0};
#if IS_CENTERED
            Sum deviations = squares;
            FOR_EACH_STEP({
                PREFETCH_LATER(y_prefetch)
                const realv deviation = READ_CACHE(X) - means[i];
                ADD_TERM(deviations, deviation)
                ADD_TERM(squares, deviation * deviation)
            }, END_BLOCK(deviations) END_BLOCK(squares))
            const total_t error = errors[i] = combine_sum(scratch, deviations.total) * reciprocal;
            total_t variance = combine_sum(scratch, squares.total) * reciprocal - error * error;
            variance = variance < 0 ? 0 : variance;
#else
            FOR_EACH_STEP({
                PREFETCH_LATER(y_prefetch)
                const realv value = WRITE_CACHE(X);
                ADD_TERM(squares, value * value)
            }, END_BLOCK(squares))
            const total_t variance = combine_sum(scratch, squares.total) * reciprocal;
#endif
            scales[i] = 1 / sqrt(variance + epsilon);
        }
        FOR_EACH_UNIT(count) {
            DECLARE_UNIT(first);
            const total_t mean = IS_CENTERED ? means[i] : (total_t)0;
            const total_t error = IS_CENTERED ? errors[i] : (total_t)0;
            FOR_EACH_STEP({
                PREFETCH_LATER(x_prefetch)
                const realv value = SHIFT(SCALE((READ_CACHE(X) - mean - error) * scales[i]));
                if (IS_UNIT_INSIDE(unit) && IS_STEP_INSIDE(step))
                    y_storev_inside(ROW, COLUMN, value);
            }, {})
        }
    }
}
