"""The calls of `matmul` and the convolutions."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from algorithms import AnyKernel, AnyProblem
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.numpy_types import TypeLike
from concepts import ElementwiseOperation
from tilewright.ops.calls import ArrayCall
from tilewright.ops.fusion import Fusion
from tilewright.ops.operands import Operands

type ProblemBuilder = Callable[..., tuple[AnyProblem, DeviceArray]]

OLD_RESULT = "beta's out"
"""The name under which `out` is also an auxiliary array."""

_NO_OUTPUTS: dict[str, Any] = {}


@attrs.define
class _ContractionCall(ArrayCall):
    in_place_input = OLD_RESULT

    problem_builder: ProblemBuilder
    settings: tuple[object, ...]
    operations: tuple[type[ElementwiseOperation], ...]
    out_dtype: TypeLike | None

    def build_problem(
        self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]
    ) -> tuple[AnyProblem, Sequence[DeviceArray]]:
        operands = Operands(
            dict(zip(self.inputs, inputs, strict=True)),
            self.operations,
            outputs[0] if outputs else None,
            self.out_dtype,
            None if self.kernel is None else self.kernel.signature,
        )
        problem, result = self.problem_builder(operands, *self.settings)
        return problem, [result]


def make_contraction_call(
    problem_builder: ProblemBuilder,
    settings: tuple[object, ...],
    inputs: dict[str, Any],
    fusion: Fusion,
    out: Any,
    out_dtype: TypeLike | None,
    kernel: AnyKernel | None,
    device: DeviceLike,
) -> ArrayCall:
    """`problem_builder(operands, *settings)` checks them, and gives the problem and its result.

    `inputs` holds a, b and the auxiliary arrays by name.
    """
    operations, parameters = fusion
    # As text, the settings may contain lists, and 1, 1.0 and True differ.
    key = problem_builder, repr(settings), operations, out_dtype, kernel
    outputs = _NO_OUTPUTS if out is None else {"out": out}
    return _ContractionCall(
        key,
        inputs,
        outputs,
        parameters,
        device,
        kernel,
        problem_builder,
        settings,
        operations,
        out_dtype,
    )
