"""Operand binding: the caller's arrays as device arrays, and results as arrays of their kind."""

import functools
from collections.abc import Mapping
from typing import Any

from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.placement import MAX_ALIGNMENT
from algorithms.runtime.arrays import ArrayWrapper, DeviceArray, allocate_like, copy_array
from algorithms.runtime.backend import Backend, DeviceLike
from algorithms.runtime.host import as_host_array, as_writable_host_array
from algorithms.runtime.loader import EntryPoints, find_array_backend, load_backend, resolve_device
from algorithms.runtime.numpy_types import NUMPY_TYPES, NumpyType, get_data_type
from algorithms.runtime.prepacked import PrepackedArray
from algorithms.runtime.transfers import (
    BorrowedArray,
    borrow_host_array,
    to_device,
    to_element_strides,
)


class Binding:
    """A call's operands on one device. This class serves device arrays.

    `outputs` is empty if the call allocates them. An output without a buffer is one that the
    device cannot write itself.
    """

    __slots__ = ("inputs", "outputs")

    def __init__(self, inputs: list[DeviceArray], outputs: list[DeviceArray]) -> None:
        self.inputs = inputs
        self.outputs = outputs

    def allocate_output(self, like: DeviceArray) -> DeviceArray:
        """A new array with the form of `like`, which is packed."""
        return allocate_like(like)

    def export_output(self, array: DeviceArray) -> Any:
        """What the caller gets for an array from `allocate_output`."""
        return array

    def write_output(self, index: int, temporary: DeviceArray) -> None:
        copy_array(temporary, self.outputs[index])

    def release_operands(self) -> None:
        """Called after the launch, even one that failed."""


class _HostBinding(Binding):
    __slots__ = ("_device", "_host_outputs")

    def __init__(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any], device: Backend
    ) -> None:
        self._device = device
        self.inputs = []
        for name, array in inputs.items():
            host = as_host_array(name, array)
            self.inputs.append(borrow_host_array(host, device) or to_device(host, device))
        self._host_outputs, self.outputs = [], []
        for name, array in outputs.items():
            self._host_outputs.append(host := as_writable_host_array(name, array))
            self.outputs.append(
                borrow_host_array(host, device) or _describe_host_array(host, device)
            )

    def allocate_output(self, like: DeviceArray) -> DeviceArray:
        dtype, strides = _get_host_layout(like.form)
        array = borrow_host_array(np.ndarray(like.shape, dtype, None, 0, strides), like.device)
        if array is None or array.alignment != MAX_ALIGNMENT:
            return super().allocate_output(like)
        return array

    def export_output(self, array: DeviceArray) -> HostArray:
        return array.host if isinstance(array, BorrowedArray) else array.numpy()

    def write_output(self, index: int, temporary: DeviceArray) -> None:
        self._host_outputs[index][...] = temporary.numpy()

    def release_operands(self) -> None:
        self._device.synchronize()  # Borrowed memory must outlive the kernels that use it.


class _InteropBinding(Binding):
    """For another library's device arrays: pyopencl's, PyTorch's or CuPy's."""

    __slots__ = ("_backend", "_originals")

    def __init__(
        self, arrays: Mapping[str, Any], input_count: int, device: DeviceLike, backend: EntryPoints
    ) -> None:
        imported = backend.import_arrays(arrays, device)
        super().__init__(imported[:input_count], imported[input_count:])
        self._backend, self._originals = backend, arrays

    def allocate_output(self, like: DeviceArray) -> DeviceArray:
        return self._backend.allocate_output(like)

    def export_output(self, array: DeviceArray) -> Any:
        return self._backend.export_array(array, self._originals)


def bind_operands(
    inputs: Mapping[str, Any], outputs: Mapping[str, Any], device: DeviceLike = None
) -> Binding:
    """The keys name the arrays in errors. `device` is where to compute on host arrays."""
    arrays = {**inputs, **outputs} if outputs else inputs
    for array in arrays.values():  # This spares the commonest case the general test.
        if type(array) is not np.ndarray:
            break
    else:
        return _HostBinding(inputs, outputs, resolve_device(device))
    if PrepackedArray in map(type, arrays.values()):
        return _bind_with_prepacked(inputs, outputs, device)
    locations = [x.device if type(x) is DeviceArray else _locate_array(x) for x in arrays.values()]
    if locations.count(location := locations[0]) != len(locations):
        raise create_location_error(dict(zip(arrays, locations, strict=True)))
    if location is None:
        return _HostBinding(inputs, outputs, resolve_device(device))
    if isinstance(location, str):
        return _InteropBinding(arrays, len(inputs), device, load_backend(location))
    if device is not None:
        check_device_argument(arrays, location, device)
    values = [x.array if isinstance(x, ArrayWrapper) else x for x in arrays.values()]
    return Binding(values[: len(inputs)], values[len(inputs) :])


def _bind_with_prepacked(
    inputs: Mapping[str, Any], outputs: Mapping[str, Any], device: DeviceLike
) -> Binding:
    """Prepacked inputs set the device, and the other arrays the kind of the call."""
    for name, array in outputs.items():
        if type(array) is PrepackedArray:
            raise TypeError(f"{name} is prepacked, and so cannot be written")
    constants = {name: x.operand for name, x in inputs.items() if type(x) is PrepackedArray}
    others = {name: x for name, x in inputs.items() if name not in constants}
    if all(_locate_array(x) is None for x in (*others.values(), *outputs.values())):
        binding = bind_operands(constants, {}, device)
        if others or outputs:
            binding = _HostBinding(others, outputs, binding.inputs[0].device)
            bound = dict(zip(others, binding.inputs, strict=True)) | constants
            binding.inputs = [bound[name] for name in inputs]
        return binding
    return bind_operands({**inputs, **constants}, outputs, device)


def check_device_argument(arrays: Mapping[str, Any], location: Backend, device: DeviceLike) -> None:
    """Raises unless `device` is None or the hardware of `location`, where `arrays` are."""
    if device is not None:
        requested = resolve_device(device)
        if requested.hardware != location.hardware:
            locations = dict.fromkeys(arrays, location) | {"the device argument": requested}
            raise create_location_error(locations)


def create_location_error(locations: Mapping[str, object]) -> ValueError:
    listing = ", ".join(f"{name} on {where or 'the host'}" for name, where in locations.items())
    return ValueError(f"the arrays must be of one kind and on one device, found {listing}")


def _locate_array(array: object) -> Backend | str | None:
    """A device array's device, the name of the backend of another library's array, or None."""
    if isinstance(array, DeviceArray):
        return array.device
    return array.array.device if isinstance(array, ArrayWrapper) else find_array_backend(array)


@functools.lru_cache(maxsize=1024)
def _get_host_layout(form: tuple[Any, ...]) -> tuple[NumpyType, tuple[int, ...]]:
    """The NumPy type and the strides in bytes."""
    data_type, _, strides, _ = form
    return NUMPY_TYPES[data_type], tuple(stride * data_type.size for stride in strides)


def _describe_host_array(host: HostArray, device: Backend) -> DeviceArray:
    strides = to_element_strides(host.strides, host.itemsize)
    return DeviceArray(device, None, get_data_type(host.dtype), host.shape, strides)
