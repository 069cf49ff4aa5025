{# Loads the whole filter into local memory for forward.cl. See `FilterLoader`. #}
{% import "families/common/ptx.cl" as ptx_library with context %}
{% set loader = filter_loader %}
#define FILTER_LINE_BYTES {{ loader.line_bytes }}
#define FILTER_BLOCK_LINES {{ loader.lines_per_block }}

INLINE local char *get_filter_address(local char *memory, const uint k, const uint n) {
    const uint bytes = 2 * {{ loader.copy.dimension }};
    const uint offset =
        (bytes / FILTER_LINE_BYTES * FILTER_BLOCK_LINES + {{ loader.line_dimension }})
        * FILTER_LINE_BYTES + bytes % FILTER_LINE_BYTES;
    return (local char *)(size_t)swizzle((uint)(size_t)memory + offset, FILTER_LINE_BYTES);
}

// k must be a multiple of 16.
INLINE ulong make_filter_descriptor(local char *memory, const uint k) {
{% if loader.is_k_major %}
    return make_swizzled_descriptor(
        (uint)(size_t)memory + 2 * k / FILTER_LINE_BYTES * FILTER_BLOCK_LINES * FILTER_LINE_BYTES
            + 2 * k % FILTER_LINE_BYTES,
        FILTER_LINE_BYTES, 8 * FILTER_LINE_BYTES, 16);
{% elif loader.is_swizzled %}
    return make_swizzled_descriptor((uint)(size_t)memory + k * FILTER_LINE_BYTES,
        FILTER_LINE_BYTES, 8 * FILTER_LINE_BYTES, FILTER_BLOCK_LINES * FILTER_LINE_BYTES);
{% else %}
    return make_descriptor((uint)(size_t)memory + k * FILTER_LINE_BYTES,
        8 * FILTER_LINE_BYTES, FILTER_BLOCK_LINES * FILTER_LINE_BYTES);
{% endif %}
}

{% if not loader.copy.is_synchronous %}
{{ ptx_library.define_async_copy(loader.copy) }}
{% endif %}
{% set inner, outer = loader.thread_dimension, loader.pass_dimension %}
INLINE void load_filter(const Job *job, local char *memory, const index_t g) {
    #pragma unroll {{ loader.unroll_factor }}
    for (int first = 0; first < {{ loader.vector_count }}; first += {{ descriptor.block_size }}) {
        const uint i = min(first + (uint)get_local_id(0), {{ loader.last_vector_index }}u);
        const uint
            {{ inner }} = i % {{ loader.count_vectors(inner) }}
                * {{ loader.get_vector_extent(inner) }},
            {{ outer }} = i / {{ loader.count_vectors(inner) }}
                * {{ loader.get_vector_extent(outer) }};
        const b_place column = b_add(b_g(job, g), b_n(job, n));
{% if loader.copy.is_synchronous %}
        ushort8 bits;
        b_place p;
{% for j in range(8) %}
{% if loader.gathers_within_axis %}
        p = b_along_k(job, b_add(column, b_k(job, k)), {{ j }});
{% else %}
        p = b_add(column, b_k(job, k + {{ j }}));
{% endif %}
        bits.s{{ j }} = n < N & b_inside(job, p) ? job->b[p.at] : 0;
{% endfor %}
        *(local ushort8 *)get_filter_address(memory, k, n) = bits;
{% else %}
        b_copy(job, get_filter_address(memory, k, n), b_add(column, b_k(job, k)), n < N);
{% endif %}
    }
}
