"""Convolutions, in every direction.

Shapes follow PyTorch: images are (N, C, *size) and weights (K, C // groups, *filter), in any
memory order. With `channels_last=True` they are (N, *size, C) and (K, *filter, C // groups).
"""

from collections.abc import Sequence
from typing import Any, Unpack, overload

from algorithms import AnyKernel
from algorithms.geometry import Padding, PerAxis
from algorithms.host_array import HostArray
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.numpy_types import TypeLike
from tilewright.ops import conv_problems
from tilewright.ops.array_types import (
    AnyArray,
    ContractionOptions,
    DeviceArrayLike,
    HostArrayLike,
    PyOpenCLArray,
)
from tilewright.ops.calls import ArrayCall, array_function
from tilewright.ops.contraction_calls import make_contraction_call
from tilewright.ops.fusion import Epilogue, InputOperations, OperationLike, resolve_fusion


class _GeometryOptions(ContractionOptions, total=False):
    stride: PerAxis
    padding: Padding
    dilation: PerAxis
    groups: int
    channels_last: bool


class ConvOptions(_GeometryOptions, total=False, closed=True):
    bias: object
    residual: object
    activation: OperationLike | None
    allow_winograd: bool


class ConvTransposeOptions(_GeometryOptions, total=False, closed=True):
    output_padding: PerAxis
    bias: object
    activation: OperationLike | None
    allow_winograd: bool


class ConvBackwardDataOptions(_GeometryOptions, total=False, closed=True):
    allow_winograd: bool


class ConvBackwardWeightOptions(_GeometryOptions, total=False, closed=True):
    split_k: int | None


