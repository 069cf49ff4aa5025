// A work-item takes a tile of one image's output pixels, and one part of the hidden channels. For
// each chunk of those it moves down the tile in steps of `step_rows`. A step expands the input rows
// that are new into each panel's ring buffer, filters them, and projects the chunk.
kernel void run_block(input x, input expansion, input filters, input projection,
                      input expand_bias, input depthwise_bias, input project_bias,
                      workspace partials, output y, output mean, operation activation,
                      operation depthwise_activation, index_t height, index_t width,
                      index_t out_height, index_t out_width, index_t top_padding,
                      index_t left_padding, int tile_height, int tile_width, int step_rows,
                      int chunk_panels, int part_count, int is_reduction) {
    realv tile[TILE_VECTORS], rings[RING_VECTORS];
    realv hidden[(MAX_STEP_PIXELS + MAX_MICROKERNEL_ROWS) * HIDDEN_STRIDE];
    int pixel_offsets[MAX_TILE_INPUTS], ring_offsets[MAX_TILE_HEIGHT * STRIDE_Y + FILTER_HEIGHT];
    PrefetchQueue queue;
    global realv *partial_totals = (global realv *)partials_address(job, 0);
    const index_t tile_columns = CEIL_DIV(out_width, tile_width);
    const index_t tile_count = CEIL_DIV(out_height, tile_height) * tile_columns;
#if HAS_PROJECTION
    if (is_reduction) {
        reduce_parts(job, partial_totals, part_count, tile);
        return;
    }
#elif HAS_MEAN
    const real pixel_count = (real)out_height * out_width;
    if (is_reduction) {
        const index_t image = get_group_id(0);
        for (int v = 0; v < OUTPUT_VECTORS; v++) {
            realv sum = 0;
            for (index_t i = image * tile_count; i < (image + 1) * tile_count; i++)
                sum += partial_totals[i * OUTPUT_VECTORS + v];
            mean_storev(image, v * VECTOR_WIDTH, sum / pixel_count);
        }
        return;
    }
#endif
    const int part = get_group_id(0) % part_count;
    const index_t tile_index = get_group_id(0) / part_count, image = tile_index / tile_count;
    const index_t out_top = tile_index % tile_count / tile_columns * tile_height;
    const index_t out_left = tile_index % tile_columns * tile_width;
    const int row_count = min((index_t)tile_height, out_height - out_top);
    const int column_count = min((index_t)tile_width, out_width - out_left);
    const index_t y_origin = (image * out_height + out_top) * out_width + out_left;

    // The tile's window of inputs, and the range of its rows and columns that are not padding.
    const int window_height = (row_count - 1) * STRIDE_Y + FILTER_HEIGHT;
    const int window_width = (column_count - 1) * STRIDE_X + FILTER_WIDTH;
    const index_t top = out_top * STRIDE_Y - top_padding, left = out_left * STRIDE_X - left_padding;
    const int row_begin = clamp(-top, (index_t)0, (index_t)window_height);
    const int row_end = clamp(height - top, (index_t)row_begin, (index_t)window_height);
    const int column_begin = clamp(-left, (index_t)0, (index_t)window_width);
    const int input_width =
        clamp(width - left, (index_t)column_begin, (index_t)window_width) - column_begin;
#define GET_X_PIXEL(row) ((image * height + top + (row)) * width + left + column_begin)

    // A ring has one further row, which stands for every row of padding. No padding is ever
    // overwritten. With a single step no row is needed later, so the panels share one ring.
    const int ring_rows = (step_rows - 1) * STRIDE_Y + max(FILTER_HEIGHT, STRIDE_Y);
    const int ring_pitch = window_width * EXPANSION_VECTORS;
    const int ring_size = (ring_rows + 1) * ring_pitch;
    const int ring_stride = step_rows < tile_height ? ring_size : 0;
    for (int i = 0; i < (chunk_panels - 1) * ring_stride + ring_size; i++) rings[i] = 0;
    for (int row = 0; row < window_height; row++) {
        const bool is_padding = row < row_begin || row >= row_end;
        ring_offsets[row] = (is_padding ? ring_rows : row % ring_rows) * ring_pitch;
    }
#if HAS_EXPANSION
    for (int row = row_begin; row < row_end; row++)
        for (int i = 0; i < input_width; i++)
            pixel_offsets[(row - row_begin) * input_width + i] =
                ring_offsets[row] + (column_begin + i) * EXPANSION_VECTORS;
#endif
    realv *outputs = tile;
    realv *inputs = tile + HAS_PROJECTION * row_count * column_count * OUTPUT_STRIDE;

    const int first_panel = GET_PART_START(part, PANEL_COUNT, part_count);
    const int panel_count = GET_PART_START(part + 1, PANEL_COUNT, part_count) - first_panel;
    const int chunk_count = CEIL_DIV(panel_count, chunk_panels);
    for (int chunk = 0; chunk < chunk_count; chunk++) {
        const int begin = first_panel + GET_PART_START(chunk, panel_count, chunk_count);
        const int end = first_panel + GET_PART_START(chunk + 1, panel_count, chunk_count);
        const int first_channel = begin * PANEL_CHANNELS;
        const int channel_count = min(end * PANEL_CHANNELS, HIDDEN_CHANNELS) - first_channel;
        const int vector_count = CEIL_DIV(channel_count, VECTOR_WIDTH);
        realv biases[HIDDEN_STRIDE];
        NO_UNROLL for (int v = 0; v < vector_count; v++) {
#if HAS_DEPTHWISE_BIAS
            biases[v] = depthwise_bias_loadv(first_channel + v * VECTOR_WIDTH, 0);
#else
            biases[v] = 0;
#endif
        }
#if HAS_MEAN
        realv totals[HIDDEN_STRIDE];
        for (int v = 0; v < vector_count; v++) totals[v] = 0;
#endif
        for (int out_row = 0, row = row_begin; out_row < row_count; out_row += step_rows) {
            const int step_height = min(step_rows, row_count - out_row);
            const int next_row =
                clamp((out_row + step_height - 1) * STRIDE_Y + FILTER_HEIGHT, row_begin, row_end);
            // The step prefetches its own outputs, and the next step's inputs.
            const int prefetch_end = min(next_row + step_rows * STRIDE_Y, row_end);
            const bool is_last_chunk = chunk == chunk_count - 1;
            queue.next = queue.count = 0;
            for (int r = out_row; r < out_row + step_height; r++) {
                const index_t pixel = y_origin + r * out_width;
                if (!HAS_PROJECTION)
                    ENQUEUE_ROWS(y, pixel, column_count, first_channel, channel_count)
                else if (is_last_chunk && part_count == 1)
                    ENQUEUE_ROWS(y, pixel, column_count, 0, OUTPUT_CHANNELS)
            }
            queue.write_count = queue.count;
            for (int r = next_row; r < prefetch_end; r++) {
                const index_t pixel = GET_X_PIXEL(r);
                if (!HAS_EXPANSION)
                    ENQUEUE_ROWS(x, pixel, input_width, first_channel, channel_count)
                else if (chunk == 0) ENQUEUE_ROWS(x, pixel, input_width, 0, INPUT_CHANNELS)
            }
#if HAS_EXPANSION
            const int first_input = (row - row_begin) * input_width;
            const int input_count = (next_row - row) * input_width;
            for (int r = row; chunk == 0 && r < next_row; r++)
                load_rows(job, GET_X_PIXEL(r), input_width,
                          inputs + (r - row_begin) * input_width * INPUT_STRIDE);
#endif
            for (int panel = begin; panel < end; panel++) {
                realv *ring = rings + (panel - begin) * ring_stride;
                const int first_vector = (panel - begin) * EXPANSION_VECTORS;
                const int panel_vectors = min(EXPANSION_VECTORS, vector_count - first_vector);
                global const realv *filter =
                    (global const realv *)filters_address(job, 0) + panel * FILTER_PANEL_STRIDE;
#if HAS_EXPANSION
                for (int i = 0; out_row == 0 && i < FILTER_PANEL_STRIDE; i += LINE_VECTORS)
                    prefetch_line(filter + i);
                if (input_count)
                    expand_panel(job, inputs + first_input * INPUT_STRIDE, input_count,
                                 (global const realv *)expansion_address(job, 0), panel, ring,
                                 pixel_offsets + first_input, &queue);
#else
                for (int r = row; r < next_row; r++) {
                    realv *pixels = ring + ring_offsets[r] + column_begin * EXPANSION_VECTORS;
                    for (int i = 0; i < input_width; i++)
                        UNROLL for (int v = 0; v < EXPANSION_VECTORS; v++)
                            if (HIDDEN_CHANNELS % PANEL_CHANNELS == 0 || v < panel_vectors)
                                pixels[i * EXPANSION_VECTORS + v] = load_channels(job,
                                    GET_X_PIXEL(r) + i, panel * PANEL_CHANNELS + v * VECTOR_WIDTH);
                }
#endif
                filter_panel(job, ring, ring_offsets + out_row * STRIDE_Y, filter,
                             biases + first_vector, step_height, column_count, panel_vectors,
                             hidden + first_vector, &queue);
            }
            row = next_row;
#if HAS_PROJECTION
            project_chunk(job, hidden, step_height * column_count,
                          (global const realv *)projection_address(job, 0), first_channel,
                          channel_count, chunk == 0,
                          outputs + out_row * column_count * OUTPUT_STRIDE, &queue);
            for (int r = out_row; is_last_chunk && r < out_row + step_height; r++)
                store_outputs(job, y_origin + r * out_width, column_count,
                              outputs + r * column_count * OUTPUT_STRIDE, partial_totals, part,
                              part_count);
#else
            realv step_totals[HIDDEN_STRIDE];
            for (int v = 0; v < vector_count; v++) step_totals[v] = 0;
            for (int r = 0; r < step_height; r++)
                store_activations(job, y_origin + (out_row + r) * out_width, column_count,
                                  first_channel, vector_count,
                                  hidden + r * column_count * HIDDEN_STRIDE, step_totals, &queue);
#endif
#if HAS_MEAN
            for (int v = 0; v < vector_count; v++) totals[v] += step_totals[v];
#endif
        }
#if HAS_MEAN
        for (int v = 0; v < vector_count; v++) {
            const int vector = begin * EXPANSION_VECTORS + v;
            if (tile_count == 1) mean_storev(image, vector * VECTOR_WIDTH, totals[v] / pixel_count);
            else partial_totals[tile_index * OUTPUT_VECTORS + vector] = totals[v];
        }
#endif
    }
}
