"""A depthwise convolution, divided into strips that run along the first spatial axis.

A work-item traverses a strip in steps. Each step loads the input positions that the previous steps
have not, and completes the tile of outputs that it began `lag` steps earlier. The images of a batch
are consecutive in a strip, so the padding after one image is also the padding before the next.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import attrs

from algorithms.contraction import DIMENSIONS, Affine, Contraction, View, Window
from algorithms.families.common.stencil import Stencil
from algorithms.placement import MAX_ALIGNMENT, ceil_div


@attrs.frozen
class Load:
    """One load of a step, at `offsets` from the step's origin along the spatial axes.

    In no strip does it fall outside the windows whose indices are in `interior_windows`.
    """

    offsets: tuple[int, ...]
    interior_windows: tuple[int, ...]


@attrs.frozen(kw_only=True)
class OperandStream:
    """What each step loads from the operand `name`. `strides` are the convolution's, or ones."""

    name: str
    view: View
    strides: tuple[int, ...]
    pixels_per_load: int
    loads: tuple[Load, ...]


@attrs.frozen
class Fma:
    """The multiply-add that joins element `element` of an image load, a weight and a live output.

    Weights are numbered by (phase, tap), and live outputs by (step, phase, pixel).
    """

    element: int
    weight: int
    output: int


