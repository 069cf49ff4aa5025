"""How a rolling kernel assigns strips to work-items, and the resources that it needs."""

from functools import cached_property

import attrs

from algorithms.families.common.channel_blocking import ChannelBlocking
from algorithms.families.rolling.descriptor import Rolling
from algorithms.families.rolling.strips import OperandStream, Strips
from algorithms.opencl.target import Target
from algorithms.placement import MAX_ALIGNMENT, ceil_div

MAX_LIVE_VALUES = 256
"""The most weights and outputs that one work-item keeps in registers."""

_REGISTER_BYTES = 4
_RESERVED_REGISTERS = 32  # for addresses and loop counters
_MIN_REDUCTION_BYTES = 30 * 1024


@attrs.frozen(slots=False)
class RollingTiling[S: Strips]:
    """Each strip is cut into *partitions*, and each slice of a work-group takes one of them.

    `live_value_count` is cheap. What depends on the loads takes time in proportion to it, so
    callers compare it with `MAX_LIVE_VALUES` first.
    """

    descriptor: Rolling
    strips: S

    @cached_property
    def channel_blocking(self) -> ChannelBlocking:
        return ChannelBlocking(
            stencil=self.strips,
            width=self.descriptor.width,
            vectors=self.descriptor.vectors,
            slice_count=self.slice_count,
            block_size=self.descriptor.block_size,
        )

    @property
    def slice_count(self) -> int:
        return self.descriptor.block_size // self.descriptor.vectors

    @property
    def live_value_count(self) -> int:
        strips = self.strips
        weight_count = strips.tap_count * strips.phase_count
        return self.descriptor.width * (weight_count + strips.live_output_count)

    @property
    def fma_count(self) -> int:
        """The scalar multiply-adds of one step."""
        return self.descriptor.width * self.strips.tile_pixel_count * self.strips.weight_count

    @property
    def register_count(self) -> int:
        """An estimate for one work-item. Without stages, it prefetches one step into registers."""
        vector_count = self.strips.weight_count + self.strips.live_output_count
        size = vector_count * self.channel_blocking.vector_bytes
        size += self.step_bytes if self.descriptor.stages == 1 else 0
        return size // _REGISTER_BYTES + _RESERVED_REGISTERS

    @property
    def step_bytes(self) -> int:
        """What a work-item loads in one step, with each load padded to a register."""
        return sum(
            len(stream.loads) * max(self._get_load_bytes(stream), _REGISTER_BYTES)
            for stream in self.strips.streams
        )

    @property
    def pipeline_bytes(self) -> int:
        """The local memory of the ring buffers, with the padding that aligns them."""
        if self.descriptor.stages == 1:
            return 0
        padding = MAX_ALIGNMENT * (len(self.strips.streams) - 1)
        return self.descriptor.stages * self.step_bytes * self.descriptor.block_size + padding

    @property
    def reduction_bytes_per_tap(self) -> int:
        """The local memory in which backward weight reduces one tap across the slices."""
        return self.descriptor.block_size * self.channel_blocking.vector_bytes

    @property
    def taps_per_reduction(self) -> int:
        available = max(_MIN_REDUCTION_BYTES, self.pipeline_bytes)
        return min(max(available // self.reduction_bytes_per_tap, 1), self.strips.tap_count)

    def supports_async_copies(self, target: Target) -> bool:
        sizes = map(self._get_load_bytes, self.strips.streams)
        return target.sm >= 80 and all(size in (4, 8, 16) for size in sizes)

    def count_groups(self, target: Target) -> int:
        """Returns the work-groups for each channel block that fill the device."""
        resident_count = target.compute_units * self.descriptor.groups_per_unit
        partition_count = self.count_partitions(resident_count // self.channel_blocking.block_count)
        partition_count = min(partition_count, self.strips.step_count)
        return ceil_div(partition_count * self.strips.strip_count, self.slice_count)

    def count_partitions(self, group_count: int) -> int:
        """Returns the partitions of each strip that `group_count` work-groups have slices for."""
        return max(group_count * self.slice_count // self.strips.strip_count, 1)

    def _get_load_bytes(self, stream: OperandStream) -> int:
        return self.descriptor.width * stream.pixels_per_load * stream.view.data_type.size
