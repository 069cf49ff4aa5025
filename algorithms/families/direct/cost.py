"""The cost model of the direct kernels. `cost.toml` gives each coefficient's value and unit."""

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.direct.footprint import count_axis_positions, get_inside_fraction
from algorithms.families.direct.gradient_tiling import WeightGradientTiling
from algorithms.families.direct.tiling import (
    CACHE_LINE_BYTES,
    MAX_HOISTED_WEIGHTS,
    DirectTiling,
    ForwardTiling,
)
from algorithms.opencl.engine import Workload
from algorithms.opencl.target import WARP_SIZE

_L1_WEIGHT_BYTES = 16 * 1024  # Half of a level 1 data cache.
_SHARED_CACHE_BYTES_PER_CORE = 8 * 2**20


@attrs.frozen(kw_only=True)
class DirectCoefficients:
    group_overhead: float
    slice_reduction: float
    cpu_fma_throughput: float
    cpu_load_throughput: float
    cpu_fma_latency: float
    cpu_load_overhead: float
    cpu_outer_tap_overhead: float
    cpu_channel_step_overhead: float
    cpu_tile_overhead: float
    cpu_narrow_load: float
    cpu_hoisted_weight_loads: float
    cpu_depthwise_weight_loads: float
    cpu_accumulator_capacity: float
    cpu_spill_exponent: float
    cpu_weight_staging: float
    cpu_strided_access: float
    cpu_weight_cache_miss: float
    cpu_cache_line_load: float
    cpu_blocks_per_extra_load: float
    cpu_remainder_penalty: float
    gpu_group_overhead: float
    gpu_image_load: float
    gpu_weight_load: float
    gpu_outer_tap_overhead: float
    gpu_store_overhead: float
    gpu_tile_overhead: float
    gpu_issue_throughput: float
    gpu_cache_bandwidth: float
    gpu_forward_access_throughput: float
    gpu_weight_gradient_access_throughput: float
    gpu_exposed_fraction: float
    gpu_slowdown: float
    gpu_sector_waste: float


COEFFICIENTS = CoefficientFile(DirectCoefficients, __file__)


def get_forward_workload(tiling: ForwardTiling) -> Workload:
    fit, descriptor, stencil = COEFFICIENTS.values, tiling.descriptor, tiling.stencil
    if tiling.target.is_gpu:
        cycles = _estimate_gpu_cycles(
            tiling,
            operand_instructions=fit.gpu_weight_load * tiling.unrolled_weight_count,
            output_accesses=tiling.tile_pixel_count,
            access_throughput=fit.gpu_forward_access_throughput,
        )
    else:
        cycles = _estimate_forward_cpu_cycles(tiling)
    cycles *= tiling.filters_per_vector * stencil.phase_count
    partition_count = tiling.partition_count
    return Workload(
        tiles=tiling.channel_block_count * partition_count,
        slots=tiling.resident_group_count,
        k_step=stencil.contraction.extent("k"),
        step_seconds=_get_tile_seconds(tiling, cycles) * tiling.grid.tile_count / partition_count,
        tile_seconds=_estimate_setup_cycles(tiling) * tiling.target.cycle_seconds,
        block_length=tiling.accumulation_block_length,
        extra_terms=descriptor.pixels + 1,
        can_split=False,
    )


def get_weight_gradient_workload(tiling: WeightGradientTiling) -> Workload:
    fit, descriptor = COEFFICIENTS.values, tiling.descriptor
    if tiling.target.is_gpu:
        cycles = _estimate_gpu_cycles(
            tiling,
            operand_instructions=descriptor.pixels * descriptor.width,  # Gradients are converted.
            output_accesses=descriptor.pixels * tiling.outer_tap_count,
            access_throughput=fit.gpu_weight_gradient_access_throughput,
        )
    else:
        cycles = tiling.filters_per_vector * _estimate_weight_gradient_cpu_cycles(tiling)
    slice_count = tiling.channel_blocking.slice_count
    block_length = tiling.accumulation_block_length
    fixed_cycles = _estimate_setup_cycles(tiling) + fit.slice_reduction * slice_count
    return Workload(
        tiles=tiling.channel_block_count,
        slots=tiling.resident_group_count,
        k_step=descriptor.pixels * slice_count,
        step_seconds=_get_tile_seconds(tiling, cycles) * slice_count,
        tile_seconds=fixed_cycles * tiling.target.cycle_seconds,
        block_length=block_length,
        # Tiles and remainder pixels are partitioned separately.
        extra_terms=(descriptor.pixels + 1) * (block_length if tiling.is_single_work_item else 1),
    )


