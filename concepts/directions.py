"""Which of a convolution's three tensors a kernel computes from the other two."""

from typing import ClassVar

from concepts.layouts import Role


class Direction:
    """A mapping of a convolution's tensors to a GEMM's operands."""

    roles: ClassVar[tuple[Role, Role, Role]]  # the tensors that are A, B and the result


class Forward(Direction):
    roles = ("input", "weight", "output")


class BackwardData(Direction):
    roles = ("output", "weight", "input")


class BackwardWeight(Direction):
    roles = ("output", "input", "weight")


DIRECTIONS: tuple[type[Direction], ...] = (Forward, BackwardData, BackwardWeight)
