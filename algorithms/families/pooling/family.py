"""Max pooling and average pooling over one to three spatial axes."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import attrs

from algorithms.families.common.streaming.axes import (
    FloatingPoint,
    count_elements,
    get_gather_fraction,
    get_memory_order,
)
from algorithms.families.common.streaming.cost import CPU_GRAIN_ELEMENTS, WARP_SIZE, StreamingWork
from algorithms.families.pooling.window import get_spatial_axes, parse_window, reduce_windows
from algorithms.geometry import Geometry
from algorithms.host_array import HostArray
from algorithms.kernel_templates.choices import Choices
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.kernel_templates.tracing import flatten
from algorithms.lazy_modules import np
from algorithms.placement import ceil_div
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import Strided

_MAX_UNROLLED_TAPS = 32
_MAX_UNBLOCKED_TAPS = 256
_MAX_STAGED_STRIDE = 16
_TILE_WIDTH = 256
_PREFETCH_ELEMENTS = 512
_INDEX_OPERATIONS = 30

type _AxisGroups = list[Sequence[int]]


@attrs.frozen
class PoolTile:
    """Vectors run along the channels, or with `stages_rows` along the last spatial axis."""

    block_size: Annotated[int, Choices(1, 256)]
    vector_width: Annotated[int, Choices(16, 8, 4, 2, 1)]
    vectors_per_item: Annotated[int, Choices(1, 2, 4)]
    stages_rows: bool


class DevicePool[T: FloatingPoint](KernelTemplate[PoolTile]):
    source_files = "pooling.cl"

    @staticmethod
    def limits(traits: PoolTile) -> Iterable[str]:
        if traits.stages_rows and (traits.block_size > 1 or traits.vector_width == 1):
            yield "stages_rows: it needs a block_size of 1 and a vector_width above 1"
        if traits.block_size == 1 and traits.vectors_per_item > 1:
            yield "vectors_per_item: expected 1 with a block_size of 1"
        if traits.block_size > 1 and traits.vector_width * traits.vectors_per_item > 8:
            yield "vector_width * vectors_per_item: expected at most 8 with a block_size above 1"

    def run(
        self,
        x: Tensor[T, Strided],
        is_max: bool,
        size: int | Sequence[int],
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        channels_last: bool = False,
        count_include_pad: bool = True,
    ) -> Tensor[T, Strided]:
        window = parse_window(x.shape, size, stride, padding, channels_last)
        axes, order = get_spatial_axes(len(x.shape), channels_last), get_memory_order(x.array)
        shape = *x.shape[: axes.start], *window.output_size, *x.shape[axes.stop :]
        y = self.empty(type(x), shape, order)
        channel_axis = len(shape) - 1 if channels_last else 1
        spatial_groups: _AxisGroups = [*[()] * (3 - len(axes)), *([axis] for axis in axes)]
        is_planar = order[-1] != channel_axis or x.shape[channel_axis] == 1
        has_channels = not self.traits.stages_rows and (
            self.traits.vector_width > 1 or not is_planar
        )
        groups: _AxisGroups = [[0] if has_channels else [0, channel_axis], *spatial_groups]
        if self.traits.stages_rows:
            unit_count, units_per_group, work = self._divide_rows(x, y, window, groups)
        else:
            groups.append([channel_axis] if has_channels else [])
            unit_count, units_per_group, work = self._divide_pixels(x, y, window, groups)
        tap_count = math.prod(window.filter)
        is_contiguous = [x.array.strides[axis] for axis in groups[-1]] == [1]
        is_blocked = not is_max and tap_count > _MAX_UNBLOCKED_TAPS
        self.launch(
            "pool_rows" if self.traits.stages_rows else "pool_pixels",
            work.group_count,
            work.block_size,
            constants={
                **_get_window_constants(window),
                "is_max": bool(is_max),
                "counts_padding": bool(count_include_pad),
                "has_channels": has_channels,
                "is_unrolled": tap_count <= _MAX_UNROLLED_TAPS,
                "block_taps": math.isqrt(tap_count) if is_blocked else 0,
                "tile_width": _TILE_WIDTH,
                "prefetch_offset": _PREFETCH_ELEMENTS if is_contiguous else 0,
            },
            seconds=work.estimate_seconds(self.target),
            x=flatten(x, *groups),
            y=flatten(y, *groups),
            unit_count=unit_count,
            units_per_group=units_per_group,
        )
        return y

    @staticmethod
    def compute_reference(
        x: HostArray,
        is_max: bool,
        size: int | Sequence[int],
        stride: int | Sequence[int] | None,
        padding: int | Sequence[int],
        channels_last: bool,
        count_include_pad: bool,
    ) -> Any:
        window = parse_window(x.shape, size, stride, padding, channels_last)
        axes = get_spatial_axes(x.ndim, channels_last)
        result = reduce_windows(x, window, axes, is_max)
        if is_max:
            return result
        if count_include_pad:
            return result / math.prod(window.filter)
        return result / reduce_windows(np.ones_like(x), window, axes, is_max)

    def _divide_pixels(
        self, x: AnyTensor, y: AnyTensor, window: Geometry, groups: _AxisGroups
    ) -> tuple[int, int, StreamingWork]:
        """The number of output pixels, how many a single work-item takes, and the work."""
        block_size, width = self.traits.block_size, self.traits.vector_width
        channel_count, tap_count = count_elements(x, groups[-1]), math.prod(window.filter)
        self.require(
            channel_count % width == 0 or (block_size == 1 and channel_count > width),
            f"vectors of {width} do not fit {channel_count} channels",
        )
        pixel_count = math.prod(count_elements(y, group) for group in groups[:-1])
        vector_count = ceil_div(channel_count, width)
        pixels = ceil_div(CPU_GRAIN_ELEMENTS, max(channel_count, 1) * tap_count)
        group_count, steps = ceil_div(pixel_count, pixels), min(pixels, pixel_count) * vector_count
        if block_size > 1:
            pixels = steps = self.traits.vectors_per_item
            group_count = ceil_div(pixel_count * vector_count, block_size * steps)
        gather_fraction = get_gather_fraction(x, groups[-1], width, self.target)
        segment = 1 if gather_fraction else min(block_size, WARP_SIZE) * width
        work = StreamingWork(
            group_count=group_count,
            block_size=block_size,
            vector_width=width,
            segment_bytes=segment * x.array.data_type.size,
            byte_count=_count_bytes(x, y),
            vector_operations=steps * (4 * tap_count + 2),
            scalar_operations=min(pixels, pixel_count) * _INDEX_OPERATIONS + steps * 3 * tap_count,
            gathered_vectors=steps * (tap_count + 1) * gather_fraction,
            dependent_loads=ceil_div(steps * tap_count, _MAX_UNROLLED_TAPS),
            live_vectors=min(tap_count, 4),
        )
        return pixel_count, pixels, work

    def _divide_rows(
        self, x: AnyTensor, y: AnyTensor, window: Geometry, groups: _AxisGroups
    ) -> tuple[int, int, StreamingWork]:
        """The number of tiles of output rows, how many a work-item takes, and the work."""
        width, stride, tap_count = self.traits.vector_width, window.stride[-1], window.filter[-1]
        in_width, out_width = window.size[-1], window.output_size[-1]
        row_taps = math.prod(window.filter[:-1])
        self.require(min(in_width, out_width) >= width, f"a row is shorter than {width} elements")
        self.require(
            stride <= _MAX_STAGED_STRIDE and row_taps * tap_count <= _MAX_UNBLOCKED_TAPS,
            f"it stages strides to {_MAX_STAGED_STRIDE} and windows to {_MAX_UNBLOCKED_TAPS} taps",
        )
        tiles_per_row = max(out_width // _TILE_WIDTH, 1)
        tile_count = tiles_per_row * math.prod(count_elements(y, group) for group in groups[:-1])
        tiles_per_group = ceil_div(CPU_GRAIN_ELEMENTS * tiles_per_row, in_width * row_taps)
        rows = min(tiles_per_group, tile_count) / tiles_per_row
        loads, stores = (
            rows * row_taps * ceil_div(in_width, width),
            rows * ceil_div(out_width, width),
        )
        gather_fraction = get_gather_fraction(x, groups[-1], width, self.target)
        work = StreamingWork(
            group_count=ceil_div(tile_count, tiles_per_group),
            block_size=1,
            vector_width=width,
            segment_bytes=width * x.array.data_type.size,
            byte_count=_count_bytes(x, y),
            vector_operations=4 * loads + stores * (6 * tap_count + 2),
            scalar_operations=rows * 3 * _INDEX_OPERATIONS + 6 * (loads + stores),
            gathered_vectors=(loads + stores) * gather_fraction + stores * tap_count * (stride > 2),
            dependent_loads=loads,
        )
        return tile_count, tiles_per_group, work


def _count_bytes(x: AnyTensor, y: AnyTensor) -> int:
    return (math.prod(x.shape) + math.prod(y.shape)) * x.array.data_type.size


def _get_window_constants(window: Geometry) -> dict[str, int]:
    constants = {"spatial_rank": len(window.size)}
    for name, values, default in (
        ("size", window.filter, 1),
        ("stride", window.stride, 1),
        ("padding", [left for left, _ in window.padding], 0),
    ):
        padded = (default, default, *values)[-3:]
        constants |= {f"{name}_{axis}": value for axis, value in zip("dhw", padded, strict=True)}
    return constants
