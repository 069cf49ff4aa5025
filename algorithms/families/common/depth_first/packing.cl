// Packs weight (k, n) as panels[n / panel width][k][panel width], with zeros for the channels
// past n. All sizes are arguments, so that layers share the program.
// A work-group takes `panel_block` panels and `k_block` of their rows.
kernel void pack_panels(input weight, workspace panels, int panel_vectors, index_t panel_count,
                        index_t panel_block, index_t k_block) {
    const index_t first_panel = get_group_id(0) * panel_block, first_k = get_group_id(1) * k_block;
    const index_t panel_end = min(first_panel + panel_block, panel_count);
    const index_t k_end = min(first_k + k_block, weight_size(0));
    for (index_t panel = first_panel; panel < panel_end; panel++) {
        const index_t channel = panel * panel_vectors * VECTOR_WIDTH;
        global realv *rows = (global realv *)panels_address(job, 0)
            + panel * weight_size(0) * panel_vectors;
        for (index_t k = first_k; k < k_end; k++)
            for (int v = 0; v < panel_vectors; v++)
                rows[k * panel_vectors + v] = weight_loadv(k, channel + v * VECTOR_WIDTH, 0);
    }
}
