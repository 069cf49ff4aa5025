"""The cost models of the two patch kernels."""

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.common.tensor_core.cost import estimate_store_cycles
from algorithms.families.common.tensor_core.hopper import WGMMA_K_BYTES, WGMMA_M
from algorithms.families.patch.layout import TILE_PIXELS
from algorithms.families.patch.pipeline import (
    ForwardPipeline,
    PatchPipeline,
    WeightGradientPipeline,
)
from algorithms.opencl.engine import Workload
from algorithms.opencl.target import WARP_SIZE
from algorithms.placement import ceil_div, round_up

_MIN_LATENCY_HIDING_LOADS = 3  # patches in flight on an SM


@attrs.frozen(kw_only=True)
class PatchCoefficients:
    wgmma_column: float
    operand_bandwidth: float
    stage_bandwidth: float
    copy_16_bytes: float
    copy_8_bytes: float
    copy_4_bytes: float
    copy_2_bytes: float
    forward_step_latency: float
    forward_load_latency: float
    forward_shallow_pipeline: float
    forward_exposed_epilogue: float
    forward_prologue: float
    filter_bandwidth: float
    weight_gradient_step_latency: float
    weight_gradient_barrier: float
    weight_gradient_tile_overhead: float
    weight_gradient_column_store: float


COEFFICIENTS = CoefficientFile(PatchCoefficients, __file__)


def estimate_forward_workload(pipeline: ForwardPipeline) -> Workload:
    """A task is a persistent work-group, and its single step covers all of its tiles."""
    cost, descriptor, layout = COEFFICIENTS.values, pipeline.descriptor, pipeline.layout
    # Warpgroups have their own tiles, so they hide each other's latency.
    warpgroup_count = descriptor.groups_per_unit * descriptor.warpgroups
    prefetch_distance = descriptor.stages - 1
    latency = cost.forward_step_latency + cost.forward_load_latency / prefetch_distance
    patch_cycles = _estimate_patch_cycles(pipeline, pipeline.instruction_count)
    patch_cycles += latency / warpgroup_count
    if warpgroup_count * prefetch_distance < _MIN_LATENCY_HIDING_LOADS:
        patch_cycles += cost.forward_shallow_pipeline
    store_cycles = TILE_PIXELS * pipeline.column_count * estimate_store_cycles(pipeline.epilogue)
    tile_cycles = patch_cycles * descriptor.groups_per_unit * layout.outer_tap_count
    tile_cycles += cost.forward_exposed_epilogue * store_cycles
    partition_count = pipeline.partition_count
    tile_count = round_up(ceil_div(layout.tile_count, partition_count), descriptor.warpgroups)
    prologue_cycles = cost.forward_prologue + pipeline.filter_bytes / cost.filter_bandwidth
    return Workload(
        tiles=layout.contraction.extent("g") * partition_count,
        slots=pipeline.slot_count,
        k_step=layout.contraction.extent("k"),
        step_seconds=tile_count * tile_cycles * pipeline.target.cycle_seconds,
        tile_seconds=prologue_cycles * pipeline.target.cycle_seconds,
        can_split=False,
    )


def estimate_weight_gradient_workload(pipeline: WeightGradientPipeline) -> Workload:
    """A step is one patch."""
    cost, descriptor, layout = COEFFICIENTS.values, pipeline.descriptor, pipeline.layout
    patch_cycles = (
        _estimate_patch_cycles(pipeline, pipeline.instruction_count * descriptor.warpgroups)
        # Warpgroups run in lockstep, so only other work-groups hide their latency.
        + cost.weight_gradient_step_latency / descriptor.groups_per_unit
        + cost.weight_gradient_barrier * descriptor.warpgroups
    )
    store_cycles = cost.weight_gradient_column_store * layout.inner_tap_count * layout.channel_count
    cycle_seconds = pipeline.target.cycle_seconds
    return Workload(
        tiles=pipeline.output_tile_count,
        slots=pipeline.slot_count,
        k_step=ceil_div(layout.contraction.extent("k"), layout.tile_count),
        step_seconds=patch_cycles * descriptor.groups_per_unit * cycle_seconds,
        step_terms=TILE_PIXELS,
        tile_seconds=(cost.weight_gradient_tile_overhead + store_cycles) * cycle_seconds,
    )


def _estimate_patch_cycles(pipeline: PatchPipeline, instruction_count: int) -> float:
    """The cycles to load one patch and to multiply it, without latencies."""
    cost, layout, column_count = COEFFICIENTS.values, pipeline.layout, pipeline.column_count
    operand_cycles = (WGMMA_M + column_count) * WGMMA_K_BYTES / cost.operand_bandwidth
    vector_width = layout.image_copy.vector_width
    copy_count = layout.height * layout.width * layout.loaded_channel_count / vector_width
    cycles_by_width = {
        8: cost.copy_16_bytes,
        4: cost.copy_8_bytes,
        2: cost.copy_4_bytes,
        1: cost.copy_2_bytes,
    }
    return (
        instruction_count * max(cost.wgmma_column * column_count, operand_cycles)
        + pipeline.stage_bytes / cost.stage_bandwidth
        + copy_count / WARP_SIZE * cycles_by_width[vector_width]
    )
