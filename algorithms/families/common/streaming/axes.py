"""The order of a tensor's axes in memory, and how well vectors fit them."""

import math
from collections.abc import Sequence

from algorithms.geometry import parse_integer
from algorithms.kernel_templates.addressing import fuse_axes
from algorithms.opencl.target import Target
from algorithms.placement import MAX_ALIGNMENT, Placement, Strided
from algorithms.typed.tensor import AnyTensor
from concepts import BF8, BF16, FP8, FP16, FP32, FP64

type FloatingPoint = FP64 | FP32 | FP16 | BF16 | FP8 | BF8


def get_memory_order(array: Strided) -> list[int]:
    """The axes, slowest first. An axis that is broadcast or has one element keeps its position."""
    placement = Placement.from_array(array)
    strides = placement.strides
    strided_axes = (axis for axis in placement.order if strides[axis])
    return [next(strided_axes) if stride else axis for axis, stride in enumerate(strides)]


def count_elements(tensor: AnyTensor, axes: Sequence[int]) -> int:
    return math.prod(tensor.shape[axis] for axis in axes)


def parse_axis(axis: int, rank: int) -> int:
    """As in PyTorch, an array without axes accepts 0 and -1."""
    limit = max(rank, 1)
    return parse_integer("axis", axis, -limit, limit - 1) % limit


def get_gather_fraction(
    tensor: AnyTensor, axes: Sequence[int], vector_width: int, target: Target
) -> float:
    """The fraction of the vectors along `axes` that are accessed lane by lane."""
    placement, element_size = Placement.from_array(tensor.array), tensor.array.data_type.size
    (extent, stride), *other_runs = fuse_axes(placement, axes)
    if vector_width == 1:
        return 0
    if stride not in (0, 1):
        return 1
    if target.is_gpu:
        pitches = [s for axis, s in enumerate(placement.strides) if axis not in axes]
        pitches += (s for _, s in other_runs)
        alignment = math.gcd(placement.alignment, element_size * math.gcd(*pitches))
        if alignment < min(vector_width * element_size, MAX_ALIGNMENT):
            return 1
    return min(vector_width / max(extent, 1), 1) if other_runs and extent % vector_width else 0
