"""How the planar kernels divide the output into blocks, and stage each block's input.

The staging buffer holds a block's input with explicit zero padding. It has one *slab* for each
input channel and each tap of a third spatial axis. Each row of a slab is deinterleaved into as many
*lines* as the horizontal stride, so that every tap reads contiguous elements.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from functools import cached_property

import attrs

from algorithms.contraction import Axis, DynamicInt
from algorithms.families.common.stencil import Phase, Stencil, get_balanced_length
from algorithms.families.planar.descriptor import Planar
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div, round_up

# Larger filters are unrolled one row at a time, which bounds the build time.
_MAX_UNROLLED_FORWARD_TAPS = 13 * 13
_MAX_UNROLLED_WEIGHT_GRADIENT_TAPS = 9 * 9

_RESERVED_REGISTERS = 3  # of a backward-weight kernel, for its operands


@attrs.frozen(kw_only=True)
class BlockedAxis:
    """One of the last two spatial axes, divided into blocks of `block_extent` output pixels."""

    pixel: Axis
    tap_count: int
    stride: int
    dilation: int
    block_extent: int

    @property
    def block_count(self) -> int:
        return ceil_div(self.pixel.extent, self.block_extent)

    @property
    def effective_filter_size(self) -> int:
        return (self.tap_count - 1) * self.dilation + 1

    def get_input_extent[N: (int, float)](self, output_extent: N) -> N:
        return (output_extent - 1) * self.stride + self.effective_filter_size


@attrs.frozen
class Fma:
    """The multiply-add of the tile's vector (`row`, `vector`) and the unrolled tap `tap`."""

    row: int
    vector: int
    tap: int


@attrs.frozen
class StagedLoad:
    """A vector load at `offset` in a slab, with the multiply-adds that use it."""

    offset: int
    fmas: tuple[Fma, ...]


@attrs.frozen(slots=False)
class PlanarTiling(ABC):
    """The stencil must have two or three spatial axes, with a window on each.

    Pitches and offsets count elements of the accumulation type.
    """

    descriptor: Planar
    stencil: Stencil

    @property
    @abstractmethod
    def max_unrolled_taps(self) -> int:
        """The largest filter whose last two axes are both unrolled."""

    @cached_property
    def vertical(self) -> BlockedAxis:
        return self._make_axis(-2, self.descriptor.block_rows, self.descriptor.rows)

    @cached_property
    def horizontal(self) -> BlockedAxis:
        tile_columns = self.descriptor.vectors * self.descriptor.width
        return self._make_axis(-1, self.descriptor.block_columns, tile_columns)

    @property
    def block_count(self) -> int:
        """Of one group, over the whole batch."""
        plane_size = self.vertical.pixel.extent * self.horizontal.pixel.extent
        plane_count = self.stencil.pixel_count // plane_size
        return DynamicInt(plane_count * self.vertical.block_count * self.horizontal.block_count)

    @property
    def blocks_per_image(self) -> int:
        """Of one group."""
        return self.block_count // self.stencil.batch_axis.extent

    @property
    def image_row_pitch(self) -> int:
        """The stride between rows of the image in global memory."""
        return self.stencil.image.address.get_step(self.vertical.pixel) // self.vertical.stride

    @cached_property
    def line_pitch(self) -> int:
        """It includes one vector more, because a line's last load may extend past its end."""
        halo = ceil_div(self.horizontal.effective_filter_size, self.horizontal.stride)
        width = self.descriptor.width
        return round_up(self.descriptor.block_columns + halo, width) + width

    @cached_property
    def row_pitch(self) -> int:
        return self.line_pitch * self.horizontal.stride

    @property
    def slab_pitch(self) -> int:
        return self.vertical.get_input_extent(self.descriptor.block_rows) * self.row_pitch

    @property
    def slab_tap_count(self) -> int:
        return self.vertical.tap_count * self.horizontal.tap_count

    @property
    def slab_count(self) -> int:
        stencil = self.stencil
        return stencil.tap_count // self.slab_tap_count * stencil.input_channels_per_group

    @property
    def staging_size(self) -> int:
        return self.slab_count * self.slab_pitch

    @property
    def unrolled_tap_rows(self) -> int:
        return self.vertical.tap_count if self.slab_tap_count <= self.max_unrolled_taps else 1

    @property
    def outer_tap_rows(self) -> int:
        """The iterations of the loop around the unrolled taps, for each slab."""
        return self.vertical.tap_count // self.unrolled_tap_rows

    @property
    def unrolled_tap_count(self) -> int:
        """Summed over the stride phases."""
        return sum(math.prod(map(len, self._get_tap_ranges(p))) for p in self.stencil.phases)

    def get_unrolled_taps(self, phase: Phase) -> list[int]:
        """Returns the row-major indices of the unrolled taps that have a weight in `phase`."""
        taps = itertools.product(*self._get_tap_ranges(phase))
        return [row * self.horizontal.tap_count + column for row, column in taps]

    def get_tap_offset(self, tap: int) -> int:
        """Returns the offset in a slab of the tap with row-major index `tap`."""
        row, column = divmod(tap, self.horizontal.tap_count)
        position, line = divmod(column * self.horizontal.dilation, self.horizontal.stride)
        return row * self.vertical.dilation * self.row_pitch + line * self.line_pitch + position

    def _get_tap_ranges(self, phase: Phase) -> tuple[range, range]:
        rows = range(1)
        if self.unrolled_tap_rows > 1:
            rows = self.stencil.get_phase_taps(-2, self.unrolled_tap_rows, phase)
        return rows, self.stencil.get_phase_taps(-1, self.horizontal.tap_count, phase)

    def _make_axis(self, axis: int, max_block_extent: int, tile_extent: int) -> BlockedAxis:
        """The blocks are as equal as whole tiles allow, so that the last is not tiny."""
        pixel, tap = self.stencil.pixels[axis], self.stencil.taps[axis]
        window = self.stencil.image.windows[axis]
        return BlockedAxis(
            pixel=pixel,
            tap_count=tap.extent,
            stride=window.get_step(pixel),
            dilation=window.get_step(tap),
            block_extent=round_up(get_balanced_length(pixel.extent, max_block_extent), tile_extent),
        )


