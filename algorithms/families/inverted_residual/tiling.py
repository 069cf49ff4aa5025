"""Dividing an inverted-residual block's images into tiles, and its hidden channels into parts."""

import bisect
import functools
from collections.abc import Iterator

import attrs

from algorithms.families.common.depth_first.blocking import (
    MAX_MICROKERNEL_ROWS,
    Blocking,
    Channels,
    get_row_stride,
)
from algorithms.families.common.depth_first.cost import COEFFICIENTS, Partition
from algorithms.geometry import Geometry
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div

DEPTHWISE_PIXELS = 8
MAX_TILE_HEIGHT = 128
_MAX_INPUT_WIDTH = 128
"""A wider ring buffer would not fit the L1 cache."""
MAX_STEP_PIXELS = 200
_STEP_PIXELS = 112
_MAX_STEP_ROWS = 16
_MIN_TILE_SIZE = 7
_CACHE_SHARE = 0.6
_RING_BYTES = 96 * 1024


@attrs.frozen(kw_only=True)
class Window:
    """The depthwise filter's size and stride, as (vertical, horizontal)."""

    size: tuple[int, ...]
    stride: tuple[int, ...]

    @property
    def max_tile_width(self) -> int:
        return _MAX_INPUT_WIDTH // self.stride[1]

    def get_input_extent(self, axis: int, output_extent: int) -> int:
        return (output_extent - 1) * self.stride[axis] + max(self.size[axis], self.stride[axis])

    def count_inputs(self, height: int, width: int) -> int:
        return self.get_input_extent(0, height) * self.get_input_extent(1, width)

    def count_ring_pixels(self, step_rows: int, width: int) -> int:
        """With the row of zeros."""
        return self.count_inputs(step_rows, width) + self.get_input_extent(1, width)


@attrs.frozen(kw_only=True)
class Tiling:
    """A tile has `height` × `width` output pixels."""

    height: int
    width: int
    partition: Partition

    @property
    def step_rows(self) -> int:
        max_rows = _get_max_step_rows(self.width)
        if self.height <= max_rows:
            return self.height
        rows = min(ceil_div(_STEP_PIXELS, self.width), max_rows)
        return ceil_div(self.height, ceil_div(self.height, rows))

    def get_chunk_panels(self, blocking: Blocking, window: Window) -> int:
        """With several steps, each panel of a chunk needs a ring buffer of its own."""
        if self.step_rows == self.height:
            return blocking.chunk_panels
        pixel_bytes = blocking.expansion_vectors * blocking.target.vector_bytes
        ring_bytes = window.count_ring_pixels(self.step_rows, self.width) * pixel_bytes
        return min(max(_RING_BYTES // ring_bytes, 1), blocking.chunk_panels)


def get_buffer_sizes(blocking: Blocking, window: Window) -> dict[str, int]:
    """The sizes of the kernel's private arrays, which hold any tiling that is chosen."""
    channels, target = blocking.channels, blocking.target
    capacity = _get_tile_capacity(channels, window, target)
    input_stride = get_row_stride(channels.input, target)
    ring_vectors = max(
        _get_max_ring_pixels(window) * blocking.expansion_vectors,
        _RING_BYTES // target.vector_bytes,
    )
    overrun_vectors = DEPTHWISE_PIXELS * window.stride[1] * blocking.expansion_vectors
    return {
        "tile_vectors": capacity + MAX_MICROKERNEL_ROWS * input_stride,
        "ring_vectors": ring_vectors + overrun_vectors,
        "max_tile_inputs": capacity // input_stride if input_stride else 1,
        "max_tile_height": MAX_TILE_HEIGHT,
        "max_step_pixels": MAX_STEP_PIXELS,
    }


def choose_tiling(batch: int, geometry: Geometry, channels: Channels, target: Target) -> Tiling:
    """The tiling with the lowest estimate. It is the same for every instance."""
    return _choose_tiling(batch, geometry, channels, target, COEFFICIENTS.values)


@functools.lru_cache(maxsize=256)
def _choose_tiling(
    batch: int, geometry: Geometry, channels: Channels, target: Target, _cache_key: object
) -> Tiling:
    tilings = _enumerate_tilings(batch, geometry, channels, target)
    return min(tilings, key=lambda each: each.partition.estimate_seconds(channels, target))


def _enumerate_tilings(
    batch: int, geometry: Geometry, channels: Channels, target: Target
) -> Iterator[Tiling]:
    window = Window(size=geometry.filter, stride=geometry.stride)
    capacity, (out_height, out_width) = (
        _get_tile_capacity(channels, window, target),
        geometry.output_size,
    )
    max_widths = *(window.max_tile_width // divisor for divisor in (1, 2, 4, 8)), _MIN_TILE_SIZE
    for width in dict.fromkeys(_balance_extent(out_width, each) for each in max_widths):
        count_vectors = functools.partial(_count_vectors, channels, window, target, width)
        heights = range(1, min(out_height, MAX_TILE_HEIGHT) + 1)
        if not (max_height := bisect.bisect(heights, capacity, key=count_vectors)):
            continue
        min_count = ceil_div(out_height, max_height)
        counts = range(min_count, min_count + target.compute_units)
        for height in dict.fromkeys(ceil_div(out_height, count) for count in counts):
            rows, columns = (
                _count_mean_inputs(geometry, *each) for each in enumerate((height, width))
            )
            for part_count in channels.enumerate_part_counts(target):
                partition = Partition(
                    tile_count=batch * ceil_div(out_height, height) * ceil_div(out_width, width),
                    part_count=part_count,
                    input_rows=rows * columns,
                    output_rows=height * width,
                )
                yield Tiling(height=height, width=width, partition=partition)


def _balance_extent(extent: int, max_extent: int) -> int:
    """The smallest tile extent that needs no more tiles than `max_extent` does."""
    return ceil_div(extent, ceil_div(extent, max_extent))


def _count_mean_inputs(geometry: Geometry, axis: int, extent: int) -> float:
    """The inputs of a tile along one axis: its share of the image, and the halo at each cut."""
    output_size = geometry.output_size[axis]
    tile_count = ceil_div(output_size, extent)
    halo = max(geometry.filter[axis] - geometry.stride[axis], 0) * (tile_count - 1) / tile_count
    return geometry.size[axis] * extent / output_size + halo


def _count_vectors(
    channels: Channels, window: Window, target: Target, width: int, height: int
) -> int:
    """The private memory of a tile's inputs and accumulators."""
    inputs = window.count_inputs(height, width) * get_row_stride(channels.input, target)
    return inputs + height * width * get_row_stride(channels.output, target)


def _get_tile_capacity(channels: Channels, window: Window, target: Target) -> int:
    smallest = _count_vectors(channels, window, target, _MIN_TILE_SIZE, _MIN_TILE_SIZE)
    return max(int(_CACHE_SHARE * target.cache_bytes) // target.vector_bytes, smallest)


def _get_max_step_rows(width: int) -> int:
    return min(MAX_STEP_PIXELS // width, _MAX_STEP_ROWS)


@functools.cache
def _get_max_ring_pixels(window: Window) -> int:
    widths = range(1, window.max_tile_width + 1)
    return max(window.count_ring_pixels(_get_max_step_rows(width), width) for width in widths)
