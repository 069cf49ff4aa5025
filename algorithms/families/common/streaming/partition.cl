// The work-items of a Partition (partition.py). A kernel indexes its tensors with (ROW, COLUMN),
// which are its variables m and k, and must name its input x. With HAS_BATCH_INDEX, the index of
// the partition's batch axes precedes them.
#ifdef HAS_BATCH_INDEX
#define ROW_COUNT x_size(1)
#define COLUMN_COUNT x_size(2)
#else
#define ROW_COUNT x_size(0)
#define COLUMN_COUNT x_size(1)
#endif
#define BLOCK_SIZE (M_THREADS * K_THREADS)
#if IS_VECTORIZED_ALONG_K
#define ROW m
#define COLUMN k
#define M_SIZE ROW_COUNT
#define K_SIZE COLUMN_COUNT
#define M_WIDTH 1
#define K_WIDTH VECTOR_WIDTH
#define M_THREAD ((index_t)((uint)get_local_id(0) / K_THREADS))
#define K_THREAD ((index_t)((uint)get_local_id(0) % K_THREADS))
#define K_THREAD_STRIDE 1
typedef real total_t;
#else
#define ROW k
#define COLUMN m
#define M_SIZE COLUMN_COUNT
#define K_SIZE ROW_COUNT
#define M_WIDTH VECTOR_WIDTH
#define K_WIDTH 1
#define M_THREAD ((index_t)((uint)get_local_id(0) % M_THREADS))
#define K_THREAD ((index_t)((uint)get_local_id(0) / M_THREADS))
#define K_THREAD_STRIDE M_THREADS
typedef realv total_t;
#endif
// Whether k may end with a partial vector. Its size decides at run time, so it causes no build.
#define HAS_K_TAIL (BLOCK_SIZE == 1 && K_WIDTH > 1)

#define UNIT_COUNT ((M_SIZE + M_WIDTH - 1) / M_WIDTH)
#define WHOLE_STEP_COUNT ((K_SIZE / K_WIDTH + K_THREADS - 1) / K_THREADS)

// Work-items past the end repeat the last unit or step, because they must reach every barrier.
// A partial vector is moved back until it ends with its axis.
#if BLOCK_SIZE == 1
#define FIRST_UNIT(group) ((group) * units_per_group)
#define OWN_UNIT_COUNT(first) \
    ((first) + units_per_group < M_SIZE / M_WIDTH ? units_per_group : UNIT_COUNT - (first))
#define GET_M(unit) (M_WIDTH > 1 ? min((unit) * M_WIDTH, M_SIZE - M_WIDTH) : (unit) * M_WIDTH)
#define GET_K(step) ((step) * K_WIDTH)
#define IS_UNIT_INSIDE(unit) true
#define IS_STEP_INSIDE(step) true
#else
#define FIRST_UNIT(group) ((group) * M_THREADS + M_THREAD)
#define OWN_UNIT_COUNT(first) 1
#define GET_M(unit) (min(unit, UNIT_COUNT - 1) * M_WIDTH)
#define GET_K(step) (min((step) * K_THREADS + K_THREAD, K_SIZE / K_WIDTH - 1) * K_WIDTH)
#define IS_UNIT_INSIDE(unit) ((unit) < UNIT_COUNT)
#define IS_STEP_INSIDE(step) ((step) * K_THREADS + K_THREAD < K_SIZE / K_WIDTH)
#endif

// Runs `body` for each step from `begin` to `end`. Several work-items unroll explicitly, to have
// several loads in flight, so their `end` must be the last step's or a multiple of UNROLLED_STEPS.
#if BLOCK_SIZE == 1
#define FOR_STEPS(begin, end, body) \
    _Pragma("unroll 1") for (index_t step = begin; step < end; step++) body
#else
#define FOR_STEPS(begin, end, body)                                             \
    for (index_t base = begin; base < end; base += UNROLLED_STEPS)              \
        _Pragma("unroll") for (int offset = 0; offset < UNROLLED_STEPS; offset++) { \
            const index_t step = base + offset;                                 \
            body                                                                \
        }
#endif

// Replaces the lanes of the partial vector along k that its predecessor also has.
#define MASK_TAIL(value, fill) \
    (LANE_INDICES >= (real)(K_WIDTH - K_SIZE % K_WIDTH) ? (value) : (realv)(fill))

#if K_THREADS > 1
#define DECLARE_SCRATCH local total_t scratch[BLOCK_SIZE]
#else
#define DECLARE_SCRATCH local total_t *const scratch = 0
#endif
#define TREE_WIDTH (K_THREADS < 16 ? K_THREADS : 16)

// Defines combine_<name>, which gives each work-item of a unit the result over all of k.
// `name` is only ever pasted, because PoCL defines `max` as a macro.
#if IS_VECTORIZED_ALONG_K
#define COMBINE_LANES(function, lanes) function(lanes)
#else
#define COMBINE_LANES(function, lanes) (lanes)
#endif
#if K_THREADS > 1
#define DEFINE_COMBINE(name)                                                              \
    INLINE total_t combine_##name(local total_t *scratch, const realv lanes) {            \
        local total_t *first = scratch + get_local_id(0) - K_THREAD * K_THREAD_STRIDE;    \
        local total_t *own = scratch + get_local_id(0);                                   \
        total_t total = COMBINE_LANES(name##_lanes, lanes);                               \
        barrier(CLK_LOCAL_MEM_FENCE); /* The previous result may still be read. */        \
        *own = total;                                                                     \
        barrier(CLK_LOCAL_MEM_FENCE);                                                     \
        if (K_THREADS > TREE_WIDTH) {                                                     \
            if (K_THREAD < TREE_WIDTH) {                                                  \
                _Pragma("unroll") for (int i = TREE_WIDTH; i < K_THREADS; i += TREE_WIDTH) \
                    total = name##_nan(total, own[i * K_THREAD_STRIDE]);                  \
                *own = total;                                                             \
            }                                                                             \
            barrier(CLK_LOCAL_MEM_FENCE);                                                 \
        }                                                                                 \
        total = *first;                                                                   \
        _Pragma("unroll") for (int i = 1; i < TREE_WIDTH; i++)                            \
            total = name##_nan(total, first[i * K_THREAD_STRIDE]);                        \
        return total;                                                                     \
    }
#else
#define DEFINE_COMBINE(name)                                                   \
    INLINE total_t combine_##name(local total_t *scratch, const realv lanes) { \
        return COMBINE_LANES(name##_lanes, lanes);                             \
    }
#endif
DEFINE_COMBINE(sum)
DEFINE_COMBINE(max)
