"""CuPy's arrays as device arrays, without a copy."""

from collections.abc import Mapping
from typing import Any

import attrs
import cupy

from algorithms.cuda.device import CudaDevice
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.loader import EntryPoints
from algorithms.runtime.numpy_types import get_data_type
from algorithms.runtime.transfers import to_element_strides


@attrs.frozen(eq=False)
class _CupyBuffer:
    memory: Any  # a `cupy.cuda.MemoryPointer`

    def data_ptr(self) -> int:
        return int(self.memory.ptr)


class CupyDevice(CudaDevice):
    library_name = "CuPy"

    @property
    def queue(self) -> int:
        return int(cupy.cuda.get_current_stream(self.ordinal).ptr)

    def allocate(self, size: int) -> _CupyBuffer:
        with cupy.cuda.Device(self.ordinal):
            # CuPy's pool would reuse a workspace that a captured graph still writes. A
            # stream-ordered allocation belongs to the graph.
            allocate = cupy.cuda.malloc_async if self.is_capturing() else cupy.cuda.alloc
            return _CupyBuffer(allocate(size))


def import_arrays(arrays: Mapping[str, Any], device: DeviceLike) -> list[DeviceArray]:
    ordinals = {name: array.device.id for name, array in arrays.items()}
    location = CupyDevice.from_ordinals(ordinals, device)
    return [_import_array(name, array, location) for name, array in arrays.items()]


def allocate_output(like: DeviceArray) -> DeviceArray:
    device, data_type = like.device, like.data_type
    assert isinstance(device, CupyDevice)
    with cupy.cuda.Device(device.ordinal):
        memory = cupy.empty(like.shape, like.dtype).data
    return DeviceArray(device, _CupyBuffer(memory), data_type, like.shape, like.strides)


def export_output(array: DeviceArray, originals: Mapping[str, Any]) -> Any:
    strides = tuple(stride * array.data_type.size for stride in array.strides)
    return cupy.ndarray(array.shape, array.dtype, array.buffer.memory, strides)


def _import_array(name: str, array: Any, device: CudaDevice) -> DeviceArray:
    data_type = get_data_type(array.dtype, name)
    if not array.dtype.isnative or any(stride % data_type.size for stride in array.strides):
        raise ValueError(
            f"{name} must be aligned and in native byte order; it has type {array.dtype.str} "
            f"and strides {array.strides}"
        )
    strides = to_element_strides(array.strides, data_type.size)
    return device.wrap_buffer(name, _CupyBuffer(array.data), data_type, array.shape, strides)


ENTRY_POINTS = EntryPoints(import_arrays, export_output, allocate_output)
