"""Elementwise operations over broadcast operands."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

import attrs
import numpy as np

from algorithms.families.common.streaming.axes import get_memory_order
from algorithms.families.elementwise.family import DeviceElementwise
from algorithms.host_array import HostArray
from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.numpy_types import TypeLike
from algorithms.typed.kernel import KernelClass
from concepts import chain
from tilewright.ops.array_types import (
    AnyArray,
    DeviceArrayLike,
    HostArrayLike,
    PyOpenCLArray,
    TemplateOptions,
)
from tilewright.ops.calls import ArrayCall, array_function
from tilewright.ops.fusion import Epilogue, InputOperations, OperationLike, resolve_operation
from tilewright.ops.templates import TemplateCall, make_template_call


@attrs.define
class _BroadcastingCall(TemplateCall):
    """An epilogue's arrays broadcast to the result. Here `x` does too."""

    def build_problem(
        self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]
    ) -> tuple[BaseProblem, Sequence[DeviceArray]]:
        (x, *others), shapes = inputs, [array.shape for array in inputs]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(f"the operands' shapes {shapes} do not broadcast") from None
        if x.shape != shape:
            full_size = (array for array in others if array.shape == shape)
            self.settings = [next(map(get_memory_order, full_size), range(len(shape)))]
        return super().build_problem([x.broadcast_to(shape), *others], outputs)


@overload
def elementwise(
    operation: OperationLike,
    x: DeviceArrayLike,
    *others: object,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> DeviceArray: ...
@overload
def elementwise(
    operation: OperationLike,
    x: PyOpenCLArray,
    *others: object,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> PyOpenCLArray: ...
@overload
def elementwise(
    operation: OperationLike,
    x: HostArrayLike,
    *others: object,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> HostArray: ...
@overload
def elementwise[Out: AnyArray](
    operation: OperationLike,
    x: AnyArray,
    *others: object,
    out: Out,
    **options: Unpack[TemplateOptions],
) -> Out: ...
@array_function
def elementwise(
    operation: OperationLike,
    x: Any,
    *others: object,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """`operation(x, *others)`, for anything that can be an epilogue, over operands that broadcast.

    The result has the type of `x`, and the memory order of the first operand of its shape.
    """
    if epilogue is not None:
        last, *arrays = epilogue if isinstance(epilogue, tuple | list) and epilogue else [epilogue]
        first = resolve_operation("operation", operation, len(others))
        operation = chain(first, resolve_operation("epilogue", last, len(arrays)))
        others = *others, *arrays
    arguments, epilogue = {"x": x, "order": None}, (operation, *others)
    try:  # The template's call resolves `operation` through a cache.
        return make_template_call(
            DeviceElementwise,
            arguments,
            out,
            out_dtype,
            epilogue,
            input_ops,
            kernel,
            device,
            _BroadcastingCall,
        )
    except (TypeError, ValueError):
        resolve_operation("operation", operation, len(others))  # Its error has the right name.
        raise
