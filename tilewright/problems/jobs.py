"""The result of parsing a command, and the problem construction that the parsers share."""

from collections.abc import Sequence
from typing import Any

import attrs

from algorithms import Problem
from algorithms.placement import Placement
from algorithms.problems import BaseProblem
from concepts import (
    AnyGemmSignature,
    Auxiliary,
    BackwardData,
    BackwardWeight,
    DataType,
    Direction,
    ElementwiseOperation,
    G_C_strided,
    G_K_strided,
    Layout,
    RowMajor,
)
from tilewright.problems.settings import Settings


@attrs.frozen
class Job:
    """One problem and the profiler settings that its command specifies."""

    problem: BaseProblem
    settings: Settings = attrs.Factory(Settings)

    @property
    def problem_to_tune(self) -> BaseProblem:
        """The problem with the command's split-K count, unless the command sweeps several."""
        splits = self.settings.splits
        return self.problem.with_split(splits[0] if len(splits) == 1 else None)


def make_epilogue_fields(
    direction: type[Direction], operation: type[ElementwiseOperation], data_type: type[DataType]
) -> dict[str, Any]:
    """`ConvSignature` keywords for an epilogue whose auxiliary tensors are all biases."""
    if operation.arity and direction is BackwardWeight:
        raise ValueError("the gradient of a weight takes no bias")
    bias = Auxiliary(G_C_strided if direction is BackwardData else G_K_strided, data_type)
    return {f"{direction.roles[2]}_operation": operation, "auxiliaries": (bias,) * operation.arity}


def make_matrix_placement(
    shape: tuple[int, ...], layout: type[Layout], leading_dimension: int
) -> Placement:
    """A `leading_dimension` below the packed one is raised to it."""
    if layout is RowMajor:
        return Placement(shape, (max(leading_dimension, shape[1]), 1))
    return Placement(shape, (1, max(leading_dimension, shape[0])))


def make_bias_placement(result_shape: tuple[int, ...], batch_stride: int = 0) -> Placement:
    """One value per column of a GEMM's result, broadcast over the rows."""
    return Placement.from_array(
        Placement(result_shape, (*[batch_stride] * (len(result_shape) - 2), 0, 1))
    )


def with_strides(problem: Problem, strides: Sequence[int]) -> Problem:
    """With these leading dimensions for A, B and C."""
    signature: AnyGemmSignature | None = problem.signature
    assert signature is not None
    placements = []
    for name, spec, shape, stride in zip(
        "ABC", signature.tensors, problem.shapes, strides, strict=True
    ):
        line, length = ("row", shape[1]) if spec.layout is RowMajor else ("column", shape[0])
        if 0 <= stride < length:
            raise ValueError(
                f"Stride{name} is {stride}, but each {line} of {name} has {length} elements; "
                "a negative stride means packed"
            )
        placements.append(Placement.from_array(make_matrix_placement(shape, spec.layout, stride)))
    return attrs.evolve(problem, operands=tuple(placements))