class ForwardTiling(PlanarTiling):
    """For the forward direction and backward data. The registers hold a tile of outputs."""

    @property
    def max_unrolled_taps(self) -> int:
        """With several filters, no registers remain for reusing a load in several tap rows."""
        return _MAX_UNROLLED_FORWARD_TAPS if self.descriptor.filters == 1 else 0

    @property
    def fma_count(self) -> int:
        """The unrolled vector multiply-adds of all stride phases."""
        tile = self.descriptor
        return self.unrolled_tap_count * tile.rows * tile.vectors * tile.filters

    def get_loads(self, phase: Phase) -> list[StagedLoad]:
        """Returns a tile's loads, in an order that keeps few weights live at a time."""
        tile, fmas = self.descriptor, defaultdict[int, list[Fma]](list)
        tap_offsets = {tap: self.get_tap_offset(tap) for tap in self.get_unrolled_taps(phase)}
        for row, vector in itertools.product(range(tile.rows), range(tile.vectors)):
            origin = row * self.vertical.stride * self.row_pitch + vector * tile.width
            for tap, offset in tap_offsets.items():
                fmas[origin + offset].append(Fma(row, vector, tap))

        def get_sort_key(offset: int) -> tuple[int, ...]:
            line, position = divmod(offset % self.row_pitch, self.line_pitch)
            return line, position % tile.width, position, offset

        return [
            StagedLoad(offset, tuple(fmas[offset])) for offset in sorted(fmas, key=get_sort_key)
        ]


class WeightGradientTiling(PlanarTiling):
    """For backward weight. The registers hold one vector accumulator for each of several taps."""

    @property
    def max_unrolled_taps(self) -> int:
        return _MAX_UNROLLED_WEIGHT_GRADIENT_TAPS

    def get_register_blocks(self, target: Target) -> list[tuple[int, ...]]:
        """Returns the unrolled taps, in blocks whose accumulators fit the registers."""
        taps = self.get_unrolled_taps(self.stencil.phases[0])
        length = get_balanced_length(len(taps), target.vector_registers - _RESERVED_REGISTERS)
        return list(itertools.batched(taps, length))