def _get_tile_seconds(tiling: DirectTiling, vector_cycles: float) -> float:
    """Returns a work-group's time for one tile, while it shares the compute unit with others."""
    vector_count = tiling.descriptor.vectors * tiling.descriptor.groups_per_unit
    return vector_cycles * vector_count * tiling.target.cycle_seconds


def _estimate_setup_cycles(tiling: DirectTiling) -> float:
    """Returns a work-group's fixed cost, most of which is filling its local memory."""
    fit = COEFFICIENTS.values
    staging_cycles = tiling.local_bytes / min(tiling.descriptor.block_size, WARP_SIZE)
    if not tiling.target.is_gpu:
        staging_cycles *= fit.cpu_weight_staging
    return staging_cycles + fit.group_overhead + fit.gpu_group_overhead * tiling.target.is_gpu


def _estimate_forward_cpu_cycles(tiling: ForwardTiling) -> float:
    """Returns the cycles for one vector of one tile."""
    fit, registers = COEFFICIENTS.values, tiling.registers_per_vector
    fma_count, accumulator_count = tiling.fma_count * registers, tiling.tile_pixel_count * registers
    weight_loads: float
    if tiling.register_block_length:
        weight_loads = tiling.unrolled_weight_count * registers
    elif tiling.unrolled_weight_count <= MAX_HOISTED_WEIGHTS:
        weight_loads = fit.cpu_hoisted_weight_loads * fma_count
    else:
        is_depthwise = tiling.stencil.output_channels_per_group == 1
        pressure = max(accumulator_count / fit.cpu_accumulator_capacity, 1)
        weight_loads = fma_count * (fit.cpu_depthwise_weight_loads if is_depthwise else 1)
        weight_loads *= pressure**fit.cpu_spill_exponent
    tap_cycles = _estimate_unrolled_cpu_cycles(tiling, weight_loads, accumulator_count)
    fixed_cycles = accumulator_count + _estimate_cpu_tile_overhead(tiling)
    return tiling.outer_tap_count * tap_cycles + fixed_cycles


def _estimate_weight_gradient_cpu_cycles(tiling: WeightGradientTiling) -> float:
    """Returns the cycles for one vector of one tile."""
    fit, registers = COEFFICIENTS.values, tiling.registers_per_vector
    fma_count, gradient_count = tiling.fma_count * registers, tiling.descriptor.pixels * registers
    accumulator_count = tiling.register_block_length * registers
    # Every accumulator is loaded and stored once, and so is every gradient that is reloaded.
    if tiling.reloads_gradients:
        is_line_wide = tiling.target.vector_bytes == CACHE_LINE_BYTES
        loads_per_fma = fit.cpu_cache_line_load if is_line_wide else 1
        loads_per_fma += tiling.register_block_count / fit.cpu_blocks_per_extra_load
        loads = loads_per_fma * fma_count
        loads += 2 * (tiling.unrolled_weight_count * registers + gradient_count)
    else:
        loads = 2 * tiling.unrolled_weight_count * registers
        accumulator_count *= 2  # Consecutive register blocks are independent, and overlap.
    tap_cycles = _estimate_unrolled_cpu_cycles(tiling, loads, accumulator_count)
    width = tiling.stencil.pixels[-1].extent
    tap_cycles *= 1 + fit.cpu_remainder_penalty * (width % tiling.descriptor.pixels) / width
    fixed_cycles = gradient_count + _estimate_cpu_tile_overhead(tiling)
    return tiling.outer_tap_count * tap_cycles + fixed_cycles


