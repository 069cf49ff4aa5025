"""Matrix products."""

from typing import Any, Unpack, overload

import numpy as np

from algorithms import AnyKernel, Problem
from algorithms.host_array import HostArray
from algorithms.placement import Placement
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.numpy_types import TypeLike
from concepts import Auxiliary, ColumnMajor, GemmSignature, Layout, RowMajor
from tilewright.ops.array_types import (
    AnyArray,
    ContractionOptions,
    DeviceArrayLike,
    HostArrayLike,
    PyOpenCLArray,
)
from tilewright.ops.calls import ArrayCall, array_function
from tilewright.ops.contraction_calls import OLD_RESULT, make_contraction_call
from tilewright.ops.fusion import Epilogue, InputOperations, OperationLike, resolve_fusion
from tilewright.ops.operands import Operands, broadcast_auxiliary


class MatmulOptions(ContractionOptions, total=False, closed=True):
    alpha: float
    beta: float
    bias: object
    activation: OperationLike | None
    split_k: int | None


@overload
def matmul(
    a: DeviceArrayLike, b: object, *, out: None = None, **options: Unpack[MatmulOptions]
) -> DeviceArray: ...
@overload
def matmul(
    a: PyOpenCLArray, b: object, *, out: None = None, **options: Unpack[MatmulOptions]
) -> PyOpenCLArray: ...
@overload
def matmul(
    a: HostArrayLike, b: object, *, out: None = None, **options: Unpack[MatmulOptions]
) -> HostArray: ...
@overload
def matmul[Out: AnyArray](
    a: AnyArray, b: object, *, out: Out, **options: Unpack[MatmulOptions]
) -> Out: ...
@array_function
def matmul(
    a: Any,
    b: Any,
    *,
    alpha: float = 1,
    beta: float = 0,
    bias: Any = None,
    activation: OperationLike | None = None,
    split_k: int | None = None,
    out: Any = None,
    out_dtype: TypeLike | None = None,
    epilogue: Epilogue | None = None,
    input_ops: InputOperations | None = None,
    kernel: AnyKernel | None = None,
    device: DeviceLike = None,
) -> ArrayCall:
    """`activation(alpha * a @ b + beta * out + bias)`, with NumPy's rules for batches and vectors.

    NumPy arrays give a NumPy array. Device arrays give a device array, without waiting.
    """
    addends: dict[str, object] = {}
    if beta != 0:
        if out is None:
            raise ValueError(f"beta={beta} scales the old contents of out, so it needs an out")
        addends[OLD_RESULT] = out
    if bias is not None:
        addends["bias"] = bias
    fusion, auxiliaries = resolve_fusion(epilogue, input_ops, activation, addends, alpha, beta)
    inputs = {"a": a, "b": b, **auxiliaries}
    return make_contraction_call(
        _build_problem, (split_k,), inputs, fusion, out, out_dtype, kernel, device
    )


def _build_problem(operands: Operands, split_k: int | None) -> tuple[Problem, DeviceArray]:
    a, b = operands.pair
    if not (a.ndim and b.ndim):
        raise ValueError(f"a and b need at least one axis each, got shapes {a.shape} and {b.shape}")
    has_rows, has_columns = a.ndim > 1, b.ndim > 1
    left, right = _as_matrix(a, has_rows, True), _as_matrix(b, True, has_columns)
    if left.shape[-1] != right.shape[-2]:
        mismatch = f"a has {left.shape[-1]} columns but b has {right.shape[-2]} rows"
        raise ValueError(f"{mismatch}: {a.shape} @ {b.shape}")
    try:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    except ValueError:
        raise ValueError(f"the batches of a {a.shape} and b {b.shape} do not broadcast") from None

    forced = operands.forced_signature
    shape = (*batch, *left.shape[-2:-1] * has_rows, *right.shape[-1:] * has_columns)
    order = list(range(len(shape)))
    if forced is not None and forced.e.layout is ColumnMajor and has_rows and has_columns:
        order[-2:] = order[-1], order[-2]
    result = operands.get_result(shape, order)
    like_result = [*(broadcast_auxiliary(*named, shape) for named in operands.auxiliaries), result]
    *ds, e = (_as_matrix(array, has_rows, has_columns) for array in like_result)

    arrays = left, right, *ds, e
    layouts: list[Any] = list(
        map(_infer_layout, arrays, operands.get_preferred_layouts(GemmSignature))
    )
    signature: Any = GemmSignature(
        a.data_type,
        layouts[0],
        layouts[1],
        layouts[-1],
        a.data_type,
        b.data_type,
        e.data_type,
        *operands.operations,
        auxiliaries=tuple(map(Auxiliary, layouts[2:], (d.data_type for d in ds))),
        accumulation_data_type=forced.accumulation_data_type if forced else None,
    )
    return Problem.from_arrays(signature, left, right, ds, e, split_k=split_k), result


def _as_matrix(array: DeviceArray, has_rows: bool, has_columns: bool) -> DeviceArray:
    shape, strides = list(array.shape), list(array.strides)
    if not has_columns:
        shape, strides = [*shape, 1], [*strides, 0]
    if not has_rows:
        shape.insert(-1, 1)
        strides.insert(-1, 0)
    return array.view(shape, strides)


def _infer_layout(matrix: DeviceArray, preferred: type[Layout] | None) -> type[Layout]:
    """By the smaller stride. Where the strides do not decide, either layout is valid."""
    row_stride, column_stride = map(abs, Placement.from_array(matrix).strides[-2:])
    if not (row_stride and column_stride) or row_stride == column_stride:
        return preferred or RowMajor
    return RowMajor if column_stride < row_stride else ColumnMajor
