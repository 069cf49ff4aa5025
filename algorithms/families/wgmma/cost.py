"""The wgmma engine's cost model."""

import math

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.common.tensor_core.cost import estimate_load_cycles, estimate_store_cycles
from algorithms.families.common.tensor_core.hopper import WGMMA_M
from algorithms.families.wgmma.descriptor import K_STEP_BYTES
from algorithms.families.wgmma.pipeline import WgmmaPipeline
from algorithms.families.wgmma.stride_phases import get_executed_step_fraction
from algorithms.opencl.engine import Workload

_MAX_ACCUMULATORS_BESIDE_RESIDUAL = 128  # More leave no registers to prefetch a residual.
_PRODUCER_OVERHEAD_REGISTERS = 24  # of a thread, other than its iterators
_MIN_LATENCY_HIDING_STAGES = 4


@attrs.frozen(kw_only=True)
class WgmmaCoefficients:
    wgmma_column: float
    local_bandwidth: float
    global_bandwidth: float
    cache_line_crossing: float
    producer_step_overhead: float
    spilled_register: float
    exposed_wgmma: float
    exposed_local_traffic: float
    exposed_producer: float
    producer_warpgroup: float
    third_consumer: float
    multiple_m_blocks: float
    shallow_pipeline: float
    smaller_b_operand: float
    skipped_step_overhead: float
    tile_overhead: float
    unprefetched_residual: float
    deferrable_epilogue: float
    overlappable_mainloop: float
    idle_slot_relief: float


COEFFICIENTS = CoefficientFile(WgmmaCoefficients, __file__)


def estimate_workload(pipeline: WgmmaPipeline) -> Workload:
    cost, target = COEFFICIENTS.values, pipeline.target
    step_cycles = _estimate_step_cycles(pipeline)
    tile_cycles = cost.tile_overhead + _estimate_epilogue_cycles(pipeline, step_cycles)
    return Workload(
        tiles=pipeline.scheduler.tile_count,
        slots=target.compute_units,
        k_step=pipeline.mainloop.k_step,
        relief=cost.idle_slot_relief,
        step_seconds=step_cycles * target.cycle_seconds,
        tile_seconds=tile_cycles * target.cycle_seconds,
    )


def _estimate_step_cycles(pipeline: WgmmaPipeline) -> float:
    """The slowest of four concurrent resources, plus the part of each that does not overlap."""
    cost, tile, c = COEFFICIENTS.values, pipeline.descriptor, pipeline.contraction
    m_block_count = tile.m_per_block // WGMMA_M
    loaded_bytes = K_STEP_BYTES * sum(
        loader.tile_extent * (cost.cache_line_crossing if loader.crosses_cache_lines else 1)
        for loader in pipeline.mainloop.loaders
    )
    read_bytes = m_block_count * (WGMMA_M + tile.n_per_block) * K_STEP_BYTES
    wgmma_cycles = cost.wgmma_column * m_block_count * tile.n_per_block
    local_cycles = (read_bytes + loaded_bytes) / cost.local_bandwidth
    producer_cycles = _estimate_producer_cycles(pipeline)
    cycles = (
        max(wgmma_cycles, local_cycles, loaded_bytes / cost.global_bandwidth, producer_cycles)
        + cost.exposed_wgmma * wgmma_cycles
        + cost.exposed_local_traffic * local_cycles
        + cost.exposed_producer * producer_cycles
        + cost.producer_warpgroup * tile.producers
        + cost.third_consumer * (tile.consumers > 2)
        + cost.multiple_m_blocks * (m_block_count > tile.consumers)
        + cost.shallow_pipeline * (tile.stages < _MIN_LATENCY_HIDING_STAGES)
    )
    # Adjacent work-groups share their tile of b, so b should be the larger operand. If both have
    # the same size, this favours the transposed kernel.
    if c.extent("m") >= c.extent("n") + tile.transposed:
        cycles *= cost.smaller_b_operand
    if pipeline.skips_taps:
        cycles *= get_executed_step_fraction(c) + cost.skipped_step_overhead
    return cycles


def _estimate_producer_cycles(pipeline: WgmmaPipeline) -> float:
    cost, loaders = COEFFICIENTS.values, pipeline.cp_async_loaders
    cycles = cost.producer_step_overhead + sum(map(estimate_load_cycles, loaders))
    if allocation := pipeline.register_allocation:
        required = _PRODUCER_OVERHEAD_REGISTERS + sum(loader.register_count for loader in loaders)
        cycles += cost.spilled_register * max(required - allocation.producer, 0)
    return cycles


def _estimate_epilogue_cycles(pipeline: WgmmaPipeline, step_cycles: float) -> float:
    """For one tile, less what a deferred epilogue overlaps with the next tile's mainloop."""
    cost, tile, epilogue = COEFFICIENTS.values, pipeline.descriptor, pipeline.epilogue
    cycles = tile.m_per_block * tile.n_per_block * estimate_store_cycles(epilogue)
    if epilogue.has_residual and tile.accumulator_count > _MAX_ACCUMULATORS_BESIDE_RESIDUAL:
        cycles *= cost.unprefetched_residual
    if pipeline.defers_epilogue:
        wave_count = math.ceil(pipeline.scheduler.tile_count / pipeline.target.compute_units)
        mainloop_cycles = step_cycles * pipeline.contraction.extent("k") / pipeline.mainloop.k_step
        overlap = min(
            cost.deferrable_epilogue * cycles, cost.overlappable_mainloop * mainloop_cycles
        )
        cycles -= overlap * (wave_count - 1) / wave_count
    return cycles
