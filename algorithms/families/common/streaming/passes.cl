// Several passes along k for each unit, as passes.py launches them. It needs partition.cl.

// Each pass covers a block of `block_units` units before the next pass begins. A CPU can then
// overlap the latency of one short row's reduction with the work on the next row.
#if BLOCK_SIZE == 1
#define UNIT_BLOCK_LENGTH(count, first) min(block_units, (count) - (first))
#define FOR_EACH_UNIT_BLOCK(count) \
    for (index_t unit_block = 0; unit_block < (count); unit_block += block_units)
#else
#define UNIT_BLOCK_LENGTH(count, first) 1
#define FOR_EACH_UNIT_BLOCK(count) for (index_t unit_block = 0; unit_block < 1; unit_block++)
#endif
#define FOR_EACH_UNIT(count) \
    _Pragma("unroll 1") for (index_t i = 0; i < UNIT_BLOCK_LENGTH(count, unit_block); i++)
#define DECLARE_UNIT(first)                                        \
    const index_t unit = (first) + unit_block + i, m = GET_M(unit); \
    const index_t later_m = min(m + prefetch_offset, M_SIZE - 1);  \
    const index_t cache_offset = i * (WHOLE_STEP_COUNT + HAS_K_TAIL)

// The first pass may keep its values: in registers on a GPU, and on the stack on a CPU.
#if CACHE_STEPS
#define DECLARE_CACHE realv cache[CACHE_STEPS]
#if BLOCK_SIZE == 1
// Without `volatile`, the compiler turns the first pass into a call of memcpy for each row.
INLINE realv store_volatile(volatile realv *address, const realv value) {
    *address = value;
    return value;
}
#define WRITE_CACHE(value) store_volatile(cache + cache_offset + step, value)
#else
#define WRITE_CACHE(value) (cache[step] = (value))
#endif
#define READ_CACHE(recomputed) cache[cache_offset + step]
#else
#define DECLARE_CACHE
#define WRITE_CACHE(value) (value)
#define READ_CACHE(recomputed) (recomputed)
#endif

// A short row is a single block, which saves a loop in each pass.
#define BLOCK_LIMIT (IS_BLOCKED ? WHOLE_STEP_COUNT : 1)
#define BLOCK_INCREMENT (IS_BLOCKED ? block_steps : 1)
#define BLOCK_END(block) \
    (IS_BLOCKED ? min((block) + block_steps, WHOLE_STEP_COUNT) : WHOLE_STEP_COUNT)

// Runs `body` for each step, and `end_block` after each block of `block_steps`.
#if CACHE_STEPS && BLOCK_SIZE > 1
#define FOR_EACH_STEP(body, end_block)                                          \
    _Pragma("unroll") for (index_t step = 0; step < CACHE_STEPS; step++) {      \
        const index_t k = GET_K(step);                                          \
        const bool is_tail = false;                                             \
        body                                                                    \
    }                                                                           \
    end_block
#else
#define FOR_EACH_STEP(body, end_block)                                          \
    for (index_t block = 0; block < BLOCK_LIMIT; block += BLOCK_INCREMENT) {    \
        const index_t end = BLOCK_END(block);                                   \
        FOR_STEPS(block, end, {                                                 \
            const index_t k = GET_K(step);                                      \
            const bool is_tail = false;                                         \
            body                                                                \
        })                                                                      \
        end_block                                                               \
    }                                                                           \
    if (HAS_K_TAIL && K_SIZE % K_WIDTH) {                                       \
        const index_t step = WHOLE_STEP_COUNT, k = K_SIZE - K_WIDTH;            \
        const bool is_tail = true;                                              \
        body end_block                                                          \
    }
#endif

// A CPU fetches a later unit during a pass that needs no memory itself.
#if IS_VECTORIZED_ALONG_K
#define PREFETCH_LATER(prefetch) prefetch(later_m, k);
#else
#define PREFETCH_LATER(prefetch) prefetch(k, later_m);
#endif

// A blocked sum, whose error grows with the square root of the number of steps.
typedef struct {
    realv block, total;
} Sum;
#define ADD_TERM(sum, value)                                                               \
    {                                                                                      \
        const realv term = (value);                                                        \
        sum.block += is_tail ? MASK_TAIL(term, 0) : IS_STEP_INSIDE(step) ? term : (realv)0; \
    }
#define END_BLOCK(sum) { sum.total += sum.block; sum.block = 0; }
