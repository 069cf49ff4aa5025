"""Validation of tensors, and zero-copy calls of the array functions on CPU tensors' memory."""

import functools
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import concepts
from algorithms.opencl.devices import Device, devices, resolve
from algorithms.runtime.binding import create_location_error
from algorithms.runtime.loader import is_cuda_enabled
from algorithms.runtime.numpy_types import NUMPY_TYPES
from tilewright.torch.openmp import run_with_openmp_threads_blocked
from tilewright.torch.pages import advise_huge_pages

DATA_TYPES: dict[torch.dtype, type[concepts.DataType]] = {
    getattr(torch, data_type.numpy_name): data_type for data_type in concepts.DATA_TYPES
}
NUMPY_DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    dtype: NUMPY_TYPES[DATA_TYPES[dtype]]
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
}
"""The dtypes that the linear and convolution operators support, and their NumPy equivalents."""


def check_operands(**tensors: Tensor | None) -> None:
    """Raises unless the tensors are dense, share a supported dtype, and are on one device."""
    operands = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    check_dense_tensors(operands)
    dtypes = {tensor.dtype for tensor in operands.values()}
    if len(dtypes) > 1 or not dtypes <= NUMPY_DTYPES.keys():
        actual = ", ".join(f"{name} is {tensor.dtype}" for name, tensor in operands.items())
        supported = ", ".join(map(str, NUMPY_DTYPES.values()))
        raise TypeError(f"the tensors must share one type of {supported}; but {actual}")


def check_dense_tensors(tensors: Mapping[str, Tensor]) -> None:
    """They must all be on the CPU, all meta, or with the CUDA backend all on one GPU."""
    are_all_meta = all(tensor.is_meta for tensor in tensors.values())
    uses_cuda = any(tensor.is_cuda for tensor in tensors.values()) and is_cuda_enabled()
    if uses_cuda and len({tensor.device for tensor in tensors.values()}) > 1:
        raise create_location_error({name: tensor.device for name, tensor in tensors.items()})
    for name, tensor in tensors.items():
        if not (tensor.is_cpu or are_all_meta or uses_cuda):
            raise ValueError(
                f"tilewright.torch takes CPU tensors, but {name} is on {tensor.device}: "
                "OpenCL cannot access PyTorch's memory on other devices"
            )
        if tensor.layout is not torch.strided:
            raise TypeError(f"tilewright.torch takes dense tensors, but {name} is {tensor.layout}")


def convert_to_dense(gradient: Tensor) -> Tensor:
    # Under `torch.vmap`, `to_dense` can fail even on a dense tensor.
    return gradient if gradient.layout is torch.strided else gradient.to_dense()


def run_array_function[Out: Tensor | tuple[Tensor, ...]](
    function: Callable[..., Any], out: Out, /, **arguments: Any
) -> Out:
    """Calls `function` with a NumPy view of each tensor argument, and returns `out`."""
    outputs = cast(tuple[Tensor, ...], out if isinstance(out, tuple) else (out,))
    arrays = {k: view_as_array(v) if isinstance(v, Tensor) else v for k, v in arguments.items()}
    views = tuple(map(view_as_array, outputs))
    arrays |= {"out": views if isinstance(out, tuple) else views[0], "device": get_host_device()}
    for output in outputs:
        advise_huge_pages(output)
    run_with_openmp_threads_blocked(functools.partial(function, **arrays))
    return out


def view_as_array(tensor: Tensor) -> NDArray[Any]:
    """Returns a writable view of the tensor's memory, or a copy if its negative bit is set.

    `Tensor.numpy` forbids any later `resize_`, and DLPack is read-only in older NumPy and PyTorch.
    """
    item_size, dtype = tensor.element_size(), NUMPY_TYPES[DATA_TYPES[tensor.dtype]]
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    tensor = tensor.resolve_neg()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": f"=u{item_size}",
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * item_size for stride in tensor.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor)).view(dtype)


@functools.cache
def get_host_device() -> Device:
    """Returns a CPU device, which needs no copies, or the default device if there is none."""
    default = resolve()
    return next((device for device in (default, *devices()) if not device.target.is_gpu), default)
