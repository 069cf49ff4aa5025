{#
Copies a, contiguous along m, to e, contiguous along n. A work-group copies one block tile, which is
large enough that both sides use whole cache lines. It transposes that one register tile at a time.
#}
{% extends "kernel.cl" %}
{% import "views.cl" as views with context %}
{% from "numbers.cl" import lanes %}
{% from "shuffles.cl" import transpose_registers %}

{% block views %}
{% set element_type = c_type(c.e.data_type) %}
{% macro copy_rows(access) %}
{% set load, store = access.load, access.store %}
{% for row in range(tile_size) %}
{% for offset, swizzle in load.swizzles.items() %}
{% set pointer = "job->a + a_along_n(job, source, %d).at + %d" | format(row, offset) %}
{% if access.is_guarded %}
if (n + {{ row }} < N & m + {{ offset }} < M)
{% endif %}
v{{ row }}{{ swizzle }} = {{ views.fetch(element_type, pointer, load.width, load.is_aligned) }};
{% endfor %}
{% endfor %}
{{ transpose_registers(exchanges, "v%d", uses_builtin=not is_gpu) -}}
{% for row in range(tile_size) %}
{% for offset, swizzle in store.swizzles.items() %}
{% set pointer = "job->e + out_along_m(job, destination, %d).at + %d" | format(row, offset) %}
{% if access.is_guarded %}
if (m + {{ row }} < M & n + {{ offset }} < N)
{% endif %}
{% if store.is_aligned %}
*(global {{ element_type }}{{ lanes(store.width) }} *)({{ pointer }}) = v{{ row }}{{ swizzle }};
{% else %}
vstore{{ tile_size }}(v{{ row }}, 0, {{ pointer }});
{% endif %}
{% endfor %}
{% endfor %}
{% endmacro %}
{{ views.place("a", "gmn") }}
{{ views.place("out", "gmn") }}
#define TILE_SIZE {{ tile_size }}
#define BLOCK_TILE_SIZE {{ block_tile_size }}
#define TILES_PER_SIDE (BLOCK_TILE_SIZE / TILE_SIZE)
typedef {{ element_type }}{{ tile_size }} vector;

INLINE void transpose_tile(const Job *job, const index_t g, const index_t m, const index_t n) {
    const a_place source = a_add(a_g(job, g), a_add(a_m(job, m), a_n(job, n)));
    const out_place destination = out_add(out_g(job, g), out_add(out_m(job, m), out_n(job, n)));
{% for row in range(tile_size) %}
    vector v{{ row }} = 0;
{% endfor %}
{% if is_gpu %}
    {{ copy_rows(guarded_access) | trim | indent(4) }}
{% else %}
    if (m + TILE_SIZE <= M && n + TILE_SIZE <= N) {
        {{ copy_rows(full_access) | trim | indent(8) }}
    } else {
        {{ copy_rows(guarded_access) | trim | indent(8) }}
    }
{% endif %}
}
{% endblock %}

{% block body %}
    const index_t m_block_count = (M + (BLOCK_TILE_SIZE - 1)) / BLOCK_TILE_SIZE;
    const index_t n_block_count = (N + (BLOCK_TILE_SIZE - 1)) / BLOCK_TILE_SIZE;
    const index_t block_index = get_group_id(0);
    const index_t n = block_index % n_block_count * BLOCK_TILE_SIZE;
    const index_t m = block_index / n_block_count % m_block_count * BLOCK_TILE_SIZE;
    const index_t g = block_index / n_block_count / m_block_count;
    for (int tile = get_local_id(0); tile < TILES_PER_SIDE * TILES_PER_SIDE; tile += {{ block[0] }})
{% if is_gpu %}
        // Consecutive work-items advance along n, so that their stores are coalesced.
        transpose_tile(job, g, m + tile / TILES_PER_SIDE * TILE_SIZE,
                       n + tile % TILES_PER_SIDE * TILE_SIZE);
{% else %}
        // Consecutive iterations advance along m, so that their loads are sequential.
        transpose_tile(job, g, m + tile % TILES_PER_SIDE * TILE_SIZE,
                       n + tile / TILES_PER_SIDE * TILE_SIZE);
{% endif %}
{% endblock %}
