{% import "families/common/ptx.cl" as ptx_library with context %}

{#
Takes a `TileLoader`. For its operand x, defines `x_make_iterator`, which a thread calls once for
each tile, and `x_load_stage`, which issues the thread's copies for one k step.
#}
{% macro define_tile_loader(loader) %}
{{ ptx_library.define_async_copy(loader.copy) }}
{{ define_iterator(loader, loader.operand, loader.outer_dimension) }}
{{ define_load_stage(loader, loader.operand, loader.outer_dimension) }}
{% endmacro %}

{% macro define_iterator(loader, x, outer) %}
{% set line_threads, stride = loader.threads_per_line, loader.outer_stride %}
// A thread's accesses along {{ outer }}, which are {{ stride }} apart. `remaining` is the distance
// from the first to the edge of the tile.
typedef struct {
{% if loader.shares_predicates %}
    {{ x }}_place offsets[{{ loader.stored_offset_count }}], tested[{{ loader.ballot_count }}];
{% else %}
    {{ x }}_place offsets[{{ loader.stored_offset_count }}];
{% endif %}
    int remaining;
} {{ x }}_iterator;

INLINE {{ x }}_iterator {{ x }}_make_iterator(const Job *job, const Tile tile, const int thread) {
{% if loader.is_k_major %}
    const int first = thread / {{ line_threads }};
{% else %}
    const int first = thread % {{ line_threads }} * {{ loader.copy.vector_width }};
{% endif %}
    {{ x }}_iterator iterator;
    iterator.remaining =
        min({{ outer | upper }} - tile.{{ outer }}, (index_t){{ loader.tile_extent }}) - first;
{% if loader.shares_predicates %}
{% for first_access in loader.ballot_starts %}
    iterator.tested[{{ loop.index0 }}] = {{ x }}_add({{ x }}_g(job, tile.g),
        {{ x }}_{{ outer }}(job, tile.{{ outer }} + first
            + ({{ first_access }} + thread % {{ line_threads }}) * {{ stride }}));
{% endfor %}
{% endif %}
    #pragma unroll
    for (int i = 0; i < {{ loader.stored_offset_count }}; i++)
{% if loader.shares_predicates %}
        iterator.offsets[i] = ({{ x }}_place){
            warp_shuffle(iterator.tested[i / {{ line_threads }}].at,
                         (thread & {{ loader.first_lane_mask }}) + i % {{ line_threads }})};
{% else %}
        iterator.offsets[i] = {{ x }}_add({{ x }}_g(job, tile.g),
            {{ x }}_{{ outer }}(job, tile.{{ outer }} + first + i * {{ stride }}));
{% endif %}
    return iterator;
}
{% endmacro %}

{% macro define_load_stage(loader, x, outer) %}
{% set line_threads, stride = loader.threads_per_line, loader.outer_stride %}
{% set line_bytes = loader.line_bytes %}
INLINE void {{ x }}_load_stage(const Job *job, local char *stage, const {{ x }}_iterator *iterator,
                         const index_t k_begin, const index_t k_end, const int thread) {
    const int line = thread / {{ line_threads }},
        in_line = thread % {{ line_threads }} * {{ loader.copy.vector_width }};
{% if not loader.is_k_major and loader.copies_whole_lines %}
    local char *first = make_opaque_pointer(stage + swizzle(line * 128 + in_line * 2, 128));
{% endif %}
    #pragma unroll
    for (int j = 0; j < K_STEP; j += {{ loader.k_stride }}) {
        const index_t k = k_begin + j + {{ "in_line" if loader.is_k_major else "line" }};
        const {{ x }}_place k_offset = {{ x }}_k(job, k);
{% if loader.shares_predicates %}
        // The threads of a line have the same predicates, so each evaluates a few for all of them.
        uint predicates[{{ loader.ballot_count }}];
        #pragma unroll
        for (int i = 0; i < {{ loader.ballot_count }}; i++) {
            const bool in_tile = (i * {{ line_threads }} + thread % {{ line_threads }})
                * {{ stride }} < iterator->remaining;
            predicates[i] = warp_ballot(
                in_tile & {{ x }}_inside(job, {{ x }}_add(iterator->tested[i], k_offset))
            ) >> (thread & {{ loader.first_lane_mask }});
        }
{% else %}
        const int remaining = k < k_end ? iterator->remaining : 0;
{% endif %}
{% if loader.is_linear %}
        global const {{ x }}_t *base = job->{{ x }} + (iterator->offsets[0].at + k_offset.at);
{% else %}
        global const {{ x }}_t *base = job->{{ x }} + k_offset.at;
{% endif %}
{% if loader.is_k_major %}
        local char *first = make_opaque_pointer(stage + swizzle(
            line * {{ line_bytes }} + (in_line + j) * sizeof({{ x }}_t), {{ line_bytes }}));
{% endif %}
        #pragma unroll
        for (int access = 0; access < {{ loader.outer_access_count }}; access++) {
            const int i = access * {{ stride }};
{% if loader.is_k_major %}
            local char *destination = first + i * {{ line_bytes }};
{% elif loader.copies_whole_lines %}
            local char *destination = first + (access * K_STEP + j) * 128;
{% else %}
            local char *destination = stage + swizzle(line * 128 + (in_line + i % 64) * 2, 128)
                + (i / 64 * K_STEP + j) * 128;
{% endif %}
{% if loader.is_linear %}
            const {{ x }}_place p =
                {{ x }}_along_{{ outer }}(job, {{ x }}_add(iterator->offsets[0], k_offset), i);
{% if loader.constant_pitch is none %}
            global const {{ x }}_t *source = job->{{ x }} + p.at;
{% else %}
            global const {{ x }}_t *source = base + i * {{ loader.constant_pitch }};
{% endif %}
{% else %}
            const {{ x }}_place p = {{ x }}_add(iterator->offsets[access], k_offset);
            global const {{ x }}_t *source = {{ x }}_add_offset(base, iterator->offsets[access].at);
{% endif %}
            {{ x }}_copy_from(job, destination, source, p,
{% if loader.shares_predicates %}
                predicates[access / {{ line_threads }}] & 1 << access % {{ line_threads }});
{% else %}
                i < remaining & {{ x }}_inside(job, p));
{% endif %}
        }
    }
}
{% endmacro %}
