"""Making host arrays available to a device, in place or as a copy."""

import functools

from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.placement import Placement, get_alignment
from algorithms.runtime.arrays import ArrayWrapper, DeviceArray, empty
from algorithms.runtime.backend import Backend, DeviceLike
from algorithms.runtime.host import as_host_array
from algorithms.runtime.loader import find_array_backend, load_backend, resolve_device
from algorithms.runtime.numpy_types import NUMPY_TYPES, find_data_type, get_data_type


class BorrowedArray(DeviceArray):
    """A device array in the memory of the NumPy array `host`."""

    __slots__ = ("host",)
    host: HostArray

    def overlaps(self, other: DeviceArray) -> bool:
        return isinstance(other, BorrowedArray) and np.may_share_memory(self.host, other.host)


def to_device(array: object, device: DeviceLike = None) -> DeviceArray:
    """A copy of `array` on the device, in the same memory order. One that is there is kept."""
    if isinstance(array, ArrayWrapper):
        array = array.array
    if isinstance(array, DeviceArray) and (
        device is None or resolve_device(device) is array.device
    ):
        return array
    if backend_name := find_array_backend(array):
        (array,) = load_backend(backend_name).import_arrays({"the array": array}, None)
    host = as_host_array("the array", array)
    data_type, order = get_data_type(host.dtype), Placement(host.shape, host.strides).order
    result = empty(host.shape, data_type, resolve_device(device), order)
    if host.size:
        packed = np.ascontiguousarray(host.transpose(order), NUMPY_TYPES[data_type])
        result.device.copy_to_device(result.buffer, packed.reshape(-1).view(np.uint8))
    return result


def borrow_host_array(host: HostArray, device: Backend) -> BorrowedArray | None:
    """`host` itself as a device array, or None if the device cannot work on it in place.

    Keep the result until the device has finished with it.
    """
    dtype, flags = host.dtype, host.flags
    data_type = find_data_type(dtype)
    if not (data_type and dtype.isnative and flags.aligned):
        return None
    size = data_type.size
    strides = to_element_strides(host.strides, size)
    # ml_dtypes's types do not support the buffer protocol.
    offset, memory = 0, host if size > 2 else host.view(f"u{size}")
    if not flags.forc:
        placement = Placement(host.shape, strides)
        offset = -placement.offset_range[0]
        lowest = memory[tuple(slice(-1, None) if s < 0 else slice(1) for s in strides)]
        memory = np.lib.stride_tricks.as_strided(lowest, (placement.span,), (size,))
    if not (wrapped := device.wrap_host_memory(memory)):
        return None
    buffer, address = wrapped
    alignment = get_alignment(address + offset * size)
    array = BorrowedArray(device, buffer, data_type, host.shape, strides, offset, alignment)
    array.host = host
    return array


@functools.lru_cache(maxsize=1024)
def to_element_strides(byte_strides: tuple[int, ...], element_size: int) -> tuple[int, ...]:
    """A cache lookup is several times faster than the divisions."""
    return tuple(int(stride) // element_size for stride in byte_strides)
