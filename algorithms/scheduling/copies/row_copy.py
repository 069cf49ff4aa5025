"""The general layout copy: scalar loads, and aligned vector stores along the destination's rows."""

import attrs

from algorithms.contraction import Contraction
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div

_MAX_BLOCK_SIZE = 256


@attrs.frozen(kw_only=True)
class RowCopyParameters:
    """With `is_column_major`, consecutive work-items take consecutive rows, not vectors."""

    width: int
    vectors_per_row: int
    is_column_major: bool


def make_row_copy_launch(c: Contraction, max_width: int, target: Target) -> Launch:
    """Copies the m rows of n elements. The rows of e are aligned to `max_width` elements."""
    width = max_width if c.is_contiguous(c.e, "n") else 1
    parameters = RowCopyParameters(
        width=width,
        vectors_per_row=ceil_div(c.extent("n"), width),
        is_column_major=not c.is_contiguous(c.a, "n"),
    )
    block_size = min(_MAX_BLOCK_SIZE, target.max_work_group)
    group_count = ceil_div(c.extent("m") * parameters.vectors_per_row, block_size)
    return generate(
        "scheduling/copies/row_copy.cl", c, parameters, groups=(group_count,), block=(block_size,)
    )
