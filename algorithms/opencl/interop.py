"""Converting between pyopencl's arrays and device arrays, without a copy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from algorithms.opencl.devices import Device, get_queue_device
from algorithms.placement import get_alignment
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import DeviceLike
from algorithms.runtime.binding import check_device_argument
from algorithms.runtime.numpy_types import get_data_type
from algorithms.runtime.transfers import to_element_strides

if TYPE_CHECKING:
    from pyopencl.array import Array


def import_arrays(arrays: Mapping[str, "Array"], device: DeviceLike) -> list[DeviceArray]:
    """Views that share the arrays' memory and events, on the queue of the first that has one."""
    if (queue := _find_first_queue(arrays)) is None:
        raise ValueError(f"no queue for {', '.join(arrays)}; set one with the method with_queue")
    check_device_argument(arrays, get_queue_device(queue), device)
    return [_import_array(name, array, queue) for name, array in arrays.items()]


def export_array(array: DeviceArray, originals: Mapping[str, Any]) -> "Array":
    """A pyopencl array that shares the memory and the events."""
    from pyopencl.array import Array  # It is slow to import.

    if not isinstance(array.device, Device):
        raise TypeError(f"pyopencl cannot access the memory of {array.device}")
    size = array.data_type.size
    return Array(
        _find_first_queue(originals) or array.device.create_caller_queue(),
        array.shape,
        array.dtype,
        data=array.buffer,
        offset=array.offset * size,
        strides=tuple(stride * size for stride in array.strides),
        events=array.events,
    )


def _find_first_queue(arrays: Mapping[str, "Array"]) -> cl.CommandQueue | None:
    return next((array.queue for array in arrays.values() if array.queue is not None), None)


def _import_array(name: str, array: "Array", queue: cl.CommandQueue) -> DeviceArray:
    device, data_type = get_queue_device(queue), get_data_type(array.dtype, name)
    if array.context is not None and array.context != device.context:
        raise ValueError(f"{name} belongs to another context than the queue of {device}")
    size = data_type.size
    if not array.dtype.isnative or any(step % size for step in (array.offset, *array.strides)):
        raise ValueError(
            f"{name} must be aligned and in native byte order; it has type {array.dtype.str}, "
            f"offset {array.offset} and strides {array.strides}"
        )
    if array.queue is not None and array.queue != queue:
        array.queue.flush()  # Another queue may wait only for commands that were submitted.
    buffer = device.allocate(0) if array.base_data is None else array.base_data
    alignment = get_alignment(device.locate_buffer(buffer)[1] + array.offset)
    shape, strides = tuple(map(int, array.shape)), to_element_strides(array.strides, size)
    offset = int(array.offset) // size
    return DeviceArray(device, buffer, data_type, shape, strides, offset, alignment, array.events)
