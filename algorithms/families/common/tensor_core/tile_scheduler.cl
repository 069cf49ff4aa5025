{# Takes a `TileScheduler`. Needs TILE_M and TILE_N. #}
{% macro define_tile_scheduler(scheduler) %}
#define BAND_HEIGHT {{ scheduler.band_height }}

// m and n are the coordinates of the tile's first element.
typedef struct { index_t g, part, m, n; } Tile;

INLINE Tile get_tile(const Job *job, const index_t index) {
    const index_t m_tiles = {{ scope.format_number("m_tiles", scheduler.m_tile_count) }},
        n_tiles = {{ scope.format_number("n_tiles", scheduler.n_tile_count) }};
    const index_t matrix =
        {{ scope.format_quotient("index", "matrix_tiles", scheduler.tiles_per_matrix) }},
        in_matrix = index - matrix * m_tiles * n_tiles;
    const index_t part =
        {{ scope.format_quotient("matrix", "g", c.extent("g")) if scheduler.is_split else 0 }},
        g = {{ "matrix - part * G" if scheduler.is_batched else 0 }};
{% if scheduler.is_single_column %}
    return (Tile){g, part, in_matrix * TILE_M, 0};
{% else %}
    const uindex_t band =
        {{ scope.format_quotient("in_matrix", "band_tiles", scheduler.tiles_per_band) }};
    const uint in_band = in_matrix - band * BAND_HEIGHT * n_tiles,
        height = min((index_t)BAND_HEIGHT, m_tiles - (index_t)band * BAND_HEIGHT);
    return (Tile){g, part, (band * BAND_HEIGHT + in_band % height) * TILE_M,
                  (index_t)(in_band / height) * TILE_N};
{% endif %}
}
{% endmacro %}
