"""The variables of the templates of the fused Winograd engine."""

import math

import attrs

from algorithms.contraction import Contraction, DynamicInt
from algorithms.families.winograd.cost import Grid
from algorithms.families.winograd.descriptor import Winograd
from algorithms.families.winograd.tiling import (
    CACHE_LINE_BYTES,
    Blocking,
    TileParameters,
    Tiling,
    make_blocking,
)
from algorithms.opencl.shuffles import RegisterExchange, plan_register_transpose
from algorithms.opencl.target import AVX512, Target
from algorithms.placement import ceil_div

_MIN_PREFETCH_DISTANCE = 64


@attrs.frozen(kw_only=True)
class BlockParameters(TileParameters):
    """The variables of `blocks.cl`."""

    descriptor: Winograd
    blocking: Blocking
    transpose_exchanges: tuple[RegisterExchange, ...]


@attrs.frozen
class FilterLines:
    """The cache lines of one block's filters: a (count, stride) for each axis, fastest first."""

    axes: tuple[tuple[int, int], ...]
    count: int


@attrs.frozen(kw_only=True)
class FusedParameters(BlockParameters):
    """The variables of `fused.cl`."""

    m_block_count: DynamicInt
    partition_count: DynamicInt
    filter_lines: FilterLines | None  # if the kernel transforms the weights
    prefetches_per_step: int  # of the transformed weights, for each k index
    prefetch_distance: int  # in k indices
    prefetched_auxiliaries: tuple[str, ...]
    needs_compiler_barrier: bool


def make_block_parameters(tiling: Tiling) -> BlockParameters:
    return BlockParameters(
        **attrs.asdict(tiling.make_parameters(), recurse=False),
        descriptor=tiling.descriptor,
        blocking=make_blocking(tiling),
        transpose_exchanges=plan_register_transpose(tiling.descriptor.width),
    )


def make_fused_parameters(tiling: Tiling, grid: Grid, target: Target) -> FusedParameters:
    c, descriptor, blocks = tiling.contraction, tiling.descriptor, make_block_parameters(tiling)
    panel_row_lines = ceil_div(descriptor.columns * tiling.element_bytes, CACHE_LINE_BYTES)
    return FusedParameters(
        **attrs.asdict(blocks, recurse=False),
        m_block_count=DynamicInt(grid.m_block_count),
        partition_count=DynamicInt(grid.partition_count),
        filter_lines=_get_filter_lines(c, blocks.blocking) if descriptor.fused_weights else None,
        prefetches_per_step=0 if descriptor.fused_weights else panel_row_lines,
        prefetch_distance=max(blocks.blocking.k_block_length, _MIN_PREFETCH_DISTANCE),
        prefetched_auxiliaries=tuple(
            f"d{index}" for index, view in enumerate(c.ds) if view.address.get_step(c.m[-1])
        ),
        needs_compiler_barrier=target.vector_bytes == AVX512.vector_bytes,
    )


def _get_filter_lines(c: Contraction, blocking: Blocking) -> FilterLines:
    line_length = CACHE_LINE_BYTES // c.b.data_type.size
    strides = (int(c.b.address.get_step(axis)) for axis in (*c.k, c.n[-1]))
    extents = 3, 3, blocking.k_block_length, blocking.n_block_length
    axes = []
    for stride, extent in sorted(zip(strides, extents, strict=True), key=lambda x: abs(x[0])):
        if stride:
            elements_per_line = max(line_length // abs(stride), 1)
            axes.append((ceil_div(extent, elements_per_line), stride * elements_per_line))
    return FilterLines(tuple(axes), math.prod(count for count, _ in axes))
