"""How the direct kernels divide a convolution into tiles, and what they unroll for each."""

import itertools
import math
from abc import ABC, abstractmethod
from functools import cached_property

import attrs

from algorithms.contraction import Axis, AxisKind, DynamicInt
from algorithms.families.common.channel_blocking import ChannelBlocking
from algorithms.families.common.stencil import (
    Stencil,
    get_accumulation_block_length,
    get_balanced_length,
)
from algorithms.families.direct.descriptor import Direct
from algorithms.families.direct.footprint import count_axis_positions
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div

CACHE_LINE_BYTES = 64
MAX_HOISTED_WEIGHTS = 4
"""A CPU compiler can keep this many weights in registers without spilling accumulators."""

_MIN_WEIGHT_REGISTERS = 3  # for register blocking to pay off in a forward kernel
UNIT_AXIS = Axis("unit", 1, AxisKind.CHANNEL)


@attrs.frozen(slots=False)
class DirectTiling(ABC):
    """What all direct kernels share.

    A kernel unrolls `tap_rows` rows of the filter over a tile of `pixel_rows` rows, and loops over
    the remaining *outer* taps. A *register block* is a subset of the unrolled weights, or of their
    accumulators, that fits a CPU's registers. Each block takes one pass over the tile's inputs.
    """

    descriptor: Direct
    stencil: Stencil
    target: Target

    @property
    @abstractmethod
    def pixel_rows(self) -> int: ...

    @property
    @abstractmethod
    def tap_rows(self) -> int: ...

    @property
    @abstractmethod
    def work_items_per_tile(self) -> int:
        """Unless the block size is 1, in which case one work-item loops over their tasks."""

    @property
    @abstractmethod
    def register_block_length(self) -> int | None:
        """The weights in a register block, or None if the compiler decides where they live."""

    @property
    def is_single_work_item(self) -> bool:
        return self.descriptor.block_size == 1

    @cached_property
    def channel_blocking(self) -> ChannelBlocking:
        descriptor = self.descriptor
        slice_count = max(descriptor.block_size // self.work_items_per_tile, 1)
        return ChannelBlocking(
            stencil=self.stencil,
            width=descriptor.width,
            vectors=descriptor.vectors,
            slice_count=slice_count,
            block_size=min(self.work_items_per_tile * slice_count, descriptor.block_size),
        )

    @property
    def filters_per_vector(self) -> int:
        """The filters that are applied in sequence to one vector's inputs, in each stride phase."""
        return 1

    @property
    def channel_block_count(self) -> int:
        return self.channel_blocking.block_count

    @property
    def local_bytes(self) -> int:
        return self.filters_per_vector * self.channel_blocking.filter_bytes

    @property
    def resident_group_count(self) -> int:
        """The work-groups that the whole device runs concurrently."""
        return self.target.compute_units * self.descriptor.groups_per_unit

    @property
    def prefetches(self) -> bool:
        """A tile is contiguous in memory only if it has all the channels."""
        return self.is_single_work_item and not self.target.is_gpu and self.channel_block_count == 1

    @property
    def tensor_bytes(self) -> int:
        """The approximate size of the image and the output together."""
        stencil = self.stencil
        channel_count = stencil.input_channel_count * math.prod(stencil.strides)
        channel_count += stencil.channel_count * stencil.phase_count
        return stencil.pixel_count * channel_count * stencil.image.data_type.size

    @property
    def tile_pixel_count(self) -> int:
        return self.pixel_rows * self.descriptor.pixels

    @cached_property
    def unrolled_weight_count(self) -> int:
        return self.tap_rows * self.stencil.taps[-1].extent * self.unrolled_channel_count

    @cached_property
    def broadcasts_inputs(self) -> bool:
        """Whether all lanes of a CPU's vector share one input, which is broadcast from memory."""
        is_in_group = self.descriptor.width <= self.stencil.output_channels_per_group
        return self.is_single_work_item and is_in_group

    @cached_property
    def unrolled_channel_count(self) -> int:
        """Of a group's input channels. A kernel loops over the others in each outer tap."""
        channel_count = self.stencil.input_channels_per_group
        if not self.broadcasts_inputs:
            return channel_count
        counts = range(self._max_broadcast_channels, 1, -1)
        return next((count for count in counts if channel_count % count == 0), 1)

    @property
    def channel_step_count(self) -> int:
        return self.stencil.input_channels_per_group // self.unrolled_channel_count

    @property
    def outer_tap_count(self) -> int:
        return ceil_div(self.stencil.tap_count, self.tap_rows * self.stencil.taps[-1].extent)

    @property
    def fma_count(self) -> int:
        """The unrolled vector multiply-adds of one stride phase."""
        return self.tile_pixel_count * self.unrolled_weight_count

    @cached_property
    def input_pixel_count(self) -> int:
        """The input pixels that the unrolled taps of the first stride phase read for one tile."""
        stencil = self.stencil
        count = count_axis_positions(stencil, -1, self.descriptor.pixels, stencil.taps[-1].extent)
        if self.descriptor.rows > 1:
            count *= count_axis_positions(stencil, -2, self.pixel_rows, self.tap_rows)
        return count

    @cached_property
    def input_channels_per_vector(self) -> int:
        """The input channels that one vector of output channels loads in the unrolled code."""
        group_count = max(self.descriptor.width // self.stencil.output_channels_per_group, 1)
        return group_count * self.unrolled_channel_count

    @cached_property
    def load_width(self) -> int:
        """The input channels in one load. A CPU broadcasts a scalar from memory at no cost."""
        stencil, width = self.stencil, self.descriptor.width
        if self.is_single_work_item:
            max_width = 1 if self.broadcasts_inputs else width
        else:
            max_width = stencil.get_pixel_alignment(stencil.image, stencil.input_channel_axis)
        return math.gcd(self.input_channels_per_vector, max_width)

    @property
    def loads_per_pixel(self) -> int:
        return self.input_channels_per_vector // self.load_width

    @property
    def load_count(self) -> int:
        """The loads of the image in one pass over a tile's inputs."""
        return self.input_pixel_count * self.loads_per_pixel

    @property
    def registers_per_vector(self) -> int:
        return self.stencil.count_registers(self.descriptor.width, self.target)

    @property
    def register_block_count(self) -> int:
        length = self.register_block_length
        return ceil_div(self.unrolled_weight_count, length) if length else 1

    @property
    def unrolled_load_count(self) -> int:
        """A bound on the image's loads in the kernel's code. Each register block may have all."""
        return self.stencil.phase_count * self.register_block_count * self.load_count

    def get_register_blocks(self) -> list[tuple[int, ...]]:
        """Returns each block's weights, as indices among those of one outer tap."""
        count, channel_count = self.unrolled_weight_count, self.stencil.input_channels_per_group
        pairs = (divmod(index, self.unrolled_channel_count) for index in range(count))
        weights = [tap * channel_count + channel for tap, channel in pairs]
        weights.sort(key=lambda weight: weight % self._channel_interleave)
        return list(itertools.batched(weights, self.register_block_length or count))

    @property
    def _max_broadcast_channels(self) -> int:
        return 1

    @property
    def _channel_interleave(self) -> int:
        """Weights whose indices are congruent modulo this number go into the same blocks."""
        return self.stencil.input_channels_per_group

    @property
    def _available_registers(self) -> int:
        """In vectors. One is reserved for the input."""
        if self.broadcasts_inputs:  # One register serves all the parts of a wide vector.
            return (self.target.vector_registers - 1) // self.registers_per_vector
        return self.target.vector_registers // self.registers_per_vector - 1


@attrs.frozen
class TileGrid:
    """The tiles of a batch: `rows` × `columns` in each of `plane_count` planes.

    A plane has `height` × `width` pixels. If a tile has one row, so has a plane.
    """

    height: Axis
    width: Axis
    plane_count: int
    rows: int
    columns: int

    @property
    def tile_count(self) -> int:
        return self.plane_count * self.rows * self.columns


class ForwardTiling(DirectTiling):
    """For the forward direction and backward data. The registers hold a tile of outputs."""

    @property
    def pixel_rows(self) -> int:
        return self.descriptor.rows

    @property
    def tap_rows(self) -> int:
        return self.stencil.taps[-2].extent if self.descriptor.rows > 1 else 1

    @property
    def work_items_per_tile(self) -> int:
        return self.descriptor.vectors

    @cached_property
    def register_block_length(self) -> int | None:
        available = self._available_registers - self.tile_pixel_count
        if not self.is_single_work_item:
            return None
        if available < min(_MIN_WEIGHT_REGISTERS, self.unrolled_weight_count):
            return None
        if (channel_count := self.unrolled_channel_count) == 1:
            return get_balanced_length(self.unrolled_weight_count, available)
        # Each block holds all the unrolled taps of one input channel.
        tap_count = self.unrolled_weight_count // channel_count
        return tap_count if tap_count <= available else None

    @property
    def accumulation_block_length(self) -> int:
        return get_accumulation_block_length(self.stencil.contraction)

    @cached_property
    def grid(self) -> TileGrid:
        descriptor, pixels = self.descriptor, self.stencil.pixels
        height, width = pixels[-2] if descriptor.rows > 1 else UNIT_AXIS, pixels[-1]
        return TileGrid(
            height=height,
            width=width,
            plane_count=DynamicInt(self.stencil.pixel_count // (height.extent * width.extent)),
            rows=ceil_div(height.extent, descriptor.rows),
            columns=ceil_div(width.extent, descriptor.pixels),
        )

    @property
    def partition_count(self) -> int:
        """The work-groups among which the tiles of one channel block are divided."""
        resident, block_count = self.resident_group_count, self.channel_block_count
        if self.target.is_gpu:
            count = max(resident // block_count, 1)
        else:
            count = resident // math.gcd(resident, block_count)
        return min(count, ceil_div(self.grid.tile_count, self.channel_blocking.slice_count))


class ChannelReductionStencil(Stencil):
    """Presents one group's input channels as the channels of a depthwise convolution."""

    @property
    def input_channel_axis(self) -> Axis:
        return UNIT_AXIS

    @property
    def output_channel_axis(self) -> Axis:
        return UNIT_AXIS

    @property
    def channel_count(self) -> int:
        return self.contraction.k[-1].extent


class ChannelReductionTiling(ForwardTiling):
    """Over a `ChannelReductionStencil`. A work-group takes one group of the convolution."""

    @property
    def channel_block_count(self) -> int:
        return self.stencil.group_axis.extent

    @property
    def filters_per_vector(self) -> int:
        return self.stencil.contraction.n[-1].extent

    @property
    def accumulation_block_length(self) -> int:
        """Each lane is an accumulator of its own."""
        return self.descriptor.width
