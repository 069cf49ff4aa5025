"""The parameter objects of the direct family's templates."""

import attrs

from algorithms.contraction import Axis
from algorithms.families.common.channel_blocking import ChannelBlocking
from algorithms.families.common.stencil import Phase, Stencil
from algorithms.families.direct.footprint import (
    Footprint,
    find_window,
    make_footprint,
    may_have_padding_only_pixels,
)
from algorithms.families.direct.gradient_tiling import WeightGradientTiling
from algorithms.families.direct.prefetching import (
    RowPrefetch,
    make_image_prefetches,
    make_output_prefetches,
)
from algorithms.families.direct.tiling import (
    MAX_HOISTED_WEIGHTS,
    DirectTiling,
    ForwardTiling,
    TileGrid,
)
from concepts import PassThrough

_MAX_UNROLLED_OUTER_TAPS = 3


@attrs.frozen(kw_only=True)
class ImageLoader:
    """How a kernel reads one pixel of the image, which is the operand `name`.

    It loads `width` channels at each of `offsets`. For each input channel of a group, `shuffles`
    lists the (load, lane) that every lane of the input vector comes from.
    """

    name: str
    width: int
    offsets: range
    shuffles: tuple[tuple[tuple[int, int], ...], ...]
    has_rows: bool
    column_window: int | None
    selects_raw_bits: bool  # Padding is selected before the conversion to the accumulation type.


@attrs.frozen(kw_only=True)
class DirectParameters:
    """What `sliding_window.cl` needs. `ptx` and `resident` are for `kernel.cl`."""

    stencil: Stencil
    blocking: ChannelBlocking
    image: ImageLoader
    tile_pixels: int
    outer_tap_count: int
    outer_unroll_count: int
    unrolled_channel_count: int
    channel_step_count: int
    image_prefetches: tuple[RowPrefetch, ...]
    output_prefetches: tuple[RowPrefetch, ...]
    restores_padding: bool  # Padding is skipped, and a non-finite factor must still give NaN.
    ptx: bool
    resident: int


@attrs.frozen(kw_only=True)
class RegisterBlock:
    weights: tuple[int, ...]
    footprint: Footprint


@attrs.frozen(kw_only=True)
class PhaseFilter:
    """The unrolled filter of one stride phase, in register blocks.

    A phase that has no taps has no register blocks.
    """

    index: int
    register_blocks: tuple[RegisterBlock, ...] = ()
    first_weight: int = 0
    reloads_weights: bool = False


@attrs.frozen(kw_only=True)
class ForwardParameters(DirectParameters):
    """The accumulators are flushed every `block_length` products at most.

    That is every `flush_period` outer taps, or every `channel_flush_period` steps within one.
    """

    grid: TileGrid
    tile_rows: int
    phases: tuple[PhaseFilter, ...]
    has_register_blocks: bool
    preloads_weights: bool
    block_length: int
    flush_period: int
    channel_flush_period: int
    store_dimension: str
    has_aligned_stores: bool


@attrs.frozen(kw_only=True)
class RowSegment:
    """Each output row has `count` consecutive tiles of `pixels` pixels, at its start or its end."""

    name: str
    pixels: int
    count: int
    is_remainder: bool
    register_blocks: tuple[RegisterBlock, ...]


@attrs.frozen(kw_only=True)
class WeightGradientParameters(DirectParameters):
    """The axis `rows` runs over the output rows of the whole batch."""

    segments: tuple[RowSegment, ...]
    rows: Axis
    has_aligned_gradients: bool
    reloads_gradients: bool
    gradient_width: int  # A width of 1 is broadcast.
    filters_per_vector: int
    has_padding_only_pixels: bool


