"""The cost model of the fused Winograd kernels. `cost.toml` gives each coefficient's unit."""

import math

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.winograd.tiling import Blocking, Tiling
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div


@attrs.frozen(kw_only=True)
class WinogradCoefficients:
    multiply_add: float
    min_step: float
    microkernel_overhead: float
    input_transform: float
    output_transform: float
    weight_transform: float
    fused_weight_transform: float
    strided_weight_load: float
    cached_weight_stream: float
    memory_weight_stream: float
    shared_cache: float
    stream_interference: float
    spilled_tiles: float


COEFFICIENTS = CoefficientFile(WinogradCoefficients, __file__)


@attrs.frozen(order=True)
class Grid:
    """A work-group takes one block of tiles, and one partition of the n blocks."""

    cycles: float
    partition_count: int
    m_block_count: int


def choose_grid(tiling: Tiling, blocking: Blocking, target: Target) -> Grid:
    """Each partition repeats the input transform, and each block of tiles reads the weights."""
    tile_count, core_count = int(tiling.tile_count), target.compute_units
    min_block_count = ceil_div(tile_count, tiling.descriptor.m_per_block)
    powers = (2**power for power in range(core_count.bit_length()))
    grids = []
    for partition_count in {min(x, blocking.n_block_count) for x in (*powers, core_count)}:
        wave_count = ceil_div(min_block_count * partition_count, core_count)
        m_block_count = min(wave_count * core_count // partition_count, tile_count)
        cycles = _estimate_group_cycles(tiling, blocking, target, m_block_count, partition_count)
        grids.append(Grid(wave_count * cycles, partition_count, m_block_count))
    return min(grids)


def estimate_fused_seconds(tiling: Tiling, blocking: Blocking, target: Target) -> float:
    seconds = choose_grid(tiling, blocking, target).cycles * target.cycle_seconds
    if tiling.has_prepacked_weights or tiling.descriptor.fused_weights:
        return seconds
    block_count = blocking.n_block_count * blocking.k_block_count
    cycles = _estimate_weight_transform_cycles(
        tiling, target, blocking.weight_size / block_count, COEFFICIENTS.values.weight_transform
    )
    wave_count = ceil_div(block_count, target.compute_units)
    return seconds + wave_count * cycles * target.cycle_seconds + target.launch_seconds


def _count_registers(tiling: Tiling, target: Target, element_count: float) -> float:
    vector_bytes = min(tiling.descriptor.width * tiling.element_bytes, target.vector_bytes)
    return element_count * tiling.element_bytes / vector_bytes


def _estimate_weight_transform_cycles(
    tiling: Tiling, target: Target, element_count: float, register_cycles: float
) -> float:
    c, cycles = (
        tiling.contraction,
        register_cycles * _count_registers(tiling, target, element_count),
    )
    if not (c.is_contiguous(c.b, "n") or c.is_contiguous(c.b, "k")):
        weight_count = 9 * element_count / tiling.position_count
        cycles += COEFFICIENTS.values.strided_weight_load * weight_count
    return cycles


def _estimate_group_cycles(
    tiling: Tiling, blocking: Blocking, target: Target, m_block_count: int, partition_count: int
) -> float:
    fit, descriptor, positions = COEFFICIENTS.values, tiling.descriptor, tiling.position_count
    tile_count = int(tiling.tile_count) / m_block_count
    if m_block_count <= target.compute_units:
        tile_count = math.ceil(tile_count)
    n_block_count = ceil_div(blocking.n_block_count, partition_count)
    columns = min(n_block_count * blocking.n_block_length, tiling.output_channels)
    panel_count, depth = ceil_div(columns, descriptor.columns), blocking.padded_channels

    row_block_count = math.ceil(tile_count / descriptor.rows)
    multiply_adds = _count_registers(tiling, target, tile_count * descriptor.columns)
    step_cycles = max(fit.multiply_add * multiply_adds, fit.min_step * row_block_count)
    call_cycles = fit.microkernel_overhead * row_block_count * blocking.k_block_count
    gemm_cycles = positions * panel_count * (depth * step_cycles + call_cycles)

    weight_count = positions * depth * panel_count * descriptor.columns
    if descriptor.fused_weights:
        gemm_cycles += _estimate_weight_transform_cycles(
            tiling, target, weight_count, fit.fused_weight_transform
        )
    else:
        # Even weights that fit the shared cache come from memory once.
        is_cached = blocking.weight_size * tiling.element_bytes <= fit.shared_cache * 2**20
        miss_rate = 1 / m_block_count if is_cached else 1
        byte_cycles = max(miss_rate * fit.memory_weight_stream, fit.cached_weight_stream)
        shorter, longer = sorted((gemm_cycles, weight_count * tiling.element_bytes * byte_cycles))
        gemm_cycles = longer + fit.stream_interference * shorter

    inputs, products = (positions * tile_count * length for length in (depth, columns))
    transform_cycles = fit.input_transform * _count_registers(tiling, target, inputs)
    transform_cycles += fit.output_transform * _count_registers(tiling, target, products)
    resident_bytes = (inputs + products / n_block_count) * tiling.element_bytes
    spilled_fraction = max(1 - target.cache_bytes / 2 / resident_bytes, 0)
    moved_bytes = (inputs * (1 + n_block_count) + 2 * products) * tiling.element_bytes
    return gemm_cycles + transform_cycles + fit.spilled_tiles * spilled_fraction * moved_bytes
