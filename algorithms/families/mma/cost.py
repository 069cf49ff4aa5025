"""The mma engine's cost model."""

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.common.tensor_core.cost import estimate_load_cycles, estimate_store_cycles
from algorithms.families.common.tensor_core.hardware import WARPGROUP_SIZE
from algorithms.families.common.tensor_core.hopper import HOPPER_SM
from algorithms.families.mma.descriptor import K_STEP_BYTES
from algorithms.families.mma.pipeline import MmaPipeline
from algorithms.opencl.engine import Workload
from algorithms.opencl.target import Target


@attrs.frozen(kw_only=True)
class MmaCoefficients:
    mma_throughput: float
    local_bandwidth: float
    global_bandwidth: float
    exposed_load_issue: float
    step_overhead: float
    tile_overhead: float
    epilogue_throughput: float
    idle_slot_relief: float


COEFFICIENTS = CoefficientFile(MmaCoefficients, __file__)


def estimate_workload(pipeline: MmaPipeline, target: Target) -> Workload:
    cost, tile = COEFFICIENTS.values, pipeline.descriptor
    element_cycles = 1 / cost.epilogue_throughput + estimate_store_cycles(pipeline.epilogue)
    tile_cycles = cost.tile_overhead + tile.m_per_block * tile.n_per_block * element_cycles
    return Workload(
        tiles=pipeline.scheduler.tile_count,
        slots=target.compute_units * pipeline.occupancy,
        k_step=pipeline.mainloop.k_step,
        relief=cost.idle_slot_relief,
        # Tensor cores truncate when they accumulate. Hopper's two extra bits compensate for that.
        truncates=target.sm != HOPPER_SM,
        step_seconds=pipeline.occupancy * _estimate_step_cycles(pipeline) * target.cycle_seconds,
        tile_seconds=tile_cycles * target.cycle_seconds,
    )


def _estimate_step_cycles(pipeline: MmaPipeline) -> float:
    """The slowest of the tensor cores, local memory and global memory, plus issuing the loads."""
    cost, tile, mainloop = COEFFICIENTS.values, pipeline.descriptor, pipeline.mainloop
    fragment_rows = tile.m_per_block * tile.n_warps + tile.n_per_block * tile.m_warps
    bottleneck_cycles = max(
        tile.m_per_block * tile.n_per_block / cost.mma_throughput,
        (fragment_rows * K_STEP_BYTES + mainloop.stage_bytes) / cost.local_bandwidth,
        mainloop.stage_bytes / cost.global_bandwidth,
    )
    load_cycles = sum(map(estimate_load_cycles, mainloop.loaders))
    load_cycles *= tile.block_size / WARPGROUP_SIZE
    return bottleneck_cycles + cost.exposed_load_issue * load_cycles + cost.step_overhead
