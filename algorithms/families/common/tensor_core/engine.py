"""The base of the two implicit-GEMM engines, mma and wgmma: operand layouts and padding."""

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.async_copy import MAX_COPY_BYTES
from algorithms.families.common.repacking import repack_images_channels_last
from algorithms.families.common.tensor_core.descriptor import TileDescriptor
from algorithms.families.common.tensor_core.vectorization import (
    find_misaligned_slots,
    find_widest_access,
    get_operands,
    has_strided_output,
)
from algorithms.lowering import lower
from algorithms.opencl.engine import Engine
from algorithms.placement import Placement
from algorithms.problems import AnyProblem, ConvProblem
from concepts import BackwardData


@attrs.frozen
class TensorCoreEngine[Descriptor: TileDescriptor](Engine):
    descriptor: Descriptor

    def get_repacked_placements(self, problem: AnyProblem) -> dict[int, Placement]:
        if not self.descriptor.repack:
            return {}
        contraction = lower(problem)[-1].simplify()
        slots = find_misaligned_slots(contraction)
        placements = {slot: _make_aligned_placement(problem, slot) for slot in slots}
        if has_strided_output(contraction) and (
            output := repack_images_channels_last(problem).get(-1)
        ):
            placements[-1] = output
        return placements

    def prepare(self, contraction: Contraction) -> Contraction:
        """Pads each operand's contiguous dimension to whole vectors, the widest first."""
        contraction = contraction.simplify()
        if self.descriptor.transposed:
            contraction = contraction.transpose()
        accesses = [find_widest_access(contraction, *each) for each in get_operands(contraction)]
        for width, dimension in sorted(accesses, reverse=True):
            contraction = contraction.pad_dimension(dimension, width)
        return contraction


def _make_aligned_placement(problem: AnyProblem, slot: int) -> Placement:
    """A packed layout for an operand, with its rows padded to a size that cp.async can copy."""
    placement, element_bytes = problem.placements[slot], problem.specs[slot].data_type.size
    inner_axis = _choose_inner_axis(problem, slot)
    extent = placement.shape[inner_axis]
    if extent == 1:
        return placement
    row_bytes = extent * element_bytes
    alignment = next((size for size in (4, 8) if size >= row_bytes), MAX_COPY_BYTES)
    order = (*(axis for axis in placement.order if axis != inner_axis), inner_axis)
    return Placement.packed(placement.shape, order, alignment // element_bytes)


def _choose_inner_axis(problem: AnyProblem, slot: int) -> int:
    """The axis to make contiguous. For 8-bit operands it must be part of k."""
    placement, element_bytes = problem.placements[slot], problem.specs[slot].data_type.size
    if isinstance(problem, ConvProblem):
        # Weights have the shape (groups, output channels, input channels, *filter).
        is_weight = slot == 1 and problem.direction is BackwardData
        return 1 if is_weight and element_bytes == 1 else 2
    rank = len(placement.shape)
    if element_bytes == 2:
        return [axis for axis in placement.order if axis >= rank - 2][-1]
    return rank - 1 - slot
