"""Reductions over any axes."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack, overload

from algorithms.families.reduction.family import DeviceReduce
from algorithms.host_array import HostArray
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.numpy_types import TypeLike
from algorithms.typed.kernel import KernelClass
from tilewright.ops.array_types import (
    AnyArray,
    DeviceArrayLike,
    HostArrayLike,
    PyOpenCLArray,
    TemplateOptions,
)
from tilewright.ops.calls import ArrayCall, array_function
from tilewright.ops.fusion import Epilogue, InputOperations
from tilewright.ops.templates import make_template_call

type Reduction = Literal["sum", "mean", "max"]
type Axes = int | Sequence[int] | None


@overload
def reduce(
    x: DeviceArrayLike,
    operation: Reduction,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> DeviceArray: ...
@overload
def reduce(
    x: PyOpenCLArray,
    operation: Reduction,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> PyOpenCLArray: ...
@overload
def reduce(
    x: HostArrayLike,
    operation: Reduction,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> HostArray: ...
@overload
def reduce[Out: AnyArray](
    x: AnyArray,
    operation: Reduction,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    out: Out,
    **options: Unpack[TemplateOptions],
) -> Out: ...
@array_function
def reduce(
    x: Any,
    operation: Reduction,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """The sum, mean or maximum over `axis`, which by default is every axis."""
    arguments = {"x": x, "operation": operation, "axis": axis, "keepdims": keepdims}
    return make_template_call(
        DeviceReduce, arguments, out, out_dtype, epilogue, input_ops, kernel, device
    )
