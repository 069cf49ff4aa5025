"""The parameter objects of the planar family's templates."""

import attrs

from algorithms.families.common.stencil import Phase, Stencil, get_accumulation_block_length
from algorithms.families.planar.tiling import (
    ForwardTiling,
    PlanarTiling,
    StagedLoad,
    WeightGradientTiling,
)
from algorithms.opencl.target import Target

_MAX_UNROLLED_WEIGHT_COPIES = 64


@attrs.frozen(kw_only=True)
class PlanarParameters:
    """What `staging.cl` needs.

    `vector_widths` are the powers of two from 2 to `width`, and `tail_widths` those from half of
    `width` down to 1. `row_window` and `column_window` index the image's windows. For each line of
    a row, `deinterleave_shuffles` lists the (vector, lane) that every lane comes from.
    """

    block_count: int  # a run-time size
    tiling: PlanarTiling
    stencil: Stencil
    width: int
    vector_widths: tuple[int, ...]
    tail_widths: tuple[int, ...]
    image_name: str
    row_window: int
    column_window: int
    deinterleave_shuffles: tuple[tuple[tuple[int, int], ...], ...]


@attrs.frozen(kw_only=True)
class PhaseFilter:
    """The unrolled taps of one stride phase. A phase that has no taps has no loads.

    With blocked summation, the accumulators are flushed every `flush_period` outer iterations.
    """

    index: int
    phase: Phase
    loads: tuple[StagedLoad, ...]
    first_tap: int
    flush_period: int


@attrs.frozen(kw_only=True)
class ForwardParameters(PlanarParameters):
    phases: tuple[PhaseFilter, ...]
    block_length: int
    weight_copy_unroll_count: int


@attrs.frozen(kw_only=True)
class WeightGradientParameters(PlanarParameters):
    """Each register block lists its taps as (index, offset in a slab)."""

    register_blocks: tuple[tuple[tuple[int, int], ...], ...]


def make_forward_parameters(tiling: ForwardTiling) -> ForwardParameters:
    contraction = tiling.stencil.contraction
    block_length, filter_size = get_accumulation_block_length(contraction), contraction.extent("k")

    def make_phase_filter(index: int, phase: Phase) -> PhaseFilter:
        taps = tiling.get_unrolled_taps(phase)
        return PhaseFilter(
            index=index,
            phase=phase,
            loads=tuple(tiling.get_loads(phase)),
            first_tap=min(taps, default=0),
            flush_period=max(block_length // max(len(taps), 1), 1),
        )

    return ForwardParameters(
        **attrs.asdict(_make_shared_parameters(tiling, "a"), recurse=False),
        phases=tuple(make_phase_filter(*entry) for entry in enumerate(tiling.stencil.phases)),
        block_length=block_length,
        weight_copy_unroll_count=filter_size if filter_size <= _MAX_UNROLLED_WEIGHT_COPIES else 1,
    )


def make_weight_gradient_parameters(
    tiling: WeightGradientTiling, target: Target
) -> WeightGradientParameters:
    return WeightGradientParameters(
        **attrs.asdict(_make_shared_parameters(tiling, "b"), recurse=False),
        register_blocks=tuple(
            tuple((tap, tiling.get_tap_offset(tap)) for tap in taps)
            for taps in tiling.get_register_blocks(target)
        ),
    )


def _make_shared_parameters(tiling: PlanarTiling, image_name: str) -> PlanarParameters:
    stencil, width, stride = tiling.stencil, tiling.descriptor.width, tiling.horizontal.stride
    return PlanarParameters(
        block_count=tiling.block_count,
        tiling=tiling,
        stencil=stencil,
        width=width,
        vector_widths=tuple(n for n in (2, 4, 8, 16) if n <= width),
        tail_widths=tuple(n for n in (8, 4, 2, 1) if n < width),
        image_name=image_name,
        row_window=len(stencil.pixels) - 2,
        column_window=len(stencil.pixels) - 1,
        deinterleave_shuffles=tuple(
            tuple(divmod(element, width) for element in range(line, stride * width, stride))
            for line in range(stride)
        ),
    )
