"""The patch engine for forward and backward data, which keeps the filter in local memory."""

import math

import attrs

from algorithms.contraction import Contraction, DynamicInt
from algorithms.families.common.tensor_core.hardware import WARPGROUP_SIZE
from algorithms.families.common.tensor_core.hopper import WgmmaInstruction
from algorithms.families.patch.cost import estimate_forward_workload
from algorithms.families.patch.engine import PatchEngine
from algorithms.families.patch.filter_loader import FilterLoader, make_filter_loader
from algorithms.families.patch.layout import PatchLayout
from algorithms.families.patch.parameters import PatchParameters
from algorithms.families.patch.pipeline import WGMMA_K, ForwardPipeline
from algorithms.families.patch.pixel_loader import make_patch_loader
from algorithms.opencl.engine import Workload
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.problems import ConvProblem
from concepts import Forward

_MAX_GATHERED_WEIGHTS = 12_000  # of a group. More take longer to gather than to repack.


@attrs.frozen(kw_only=True)
class ForwardParameters(PatchParameters):
    """The variables of forward.cl."""

    filter_loader: FilterLoader
    filter_bytes: int
    operand_offsets: tuple[tuple[int, int], ...]
    """For each wgmma instruction, its byte offsets in the patch and in the filter."""
    has_padded_weights: bool
    """Whether zeros that are not part of the problem multiply real pixels."""


class PatchForwardEngine(PatchEngine):
    def make_pipeline(self, contraction: Contraction, target: Target) -> ForwardPipeline:
        return ForwardPipeline(self.descriptor, PatchLayout(contraction), target)

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return estimate_forward_workload(self.make_pipeline(contraction, target))

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        pipeline = self.make_pipeline(contraction, target)
        return generate(
            "families/patch/forward.cl",
            contraction,
            _make_parameters(pipeline),
            groups=(contraction.extent("g") * pipeline.partition_count,),
            block=(self.descriptor.block_size,),
        )

    def _should_repack_weights(self, problem: ConvProblem, folds_taps: bool) -> bool:
        is_large = math.prod(problem.tensor_shapes[1][1:]) > _MAX_GATHERED_WEIGHTS
        return is_large or (folds_taps and problem.direction is Forward)

    def _get_channel_multiple(self, layout: PatchLayout, is_folded: bool) -> int:
        return WGMMA_K


def _make_parameters(pipeline: ForwardPipeline) -> ForwardParameters:
    descriptor, layout = pipeline.descriptor, pipeline.layout
    filter_loader = make_filter_loader(layout, pipeline.column_count)
    return ForwardParameters(
        tile_count=DynamicInt(layout.tile_count),
        descriptor=descriptor,
        layout=layout,
        patch_loader=make_patch_loader(layout, WARPGROUP_SIZE),
        instruction=WgmmaInstruction(
            contraction=layout.contraction,
            column_count=pipeline.column_count,
            is_a_k_major=True,
            is_b_k_major=filter_loader.is_k_major,
        ),
        store=pipeline.epilogue,
        stage_bytes=pipeline.stage_bytes,
        pending_copy_groups=descriptor.stages - 2,
        clears_stages=layout.has_unloaded_channels,
        resident=descriptor.groups_per_unit,
        filter_loader=filter_loader,
        filter_bytes=pipeline.filter_bytes,
        operand_offsets=tuple(
            (
                layout.get_byte_offset(*divmod(k, layout.channel_count)),
                filter_loader.get_byte_offset(k),
            )
            for k in range(0, pipeline.instruction_count * WGMMA_K, WGMMA_K)
        ),
        has_padded_weights=not all(window.is_tail for window in layout.contraction.b.windows),
    )
