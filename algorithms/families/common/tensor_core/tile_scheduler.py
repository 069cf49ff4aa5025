"""The tile scheduler, which maps a linear index to an output tile and a split-K part."""

import attrs

from algorithms.contraction import Contraction, DynamicInt
from algorithms.placement import ceil_div


@attrs.frozen
class TileScheduler:
    """Rasterises the tiles column by column within bands of `band_height` rows of tiles.

    Tiles that run at the same time then share their operands in the L2 cache.
    """

    contraction: Contraction
    tile_m: int
    tile_n: int
    band_height: int = 8

    @property
    def m_tile_count(self) -> int:
        return DynamicInt(ceil_div(self.contraction.extent("m"), self.tile_m))

    @property
    def n_tile_count(self) -> int:
        """A compile-time constant if it is 1, which needs no rasterisation."""
        count = ceil_div(self.contraction.extent("n"), self.tile_n)
        return DynamicInt(count) if count > 1 else 1

    @property
    def is_single_column(self) -> bool:
        return self.n_tile_count == 1

    @property
    def is_batched(self) -> bool:
        return self.contraction.extent("g") > 1

    @property
    def is_split(self) -> bool:
        return self.contraction.parts > 1

    @property
    def tiles_per_band(self) -> int:
        return self.n_tile_count * self.band_height

    @property
    def tiles_per_matrix(self) -> int:
        return self.m_tile_count * self.n_tile_count

    @property
    def tile_count(self) -> int:
        """In one split-K part."""
        return self.contraction.extent("g") * self.tiles_per_matrix
