"""Repacking to channels-last, the layout that most convolution engines prefer.

Placements have the axes (group, batch or filter, channel, *spatial). Results are keyed by slot, as
`Engine.get_repacked_placements` expects.
"""

from algorithms.placement import Placement
from algorithms.problems import AnyProblem, ConvProblem
from concepts import BackwardWeight


def repack_images_channels_last(problem: AnyProblem) -> dict[int, Placement]:
    """Returns an NHWGC placement for each image whose channels are not contiguous across groups."""
    if not isinstance(problem, ConvProblem):
        return {}
    repacked = {}
    for slot in _get_image_slots(problem):
        shape, strides = problem.placements[slot].shape, problem.placements[slot].strides
        (groups, _, channels, *_), (group_stride, _, channel_stride, *_) = shape, strides
        if (channels > 1 and channel_stride != 1) or (groups > 1 and group_stride != channels):
            repacked[slot] = Placement.packed(shape, (1, *range(3, len(shape)), 0, 2))
    return repacked


def repack_weights_channels_last(problem: ConvProblem) -> dict[int, Placement]:
    """Returns a GKYXC placement for the weights, unless their channels are contiguous."""
    slot = -1 if problem.direction is BackwardWeight else 1
    shape, strides = problem.placements[slot].shape, problem.placements[slot].strides
    if shape[2] == 1 or strides[2] == 1:
        return {}
    return {slot: Placement.packed(shape, (0, 1, *range(3, len(shape)), 2))}


def has_planar_images(problem: AnyProblem) -> bool:
    """Returns whether the last spatial axis of both images has stride 1, as in NCHW."""
    return isinstance(problem, ConvProblem) and all(
        problem.placements[slot].strides[-1] == 1 for slot in _get_image_slots(problem)
    )


def _get_image_slots(problem: ConvProblem) -> tuple[int, int]:
    return 0, 1 if problem.direction is BackwardWeight else -1
