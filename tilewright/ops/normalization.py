"""Layer normalization, RMS normalization and softmax."""

from typing import Any, Unpack, overload

from algorithms.families.normalization.family import DeviceNormalization
from algorithms.families.softmax.family import DeviceSoftmax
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


@overload
def layer_norm(
    x: DeviceArrayLike,
    weight: object = None,
    bias: object = None,
    epsilon: float = 1e-5,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> DeviceArray: ...
@overload
def layer_norm(
    x: PyOpenCLArray,
    weight: object = None,
    bias: object = None,
    epsilon: float = 1e-5,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> PyOpenCLArray: ...
@overload
def layer_norm(
    x: HostArrayLike,
    weight: object = None,
    bias: object = None,
    epsilon: float = 1e-5,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> HostArray: ...
@overload
def layer_norm[Out: AnyArray](
    x: AnyArray,
    weight: object = None,
    bias: object = None,
    epsilon: float = 1e-5,
    *,
    out: Out,
    **options: Unpack[TemplateOptions],
) -> Out: ...
@array_function
def layer_norm(
    x: Any,
    weight: object = None,
    bias: object = None,
    epsilon: float = 1e-5,
    *,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`.

    The statistics cover the trailing axes that `weight` and `bias` have, or else the last axis.
    """
    arguments = {"x": x, "weight": weight, "bias": bias, "epsilon": epsilon, "is_centered": True}
    return make_template_call(
        DeviceNormalization, arguments, out, out_dtype, epilogue, input_ops, kernel, device
    )


@overload
def rms_norm(
    x: DeviceArrayLike,
    weight: object = None,
    epsilon: float = 1e-5,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> DeviceArray: ...
@overload
def rms_norm(
    x: PyOpenCLArray,
    weight: object = None,
    epsilon: float = 1e-5,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> PyOpenCLArray: ...
@overload
def rms_norm(
    x: HostArrayLike,
    weight: object = None,
    epsilon: float = 1e-5,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> HostArray: ...
@overload
def rms_norm[Out: AnyArray](
    x: AnyArray,
    weight: object = None,
    epsilon: float = 1e-5,
    *,
    out: Out,
    **options: Unpack[TemplateOptions],
) -> Out: ...
@array_function
def rms_norm(
    x: Any,
    weight: object = None,
    epsilon: float = 1e-5,
    *,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """`x / sqrt(mean(x * x) + epsilon) * weight`, over the same axes as `layer_norm`."""
    if input_ops is not None:
        if not (isinstance(input_ops, tuple | list) and len(input_ops) == 2):
            raise TypeError(f"input_ops must be a pair of operations or None, got {input_ops!r}")
        input_ops = *input_ops, None  # The template also has a bias.
    arguments = {"x": x, "weight": weight, "bias": None, "epsilon": epsilon, "is_centered": False}
    return make_template_call(
        DeviceNormalization, arguments, out, out_dtype, epilogue, input_ops, kernel, device
    )


@overload
def softmax(
    x: DeviceArrayLike, axis: int = -1, *, out: None = None, **options: Unpack[TemplateOptions]
) -> DeviceArray: ...
@overload
def softmax(
    x: PyOpenCLArray, axis: int = -1, *, out: None = None, **options: Unpack[TemplateOptions]
) -> PyOpenCLArray: ...
@overload
def softmax(
    x: HostArrayLike, axis: int = -1, *, out: None = None, **options: Unpack[TemplateOptions]
) -> HostArray: ...
@overload
def softmax[Out: AnyArray](
    x: AnyArray, axis: int = -1, *, out: Out, **options: Unpack[TemplateOptions]
) -> Out: ...
@array_function
def softmax(
    x: Any,
    axis: int = -1,
    *,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""
    arguments = {"x": x, "axis": axis}
    return make_template_call(
        DeviceSoftmax, arguments, out, out_dtype, epilogue, input_ops, kernel, device
    )
