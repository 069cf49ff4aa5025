"""Checks of descriptors, signatures and problems that several families share.

Each check yields its objections, and nothing if it passes.
"""

from collections.abc import Iterator, Sequence

import attrs

from algorithms.problems import ConvProblem
from concepts import FP32, I32, AnySignature, BackwardData, DataType, PassThrough

MAX_GROUP_CHANNELS = 8
"""The most reduced channels per group for direct convolution. With more, a GEMM is faster."""


def check_positive(algorithm: attrs.AttrsInstance) -> list[str]:
    """An objection to each integer field of a flat descriptor that is less than 1."""
    return [
        f"{name}: must be at least 1, not {value}"
        for name, value in attrs.asdict(algorithm).items()
        if value is not False and value < 1
    ]


def check_one_of[T](name: str, value: T, allowed: Sequence[T], context: str = "") -> Iterator[str]:
    """`context` follows the `allowed` values in the objection, to explain them."""
    if value not in allowed:
        expected = allowed[0] if len(allowed) == 1 else f"one of {', '.join(map(str, allowed))}"
        yield f"{name}: expected {expected}{context and f' {context}'}, found {value}"


def check_multiple(name: str, value: int, unit_name: str, unit: int) -> Iterator[str]:
    if value % unit:
        yield f"{name}: {value} is not a multiple of {unit_name} ({unit})"


def check_at_most(name: str, value: int, maximum: int) -> Iterator[str]:
    if value > maximum:
        yield f"{name}: must be at most {maximum}, found {value}"


def get_group_channel_counts(problem: ConvProblem) -> tuple[int, int]:
    """The reduced and the produced channels per group. Backward weight has the forward counts."""
    counts = problem.in_channels // problem.groups, problem.out_channels // problem.groups
    return counts[::-1] if problem.direction is BackwardData else counts


def check_stride_phases(problem: ConvProblem) -> Iterator[str]:
    """For engines that compute all the stride phases of backward data in one launch."""
    axes = zip(problem.geometry.stride, problem.geometry.dilation, strict=True)
    if problem.direction is BackwardData and any(s > 1 and d > 1 for s, d in axes):
        yield "in backward data, no axis may have both a stride and a dilation"


def check_tensor_core_types(
    signature: AnySignature, data_types: tuple[type[DataType], ...]
) -> Iterator[str]:
    """Both operands have the same one of `data_types`, except that integer types may be mixed."""
    a_type, b_type = signature.a.data_type, signature.b.data_type
    are_compatible = a_type is b_type or (a_type.is_integer and b_type.is_integer)
    accumulation = I32 if a_type.is_integer else FP32
    if not (are_compatible and {a_type, b_type} <= set(data_types)):
        names = ", ".join(data_type.name for data_type in data_types)
        found = f"{a_type.name} and {b_type.name}"
        yield f"signature: the operands must have one of the types {names}; found {found}"
    elif signature.accumulation_data_type is not accumulation:
        yield f"signature: tensor cores accumulate {a_type.name} in {accumulation.name}"
    if signature.a.operation is not PassThrough or signature.b.operation is not PassThrough:
        yield "signature: tensor cores read the operands directly, so neither may have an operation"