@attrs.frozen(slots=False)
class Strips(Stencil, ABC):
    """`tile` has an extent for each spatial axis.

    If `is_channels_first`, vector accesses run along the last spatial axis, not along the channels.
    """

    tile: tuple[int, ...]
    is_channels_first: bool

    @abstractmethod
    def guard_edges(self) -> Contraction:
        """Returns the contraction with a window wherever a tile may extend past the output."""

    @property
    @abstractmethod
    def streams(self) -> tuple[OperandStream, ...]:
        """The operands that the steps load, beginning with the image."""

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return tuple(w.get_step(p) for w, p in zip(self.image.windows, self.pixels, strict=True))

    @cached_property
    def lag(self) -> int:
        """The steps from a tile's first input to its last."""
        return ceil_div(self._halo // self.strides[0], self.tile[0])

    @cached_property
    def steps_per_image(self) -> int:
        window, output_extent, stride = (
            self.image.windows[0],
            self.pixels[0].extent,
            self.strides[0],
        )
        input_end = window.start + (output_extent - 1) * stride + self._halo + 1
        loaded_extent = min(input_end, window.limit) - window.start
        extent = max(output_extent * stride, loaded_extent, input_end)
        return ceil_div(extent, self.tile[0] * stride)

    @property
    def step_count(self) -> int:
        """Of one strip, through the whole batch."""
        return self.batch_axis.extent * self.steps_per_image

    @property
    def grid(self) -> list[int]:
        """The number of strips along each spatial axis but the first."""
        return [ceil_div(p.extent, t) for p, t in zip(self.pixels, self.tile, strict=True)][1:]

    @property
    def strip_count(self) -> int:
        return math.prod(self.grid)

    @property
    def tile_pixel_count(self) -> int:
        return math.prod(self.tile)

    @property
    def outputs_per_step(self) -> int:
        return self.phase_count * self.tile_pixel_count

    @property
    def live_output_count(self) -> int:
        return (self.lag + 1) * self.outputs_per_step

    @property
    def weight_count(self) -> int:
        """The filter's size: the taps that have a weight, summed over the stride phases."""
        return sum(math.prod(map(len, ranges)) for ranges in self._phase_taps)

    def enumerate_fmas(self, load: Load) -> Iterator[Fma]:
        """Yields the multiply-adds that use one of the image's loads."""
        *outer_offsets, first_offset = load.offsets
        filter_shape = [tap.extent for tap in self.taps]
        for element in range(self.streams[0].pixels_per_load):
            offsets = enumerate((*outer_offsets, first_offset + element))
            for pairs in itertools.product(*(self._uses[axis].get(i, ()) for axis, i in offsets)):
                (row, *columns), taps = zip(*pairs, strict=True)
                step, row = divmod(row, self.tile[0])
                first_output = (step + self.lag) * self.outputs_per_step
                first_output += _flatten_index((row, *columns), self.tile)
                for phase, ranges in enumerate(self._phase_taps):
                    if all(tap in valid for tap, valid in zip(taps, ranges, strict=True)):
                        weight = phase * self.tap_count + _flatten_index(taps, filter_shape)
                        yield Fma(element, weight, first_output + phase * self.tile_pixel_count)

    def get_pixels_per_access(self, view: View, stride: int = 1) -> int:
        """Returns how many adjacent pixels one aligned access of a tile can cover in `view`."""
        pixel = self.pixels[-1]
        if not self.is_channels_first or view.address.get_step(pixel) != stride:
            return 1
        window = next((w for w in view.windows if pixel.name in w.steps), None)
        axes = (axis for dimension in DIMENSIONS for axis in self.contraction.get_axes(dimension))
        others = [axis for axis in axes if axis.extent > 1 and axis not in (pixel, self.taps[-1])]
        return math.gcd(
            min(view.alignment, MAX_ALIGNMENT) // view.data_type.size,
            self.tile[-1] * stride,
            window.limit if window else 0,
            view.address.start - (window.start if window else 0),
            *map(view.address.get_step, others),
        )

    @property
    def _halo(self) -> int:
        """The effective filter size along the first spatial axis, minus one."""
        return (self.taps[0].extent - 1) * self.image.windows[0].get_step(self.taps[0])

    @cached_property
    def _phase_taps(self) -> list[list[range]]:
        """For each stride phase and spatial axis, the taps that have a weight."""
        return [
            [self.get_phase_taps(axis, tap.extent, phase) for axis, tap in enumerate(self.taps)]
            for phase in self.phases
        ]

    @cached_property
    def _uses(self) -> list[dict[int, list[tuple[int, int]]]]:
        return [self._find_axis_uses(axis) for axis in range(len(self.tile))]

    def _find_axis_uses(self, axis: int) -> dict[int, list[tuple[int, int]]]:
        """Maps each offset that a step loads along `axis` to the (pixel, tap) pairs that use it.

        Along the first axis, negative pixels belong to the tiles of earlier steps.
        """
        extent, stride = self.tile[axis], self.strides[axis]
        dilation = self.image.windows[axis].get_step(self.taps[axis])
        pixels = range(-self.lag * extent if axis == 0 else 0, extent)
        uses = defaultdict[int, list[tuple[int, int]]](list)
        for pixel, tap in itertools.product(pixels, range(self.taps[axis].extent)):
            offset = pixel * stride + tap * dilation
            if axis > 0 or 0 <= offset < extent * stride:
                uses[offset].append((pixel, tap))
        return uses

    def _add_edge_windows(self, view: View) -> View:
        windows = tuple(
            Window(0, {pixel.name: 1}, pixel.extent)
            for axis, pixel in enumerate(self.pixels)
            if axis == 0 or pixel.extent % self.tile[axis]
        )
        return attrs.evolve(view, windows=view.windows + windows)

    def _make_image_stream(self, name: str) -> OperandStream:
        offsets = [sorted(uses) for uses in self._uses]
        first_column = self.image.windows[-1].start
        return self._make_stream(name, self.image, self.strides, offsets, first_column)

    def _make_stream(
        self,
        name: str,
        view: View,
        strides: tuple[int, ...],
        offsets: Sequence[Sequence[int]],
        first_column: int = 0,
    ) -> OperandStream:
        """Covers `offsets` with aligned loads. Offset 0 of the last axis is at `first_column`."""
        load_width = self.get_pixels_per_access(view, strides[-1])
        columns = sorted({i - (first_column + i) % load_width for i in offsets[-1]})
        interiors = {}
        for index, window in enumerate(view.windows):
            axis = next(i for i, pixel in enumerate(self.pixels) if pixel.name in window.steps)
            if axis > 0:
                last_origin = (self.grid[axis - 1] - 1) * self.tile[axis] * strides[axis]
                end = window.limit - last_origin - window.start
                interiors[index] = axis, range(-window.start, end)
        loads = (
            Load(point, tuple(i for i, (axis, span) in interiors.items() if point[axis] in span))
            for point in itertools.product(*offsets[:-1], columns)
        )
        return OperandStream(
            name=name, view=view, strides=strides, pixels_per_load=load_width, loads=tuple(loads)
        )


class ForwardStrips(Strips):
    """For the forward direction and backward data. The live outputs are accumulators."""

    def guard_edges(self) -> Contraction:
        output = self._add_edge_windows(self.contraction.e)
        if self.is_channels_first:
            # The step of an axis of extent 1 is never taken, but would lower the known alignment.
            unit_axes = {axis.name for axis in self.contraction.n if axis.extent == 1}
            steps = {k: step for k, step in output.address.steps.items() if k not in unit_axes}
            output = attrs.evolve(output, address=Affine(output.address.start, steps))
        return attrs.evolve(self.contraction, e=output)

    @cached_property
    def streams(self) -> tuple[OperandStream, ...]:
        return (self._make_image_stream("a"),)

    @property
    def pixels_per_store(self) -> int:
        return self.get_pixels_per_access(self.contraction.e)


class WeightGradientStrips(Strips):
    """For backward weight. The live outputs are the output's gradient, which the steps load."""

    def guard_edges(self) -> Contraction:
        return attrs.evolve(self.contraction, a=self._add_edge_windows(self.contraction.a))

    @cached_property
    def streams(self) -> tuple[OperandStream, ...]:
        offsets, strides = [range(extent) for extent in self.tile], (1,) * len(self.tile)
        gradient = self._make_stream("a", self.contraction.a, strides, offsets)
        return self._make_image_stream("b"), gradient


def _flatten_index(indices: Sequence[int], extents: Sequence[int]) -> int:
    """Returns the row-major index."""
    flat = 0
    for index, extent in zip(indices, extents, strict=True):
        flat = flat * extent + index
    return flat
