// Moving rows of channels between the tensors and private memory, and dividing the hidden channels.
#ifdef HAS_Y

// The `index`th of `part_count` nearly equal parts of [0, count) starts here.
#define GET_PART_START(index, count, part_count) ((int)((long)(index) * (count) / (part_count)))

// Lanes past the last channel are zero.
INLINE realv load_channels(const Job *job, const index_t row, const int channel) {
    return INPUT_CHANNELS % VECTOR_WIDTH ? x_loadv(row, channel, 0) : x_loadv_inside(row, channel);
}

INLINE void store_channels(const Job *job, const index_t row, const int channel,
                           const realv value) {
    if (OUTPUT_CHANNELS % VECTOR_WIDTH) y_storev(row, channel, value);
    else y_storev_inside(row, channel, value);
}

// In a whole row, the last vector overlaps the previous one rather than being accessed by lanes.
typedef realv unaligned_realv __attribute__((aligned(sizeof(real))));
#define GET_OVERLAPPED_CHANNEL(v, count) ((count) % VECTOR_WIDTH \
    ? clamp((count) - VECTOR_WIDTH, 0, (v) * VECTOR_WIDTH) : (v) * VECTOR_WIDTH)

NOINLINE void load_rows(const Job *restrict job, const index_t first_row, const int row_count,
                        realv *restrict inputs) {
    NO_UNROLL for (index_t row = first_row; row < first_row + row_count; row++) {
        for (int v = 0; v < CEIL_DIV(INPUT_CHANNELS, VECTOR_WIDTH); v++) {
            const int channel = GET_OVERLAPPED_CHANNEL(v, INPUT_CHANNELS);
            *(unaligned_realv *)((real *)inputs + channel) = INPUT_CHANNELS < VECTOR_WIDTH
                ? x_loadv(row, 0, 0) : x_loadv_inside(row, channel);
        }
        inputs += INPUT_STRIDE;
    }
}

NOINLINE void store_rows(const Job *restrict job, const index_t first_row, const int row_count,
                         const realv *restrict outputs) {
    NO_UNROLL for (index_t row = first_row; row < first_row + row_count; row++) {
        NO_UNROLL for (int v = 0; v < OUTPUT_VECTORS; v++) {
            const int channel = GET_OVERLAPPED_CHANNEL(v, OUTPUT_CHANNELS);
            const realv value = *(const unaligned_realv *)((const real *)outputs + channel);
            if (OUTPUT_CHANNELS < VECTOR_WIDTH) y_storev(row, 0, value);
            else y_storev_inside(row, channel, value);
        }
        outputs += OUTPUT_STRIDE;
    }
}

// Stores finished `outputs` to y, or with several parts to partials[part][row][channel].
INLINE void store_outputs(const Job *job, const index_t first_row, const int row_count,
                          const realv *outputs, global realv *partials, const int part,
                          const int part_count) {
    if (part_count == 1) {
        store_rows(job, first_row, row_count, outputs);
        return;
    }
    partials += ((size_t)part * y_size(0) + first_row) * OUTPUT_VECTORS;
    NO_UNROLL for (int i = 0; i < row_count; i++)
        for (int v = 0; v < OUTPUT_VECTORS; v++)
            partials[i * OUTPUT_VECTORS + v] = outputs[i * OUTPUT_STRIDE + v];
}

// The second launch: adds the parts in order, for this work-group's share of the rows.
INLINE void reduce_parts(const Job *job, global const realv *partials, const int part_count,
                         realv *totals) {
    const index_t row_count = CEIL_DIV(y_size(0), (index_t)get_num_groups(0));
    const index_t first_row = get_group_id(0) * row_count;
    for (index_t row = first_row; row < min(first_row + row_count, y_size(0)); row++) {
        NO_UNROLL for (int part = 0; part < part_count; part++) {
            global const realv *terms =
                partials + ((size_t)part * y_size(0) + row) * OUTPUT_VECTORS;
            for (int v = 0; v < OUTPUT_VECTORS; v++)
                totals[v] = part ? totals[v] + terms[v] : terms[v];
        }
        store_rows(job, row, 1, totals);
    }
}

#endif
