"""The array functions return the kind of array that they take, and check their keywords."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray
from pyopencl.array import Array

import tilewright as tw
from algorithms import Tensor
from concepts import FP32, RowMajor

type HostArray = np.ndarray[Any, np.dtype[Any]]


def check_host_arrays(x: NDArray[np.float32], view: memoryview) -> None:
    assert_type(tw.matmul(x, x), HostArray)
    assert_type(tw.matmul(view, view), HostArray)
    assert_type(tw.conv(x, x, padding=1), HostArray)
    assert_type(tw.conv_transpose(x, x, output_padding=1), HostArray)
    assert_type(tw.conv_backward_data(x, x, x.shape), HostArray)
    assert_type(tw.conv_backward_weight(x, x, x.shape, split_k=2), HostArray)
    tw.matmul(x, x).numpy()  # error


def check_device_arrays(x: tw.DeviceArray, tensor: Tensor[FP32, RowMajor]) -> None:
    assert_type(tw.matmul(a=x, b=x), tw.DeviceArray)
    assert_type(tw.matmul(tensor, tensor), tw.DeviceArray)
    assert_type(tw.conv(x, x), tw.DeviceArray)
    assert_type(tw.conv_transpose(x, x), tw.DeviceArray)
    assert_type(tw.conv_backward_data(x, x, x.shape), tw.DeviceArray)
    assert_type(tw.conv_backward_weight(x, x, x.shape), tw.DeviceArray)


def check_pyopencl_arrays(x: Array) -> None:
    assert_type(tw.matmul(x, x), Array)
    assert_type(tw.conv(x, x), Array)
    assert_type(tw.conv_transpose(x, x), Array)
    assert_type(tw.conv_backward_data(x, x, x.shape), Array)
    assert_type(tw.conv_backward_weight(x, x, x.shape), Array)


def check_out(x: tw.DeviceArray, out: Tensor[FP32, RowMajor], host: NDArray[np.float64]) -> None:
    assert_type(tw.matmul(host, host, out=host), NDArray[np.float64])
    assert_type(tw.matmul(x, x, out=out), Tensor[FP32, RowMajor])
    assert_type(tw.conv(x, x, out=out), Tensor[FP32, RowMajor])
    assert_type(tw.conv_transpose(x, x, out=out), Tensor[FP32, RowMajor])
    assert_type(tw.conv_backward_data(x, x, x.shape, out=out), Tensor[FP32, RowMajor])
    assert_type(tw.conv_backward_weight(x, x, x.shape, out=out), Tensor[FP32, RowMajor])


def check_unions(x: tw.DeviceArray | Array, y: tw.DeviceArray, out: tw.DeviceArray | None) -> None:
    assert_type(tw.matmul(x, x), tw.DeviceArray | Array)
    assert_type(tw.matmul(y, y, out=out), tw.DeviceArray)


def check_keywords(x: tw.DeviceArray) -> None:
    tw.matmul(x, x, alpha="2")  # error
    tw.matmul(x, x, stride=2)  # error
    tw.conv(x, x, strides=2)  # error
    tw.conv(x, x, out=x, groups="2")  # error
    tw.conv_transpose(x, x, residual=x)  # error
    tw.conv_backward_data(x, x, x.shape, bias=x)  # error
    tw.conv_backward_weight(x, x)  # error
