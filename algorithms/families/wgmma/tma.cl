{# Takes a sequence of `TmaLoad`. Defines `x_make_tensor_map` and `x_load_tma` for each operand. #}
{% macro define_tma_loads(tma_loads, element_type_code) %}
#define SET_MAP_FIELD(field, type, operands, value) asm volatile( \
    SM90A("tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " operands ";") \
    :: "r"(local_map), value : "memory")

INLINE void mbarrier_expect_tx(const uint mbarrier, const uint bytes) {
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;"
                 :: "r"(mbarrier), "r"(bytes) : "memory");
}

// OpenCL's host API cannot encode a tensor map, so a warp builds it at `local_map` and copies it
// to `map`. The third axis has a stride of 16 bytes, and stands for all further axes.
INLINE void make_tensor_map(global char *map, const uint local_map, global const void *base,
                            const uint line_length, const uint line_count, const long pitch,
                            const uint box_lines) {
    asm volatile("st.shared.u32 [%0], 0;"
                 :: "r"(local_map + (uint)get_local_id(0) % 32 * 4) : "memory");
    sync_warp();
    if (get_local_id(0) % 32 == 0) {
        SET_MAP_FIELD("global_address", "b64", "%1", "l"(base));
        SET_MAP_FIELD("rank", "b32", "%1", "r"(2));  // the rank minus 1
        SET_MAP_FIELD("global_dim", "b32", "0, %1", "r"(line_length));
        SET_MAP_FIELD("global_dim", "b32", "1, %1", "r"(line_count));
        SET_MAP_FIELD("global_dim", "b32", "2, %1", "r"(1 << 27));
        SET_MAP_FIELD("global_stride", "b64", "0, %1", "l"(pitch * (long)sizeof(a_t)));
        SET_MAP_FIELD("global_stride", "b64", "1, %1", "l"(16L));
        SET_MAP_FIELD("box_dim", "b32", "0, %1", "r"(K_STEP));
        SET_MAP_FIELD("box_dim", "b32", "1, %1", "r"(box_lines));
        SET_MAP_FIELD("box_dim", "b32", "2, %1", "r"(1));
{% for axis in range(3) %}
        SET_MAP_FIELD("element_stride", "b32", "{{ axis }}, %1", "r"(1));
{% endfor %}
        SET_MAP_FIELD("elemtype", "b32", "%1", "n"({{ element_type_code }}));
        SET_MAP_FIELD("swizzle_mode", "b32", "%1", "n"(3));  // 128 bytes
    }
    sync_warp();
    asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic"
                 ".release.gpu.sync.aligned [%0], [%1], 128;"
                 "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;"
                 :: "l"(map), "r"(local_map) : "memory");
}

{% for load in tma_loads %}
{{ define_tma_load(load, load.loader.operand, load.loader.outer_dimension) }}
{% endfor %}
{% endmacro %}

{% macro define_tma_load(load, x, outer) %}
INLINE void {{ x }}_make_tensor_map(const Job *job, global char *map, const uint local_map) {
    make_tensor_map(map, local_map, job->{{ x }},
        {{ scope.format_number(x ~ "_line_length", load.get_map_extent(load.element_dimension)) }},
        {{ scope.format_number(x ~ "_line_count", load.get_map_extent(load.line_dimension)) }},
        {{ scope.format_step(x, "at", load.line_axis_name) }}, {{ load.box_lines }});
}

INLINE void {{ x }}_load_tma(const Job *job, global char *map, const uint stage,
                       const uint mbarrier, const Tile tile, const index_t k) {
    const int offset = {{ x }}_g(job, tile.g).at
{%- if not load.loader.is_linear_along("k") %} + {{ x }}_k(job, k).at{% endif %}
{%- if not load.loader.is_linear %} + {{ x }}_{{ outer }}(job, tile.{{ outer }}).at{% endif %};
    const int box_k = {{ "k" if load.loader.is_linear_along("k") else 0 }};
    #pragma unroll
    for (int i = 0; i < {{ load.box_count }}; i++) {
{% if load.loader.is_linear %}
        const int box_{{ outer }} = tile.{{ outer }} + i * {{ load.box_lines }};
{% else %}
        const int box_{{ outer }} = i * {{ load.box_lines }};
{% endif %}
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
            " [%0], [%1, {{ "{%2, %3, %4}" }}], [%5];"
            :: "r"(stage + i * {{ load.box_bytes }}), "l"(map),
               "r"(box_{{ load.element_dimension }}), "r"(box_{{ load.line_dimension }}),
               "r"(offset / {{ load.elements_per_offset_unit }}), "r"(mbarrier) : "memory");
    }
}
{% endmacro %}