@overload
def conv(
    x: DeviceArrayLike, w: object, *, out: None = None, **options: Unpack[ConvOptions]
) -> DeviceArray: ...
@overload
def conv(
    x: PyOpenCLArray, w: object, *, out: None = None, **options: Unpack[ConvOptions]
) -> PyOpenCLArray: ...
@overload
def conv(
    x: HostArrayLike, w: object, *, out: None = None, **options: Unpack[ConvOptions]
) -> HostArray: ...
@overload
def conv[Out: AnyArray](
    x: AnyArray, w: object, *, out: Out, **options: Unpack[ConvOptions]
) -> Out: ...
@array_function
def conv(
    x: Any,
    w: Any,
    *,
    bias: Any = None,
    residual: Any = None,
    activation: OperationLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    allow_winograd: bool = False,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: AnyKernel | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """`activation(convolution + bias + residual)`, in 1, 2 or 3 dimensions."""
    addends = {"bias": bias} if bias is not None else {}
    if residual is not None:
        addends["residual"] = residual
    fusion, auxiliaries = resolve_fusion(epilogue, input_ops, activation, addends)
    settings = groups, channels_last, allow_winograd, stride, padding, dilation
    inputs = {"x": x, "w": w, **auxiliaries}
    return make_contraction_call(
        conv_problems.build_forward_problem,
        settings,
        inputs,
        fusion,
        out,
        out_dtype,
        kernel,
        device,
    )


@overload
def conv_transpose(
    x: DeviceArrayLike, w: object, *, out: None = None, **options: Unpack[ConvTransposeOptions]
) -> DeviceArray: ...
@overload
def conv_transpose(
    x: PyOpenCLArray, w: object, *, out: None = None, **options: Unpack[ConvTransposeOptions]
) -> PyOpenCLArray: ...
@overload
def conv_transpose(
    x: HostArrayLike, w: object, *, out: None = None, **options: Unpack[ConvTransposeOptions]
) -> HostArray: ...
@overload
def conv_transpose[Out: AnyArray](
    x: AnyArray, w: object, *, out: Out, **options: Unpack[ConvTransposeOptions]
) -> Out: ...
@array_function
def conv_transpose(
    x: Any,
    w: Any,
    *,
    output_padding: PerAxis = 0,
    bias: Any = None,
    activation: OperationLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    allow_winograd: bool = False,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: AnyKernel | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """The transposed convolution. As in PyTorch, the first axis of `w` matches x's channels."""
    addends = {"bias": bias} if bias is not None else {}
    fusion, auxiliaries = resolve_fusion(epilogue, input_ops, activation, addends)
    settings = groups, channels_last, allow_winograd, output_padding, stride, padding, dilation
    inputs = {"x": x, "w": w, **auxiliaries}
    return make_contraction_call(
        conv_problems.build_transposed_problem,
        settings,
        inputs,
        fusion,
        out,
        out_dtype,
        kernel,
        device,
    )


@overload
def conv_backward_data(
    dy: DeviceArrayLike,
    w: object,
    input_shape: Sequence[int],
    *,
    out: None = None,
    **options: Unpack[ConvBackwardDataOptions],
) -> DeviceArray: ...
@overload
def conv_backward_data(
    dy: PyOpenCLArray,
    w: object,
    input_shape: Sequence[int],
    *,
    out: None = None,
    **options: Unpack[ConvBackwardDataOptions],
) -> PyOpenCLArray: ...
@overload
def conv_backward_data(
    dy: HostArrayLike,
    w: object,
    input_shape: Sequence[int],
    *,
    out: None = None,
    **options: Unpack[ConvBackwardDataOptions],
) -> HostArray: ...
@overload
def conv_backward_data[Out: AnyArray](
    dy: AnyArray,
    w: object,
    input_shape: Sequence[int],
    *,
    out: Out,
    **options: Unpack[ConvBackwardDataOptions],
) -> Out: ...
@array_function
def conv_backward_data(
    dy: Any,
    w: Any,
    input_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    allow_winograd: bool = False,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: AnyKernel | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """The gradient of `conv` with respect to its input, given the output's gradient `dy`."""
    fusion, auxiliaries = resolve_fusion(epilogue, input_ops)
    settings = groups, channels_last, allow_winograd, input_shape, stride, padding, dilation
    inputs = {"dy": dy, "w": w, **auxiliaries}
    return make_contraction_call(
        conv_problems.build_backward_data_problem,
        settings,
        inputs,
        fusion,
        out,
        out_dtype,
        kernel,
        device,
    )


@overload
def conv_backward_weight(
    x: DeviceArrayLike,
    dy: object,
    weight_shape: Sequence[int],
    *,
    out: None = None,
    **options: Unpack[ConvBackwardWeightOptions],
) -> DeviceArray: ...
@overload
def conv_backward_weight(
    x: PyOpenCLArray,
    dy: object,
    weight_shape: Sequence[int],
    *,
    out: None = None,
    **options: Unpack[ConvBackwardWeightOptions],
) -> PyOpenCLArray: ...
@overload
def conv_backward_weight(
    x: HostArrayLike,
    dy: object,
    weight_shape: Sequence[int],
    *,
    out: None = None,
    **options: Unpack[ConvBackwardWeightOptions],
) -> HostArray: ...
@overload
def conv_backward_weight[Out: AnyArray](
    x: AnyArray,
    dy: object,
    weight_shape: Sequence[int],
    *,
    out: Out,
    **options: Unpack[ConvBackwardWeightOptions],
) -> Out: ...
@array_function
def conv_backward_weight(
    x: Any,
    dy: Any,
    weight_shape: Sequence[int],
    *,
    split_k: int | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    channels_last: bool = False,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: AnyKernel | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """The gradient of `conv` with respect to its weight. `input_ops` apply to x and dy."""
    # The gradient is the GEMM's first operand.
    swapped = input_ops[::-1] if isinstance(input_ops, tuple | list) else input_ops
    fusion, auxiliaries = resolve_fusion(epilogue, swapped)
    settings = groups, channels_last, weight_shape, split_k, stride, padding, dilation
    inputs = {"dy": dy, "x": x, **auxiliaries}
    return make_contraction_call(
        conv_problems.build_backward_weight_problem,
        settings,
        inputs,
        fusion,
        out,
        out_dtype,
        kernel,
        device,
    )
