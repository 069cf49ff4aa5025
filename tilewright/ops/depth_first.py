"""Several layers as one kernel, whose intermediate tensors stay in a CPU's caches."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

import attrs
from typing_extensions import TypedDict

from algorithms.families.inverted_residual.family import (
    DeviceExpandDepthwise,
    DeviceInvertedResidual,
)
from algorithms.families.mlp.family import DeviceMlp
from algorithms.geometry import Padding, PerAxis
from algorithms.host_array import HostArray
from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.numpy_types import TypeLike
from algorithms.typed.kernel import KernelClass
from concepts import Add
from tilewright.ops.array_types import AnyArray, DeviceArrayLike, HostArrayLike, PyOpenCLArray
from tilewright.ops.calls import ArrayCall, array_function
from tilewright.ops.fusion import Epilogue, OperationLike
from tilewright.ops.templates import TemplateCall, make_template_call


class _CommonOptions(TypedDict, total=False):
    out_dtype: TypeLike | None
    epilogue: Epilogue | None
    kernel: KernelClass | None
    device: DeviceLike


class MlpOptions(_CommonOptions, total=False):
    b1: object
    b2: object
    activation: OperationLike | None
    residual: object


class ExpandDepthwiseOptions(_CommonOptions, total=False):
    expand_bias: object
    depthwise_bias: object
    expand_activation: OperationLike | None
    depthwise_activation: OperationLike | None
    stride: PerAxis
    padding: Padding
    channels_last: bool


class InvertedResidualOptions(ExpandDepthwiseOptions, total=False):
    project_bias: object
    residual: object


@attrs.define
class _ChannelsFirstCall(TemplateCall):
    """As in `conv`, an auxiliary array with one axis has a value for each channel."""

    def build_problem(
        self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]
    ) -> tuple[BaseProblem, Sequence[DeviceArray]]:
        inputs = [
            x.view((*x.shape, 1, 1), (*x.strides, 0, 0))
            if x.ndim == 1 and name not in self.template.declaration.signature.parameters
            else x
            for name, x in zip(self.inputs, inputs, strict=True)
        ]
        return super().build_problem(inputs, outputs)


def _add_residual(epilogue: Epilogue | None, residual: object) -> Epilogue | None:
    if residual is not None and epilogue is not None:
        raise ValueError("give either an epilogue or a residual; concepts.chain joins operations")
    return epilogue if residual is None else (Add, residual)


def _make_block_call(template: Any, arguments: dict[str, Any], *options: Any) -> ArrayCall:
    if arguments["expand_weight"] is None and arguments["expand_activation"] is not None:
        raise ValueError("expand_activation needs expand_weight, which is None")
    out, out_dtype, epilogue, kernel, device = options
    call_type = TemplateCall if arguments["channels_last"] else _ChannelsFirstCall
    return make_template_call(
        template, arguments, out, out_dtype, epilogue, None, kernel, device, call_type
    )


@overload
def inverted_residual(
    x: DeviceArrayLike,
    expand_weight: object,
    depthwise_weight: object,
    project_weight: object,
    *,
    out: None = None,
    **options: Unpack[InvertedResidualOptions],
) -> DeviceArray: ...
@overload
def inverted_residual(
    x: PyOpenCLArray,
    expand_weight: object,
    depthwise_weight: object,
    project_weight: object,
    *,
    out: None = None,
    **options: Unpack[InvertedResidualOptions],
) -> PyOpenCLArray: ...
@overload
def inverted_residual(
    x: HostArrayLike,
    expand_weight: object,
    depthwise_weight: object,
    project_weight: object,
    *,
    out: None = None,
    **options: Unpack[InvertedResidualOptions],
) -> HostArray: ...
@overload
def inverted_residual[Out: AnyArray](
    x: AnyArray,
    expand_weight: object,
    depthwise_weight: object,
    project_weight: object,
    *,
    out: Out,
    **options: Unpack[InvertedResidualOptions],
) -> Out: ...
@array_function
def inverted_residual(
    x: Any,
    expand_weight: object,
    depthwise_weight: object,
    project_weight: object,
    *,
    expand_bias: object = None,
    depthwise_bias: object = None,
    project_bias: object = None,
    expand_activation: OperationLike | None = None,
    depthwise_activation: OperationLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    channels_last: bool = False,
    residual: object = None,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """A 1×1 convolution, a depthwise convolution and a 1×1 convolution, in one pass.

    Shapes are those of `conv`. `expand_weight` and `project_weight` may be None. `stride` and
    `padding` belong to the depthwise convolution, so the padding is zero after `expand_activation`.
    """
    arguments = {
        "x": x,
        "expand_weight": expand_weight,
        "depthwise_weight": depthwise_weight,
        "project_weight": project_weight,
        "expand_bias": expand_bias,
        "depthwise_bias": depthwise_bias,
        "project_bias": project_bias,
        "expand_activation": expand_activation,
        "depthwise_activation": depthwise_activation,
        "stride": stride,
        "padding": padding,
        "channels_last": channels_last,
    }
    epilogue = _add_residual(epilogue, residual)
    return _make_block_call(
        DeviceInvertedResidual, arguments, out, out_dtype, epilogue, kernel, device
    )


@overload
def expand_depthwise(
    x: DeviceArrayLike,
    expand_weight: object,
    depthwise_weight: object,
    *,
    out: None = None,
    **options: Unpack[ExpandDepthwiseOptions],
) -> tuple[DeviceArray, DeviceArray]: ...
@overload
def expand_depthwise(
    x: PyOpenCLArray,
    expand_weight: object,
    depthwise_weight: object,
    *,
    out: None = None,
    **options: Unpack[ExpandDepthwiseOptions],
) -> tuple[PyOpenCLArray, PyOpenCLArray]: ...
@overload
def expand_depthwise(
    x: HostArrayLike,
    expand_weight: object,
    depthwise_weight: object,
    *,
    out: None = None,
    **options: Unpack[ExpandDepthwiseOptions],
) -> tuple[HostArray, HostArray]: ...
@overload
def expand_depthwise[Out: AnyArray](
    x: AnyArray,
    expand_weight: object,
    depthwise_weight: object,
    *,
    out: tuple[Out, Out],
    **options: Unpack[ExpandDepthwiseOptions],
) -> tuple[Out, Out]: ...
@array_function
def expand_depthwise(
    x: Any,
    expand_weight: object,
    depthwise_weight: object,
    *,
    expand_bias: object = None,
    depthwise_bias: object = None,
    expand_activation: OperationLike | None = None,
    depthwise_activation: OperationLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    channels_last: bool = False,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """`inverted_residual` without a projection, and the result's mean over its pixels.

    The mean has the shape (batch, channels), for squeeze-and-excitation. It precedes the epilogue.
    """
    arguments = {
        "x": x,
        "expand_weight": expand_weight,
        "depthwise_weight": depthwise_weight,
        "expand_bias": expand_bias,
        "depthwise_bias": depthwise_bias,
        "expand_activation": expand_activation,
        "depthwise_activation": depthwise_activation,
        "stride": stride,
        "padding": padding,
        "channels_last": channels_last,
    }
    return _make_block_call(
        DeviceExpandDepthwise, arguments, out, out_dtype, epilogue, kernel, device
    )


@overload
def mlp(
    x: DeviceArrayLike, w1: object, w2: object, *, out: None = None, **options: Unpack[MlpOptions]
) -> DeviceArray: ...
@overload
def mlp(
    x: PyOpenCLArray, w1: object, w2: object, *, out: None = None, **options: Unpack[MlpOptions]
) -> PyOpenCLArray: ...
@overload
def mlp(
    x: HostArrayLike, w1: object, w2: object, *, out: None = None, **options: Unpack[MlpOptions]
) -> HostArray: ...
@overload
def mlp[Out: AnyArray](
    x: AnyArray, w1: object, w2: object, *, out: Out, **options: Unpack[MlpOptions]
) -> Out: ...
@array_function
def mlp(
    x: Any,
    w1: object,
    w2: object,
    *,
    b1: object = None,
    b2: object = None,
    activation: OperationLike | None = None,
    residual: object = None,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """`activation(x @ w1 + b1) @ w2 + b2 + residual`, over the last axis of `x`."""
    arguments = {"x": x, "w1": w1, "w2": w2, "b1": b1, "b2": b2, "activation": activation}
    epilogue = _add_residual(epilogue, residual)
    return make_template_call(DeviceMlp, arguments, out, out_dtype, epilogue, None, kernel, device)
