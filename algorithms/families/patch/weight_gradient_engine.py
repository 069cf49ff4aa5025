"""The patch engine for backward weight, which keeps the weight gradient in its accumulators."""

import attrs

from algorithms.contraction import Contraction, DynamicInt
from algorithms.families.common.async_copy import AsyncCopy
from algorithms.families.common.tensor_core.hopper import WGMMA_M, WgmmaInstruction
from algorithms.families.patch.cost import estimate_weight_gradient_workload
from algorithms.families.patch.engine import PatchEngine
from algorithms.families.patch.layout import ELEMENT_BYTES, TILE_SIDE, PatchLayout
from algorithms.families.patch.parameters import PatchParameters
from algorithms.families.patch.pipeline import (
    WeightGradientPipeline,
    get_max_accumulators,
    get_taps_per_warpgroup,
)
from algorithms.families.patch.pixel_loader import PixelLoader, make_patch_loader
from algorithms.opencl.engine import Workload
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import round_up
from algorithms.problems import ConvProblem


@attrs.frozen(kw_only=True)
class WeightGradientParameters(PatchParameters):
    """The variables of weight_gradient.cl."""

    gradient_loader: PixelLoader
    taps_per_warpgroup: int
    taps_per_instruction: int
    joins_taps: bool
    tap_row_bytes: int
    tap_column_bytes: int
    """The distances in the patch between the views of adjacent taps."""


class PatchWeightGradientEngine(PatchEngine):
    def make_pipeline(self, contraction: Contraction, target: Target) -> WeightGradientPipeline:
        return WeightGradientPipeline(self.descriptor, PatchLayout(contraction), target)

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return estimate_weight_gradient_workload(self.make_pipeline(contraction, target))

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        pipeline = self.make_pipeline(contraction, target)
        return generate(
            "families/patch/weight_gradient.cl",
            contraction,
            _make_parameters(pipeline),
            groups=(pipeline.output_tile_count * contraction.parts,),
            block=(self.descriptor.block_size,),
        )

    def _should_repack_weights(self, problem: ConvProblem, folds_taps: bool) -> bool:
        return folds_taps

    def _get_channel_multiple(self, layout: PatchLayout, is_folded: bool) -> int:
        """Folded taps are padded to whole lines, so that one instruction can take several."""
        line_length = layout.line_bytes // ELEMENT_BYTES
        accumulator_count = get_taps_per_warpgroup(self.descriptor, layout) * line_length // 2
        fits_registers = accumulator_count <= get_max_accumulators(self.descriptor)
        is_shorter = layout.channel_count < line_length
        return line_length if is_folded and is_shorter and fits_registers else 8


def _make_parameters(pipeline: WeightGradientPipeline) -> WeightGradientParameters:
    descriptor, layout, c = pipeline.descriptor, pipeline.layout, pipeline.layout.contraction
    gradient_loader = PixelLoader(
        copy=AsyncCopy(c, "a", "m", c.get_vector_width(c.a, "m", 8, across_axes=True)),
        thread_count=descriptor.block_size,
        height=TILE_SIDE,
        width=TILE_SIDE,
        channel_count=min(round_up(c.extent("m"), 8), WGMMA_M),
    )
    return WeightGradientParameters(
        tile_count=DynamicInt(layout.tile_count),
        descriptor=descriptor,
        layout=layout,
        patch_loader=make_patch_loader(layout, descriptor.block_size),
        instruction=WgmmaInstruction(
            contraction=c,
            column_count=pipeline.column_count,
            is_a_k_major=False,
            is_b_k_major=False,
        ),
        store=pipeline.epilogue,
        stage_bytes=pipeline.stage_bytes,
        pending_copy_groups=descriptor.stages - 3,
        clears_stages=gradient_loader.channel_count < WGMMA_M or layout.has_unloaded_channels,
        resident=descriptor.groups_per_unit,
        gradient_loader=gradient_loader,
        taps_per_warpgroup=pipeline.taps_per_warpgroup,
        taps_per_instruction=pipeline.taps_per_instruction,
        joins_taps=pipeline.taps_per_instruction > 1,
        tap_row_bytes=layout.get_byte_offset(layout.column_tap_count),
        tap_column_bytes=layout.get_byte_offset(1),
    )
