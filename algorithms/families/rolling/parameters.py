"""The parameter objects of the rolling family's templates."""

import itertools
from typing import Any

import attrs

from algorithms.contraction import DynamicInt
from algorithms.families.common.async_copy import AsyncCopy
from algorithms.families.common.channel_blocking import ChannelBlocking
from algorithms.families.rolling.strips import (
    Fma,
    ForwardStrips,
    Load,
    OperandStream,
    Strips,
    WeightGradientStrips,
)
from algorithms.families.rolling.tiling import RollingTiling
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from concepts import BF16, FP32, DataType

_UINT4_BYTES = 16


@attrs.frozen
class Pitch:
    """The change in `field` of a position, for each element along the spatial axis `axis`."""

    field: str
    axis: int
    value: int


@attrs.frozen(kw_only=True)
class StreamLoader:
    """How a kernel loads the operand `name`, in vectors of `width` elements.

    If `word_count` is not zero, a vector of bf16 is kept as that many 32-bit words until its use.
    """

    name: str
    data_type: type[DataType]
    width: int
    pixels_per_load: int
    word_count: int
    loads: tuple[Load, ...]
    load_count: int
    pitches: tuple[Pitch, ...]
    async_copy: AsyncCopy


@attrs.frozen(kw_only=True)
class RollingParameters:
    """What `strips.cl` needs. `ptx` and `resident` are for `kernel.cl`.

    `fmas` has an entry for each load of the image, which is the first of `loaders`.
    """

    strip_count: int  # a run-time size
    partition_count: int  # a run-time size
    strips: Strips
    blocking: ChannelBlocking
    loaders: tuple[StreamLoader, ...]
    fmas: tuple[tuple[Fma, ...], ...]
    stages: int
    is_pipelined: bool
    prefetch_distance: int  # in steps
    local_uint4_count: int
    ptx: bool
    resident: int


@attrs.frozen(kw_only=True)
class Store:
    """Writes the live `outputs` of stride phase `phase`, at `offsets` within the tile."""

    phase: int
    offsets: tuple[int, ...]
    outputs: range


@attrs.frozen(kw_only=True)
class ForwardParameters(RollingParameters):
    stores: tuple[Store, ...]
    store_width: int
    store_dimension: str


@attrs.frozen(kw_only=True)
class WeightGradientParameters(RollingParameters):
    """`gradient_lanes` has the (load, lane) of each pixel of a tile in the gradient's loads.

    The accumulators are reduced across the slices for one of `reduction_chunks` at a time, each of
    which is a (first tap, tap count) pair.
    """

    gradient_lanes: tuple[tuple[int, int], ...]
    taps_per_reduction: int
    reduction_chunks: tuple[tuple[int, int], ...]


def make_forward_parameters(
    tiling: RollingTiling[ForwardStrips], group_count: int, local_bytes: int, target: Target
) -> ForwardParameters:
    strips, pixel_count = tiling.strips, tiling.strips.pixels_per_store
    *outer_extents, last_extent = strips.tile
    offsets = itertools.product(*map(range, outer_extents), range(0, last_extent, pixel_count))
    stores = (
        Store(phase=phase, offsets=point, outputs=range(i * pixel_count, (i + 1) * pixel_count))
        for i, (phase, point) in enumerate(itertools.product(range(strips.phase_count), offsets))
    )
    shared = _make_shared_parameters(tiling, group_count, local_bytes, target)
    return ForwardParameters(
        **attrs.asdict(shared, recurse=False),
        stores=tuple(stores),
        store_width=pixel_count * tiling.descriptor.width,
        store_dimension="m" if pixel_count > 1 else "g",
    )


def make_weight_gradient_parameters(
    tiling: RollingTiling[WeightGradientStrips], group_count: int, local_bytes: int, target: Target
) -> WeightGradientParameters:
    strips, chunk_length = tiling.strips, tiling.taps_per_reduction
    load_width = strips.streams[-1].pixels_per_load
    shared = _make_shared_parameters(tiling, group_count, local_bytes, target)
    return WeightGradientParameters(
        **attrs.asdict(shared, recurse=False),
        gradient_lanes=tuple(divmod(i, load_width) for i in range(strips.tile_pixel_count)),
        taps_per_reduction=chunk_length,
        reduction_chunks=tuple(
            (first, min(chunk_length, strips.tap_count - first))
            for first in range(0, strips.tap_count, chunk_length)
        ),
    )


def _make_shared_parameters(
    tiling: RollingTiling[Any], group_count: int, local_bytes: int, target: Target
) -> RollingParameters:
    strips: Strips = tiling.strips
    stages = tiling.descriptor.stages
    return RollingParameters(
        strip_count=DynamicInt(strips.strip_count),
        partition_count=DynamicInt(tiling.count_partitions(group_count)),
        strips=strips,
        blocking=tiling.channel_blocking,
        loaders=tuple(_make_loader(tiling, stream) for stream in strips.streams),
        fmas=tuple(tuple(strips.enumerate_fmas(load)) for load in strips.streams[0].loads),
        stages=stages,
        is_pipelined=stages > 1,
        prefetch_distance=max(stages - 1, 1),
        local_uint4_count=ceil_div(local_bytes, _UINT4_BYTES),
        ptx=target.sm >= 80,
        resident=tiling.descriptor.groups_per_unit,
    )


def _make_loader(tiling: RollingTiling[Any], stream: OperandStream) -> StreamLoader:
    strips: Strips = tiling.strips
    view, width = stream.view, tiling.descriptor.width * stream.pixels_per_load
    is_bf16 = view.data_type is BF16 and strips.contraction.accumulation is FP32
    fields = {"at": view.address} | {f"w{i}": window for i, window in enumerate(view.windows)}
    return StreamLoader(
        name=stream.name,
        data_type=view.data_type,
        width=width,
        pixels_per_load=stream.pixels_per_load,
        word_count=width // 2 if is_bf16 and tiling.descriptor.stages == 1 else 0,
        loads=stream.loads,
        load_count=len(stream.loads),
        pitches=tuple(
            Pitch(field, axis, form.get_step(pixel) // stream.strides[axis])
            for field, form in fields.items()
            for axis, pixel in enumerate(strips.pixels)
            if form.get_step(pixel)
        ),
        async_copy=AsyncCopy(strips.contraction, stream.name, "g", width),
    )
