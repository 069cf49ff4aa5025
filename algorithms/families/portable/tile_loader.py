"""An operand's path from global to local memory, as `tile_loader.cl` generates it."""

import math
from collections.abc import Iterator
from typing import Literal

import attrs

from algorithms.contraction import Contraction, Dimension, View
from algorithms.families.portable.tiling import ThreadLayout, TileCopy, Tiling
from algorithms.placement import round_up
from concepts import DataType, PassThrough

_LOCAL_VECTOR_WIDTH = 4  # the most elements in a local access along M or N
_MAX_K1_STORE_WIDTH = 8
_TILE_ALIGNMENT = 16  # elements


@attrs.frozen
class ClusterAxis:
    """A work-item's slice starts at `local_id / thread_stride % thread_count * slice_length`."""

    name: str
    thread_stride: int
    thread_count: int
    slice_length: int


@attrs.frozen
class SliceVector:
    """A vector access within a work-item's slice, which runs along either k or the rows."""

    width: int
    is_along_k: bool

    @property
    def k_length(self) -> int:
        return self.width if self.is_along_k else 1

    @property
    def row_length(self) -> int:
        return 1 if self.is_along_k else self.width

    @property
    def lane_offsets(self) -> list[tuple[int, int]]:
        """The k and row offsets of each lane."""
        return [(lane, 0) if self.is_along_k else (0, lane) for lane in range(self.width)]


@attrs.frozen(kw_only=True)
class TileLoader:
    """A `TileCopy` resolved for one contraction. A row is an index along `dimension`, m or n."""

    name: str
    dimension: Dimension
    tiling: Tiling
    layout: ThreadLayout
    copy: TileCopy
    global_load: SliceVector  # narrower than the copy's where strides or alignment require it
    converts_on_store: bool  # Otherwise the operand's operation is applied right after the load.
    fragment_type: type[DataType]

    @property
    def slice_shape(self) -> tuple[int, ...]:
        """One work-item's part of the tile (k0, rows, k1)."""
        tile_shape = self.tiling.tile_k // self.copy.k1, self.layout.tile_size, self.copy.k1
        return tuple(n // count for n, count in zip(tile_shape, self.copy.cluster, strict=True))

    @property
    def slice_rows(self) -> int:
        return self.slice_shape[1]

    @property
    def slice_k1(self) -> int:
        return self.slice_shape[2]

    @property
    def slice_k(self) -> int:
        return self.slice_shape[0] * self.slice_k1

    @property
    def cluster_axes(self) -> Iterator[ClusterAxis]:
        cluster, order = self.copy.cluster, self.copy.cluster_order
        for index, name in enumerate(("k0", "row", "k1")):
            thread_stride = math.prod(cluster[axis] for axis in order[order.index(index) + 1 :])
            yield ClusterAxis(name, thread_stride, cluster[index], self.slice_shape[index])

    @property
    def thread_count(self) -> int:
        return math.prod(self.copy.cluster)

    @property
    def has_idle_threads(self) -> bool:
        return self.thread_count < self.tiling.block_size

    @property
    def has_row_guard(self) -> bool:
        return self.tiling.is_padded(self.dimension)

    @property
    def has_k_guard(self) -> bool:
        return self.tiling.is_padded("k")

    @property
    def row_pitch(self) -> int:
        """Rows for each k0 in local memory. With k1 = 1, padding keeps row vectors aligned."""
        padding = _LOCAL_VECTOR_WIDTH if self.copy.k1 == 1 else 1
        return self.layout.tile_size + self.copy.has_padding * padding

    @property
    def element_count(self) -> int:
        """Of one tile in local memory."""
        return round_up(self.tiling.tile_k * self.row_pitch, _TILE_ALIGNMENT)

    @property
    def local_store(self) -> SliceVector:
        if self.copy.k1 > 1:
            width = math.gcd(self.copy.store_width, _MAX_K1_STORE_WIDTH)
            return SliceVector(width, is_along_k=True)
        return SliceVector(math.gcd(self.slice_rows, _LOCAL_VECTOR_WIDTH), is_along_k=False)

    @property
    def local_read_width(self) -> int:
        return 1 if self.copy.k1 > 1 else math.gcd(self.layout.fragment_size, _LOCAL_VECTOR_WIDTH)


def make_tile_loaders(tiling: Tiling, contraction: Contraction) -> tuple[TileLoader, TileLoader]:
    return _make_tile_loader("a", tiling, contraction), _make_tile_loader("b", tiling, contraction)


def _make_tile_loader(
    name: Literal["a", "b"], tiling: Tiling, contraction: Contraction
) -> TileLoader:
    dimension: Dimension = "m" if name == "a" else "n"
    view, layout, copy = (
        (contraction.a, tiling.m, tiling.a) if name == "a" else (contraction.b, tiling.n, tiling.b)
    )
    if isinstance(copy, int):
        copy = _fit_copy_to_strides(copy, contraction, view, dimension, layout.tile_size, tiling)
    is_along_k = copy.vector_axis == "k"
    width = contraction.get_vector_width(view, "k" if is_along_k else dimension, copy.load_width)
    converts_on_store = view.operation is PassThrough
    return TileLoader(
        name=name,
        dimension=dimension,
        tiling=tiling,
        layout=layout,
        copy=copy,
        global_load=SliceVector(width, is_along_k),
        converts_on_store=converts_on_store,
        fragment_type=view.data_type if converts_on_store else contraction.accumulation,
    )


def _fit_copy_to_strides(
    max_width: int,
    contraction: Contraction,
    view: View,
    dimension: Dimension,
    row_count: int,
    tiling: Tiling,
) -> TileCopy:
    """A coalesced copy along k or `dimension`, whichever has the smaller non-zero stride."""
    k_stride, row_stride = (
        abs(view.address.get_step(contraction.get_axes(d)[-1])) or math.inf
        for d in ("k", dimension)
    )
    if k_stride < row_stride:
        width = contraction.get_vector_width(view, "k", math.gcd(max_width, tiling.tile_k))
        return TileCopy.make_coalesced("k", width, row_count, tiling.tile_k, tiling.block_size)
    width = contraction.get_vector_width(view, dimension, math.gcd(max_width, row_count))
    return TileCopy.make_coalesced("mn", width, row_count, tiling.tile_k, tiling.block_size)
