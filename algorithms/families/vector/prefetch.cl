{#
Software prefetching, spread over the microkernels so that it overlaps with them:

  outputs        Each microkernel call prefetches a register block of e and the auxiliary tensors.
  indirect a     The k loop prefetches a later register block; each panel takes other rows.
  packed a       Each call prefetches a share of the part of a that is packed next.
  prepacked b    The k loops of a block's last rows prefetch the next block.
#}
// With fewer k indices, a microkernel call is too short to hide the latency of its own outputs.
#define MIN_LATENCY_HIDING_DEPTH 128

INLINE void prefetch_accumulators(const KBlock *block, const AccumulatorRow *accumulators,
                                  const int panel) {
    if (block->is_first && block->is_last) return;
    #pragma unroll
    for (int r = 0; r < MR; r++)
        #pragma unroll
        for (int v = 0; v < NR_VECTORS; v += CEIL_DIV(64, sizeof(vector)))
            PREFETCH(&accumulators[r][panel * NR_VECTORS + v]);
}

// The pointers of job are offset to the panel.
INLINE void prefetch_outputs(const Job *job, const KBlock *block, const out_place *row_offsets) {
{% if prefetch.output_names %}
    if (!block->is_last) return;
    const int row_distance =
        block->depth < MIN_LATENCY_HIDING_DEPTH ? {{ prefetch.row_distance }} : 0;
    const Job later_job = offset_outputs(job, out_along_m(job, ORIGIN, row_distance));
    #pragma unroll
    for (int r = 0; r < MR; r++) {
        const Job row_job = offset_outputs(&later_job, row_offsets[r]);
{% for name in prefetch.output_names %}
        #pragma unroll
        for (int n = 0; n < NR; n += PER_LINE({{ name }})) PREFETCH(row_job.{{ name }} + n);
{% endfor %}
    }
{% endif %}
}
{% if prefetch.a_row_count %}

#define A_LANES_PER_ROW ((long)A_M_STRIDE / K_PER_LANE)

// The first of the rows that a panel prefetches. first_row is that of the current register block.
INLINE global const lane_t *locate_next_a(const Job *job, global const lane_t *first_row,
                                          const uint panel) {
    const uint row = panel * {{ prefetch.a_row_count }} % MR;
    return first_row + ({{ prefetch.row_distance }} + row) * A_LANES_PER_ROW;
}

INLINE void prefetch_a_rows(const Job *job, global const lane_t *next_a) {
    #pragma unroll
    for (int r = 0; r < {{ prefetch.a_row_count }}; r++) PREFETCH(next_a + r * A_LANES_PER_ROW);
}
{% endif %}
{% if prefetch.covers_b %}

#define B_ITERATION_BYTES ({{ macrokernels[0].main.k_unroll }} * NR_VECTORS * (int)sizeof(vector))
// The prefetches in one iteration of the k loop.
#define B_PREFETCHES CEIL_DIV(B_ITERATION_BYTES, {{ prefetch.min_register_blocks }} * 64)

INLINE size_t prefetch_b(size_t address, const size_t step) {
    #pragma unroll
    for (int i = 0; i < B_PREFETCHES; i++, address += step) PREFETCH(address);
    return address;
}

// An earlier prefetch would only take cache space from the current block.
#define MAX_PREFETCHING_REGISTER_BLOCKS 16

// Plans to prefetch the block that starts at next_panels. The k loops advance one address for each
// panel. They are an eighth faster than they need be, because they skip padding.
INLINE void plan_b_prefetch(const Job *job, KBlock *block, global const vector *next_panels) {
    const int register_blocks = min(CEIL_DIV(block->rows, MR), MAX_PREFETCHING_REGISTER_BLOCKS);
    const int iteration_bytes = B_ITERATION_BYTES * 9 / 8;
    block->first_prefetching_row = (CEIL_DIV(block->rows, MR) - register_blocks) * MR;
    block->next_b_step = min(CEIL_DIV(iteration_bytes, register_blocks * B_PREFETCHES), 64);
    for (int panel = 0; panel * NR < block->columns; panel++)
        block->next_b[panel] = (size_t)next_panels + panel * B_PANEL_VECTORS * sizeof(vector);
}
{% endif %}
{% if prefetch.a_dimension %}

// The hardware prefetcher follows longer rows by itself, and a smaller a stays in the cache.
#define MAX_PREFETCHED_ROW_LENGTH 1000
#define MAX_CACHED_A_BYTES (16 << 20)

// A step is one cache line of each of MR rows if a is contiguous along k, or else one k index.
typedef struct { global const a_t *next_a; int step_count, steps_per_panel; } APrefetch;

// Plans for the MR rows from index row of the tile on.
INLINE APrefetch plan_a_prefetch(const Job *job, const KBlock *block, const int row) {
    APrefetch plan = {0};
    if (block->columns <= MAX_UNPREFETCHED_COLUMNS) return plan;
{% if prefetch.a_dimension == "k" %}
    if (block->depth == K || K > MAX_PREFETCHED_ROW_LENGTH
        || (long)M * K * sizeof(a_t) <= MAX_CACHED_A_BYTES || row + 2 * MR > block->rows)
        return plan;
    const int next_row = row + MR, first_k = 0;
    plan.step_count = block->depth / PER_LINE(a) + 1;
{% else %}
    // The register blocks of one packed block of a divide the next one's k range among them.
    const int register_blocks = A_BLOCK_ROWS / MR, index = row / MR % register_blocks;
    const int k_count = CEIL_DIV(block->depth, register_blocks);
    const int next_row = row + (register_blocks - index) * MR, first_k = index * k_count;
    if (next_row >= block->rows) return plan;
    plan.step_count = min(k_count, block->depth - first_k);
{% endif %}
    const a_place offset = a_add(a_m(job, block->m0 + next_row), a_k(job, block->k0 + first_k));
    plan.next_a = job->a + a_add(block->a_origin, offset).at;
    plan.steps_per_panel = CEIL_DIV(plan.step_count * NR, block->columns);
    return plan;
}

INLINE void prefetch_a(const Job *job, const APrefetch *plan, const int panel) {
    const long stride = {{ scope.format_step("a", "at", prefetch.a_stride_axis) }};
    #pragma unroll 1
    for (int step = panel * plan->steps_per_panel;
         step < min((panel + 1) * plan->steps_per_panel, plan->step_count); step++)
        #pragma unroll
{% if prefetch.a_dimension == "k" %}
        for (int r = 0; r < MR; r++) PREFETCH(plan->next_a + step * PER_LINE(a) + r * stride);
{% else %}
        for (int m = 0; m < A_BLOCK_ROWS; m += PER_LINE(a))
            PREFETCH(plan->next_a + step * stride + m);
{% endif %}
}
{% endif %}
