"""The copies that a descriptor's `repack` asks for."""

from algorithms.families.common.repacking import repack_images_channels_last
from algorithms.placement import Placement
from algorithms.problems import AnyProblem, ConvProblem
from concepts import Forward


def get_repacked_placements(problem: AnyProblem) -> dict[int, Placement]:
    """The images as channels-last, except a result that store_columns.cl writes directly."""
    repacked = repack_images_channels_last(problem)
    if isinstance(problem, ConvProblem) and problem.placements[-1].strides[-1] == 1:
        has_adjacent_outputs = problem.direction is Forward or problem.geometry.stride[-1] == 1
        if has_adjacent_outputs:
            repacked.pop(-1, None)
    return repacked
