"""Applying an elementwise operation to host values. It is OpenCL C, so a kernel evaluates it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from algorithms import Problem, Reference, build
from algorithms.host_array import HostArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.execution import execute_call
from algorithms.runtime.numpy_types import NUMPY_TYPES, get_data_type
from algorithms.typed.calls import ProblemCall
from concepts import Auxiliary, DataType, ElementwiseOperation, GemmSignature, RowMajor


def apply_operation(
    operation: type[ElementwiseOperation],
    parameters: Sequence[float],
    values: HostArray,
    auxiliaries: Sequence[HostArray],
    *,
    accumulation: type[DataType],
    result_type: type[DataType],
    may_wrap: bool,
    device: DeviceLike,
) -> HostArray:
    """`operation(values, *auxiliaries)`, as the epilogue of a product whose sums are `values`."""
    column, dtype = values.reshape(-1, 1), NUMPY_TYPES[accumulation]
    if accumulation.is_integer and not may_wrap:
        terms, weights = _factor_integers(column)
    else:
        terms, weights = column.astype(dtype), np.ones((1, 1), dtype)
    signature: Any = GemmSignature(
        accumulation,
        b_data_type=get_data_type(weights.dtype),
        c_data_type=result_type,
        c_operation=operation,
        auxiliaries=tuple(Auxiliary(RowMajor, get_data_type(d.dtype)) for d in auxiliaries),
    )
    result = np.empty(column.shape, NUMPY_TYPES[result_type])
    operands = terms, weights, *(d.reshape(-1, 1) for d in auxiliaries), result
    problem = Problem(values.size, 1, len(weights), signature, device)
    kernel = build(signature, Reference()).Instance
    execute_call(ProblemCall.create(kernel, problem, operands, parameters))
    return result.reshape(values.shape)


def _factor_integers(column: HostArray) -> tuple[HostArray, HostArray]:
    """An int32 matrix and a uint8 column whose product is `column`, which may exceed int32."""
    values = column.astype(np.int64)
    count = int(abs(values).max(initial=0)) // (128 * 2**30) + 1
    quotient, remainder = np.divmod(values, 128 * count)
    terms = np.hstack([remainder, *[quotient] * count]).astype(np.int32)
    return terms, np.array([[1], *[[128]] * count], np.uint8)
