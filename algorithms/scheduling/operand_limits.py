"""The limits that a target sets on the operands of any problem."""

from collections.abc import Iterator

from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.problems import BaseProblem
from concepts import FP64, DataType


def check_operands(problem: BaseProblem, target: Target) -> Iterator[str]:
    data_types = [spec.data_type for spec in problem.specs]
    if FP64 in (problem.accumulation_data_type, *data_types) and not target.has_fp64:
        yield f"{target.name} has no fp64"
    for placement, data_type in zip(problem.placements, data_types, strict=True):
        yield from check_buffer_size("an operand", placement, data_type, target)
    if any(output.has_internal_overlap for output in problem.placements[problem.input_count :]):
        yield "the result's strides give several elements one address"


def check_buffer_size(
    description: str, placement: Placement, data_type: type[DataType], target: Target
) -> Iterator[str]:
    if (size := placement.span * data_type.size) > target.max_buffer_bytes:
        yield (
            f"{description} of {size:,} bytes exceeds {target.name}'s largest buffer, "
            f"{target.max_buffer_bytes:,}"
        )
