"""The cost model of the planar kernels. `cost.toml` gives each coefficient's value and unit."""

import math

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.common.stencil import get_accumulation_block_length
from algorithms.families.planar.tiling import ForwardTiling, PlanarTiling, WeightGradientTiling
from algorithms.opencl.engine import Workload
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div


@attrs.frozen(kw_only=True)
class PlanarCoefficients:
    block_overhead: float
    staged_row_overhead: float
    staged_vector: float
    tile_overhead: float
    forward_fma_throughput: float
    scattered_store: float
    row_store_overhead: float
    weight_gradient_fma: float
    fma_latency: float
    remainder_vectors: float
    gradient_row_overhead: float
    horizontal_sum: float


COEFFICIENTS = CoefficientFile(PlanarCoefficients, __file__)


def get_forward_workload(tiling: ForwardTiling, target: Target) -> Workload:
    contraction = tiling.stencil.contraction
    cycles = _estimate_staging_cycles(tiling, target) + _estimate_forward_cycles(tiling, target)
    return Workload(
        tiles=contraction.extent("g") * tiling.block_count,
        slots=target.compute_units,
        k_step=contraction.extent("k"),
        step_seconds=cycles * target.cycle_seconds,
        block_length=get_accumulation_block_length(contraction),
        can_split=False,
    )


def get_weight_gradient_workload(tiling: WeightGradientTiling, target: Target) -> Workload:
    contraction, width = tiling.stencil.contraction, tiling.descriptor.width
    cycles = _estimate_staging_cycles(tiling, target)
    cycles += _estimate_weight_gradient_cycles(tiling, target)
    weight_count = contraction.extent("m") * contraction.extent("n")
    fixed_cycles = tiling.staging_size / width + COEFFICIENTS.values.horizontal_sum * weight_count
    axes = tiling.vertical, tiling.horizontal
    rows, columns = (min(axis.block_extent, axis.pixel.extent) for axis in axes)
    return Workload(
        tiles=contraction.extent("g"),
        slots=target.compute_units,
        k_step=ceil_div(contraction.extent("k"), tiling.block_count),
        step_seconds=cycles * target.cycle_seconds,
        tile_seconds=fixed_cycles * target.cycle_seconds,
        block_length=columns // ceil_div(columns, width),  # Each lane is an accumulator.
        step_terms=rows * columns,
        extra_terms=rows * columns,
    )


def _get_mean_block_shape(tiling: PlanarTiling) -> tuple[float, float]:
    rows, columns = (a.pixel.extent / a.block_count for a in (tiling.vertical, tiling.horizontal))
    return rows, columns


def _estimate_staging_cycles(tiling: PlanarTiling, target: Target) -> float:
    """Returns the cycles that filling the staging buffer takes for one block."""
    fit, width = COEFFICIENTS.values, tiling.descriptor.width
    rows, columns = _get_mean_block_shape(tiling)
    row_count = tiling.slab_count * tiling.vertical.get_input_extent(rows)
    vector_count = math.ceil(tiling.horizontal.get_input_extent(columns) / width)
    copy_count = (
        vector_count * tiling.horizontal.stride * tiling.stencil.count_registers(width, target)
    )
    row_cycles = fit.staged_row_overhead + fit.staged_vector * copy_count
    return fit.block_overhead + row_count * row_cycles


def _estimate_forward_cycles(tiling: ForwardTiling, target: Target) -> float:
    """Returns the cycles for one staged block. Most loads are unaligned, and take a cycle each."""
    fit, tile, stencil = COEFFICIENTS.values, tiling.descriptor, tiling.stencil
    contraction, registers = stencil.contraction, stencil.count_registers(tile.width, target)
    rows, columns = _get_mean_block_shape(tiling)
    vectors_per_row = math.ceil(columns / tile.width)
    tiles_per_row = math.ceil(vectors_per_row / tile.vectors)
    tile_count = math.ceil(rows / tile.rows) * tiles_per_row
    tile_count *= ceil_div(stencil.output_channels_per_group, tile.filters)
    load_count = sum(len(tiling.get_loads(phase)) for phase in stencil.phases)
    unrolled_cycles = registers * max(tiling.fma_count / fit.forward_fma_throughput, load_count)
    tile_cycles = fit.tile_overhead + tiling.slab_count * tiling.outer_tap_rows * unrolled_cycles

    is_contiguous = contraction.is_contiguous(contraction.e, "m")
    store_cycles = registers if is_contiguous else fit.scattered_store * tile.width
    row_cycles = vectors_per_row * store_cycles
    row_cycles += fit.row_store_overhead * (tiles_per_row + (columns % tile.width > 0))

    # With several groups, consecutive blocks need different filters.
    copied_weights = contraction.extent("k") if contraction.extent("g") > 1 else 0
    return tile_count * tile_cycles + contraction.extent("n") * (rows * row_cycles + copied_weights)


def _estimate_weight_gradient_cycles(tiling: WeightGradientTiling, target: Target) -> float:
    """Returns the cycles for one staged block."""
    fit, width, stencil = COEFFICIENTS.values, tiling.descriptor.width, tiling.stencil
    rows, columns = _get_mean_block_shape(tiling)
    vector_cycles = sum(
        max(fit.weight_gradient_fma * len(taps), fit.fma_latency)
        for taps in tiling.get_register_blocks(target)
    )
    vector_cycles *= tiling.slab_count * tiling.outer_tap_rows
    vector_cycles *= stencil.count_registers(width, target)
    row_cycles = (math.ceil(columns / width) + fit.remainder_vectors) * vector_cycles
    return stencil.output_channels_per_group * rows * (row_cycles + fit.gradient_row_overhead)