def _estimate_cpu_tile_overhead(tiling: DirectTiling) -> float:
    """Returns the cycles for one vector of one tile that go to addressing and cache misses."""
    fit, blocking = COEFFICIENTS.values, tiling.channel_blocking
    cycles = fit.cpu_tile_overhead
    if tiling.local_bytes > _L1_WEIGHT_BYTES:
        cycles += fit.cpu_weight_cache_miss * blocking.filter_size * blocking.vector_bytes
    if tiling.channel_block_count > 1:
        cache_bytes = _SHARED_CACHE_BYTES_PER_CORE * tiling.target.compute_units
        miss_rate = min(tiling.tensor_bytes / cache_bytes, 1)
        output_bytes = tiling.tile_pixel_count * blocking.vector_bytes
        cycles += fit.cpu_strided_access * miss_rate * output_bytes
    return cycles


def _estimate_unrolled_cpu_cycles(
    tiling: DirectTiling, other_loads: float, accumulator_count: int
) -> float:
    """Returns the cycles for one outer tap: the slowest of multiply-adds, loads and latency."""
    fit, fma_count = COEFFICIENTS.values, tiling.fma_count * tiling.registers_per_vector
    loads = _estimate_image_loads(tiling) + other_loads
    bound = max(
        fma_count / fit.cpu_fma_throughput,
        loads / fit.cpu_load_throughput,
        fma_count * fit.cpu_fma_latency / accumulator_count,
    )
    step_cycles = bound + loads * fit.cpu_load_overhead + fit.cpu_channel_step_overhead
    if tiling.is_single_work_item:  # It skips padding.
        step_cycles *= get_inside_fraction(tiling.stencil)
    return tiling.channel_step_count * step_cycles + fit.cpu_outer_tap_overhead


def _estimate_image_loads(tiling: DirectTiling) -> float:
    """Returns a CPU's loads of the image for one outer tap."""
    stencil, registers = tiling.stencil, tiling.registers_per_vector
    loads: float = tiling.load_count
    if not tiling.broadcasts_inputs:
        loads *= registers
    elif stencil.image.data_type.size < 4:
        loads *= COEFFICIENTS.values.cpu_narrow_load  # It is widened before it is broadcast.
    # Each further register block reloads the inputs that it shares with the previous one.
    tap_count = stencil.taps[-1].extent
    stride = max(count_axis_positions(stencil, -1, 2, tap_count) - tap_count, 1)
    return loads + (tiling.register_block_count - 1) * tiling.descriptor.pixels * stride * registers


def _estimate_gpu_cycles(
    tiling: DirectTiling,
    operand_instructions: float,
    output_accesses: int,
    access_throughput: float,
) -> float:
    """Returns a multiprocessor's cycles for one vector of one tile.

    `operand_instructions` fetch the operand that is not the image, for each outer tap.
    `output_accesses` counts the vectors of the output, or of its gradient, that the tile accesses.
    """
    fit, width, outer_count = COEFFICIENTS.values, tiling.descriptor.width, tiling.outer_tap_count
    input_count = tiling.input_pixel_count * tiling.input_channels_per_vector
    tap_instructions = tiling.fma_count * width + input_count + operand_instructions
    tap_instructions += fit.gpu_image_load * tiling.load_count + fit.gpu_outer_tap_overhead
    instructions = outer_count * tap_instructions + fit.gpu_tile_overhead
    instructions += output_accesses * (width + fit.gpu_store_overhead)
    issue_cycles = instructions / fit.gpu_issue_throughput

    element_count = outer_count * input_count + output_accesses * width
    memory_cycles = max(
        element_count * tiling.stencil.image.data_type.size / fit.gpu_cache_bandwidth,
        (outer_count * tiling.load_count + output_accesses) / access_throughput,
    )
    shorter, longer = sorted((issue_cycles, memory_cycles))
    # A warp that loads short contiguous ranges wastes part of each memory sector.
    waste = fit.gpu_sector_waste / (tiling.descriptor.vectors * width)
    return fit.gpu_slowdown * (longer + shorter * fit.gpu_exposed_fraction) * (1 + waste)
