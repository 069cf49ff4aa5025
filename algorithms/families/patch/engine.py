"""The base of the patch engines, for Hopper: direct convolutions with up to about 64 channels.

An implicit GEMM loads each pixel once for every filter tap, and with few channels that traffic
takes longer than the arithmetic. These engines load a patch of the image once for all its taps.
"""

from abc import abstractmethod
from collections.abc import Iterator

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.repacking import (
    repack_images_channels_last,
    repack_weights_channels_last,
)
from algorithms.families.common.tensor_core.hopper import check_hopper
from algorithms.families.common.whole_image import WholeImageEngine
from algorithms.families.patch.descriptor import Patch
from algorithms.families.patch.layout import COLUMN_AXIS, ROW_AXIS, PatchLayout
from algorithms.families.patch.pipeline import WGMMA_K, PatchPipeline, get_max_accumulators
from algorithms.families.patch.transforms import fold_taps_into_channels, merge_groups, merge_pixels
from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.problems import AnyProblem, ConvProblem

MAX_NARROW_CHANNELS = 7
"""So few channels do not fill a 16-byte copy."""

_MAX_UNROLLED_INSTRUCTIONS = 256


def should_fold_taps(channel_count: int, column_stride: int) -> bool:
    """A patch has no stride along its columns, so a strided convolution must fold its taps."""
    return channel_count <= MAX_NARROW_CHANNELS or column_stride > 1


@attrs.frozen
class PatchEngine(WholeImageEngine):
    descriptor: Patch

    @abstractmethod
    def make_pipeline(self, contraction: Contraction, target: Target) -> PatchPipeline: ...

    @abstractmethod
    def _should_repack_weights(self, problem: ConvProblem, folds_taps: bool) -> bool: ...

    @abstractmethod
    def _get_channel_multiple(self, layout: PatchLayout, is_folded: bool) -> int:
        """The multiple to which the image's channels are padded."""

    def get_repacked_placements(self, problem: AnyProblem) -> dict[int, Placement]:
        assert isinstance(problem, ConvProblem)
        placements = repack_images_channels_last(problem)
        group_count, _, channel_count, *_ = problem.placements[-1].shape
        if group_count * channel_count <= MAX_NARROW_CHANNELS:
            placements.pop(-1, None)  # A warp's stores coalesce equally well in either layout.
        channels_per_group = problem.in_channels // problem.groups
        folds_taps = should_fold_taps(channels_per_group, problem.geometry.stride[COLUMN_AXIS])
        if self.descriptor.merged_groups == 1 and self._should_repack_weights(problem, folds_taps):
            placements |= repack_weights_channels_last(problem)
        return placements

    def prepare(self, contraction: Contraction) -> Contraction:
        descriptor, layout = self.descriptor, PatchLayout(contraction)
        if descriptor.merged_groups > 1:
            return merge_groups(contraction, descriptor.merged_groups)
        folded = None
        if should_fold_taps(layout.channel_count, layout.get_stride(COLUMN_AXIS)):
            folded = fold_taps_into_channels(contraction, descriptor.merged_columns)
        contraction = folded or contraction
        multiple = self._get_channel_multiple(PatchLayout(contraction), folded is not None)
        contraction = merge_pixels(contraction, ROW_AXIS, descriptor.merged_rows)
        contraction = contraction.pad_dimension(layout.tap_dimension, multiple)
        if len(contraction.get_axes(layout.output_channel_dimension)) > 1:
            return contraction
        return contraction.pad_dimension(layout.output_channel_dimension, 8)

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        yield from check_hopper(target)
        descriptor, pipeline = self.descriptor, self.make_pipeline(contraction, target)
        layout = pipeline.layout
        if descriptor.merged_groups > 1 and layout.channel_count % WGMMA_K:
            yield (
                f"merged_groups={descriptor.merged_groups} gives {layout.channel_count} channels, "
                f"which is not a multiple of {WGMMA_K}"
            )
        if layout.column_tap_count > 1 and layout.get_stride(COLUMN_AXIS) > 1:
            yield "a stride along the last axis needs contiguous rows of pixels and no dilation"
        column_window = layout.get_window(COLUMN_AXIS)
        if descriptor.merged_columns > 1 and not column_window.get_step(contraction.k[-1]):
            yield (
                f"merged_columns={descriptor.merged_columns} needs contiguous rows of pixels, no "
                f"dilation, and a stride or at most {MAX_NARROW_CHANNELS} channels"
            )
        if pipeline.accumulator_count > (limit := get_max_accumulators(descriptor)):
            yield f"accumulators per work-item: needs {pipeline.accumulator_count}, has {limit}"
        if pipeline.instruction_count > _MAX_UNROLLED_INSTRUCTIONS:
            yield (
                f"a patch takes {pipeline.instruction_count} wgmma instructions, and at most "
                f"{_MAX_UNROLLED_INSTRUCTIONS} are unrolled"
            )

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        return self.make_pipeline(contraction, target).local_bytes
