{% from "families/common/tensor_core/tile_loader.cl" import define_tile_loader with context %}
{% from "families/common/tensor_core/tile_scheduler.cl" import define_tile_scheduler with context %}

{# Takes a `Mainloop` and a `TileScheduler`. Defines the tile shape, `get_tile` and loaders. #}
{% macro define_mainloop(mainloop, scheduler) %}
#define TILE_M {{ scheduler.tile_m }}
#define TILE_N {{ scheduler.tile_n }}
#define K_STEP {{ mainloop.k_step }}
#define STAGES {{ mainloop.stage_count }}
#define A_BYTES {{ mainloop.a.stage_bytes }}
#define STAGE_BYTES {{ mainloop.stage_bytes }}
{{ define_tile_scheduler(scheduler) }}
{% for loader in mainloop.loaders %}
{{ define_tile_loader(loader) }}
{% endfor %}
{% endmacro %}
