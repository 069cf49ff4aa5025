"""The portable engine's configuration, to which `Portable` and all of CK's descriptors map."""

import math
from typing import Literal, Self

import attrs

from algorithms.contraction import Dimension

type Pair = tuple[int, int]
type VectorAxis = Literal["mn", "k"]


@attrs.frozen
class ThreadLayout:
    """How a tile's accumulators are distributed along M or N. The fields are slowest first.

    A work-item holds `repeat_count` fragments, each of `fragment_size` adjacent accumulators.
    """

    repeat_count: int
    wave_count: int
    lane_count: int
    fragment_size: int

    @property
    def thread_count(self) -> int:
        return self.wave_count * self.lane_count

    @property
    def accumulator_count(self) -> int:
        """Of one work-item."""
        return self.repeat_count * self.fragment_size

    @property
    def fragment_stride(self) -> int:
        """The distance between two consecutive fragments of one work-item."""
        return self.thread_count * self.fragment_size

    @property
    def tile_size(self) -> int:
        return self.repeat_count * self.fragment_stride


def make_wave_layouts(
    wave_size: int, instruction_shape: Pair, wave_counts: Pair, repeat_counts: Pair
) -> tuple[ThreadLayout, ThreadLayout]:
    """The M and N layouts that emulate a matrix instruction, with the squarest fragments."""
    m, n = instruction_shape
    grids = ((rows, wave_size // rows) for rows in range(1, wave_size + 1) if wave_size % rows == 0)
    m_lanes, n_lanes = min(
        (grid for grid in grids if m % grid[0] == n % grid[1] == 0),
        key=lambda grid: (m // grid[0] + n // grid[1], m // grid[0]),
    )
    return (
        ThreadLayout(repeat_counts[0], wave_counts[0], m_lanes, m // m_lanes),
        ThreadLayout(repeat_counts[1], wave_counts[1], n_lanes, n // n_lanes),
    )


@attrs.frozen(kw_only=True)
class TileCopy:
    """The copy of a tile of A or B to local memory, where its axes are (k0, mn, k1).

    The work-items form a `cluster` over those axes, numbered in `cluster_order`, slowest first,
    and each copies one slice. Global loads have at most `load_width` elements along `vector_axis`.
    """

    cluster: tuple[int, ...]
    cluster_order: tuple[int, ...]
    vector_axis: VectorAxis
    load_width: int
    k1: int = 1
    store_width: int = 1  # of local stores, along k1
    is_k_outermost: bool = True  # in a work-item's loops over its slice
    has_padding: bool = True  # in local memory, against bank conflicts

    @classmethod
    def make_coalesced(
        cls, vector_axis: VectorAxis, load_width: int, row_count: int, tile_k: int, block_size: int
    ) -> Self:
        """A copy in which adjacent work-items load adjacent vectors."""
        inner, outer = (tile_k, row_count) if vector_axis == "k" else (row_count, tile_k)
        inner_threads = math.gcd(inner // load_width, block_size)
        outer_threads = math.gcd(outer, block_size // inner_threads)
        if vector_axis == "k":
            cluster, order = (inner_threads, outer_threads, 1), (1, 0, 2)
        else:
            cluster, order = (outer_threads, inner_threads, 1), (0, 1, 2)
        return cls(
            cluster=cluster, cluster_order=order, vector_axis=vector_axis, load_width=load_width
        )


@attrs.frozen
class Shuffle:
    """CK's C shuffle: accumulators are exchanged through local memory before they are stored.

    Each pass takes `repeat_counts` fragments of every work-item, and a `cluster` stores them.
    """

    repeat_counts: Pair
    cluster: Pair


@attrs.frozen(kw_only=True)
class Tiling:
    """If `a` or `b` is only a maximum load width, its copy follows the operand's strides."""

    m: ThreadLayout
    n: ThreadLayout
    tile_k: int
    a: TileCopy | int
    b: TileCopy | int
    store_width: int
    shuffle: Shuffle | None = None  # Without one, each work-item stores its own accumulators.
    k_waves: int = 1  # copies of the M × N grid, each of which takes a slice of every K step
    prefetch_stages: int = 1  # tiles in flight in registers
    buffer_count: int = 1  # tiles in local memory
    unroll_factor: int = 1  # of the loop over one tile's k
    padded_dimensions: str = "MNK"  # those that need not be multiples of the tile

    @property
    def block_size(self) -> int:
        return self.m.thread_count * self.n.thread_count * self.k_waves

    @property
    def accumulator_count(self) -> int:
        """Of one work-item."""
        return self.m.accumulator_count * self.n.accumulator_count

    @property
    def k_per_wave(self) -> int:
        return self.tile_k // self.k_waves

    def is_padded(self, dimension: Dimension) -> bool:
        return dimension.upper() in self.padded_dimensions
