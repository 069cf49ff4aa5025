// A work-item takes `tile_rows` rows and one part of the hidden channels. For each chunk of those
// it computes the hidden activations, and adds their projection to the tile's accumulators.
kernel void run_mlp(input x, input expansion, input projection, input expand_bias,
                    input project_bias, workspace partials, output y, operation activation,
                    int tile_rows, int part_count, int is_reduction) {
    realv inputs[(MAX_TILE_ROWS + EXPANSION_ROWS) * INPUT_STRIDE];
    realv hidden[(MAX_TILE_ROWS + MAX_MICROKERNEL_ROWS) * HIDDEN_STRIDE];
    realv outputs[MAX_TILE_ROWS * OUTPUT_STRIDE];
    int offsets[MAX_TILE_ROWS];
    global realv *partial_totals = (global realv *)partials_address(job, 0);
    if (is_reduction) {
        reduce_parts(job, partial_totals, part_count, outputs);
        return;
    }
    const int part = get_group_id(0) % part_count;
    const index_t first_row = (index_t)(get_group_id(0) / part_count) * tile_rows;
    const int row_count = min((index_t)tile_rows, y_size(0) - first_row);
    load_rows(job, first_row, row_count, inputs);
    for (int i = 0; i < row_count; i++) offsets[i] = i * HIDDEN_STRIDE;
    PrefetchQueue queue;
    queue.next = queue.count = 0;
    if (part_count == 1) {
        ENQUEUE_ROWS(y, first_row, row_count, 0, OUTPUT_CHANNELS)
        queue.write_count = queue.count;
#ifdef y_d0_prefetch
        ENQUEUE_ROWS(y_d0, first_row, row_count, 0, OUTPUT_CHANNELS)
#endif
#ifdef y_d1_prefetch
        ENQUEUE_ROWS(y_d1, first_row, row_count, 0, OUTPUT_CHANNELS)
#endif
        // A thread mostly runs consecutive work-groups.
        if (first_row + row_count < y_size(0))
            ENQUEUE_ROWS(x, first_row + row_count, row_count, 0, INPUT_CHANNELS)
    }

    const int first_panel = GET_PART_START(part, PANEL_COUNT, part_count);
    const int panel_count = GET_PART_START(part + 1, PANEL_COUNT, part_count) - first_panel;
    const int chunk_count = CEIL_DIV(panel_count, CHUNK_PANELS);
    for (int chunk = 0; chunk < chunk_count; chunk++) {
        const int begin = first_panel + GET_PART_START(chunk, panel_count, chunk_count);
        const int end = first_panel + GET_PART_START(chunk + 1, panel_count, chunk_count);
        for (int panel = begin; panel < end; panel++)
            expand_panel(job, inputs, row_count, (global const realv *)expansion_address(job, 0),
                         panel, hidden + (panel - begin) * EXPANSION_VECTORS, offsets, &queue);
        const int first_k = begin * PANEL_CHANNELS;
        const int k_count = min(end * PANEL_CHANNELS, HIDDEN_CHANNELS) - first_k;
        project_chunk(job, hidden, row_count, (global const realv *)projection_address(job, 0),
                      first_k, k_count, chunk == 0, outputs, &queue);
    }
    store_outputs(job, first_row, row_count, outputs, partial_totals, part, part_count);
}
