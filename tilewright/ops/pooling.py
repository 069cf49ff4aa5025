"""Pooling over one to three spatial axes.

Shapes follow PyTorch: images are (N, C, *size) in any memory order, or with `channels_last=True`
(N, *size, C). The stride defaults to the window's size.
"""

from typing import Any, Unpack, overload

from algorithms.families.pooling.family import DevicePool
from algorithms.geometry import PerAxis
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
def max_pool(
    x: DeviceArrayLike,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> DeviceArray: ...
@overload
def max_pool(
    x: PyOpenCLArray,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> PyOpenCLArray: ...
@overload
def max_pool(
    x: HostArrayLike,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> HostArray: ...
@overload
def max_pool[Out: AnyArray](
    x: AnyArray,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    out: Out,
    **options: Unpack[TemplateOptions],
) -> Out: ...
@array_function
def max_pool(
    x: Any,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """The maximum of each window. Padding never wins, and a NaN always does."""
    arguments = {
        "x": x,
        "is_max": True,
        "size": size,
        "stride": stride,
        "padding": padding,
        "channels_last": channels_last,
        "count_include_pad": True,
    }
    return make_template_call(
        DevicePool, arguments, out, out_dtype, epilogue, input_ops, kernel, device
    )


@overload
def avg_pool(
    x: DeviceArrayLike,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    count_include_pad: bool = True,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> DeviceArray: ...
@overload
def avg_pool(
    x: PyOpenCLArray,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    count_include_pad: bool = True,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> PyOpenCLArray: ...
@overload
def avg_pool(
    x: HostArrayLike,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    count_include_pad: bool = True,
    out: None = None,
    **options: Unpack[TemplateOptions],
) -> HostArray: ...
@overload
def avg_pool[Out: AnyArray](
    x: AnyArray,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    count_include_pad: bool = True,
    out: Out,
    **options: Unpack[TemplateOptions],
) -> Out: ...
@array_function
def avg_pool(
    x: Any,
    size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    channels_last: bool = False,
    *,
    count_include_pad: bool = True,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: KernelClass | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """The mean of each window. Padding counts as zeros, unless `count_include_pad` is false."""
    arguments = {
        "x": x,
        "is_max": False,
        "size": size,
        "stride": stride,
        "padding": padding,
        "channels_last": channels_last,
        "count_include_pad": count_include_pad,
    }
    return make_template_call(
        DevicePool, arguments, out, out_dtype, epilogue, input_ops, kernel, device
    )
