"""How wide the global-memory accesses of a contraction's operands can be."""

from typing import NamedTuple

from algorithms.contraction import Contraction, Dimension, View
from algorithms.families.common.async_copy import MAX_COPY_BYTES


class VectorAccess(NamedTuple):
    width: int
    dimension: Dimension


def get_operands(contraction: Contraction) -> tuple[tuple[View, Dimension], ...]:
    """The views a and b, each with its dimension other than k."""
    return (contraction.a, "m"), (contraction.b, "n")


def find_widest_access(
    contraction: Contraction, view: View, outer_dimension: Dimension, may_pad: bool = True
) -> VectorAccess:
    """The widest cp.async of a view. With `may_pad`, its dimension may be padded to the width."""
    element_bytes = view.data_type.size
    # Tensor cores transpose only 16-bit elements, so the others must be K-major.
    dimensions: tuple[Dimension, ...] = ("k", outer_dimension) if element_bytes == 2 else ("k",)
    contiguous = [d for d in dimensions if contraction.is_contiguous(view, d)]
    for copy_bytes in 16, 8, 4:
        width = copy_bytes // element_bytes
        for dimension in contiguous:
            padded = contraction.pad_dimension(dimension, width) if may_pad else contraction
            if padded.get_vector_width(view, dimension, width) == width:
                return VectorAccess(width, dimension)
    return VectorAccess(1, (*contiguous, *dimensions)[0])


def find_misaligned_slots(contraction: Contraction) -> list[int]:
    """The slots of the operands that do not allow 16-byte copies."""
    return [
        view.slot
        for view, dimension in get_operands(contraction)
        if find_widest_access(contraction, view, dimension).width * view.data_type.size
        < MAX_COPY_BYTES
    ]


def has_strided_output(contraction: Contraction) -> bool:
    """Whether e is contiguous along neither m nor n, as in a channels-first stride phase."""
    output = contraction.e
    return not (contraction.is_contiguous(output, "m") or contraction.is_contiguous(output, "n"))
