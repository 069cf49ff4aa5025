"""PyTorch's CUDA tensors as device arrays, without a copy."""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from algorithms.cuda.device import CudaDevice
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.loader import EntryPoints
from concepts import DATA_TYPES

_TORCH_DTYPES = {data_type: getattr(torch, data_type.numpy_name) for data_type in DATA_TYPES}
_DATA_TYPES = {dtype: data_type for data_type, dtype in _TORCH_DTYPES.items()}


class TorchDevice(CudaDevice):
    """Its buffers are tensors."""

    library_name = "PyTorch"

    @functools.cached_property
    def torch_device(self) -> torch.device:
        return torch.device("cuda", self.ordinal)

    @property
    def queue(self) -> int:
        # `torch.cuda.current_stream` takes microseconds. Inductor and Triton call this one too.
        return torch._C._cuda_getCurrentRawStream(self.ordinal)

    def allocate(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self.torch_device)


def import_arrays(arrays: Mapping[str, torch.Tensor], device: DeviceLike) -> list[DeviceArray]:
    ordinals = {name: tensor.get_device() for name, tensor in arrays.items()}
    location = TorchDevice.from_ordinals(ordinals, device)
    return [_import_tensor(name, tensor, location) for name, tensor in arrays.items()]


def allocate_output(like: DeviceArray) -> DeviceArray:
    device, data_type, shape, strides = like.device, like.data_type, like.shape, like.strides
    assert isinstance(device, TorchDevice)
    dtype = _TORCH_DTYPES[data_type]
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device.torch_device)
    return DeviceArray(device, tensor, data_type, shape, strides)


def export_output(array: DeviceArray, originals: Mapping[str, Any]) -> Any:
    return array.buffer


def _import_tensor(name: str, tensor: torch.Tensor, device: CudaDevice) -> DeviceArray:
    if tensor.requires_grad:
        raise TypeError(f"{name} requires a gradient, which would be lost; pass its detach()")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, got a sparse or nested one")
    if tensor.is_neg():
        raise TypeError(f"{name} has PyTorch's negative bit; pass its resolve_neg()")
    if (data_type := _DATA_TYPES.get(tensor.dtype)) is None:
        supported = ", ".join(tag.numpy_name for tag in DATA_TYPES)
        raise TypeError(f"{name} has type {tensor.dtype}, which is none of {supported}")
    return device.wrap_buffer(name, tensor, data_type, tuple(tensor.shape), tensor.stride())


ENTRY_POINTS = EntryPoints(import_arrays, export_output, allocate_output)
