"""A convolution's contraction, interpreted as a stencil: a filter applied at every pixel."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property

from algorithms.contraction import Axis, AxisKind, Contraction, View
from algorithms.families.common.conv_axes import ConvAxes
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from algorithms.scheduling import split_k

type Phase = tuple[int, ...]
"""A stride phase of backward data: the input position modulo the stride, for each spatial axis."""

_MAX_UNROLLED_FMAS = 2048
_MAX_ACCUMULATION_BLOCK_LENGTH = 128


class Stencil(ConvAxes):
    """The channels, taps and stride phases of a convolution.

    Input and output channels are those of the stencil, so backward data exchanges the problem's.
    """

    @property
    def group_axis(self) -> Axis:
        return self.contraction.g[0]

    @property
    def batch_axis(self) -> Axis:
        return self.contraction.get_axes(self.pixel_dimension)[0]

    @property
    def input_channel_axis(self) -> Axis:
        return self.contraction.get_axes(self.tap_dimension)[-1]

    @property
    def output_channel_axis(self) -> Axis:
        """It ends whichever of m and n holds neither the pixels nor the taps."""
        return (self.contraction.n if self.pixel_dimension == "m" else self.contraction.m)[-1]

    @property
    def input_channels_per_group(self) -> int:
        return self.input_channel_axis.extent

    @property
    def output_channels_per_group(self) -> int:
        return self.output_channel_axis.extent

    @property
    def channel_count(self) -> int:
        """The output channels of all groups."""
        return self.group_axis.extent * self.output_channels_per_group

    @property
    def input_channel_count(self) -> int:
        return self.group_axis.extent * self.input_channels_per_group

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """For each spatial axis, the stride ÷ the dilation, rounded up."""
        get_step = self.image.address.get_step
        return tuple(
            int(ceil_div(abs(get_step(pixel)), abs(get_step(tap)) or 1)) or 1
            for pixel, tap in zip(self.pixels, self.taps, strict=True)
        )

    @property
    def pixel_count(self) -> int:
        """The output pixels of the whole batch."""
        return self.contraction.extent(self.pixel_dimension)

    @property
    def tap_count(self) -> int:
        return math.prod(tap.extent for tap in self.taps)

    @property
    def phase_count(self) -> int:
        return math.prod(axis.extent for axis in self._phase_axes)

    @cached_property
    def phases(self) -> list[Phase]:
        """The stride phases in the contraction. Without phase axes, there is one of all zeros."""
        extents = [axis.extent for axis in self._phase_axes] or [1] * len(self.taps)
        return list(itertools.product(*map(range, extents)))

    def get_phase_taps(self, axis: int, tap_count: int, phase: Phase) -> range:
        """Returns which of the first `tap_count` taps along `axis` have a weight in `phase`."""
        tap = self.taps[axis]
        window = next((w for w in self.contraction.b.windows if tap.name in w.steps), None)
        if not self._phase_axes or window is None:
            return range(tap_count)
        # Tap t reads the filter at `first - t * stride`, which must lie in [0, window.limit).
        first, stride = window.start + phase[axis], -window.get_step(tap)
        begin = ceil_div(first - window.limit + 1, stride)
        return range(max(begin, 0), min(first // stride + 1, tap_count))

    def get_channel_stride(self, view: View, channel: Axis) -> int | None:
        """Returns the stride between channels, or None if it changes at a group's boundary."""
        stride, group_stride = map(view.address.get_step, (channel, self.group_axis))
        is_grouped = self.group_axis.extent > 1
        if channel.extent == 1:
            return group_stride if is_grouped else 1
        return None if is_grouped and group_stride != stride * channel.extent else stride

    def get_pixel_alignment(self, view: View, channel: Axis) -> int:
        """Returns the alignment of every pixel's first channel, in elements."""
        excluded = channel.name, self.group_axis.name
        steps = (step for name, step in view.address.steps.items() if name not in excluded)
        return math.gcd(view.alignment // view.data_type.size, view.address.start, *steps)

    def count_registers(self, width: int, target: Target) -> int:
        """Returns the number of CPU registers that a vector of `width` accumulators occupies."""
        return ceil_div(width * self.contraction.accumulation.size, target.vector_bytes)

    @cached_property
    def _phase_axes(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.contraction.n if axis.kind is AxisKind.PHASE)


def check_unrolled_fmas(count: int) -> Iterator[str]:
    """Bounds the multiply-adds in the unrolled body of a kernel's loop, and so its build time."""
    if count > _MAX_UNROLLED_FMAS:
        yield f"a tile unrolls {count:,} multiply-adds, and the limit is {_MAX_UNROLLED_FMAS:,}"


def get_accumulation_block_length(contraction: Contraction) -> int:
    """Returns the block length for blocked summation over the taps, or 1 if none is needed."""
    return min(split_k.get_block_length(contraction), _MAX_ACCUMULATION_BLOCK_LENGTH)


def get_balanced_length(count: int, max_length: int) -> int:
    """Returns the smallest length that cuts `count` items into as few blocks as `max_length`."""
    return ceil_div(count, ceil_div(count, max_length))
