{% from "numbers.cl" import lanes, lane %}
{% import "views.cl" as views with context %}

{# Two unrolled loops over a work-item's slice, i along k and j along the rows, by `vector`. #}
{% macro for_each_vector(loader, vector) %}
{% set X = loader.name | upper %}
{% set k_loop %}UNROLL for (int i = 0; i < {{ X }}_SLICE_K; i += {{ vector.k_length }}){% endset %}
{% set row_loop -%}
UNROLL for (int j = 0; j < {{ X }}_SLICE_ROWS; j += {{ vector.row_length }})
{%- endset %}
{% if loader.copy.is_k_outermost %}
    {{ k_loop }}
    {{ row_loop }} {
{% else %}
    {{ row_loop }}
    {{ k_loop }} {
{% endif %}
{{ caller() }}    }
{% endmacro %}

{# The element of `slice` at an offset from (i, j). #}
{% macro slice_element(vector, k_offset, row_offset) -%}
slice[i{% if vector.width > 1 and vector.is_along_k %} + {{ k_offset }}{% endif -%}
][j{% if vector.width > 1 and not vector.is_along_k %} + {{ row_offset }}{% endif %}]
{%- endmacro %}

{#
Defines a `TileLoader`'s functions, here for "a". A row is an index along M or N.

  a_make_loader(job, g, first_row)                       a work-item's slice and row addresses
  a_load_fragment(job, loader, first_k, end, fragment)   global memory to registers
  a_store_fragment(job, loader, fragment, tile)          registers to local memory
#}
{% macro define_tile_loader(loader) %}
{% set x, X = loader.name, loader.name | upper %}
{% set load, store = loader.global_load, loader.local_store %}
{% set w = lanes(load.width) %}
{% set fragment_type, accumulator_type = c_type(loader.fragment_type), c_type(c.accumulation) %}
{% set current_vector -%}
fragment->at[i / {{ load.k_length }}][j / {{ load.row_length }}]
{%- endset %}
{% if load.width > 1 %}
{{ views.load(x, load.width, aligned=true) }}
{% endif %}
// In local memory, the tile's axes are (k / {{ X }}_K1, row, k % {{ X }}_K1).
#define {{ X }}_K1 {{ loader.copy.k1 }}
#define {{ X }}_OFFSET(k, row) \
    (((k) / {{ X }}_K1 * {{ loader.row_pitch }} + (row)) * {{ X }}_K1 + (k) % {{ X }}_K1)
#define {{ X }}_SIZE {{ loader.element_count }}
#define {{ X }}_SLICE_ROWS {{ loader.slice_rows }}
#define {{ X }}_SLICE_K {{ loader.slice_k }}
#define {{ X }}_K_OFFSET(i) ((i) / {{ loader.slice_k1 }} * {{ X }}_K1 + (i) % {{ loader.slice_k1 }})

typedef struct {
    uint k, row;  // the slice's origin in the tile
    bool is_idle;  // outside the thread cluster
    {{ x }}_place rows[{{ X }}_SLICE_ROWS / {{ load.row_length }}];
} {{ x }}_loader_t;
{# Conversion is deferred, so that no instruction waits for a load before the tile's product. #}
typedef struct {
    {{ fragment_type }}{{ w }} at[{{ X }}_SLICE_K / {{ load.k_length }}]
        [{{ X }}_SLICE_ROWS / {{ load.row_length }}];
} {{ x }}_fragment_t;

INLINE {{ x }}_loader_t {{ x }}_make_loader(
    const Job *job, const index_t g, const index_t first_row) {
    const uint item = get_local_id(0);
{% for axis in loader.cluster_axes %}
    const uint {{ axis.name }} =
        item / {{ axis.thread_stride }} % {{ axis.thread_count }} * {{ axis.slice_length }};
{% endfor %}
    {{ x }}_loader_t loader;
    loader.k = k0 * {{ X }}_K1 + k1;
    loader.row = row;
{% if loader.has_idle_threads %}
    loader.is_idle = item >= {{ loader.thread_count }};
{% else %}
    loader.is_idle = false;
{% endif %}
    UNROLL for (int j = 0; j < {{ X }}_SLICE_ROWS; j += {{ load.row_length }}) {
{% if loader.has_row_guard %}
        // Out-of-bounds rows are clamped. Their accumulators are never stored.
        const index_t index = min(first_row + (index_t)row + j,
                                  (index_t){{ loader.dimension | upper }} - {{ load.row_length }});
{% else %}
        const index_t index = first_row + (index_t)row + j;
{% endif %}
        loader.rows[j / {{ load.row_length }}] =
            {{ x }}_add({{ x }}_g(job, g), {{ x }}_{{ loader.dimension }}(job, index));
    }
    return loader;
}

INLINE void {{ x }}_load_fragment(const Job *job, const {{ x }}_loader_t *loader,
    const index_t first_k, const index_t end, {{ x }}_fragment_t *fragment) {
{% call for_each_vector(loader, load) %}
        const index_t k = first_k + (index_t)loader->k + {{ X }}_K_OFFSET(i);
        const {{ x }}_place p =
            {{ x }}_add(loader->rows[j / {{ load.row_length }}], {{ x }}_k(job, k));
        {{ fragment_type }}{{ w }} value = 0;
        if (({{ "k" if loader.has_k_guard else "first_k" }} < end)
            & !loader->is_idle & {{ x }}_inside(job, p))
{% if loader.converts_on_store %}
            value = {{ views.fetch(fragment_type, "job->" ~ x ~ " + p.at", load.width, true) }};
{% else %}
            value = {{ x }}_load{{ w }}(job, p.at);
{% endif %}
        {{ current_vector }} = value;
{% endcall %}
}

INLINE void {{ x }}_store_fragment(const Job *job, const {{ x }}_loader_t *loader,
    const {{ x }}_fragment_t *fragment, local acc_t *tile) {
    if (loader->is_idle) return;
    acc_t slice[{{ X }}_SLICE_K][{{ X }}_SLICE_ROWS];
{% call for_each_vector(loader, load) %}
{% if loader.converts_on_store %}
        const {{ accumulator_type }}{{ w }} value = {{ x }}_value{{ w }}(job, {{ current_vector }});
{% else %}
        const {{ accumulator_type }}{{ w }} value = {{ current_vector }};
{% endif %}
{% for offsets in load.lane_offsets %}
        {{ slice_element(load, *offsets) }} = {{ lane("value", loop.index0, load.width) }};
{% endfor %}
{% endcall %}
{% call for_each_vector(loader, store) %}
        *(local {{ accumulator_type }}{{ lanes(store.width) }} *)
            (tile + {{ X }}_OFFSET(loader->k + {{ X }}_K_OFFSET(i), loader->row + j)) =
            ({{ accumulator_type }}{{ lanes(store.width) }})(
{%- for offsets in store.lane_offsets %}
{{ slice_element(store, *offsets) }}{{ ", " if not loop.last }}
{%- endfor %});
{% endcall %}
}
{% endmacro %}