def make_forward_parameters(tiling: ForwardTiling, block_length: int) -> ForwardParameters:
    descriptor, stencil = tiling.descriptor, tiling.stencil
    channel_flush_period = max(block_length // tiling.unrolled_weight_count, 1)
    is_divisible = stencil.channel_count % descriptor.width == 0
    return ForwardParameters(
        **attrs.asdict(_make_shared_parameters(tiling, "a"), recurse=False),
        grid=tiling.grid,
        tile_rows=descriptor.rows,
        phases=tuple(_make_phase_filter(tiling, *entry) for entry in enumerate(stencil.phases)),
        has_register_blocks=tiling.register_block_count > 1,
        preloads_weights=tiling.register_block_length is not None,
        block_length=block_length,
        flush_period=max(channel_flush_period // tiling.channel_step_count, 1),
        channel_flush_period=channel_flush_period,
        store_dimension="n" if stencil.output_channels_per_group > 1 else "g",
        has_aligned_stores=is_divisible and not tiling.is_single_work_item,
    )


def make_weight_gradient_parameters(tiling: WeightGradientTiling) -> WeightGradientParameters:
    descriptor, stencil = tiling.descriptor, tiling.stencil

    def make_segment(name: str, pixels: int, count: int, is_remainder: bool) -> RowSegment:
        return RowSegment(
            name=name,
            pixels=pixels,
            count=count,
            is_remainder=is_remainder,
            register_blocks=_make_register_blocks(tiling, pixels, stencil.phases[0]),
        )

    width = stencil.pixels[-1].extent
    alignment = stencil.get_pixel_alignment(stencil.contraction.a, stencil.output_channel_axis)
    return WeightGradientParameters(
        **attrs.asdict(_make_shared_parameters(tiling, "b"), recurse=False),
        segments=(
            make_segment("tile", descriptor.pixels, width // descriptor.pixels, is_remainder=False),
            make_segment("pixel", 1, width % descriptor.pixels, is_remainder=True),
        ),
        rows=Axis("rows", stencil.pixel_count // width),
        has_aligned_gradients=not tiling.is_single_work_item and alignment % descriptor.width == 0,
        gradient_width=1 if descriptor.sums_lanes else descriptor.width,
        filters_per_vector=tiling.filters_per_vector,
        reloads_gradients=tiling.reloads_gradients,
        has_padding_only_pixels=may_have_padding_only_pixels(stencil),
    )


def _make_shared_parameters(tiling: DirectTiling, image_name: str) -> DirectParameters:
    stencil, target = tiling.stencil, tiling.target
    unrolls_outer_taps = (
        tiling.outer_tap_count <= _MAX_UNROLLED_OUTER_TAPS
        and tiling.descriptor.rows == stencil.input_channels_per_group == 1
    )
    return DirectParameters(
        stencil=stencil,
        blocking=tiling.channel_blocking,
        image=_make_image_loader(tiling, image_name),
        tile_pixels=tiling.descriptor.pixels,
        outer_tap_count=tiling.outer_tap_count,
        unrolled_channel_count=tiling.unrolled_channel_count,
        channel_step_count=tiling.channel_step_count,
        outer_unroll_count=tiling.outer_tap_count if unrolls_outer_taps else 1,
        image_prefetches=make_image_prefetches(tiling) if tiling.prefetches else (),
        output_prefetches=make_output_prefetches(tiling) if tiling.prefetches else (),
        restores_padding=tiling.is_single_work_item
        and bool(stencil.image.windows)
        and not stencil.contraction.accumulation.is_integer,
        ptx=target.sm >= 80,
        resident=tiling.descriptor.groups_per_unit,
    )


def _make_image_loader(tiling: DirectTiling, name: str) -> ImageLoader:
    stencil, load_width = tiling.stencil, tiling.load_width
    channel_count = tiling.unrolled_channel_count
    groups = [i // stencil.output_channels_per_group for i in range(tiling.descriptor.width)]
    has_operation = any(stage is not PassThrough for stage in stencil.image.operation.stages)
    return ImageLoader(
        name=name,
        width=load_width,
        offsets=range(0, tiling.input_channels_per_vector, load_width),
        shuffles=tuple(
            tuple(divmod(group * channel_count + channel, load_width) for group in groups)
            for channel in range(channel_count)
        ),
        has_rows=tiling.descriptor.rows > 1,
        column_window=find_window(stencil, -1),
        selects_raw_bits=not has_operation,
    )


def _make_register_blocks(
    tiling: DirectTiling, pixels: int, phase: Phase
) -> tuple[RegisterBlock, ...]:
    shape = tiling.pixel_rows, pixels
    return tuple(
        RegisterBlock(
            weights=weights,
            footprint=make_footprint(tiling.stencil, shape, tiling.tap_rows, phase, weights),
        )
        for weights in tiling.get_register_blocks()
    )


def _make_phase_filter(tiling: ForwardTiling, index: int, phase: Phase) -> PhaseFilter:
    stencil, has_rows = tiling.stencil, tiling.descriptor.rows > 1
    row_length, channel_count = stencil.taps[-1].extent, stencil.input_channels_per_group
    taps = stencil.get_phase_taps(-1, row_length, phase)
    rows = stencil.get_phase_taps(-2, tiling.tap_rows, phase) if has_rows else range(1)
    if not (taps and rows):
        return PhaseFilter(index=index)
    is_unblocked = tiling.is_single_work_item and tiling.register_block_length is None
    return PhaseFilter(
        index=index,
        register_blocks=_make_register_blocks(tiling, tiling.descriptor.pixels, phase),
        first_weight=(rows[0] * row_length + taps[0]) * channel_count,
        reloads_weights=is_unblocked
        and len(taps) * tiling.unrolled_channel_count > MAX_HOISTED_WEIGHTS,
    )
