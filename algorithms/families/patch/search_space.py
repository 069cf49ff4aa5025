"""The patch kernels that are shipped, and those that are worth a cost estimate for a problem."""

import math
from collections.abc import Iterator

import attrs

from algorithms.families.common.limits import get_group_channel_counts
from algorithms.families.patch.descriptor import Patch
from algorithms.families.patch.engine import MAX_NARROW_CHANNELS, PatchEngine
from algorithms.lowering import lower_to_single_contraction
from algorithms.opencl.target import Target
from algorithms.problems import ConvProblem
from concepts import BackwardWeight

SHIPPED_DESCRIPTOR = Patch(warpgroups=3)

_MAX_FILTER_TAPS = 1024
_MAX_CHANNELS = 128  # of a group, on its narrower side
_MAX_COLUMNS = 256  # of a wgmma instruction

# An SM has 2 KB more local memory than a kernel may declare, and each work-group reserves 1 KB.
_SM_EXTRA_BYTES = 2048
_RESERVED_BYTES = 1024

# Pairs of `warpgroups` and `groups_per_unit`, and the stage counts in order of preference.
_FORWARD_SPACE = ((2, 1), (3, 1), (4, 1), (6, 1)), (4, 3, 2)
_WEIGHT_GRADIENT_SPACE = ((1, 1), (1, 2), (3, 1), (4, 1)), (8, 6, 4, 3)


def enumerate_descriptors(
    engine_class: type[PatchEngine], problem: ConvProblem, target: Target
) -> Iterator[Patch]:
    """For each merge and warpgroup count, the most stages that leave the epilogue its buffers."""
    is_weight_gradient = problem.direction is BackwardWeight
    shapes, stage_counts = _WEIGHT_GRADIENT_SPACE if is_weight_gradient else _FORWARD_SPACE
    for merge in _enumerate_merges(problem):
        contraction = engine_class(merge).prepare(lower_to_single_contraction(problem))
        single_stage = engine_class(attrs.evolve(merge, warpgroups=1, stages=1))
        full_staging = single_stage.make_pipeline(contraction, target).epilogue.staging
        for warpgroups, groups_per_unit in shapes:
            for stages in stage_counts:
                descriptor = attrs.evolve(
                    merge, warpgroups=warpgroups, stages=stages, groups_per_unit=groups_per_unit
                )
                pipeline = engine_class(descriptor).make_pipeline(contraction, target)
                sm_bytes = (pipeline.local_bytes + _RESERVED_BYTES) * groups_per_unit
                fits_sm = sm_bytes <= target.local_bytes + _SM_EXTRA_BYTES
                if fits_sm and pipeline.epilogue.staging == full_staging:
                    yield descriptor
                    break


def _enumerate_merges(problem: ConvProblem) -> Iterator[Patch]:
    """Descriptors that differ only in the `merged_` fields. None for an unsuitable problem."""
    image_channels, output_channels = get_group_channel_counts(problem)
    min_channels = min(image_channels, output_channels)
    is_depthwise = min_channels == 1 and problem.groups > 1
    tap_count = math.prod(problem.geometry.filter)
    if is_depthwise or min_channels > _MAX_CHANNELS or tap_count > _MAX_FILTER_TAPS:
        return
    group_counts = {1, *(max(channels // min_channels, 1) for channels in (16, 32, 64))}
    yield from (Patch(merged_groups=n) for n in sorted(group_counts) if problem.groups % n == 0)
    if problem.direction is BackwardWeight or problem.groups > 1:
        return
    if output_channels <= 16:  # So narrow a wgmma is bound by reading the patch.
        yield from (Patch(merged_rows=n) for n in (2, 3, 4))
    if image_channels <= MAX_NARROW_CHANNELS:  # Merging columns allows wider copies.
        yield from (Patch(merged_columns=n) for n in (2, 4) if n * output_channels <= _MAX_COLUMNS)
