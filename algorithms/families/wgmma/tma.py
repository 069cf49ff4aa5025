"""Loads through Hopper's Tensor Memory Accelerator (TMA), which one thread issues for a tile."""

import attrs

from algorithms.contraction import DIMENSIONS, Dimension, Window
from algorithms.families.common.async_copy import MAX_COPY_BYTES
from algorithms.families.common.tensor_core.hardware import SWIZZLE_BYTES
from algorithms.families.common.tensor_core.tile_loader import TileLoader
from algorithms.opencl.target import WARP_SIZE
from algorithms.placement import ceil_div

TENSOR_MAP_BYTES = 128

_MAX_BOX_LINES = 256
_MAX_ELEMENTS = 2**30  # Coordinates are 32-bit integers.


@attrs.frozen
class TmaLoad:
    """Fills `loader`'s part of a stage with `box_count` boxes of `box_lines` lines of 128 bytes.

    The tensor map's axes are the elements of a line, the lines, and an offset in 16-byte units.
    TMA checks the bounds of a linear dimension. Any other dimension goes into the offset, and a
    box must lie within its fastest axis. The producer warp `warp_index` owns the tensor map.
    """

    loader: TileLoader
    warp_index: int

    @property
    def issuing_thread(self) -> int:
        return WARP_SIZE * self.warp_index

    @property
    def map_offset(self) -> int:
        """The tensor map's byte offset among those of the work-group."""
        return TENSOR_MAP_BYTES * self.warp_index

    @property
    def box_count(self) -> int:
        max_extent = _MAX_BOX_LINES if self.loader.is_k_major else self.loader.line_length
        return ceil_div(self.loader.tile_extent, max_extent)

    @property
    def box_lines(self) -> int:
        loader = self.loader
        return loader.tile_extent // self.box_count if loader.is_k_major else loader.k_step

    @property
    def box_bytes(self) -> int:
        return self.box_lines * SWIZZLE_BYTES

    @property
    def transaction_bytes(self) -> int:
        return self.box_count * self.box_bytes

    @property
    def elements_per_offset_unit(self) -> int:
        return MAX_COPY_BYTES // self.loader.copy.element_bytes

    @property
    def element_dimension(self) -> Dimension:
        return self.loader.copy.dimension

    @property
    def line_dimension(self) -> Dimension:
        return self.loader.outer_dimension if self.loader.is_k_major else "k"

    @property
    def line_axis_name(self) -> str:
        return self.loader.contraction.get_axes(self.line_dimension)[-1].name

    def get_map_extent(self, dimension: Dimension) -> int:
        """The tensor map's extent, beyond which TMA fills a box with zeros."""
        if not self.loader.is_linear_along(dimension):
            return _get_tile_extents(self.loader)[dimension]
        tail = _find_tail(self.loader, dimension)
        return tail.limit if tail else self.loader.contraction.extent(dimension)


def supports_tma(loader: TileLoader, skips_padding: bool) -> bool:
    """With `skips_padding`, the operand is the weights, and no executed k step reads padding."""
    c, view, tile_extents = loader.contraction, loader.view, _get_tile_extents(loader)
    tails = [_find_tail(loader, d) for d in tile_extents if len(c.get_axes(d)) == 1]
    return (
        loader.copy.vector_bytes == MAX_COPY_BYTES
        and loader.is_line_aligned
        and all(w in tails or (skips_padding and not w.is_tail) for w in view.windows)
        and all(view.address.get_step(c.get_axes(d)[-1]) > 0 for d in tile_extents)
        and all(
            loader.is_linear_along(d) or c.get_fused_axes([view], d)[-1].extent % extent == 0
            for d, extent in tile_extents.items()
        )
        and _has_valid_offsets(loader, skips_padding)
    )


def _has_valid_offsets(loader: TileLoader, skips_padding: bool) -> bool:
    """Whether every offset that is loaded is non-negative, and every coordinate fits 32 bits."""
    c, address = loader.contraction, loader.view.address
    spans = [address.get_step(a) * (a.extent - 1) for d in DIMENSIONS for a in c.get_axes(d)]
    if max(address.start + sum(map(abs, spans)), *map(c.extent, DIMENSIONS)) >= _MAX_ELEMENTS:
        return False
    if not skips_padding:
        return address.start + sum(min(span, 0) for span in spans) >= 0
    # If the weights' strides are positive, only skipped taps have negative offsets. Backward data
    # traverses the taps in reverse, so their steps are then negative.
    *taps, channel = c.k
    return all(address.get_step(axis) >= 0 for axis in (*c.g, *c.n, channel)) and all(
        address.get_step(tap) <= 0 for tap in taps
    )


def _get_tile_extents(loader: TileLoader) -> dict[Dimension, int]:
    return {"k": loader.k_step, loader.outer_dimension: loader.tile_extent}


def _find_tail(loader: TileLoader, dimension: Dimension) -> Window | None:
    """The tightest window that marks the padding at the end of a dimension's fastest axis."""
    axis = loader.contraction.get_axes(dimension)[-1]
    tails = (window for window in loader.view.windows if window.is_tail and window.get_step(axis))
    return min(tails, key=lambda window: window.limit, default=None)
