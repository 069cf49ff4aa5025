"""The cost model of the rolling kernels. `cost.toml` gives each coefficient's value and unit."""

import math
from typing import Any

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.rolling.strips import ForwardStrips, Strips, WeightGradientStrips
from algorithms.families.rolling.tiling import RollingTiling
from algorithms.opencl.engine import Workload
from algorithms.opencl.target import WARP_SIZE, Target
from algorithms.placement import ceil_div

_WARP_SCHEDULERS = 4  # in a multiprocessor


@attrs.frozen(kw_only=True)
class RollingCoefficients:
    group_overhead: float
    step_overhead: float
    load: float
    overlapping_async_load: float
    store: float
    rounding: float
    issue_cycles: float
    register_pressure_threshold: float
    register_pressure_slowdown: float
    memory_cycles: float
    scattered_load: float
    scattered_async_load: float
    scattered_store: float
    max_partial_sector_stores: float
    load_latency: float
    pipelined_load_latency: float


COEFFICIENTS = CoefficientFile(RollingCoefficients, __file__)


def get_forward_workload(tiling: RollingTiling[ForwardStrips], target: Target) -> Workload:
    fit, strips = COEFFICIENTS.values, tiling.strips
    store_count = strips.outputs_per_step / strips.pixels_per_store
    instructions = _estimate_input_instructions(tiling, loads_overlap=len(strips.tile) > 1)
    instructions += fit.rounding * strips.outputs_per_step * tiling.descriptor.width
    instructions += fit.store * store_count
    memory_cycles = _estimate_memory_cycles(tiling)
    if strips.is_channels_first:
        # Stores that are narrower than a tile's row write partial memory sectors.
        stores_per_row = store_count / math.prod(strips.tile[:-1])
        stores_per_row = min(stores_per_row, fit.max_partial_sector_stores)
        memory_cycles += fit.scattered_store * store_count * stores_per_row
    step_seconds = _estimate_step_cycles(tiling, instructions, memory_cycles) * target.cycle_seconds
    group_count = tiling.count_groups(target)
    step_count = ceil_div(strips.step_count, tiling.count_partitions(group_count))
    return Workload(
        tiles=tiling.channel_blocking.block_count * group_count,
        slots=target.compute_units * tiling.descriptor.groups_per_unit,
        k_step=strips.contraction.extent("k"),
        step_seconds=step_seconds * step_count,
        tile_seconds=fit.group_overhead * target.cycle_seconds + strips.lag * step_seconds,
        can_split=False,
    )


def get_weight_gradient_workload(
    tiling: RollingTiling[WeightGradientStrips], target: Target
) -> Workload:
    fit, strips, slice_count = COEFFICIENTS.values, tiling.strips, tiling.slice_count
    instructions = _estimate_input_instructions(tiling, loads_overlap=True)
    # Each step shifts the live gradients from register to register.
    instructions += strips.lag * strips.outputs_per_step * tiling.descriptor.width
    if tiling.register_count > fit.register_pressure_threshold:
        instructions *= fit.register_pressure_slowdown  # The compiler can no longer schedule well.
    cycles = _estimate_step_cycles(tiling, instructions, _estimate_memory_cycles(tiling))
    step_seconds = cycles * target.cycle_seconds

    pixel_count, tile_count = strips.pixel_count, strips.step_count * strips.strip_count
    k_step = max(pixel_count // tile_count, 1) * slice_count
    steps_per_k_step = tile_count / slice_count * k_step / pixel_count
    # Every strip has equally many partitions, so the remaining slices are idle.
    total_slices = tiling.count_groups(target) * slice_count
    idle_slices = total_slices % strips.strip_count if total_slices > strips.strip_count else 0
    return Workload(
        tiles=tiling.channel_blocking.block_count,
        slots=target.compute_units * tiling.descriptor.groups_per_unit,
        k_step=k_step,
        step_seconds=step_seconds * steps_per_k_step * total_slices / (total_slices - idle_slices),
        tile_seconds=fit.group_overhead * target.cycle_seconds + strips.lag * step_seconds,
        block_length=slice_count,
        # Partitions are assigned whole, so a work-item adds up to twice the average.
        step_terms=2 * slice_count * strips.tile_pixel_count,
    )


def _count_loads(strips: Strips) -> int:
    return sum(len(stream.loads) for stream in strips.streams)


def _estimate_input_instructions(tiling: RollingTiling[Any], loads_overlap: bool) -> float:
    """Returns the instructions of one step for its loads, conversions and multiply-adds.

    If the loads of adjacent work-items overlap, the cache serves them better than `cp.async` does.
    """
    fit, descriptor = COEFFICIENTS.values, tiling.descriptor
    strips: Strips = tiling.strips
    load_cost = fit.overlapping_async_load if descriptor.stages > 1 and loads_overlap else fit.load
    pixel_count = sum(len(stream.loads) * stream.pixels_per_load for stream in strips.streams)
    arithmetic = tiling.fma_count + pixel_count * descriptor.width
    return arithmetic + load_cost * _count_loads(strips) + fit.step_overhead


def _estimate_memory_cycles(tiling: RollingTiling[Any]) -> float:
    """Returns the cycles for which one step of a warp occupies the memory system."""
    fit, descriptor = COEFFICIENTS.values, tiling.descriptor
    strips: Strips = tiling.strips
    pixel_count = strips.tile_pixel_count * math.prod(strips.strides) + strips.outputs_per_step
    cycles = fit.memory_cycles * pixel_count * descriptor.width * strips.image.data_type.size
    if strips.is_channels_first:  # A warp's loads are not coalesced.
        load_cycles = fit.scattered_load if descriptor.stages == 1 else fit.scattered_async_load
        cycles += load_cycles * _count_loads(strips)
    return cycles


def _estimate_step_cycles(
    tiling: RollingTiling[Any], warp_instructions: float, warp_memory_cycles: float
) -> float:
    """Returns a multiprocessor's cycles for one step of all its work-groups."""
    fit, descriptor = COEFFICIENTS.values, tiling.descriptor
    warp_count = ceil_div(descriptor.block_size, WARP_SIZE) * descriptor.groups_per_unit
    return math.hypot(
        fit.issue_cycles * ceil_div(warp_count, _WARP_SCHEDULERS) * warp_instructions,
        warp_count * warp_memory_cycles,
        fit.load_latency if descriptor.stages == 1 else fit.pipelined_load_latency,
    )
