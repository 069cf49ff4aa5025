"""Strided arrays in device memory."""

import math
from collections.abc import Sequence
from typing import Any

from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.placement import MAX_ALIGNMENT, Placement, get_alignment, get_packed_strides
from algorithms.runtime.backend import Backend, Buffer
from algorithms.runtime.numpy_types import NUMPY_TYPES, NumpyType
from algorithms.runtime.plan import Plan
from algorithms.scheduling.copies import schedule_copy
from concepts import DataType

_MAX_GAP_BYTES = 2**24
"""Bytes of gaps that may be downloaded with a view. A sparser one is gathered on the device."""
_MAX_PREVIEW_ELEMENTS = 2**20


class DeviceArray:
    """A view of a device buffer. `strides` and `offset` count elements.

    `form` holds all that a plan depends on, and serves as its cache key. An array whose `buffer`
    is None only describes a form. On a caller's queue, `events` are the pending writes; all views
    of an array share that list.
    """

    __slots__ = (
        "alignment",
        "buffer",
        "data_type",
        "device",
        "events",
        "form",
        "offset",
        "shape",
        "strides",
    )

    def __init__(
        self,
        device: Backend,
        buffer: Buffer,
        data_type: type[DataType],
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        offset: int = 0,
        alignment: int = MAX_ALIGNMENT,
        events: list[Any] | None = None,
    ) -> None:
        self.device = device
        self.buffer = buffer
        self.data_type = data_type
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.alignment = alignment
        self.events = [] if events is None else events
        self.form: tuple[Any, ...] = (data_type, shape, strides, alignment)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"{self!r}{self.format_preview()}")

    def format_preview(self) -> str:
        """The values that a notebook shows under the `repr`; none if they are a long download."""
        return f"\n{self.numpy()}" if math.prod(self.shape) <= _MAX_PREVIEW_ELEMENTS else ""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a device array reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    @property
    def dtype(self) -> NumpyType:
        return NUMPY_TYPES[self.data_type]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> "DeviceArray":
        return self.view(self.shape[::-1], self.strides[::-1])

    def view(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> "DeviceArray":
        """The same buffer under another shape, `shift` elements further on. Nothing is checked."""
        alignment = min(self.alignment, get_alignment(shift * self.data_type.size))
        fields = tuple(shape), tuple(strides), self.offset + shift, alignment, self.events
        return DeviceArray(self.device, self.buffer, self.data_type, *fields)

    def transpose(self, axes: Sequence[int]) -> "DeviceArray":
        if sorted(axes) != list(range(self.ndim)):
            raise ValueError(f"axes {tuple(axes)} are no permutation of {self.ndim} axes")
        return self.view([self.shape[i] for i in axes], [self.strides[i] for i in axes])

    def broadcast_to(self, shape: Sequence[int]) -> "DeviceArray":
        return self.view(shape, Placement.from_array(self).broadcast_to(shape).strides)

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> "DeviceArray":
        """A view, by integers and slices."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim:
            raise IndexError(f"{len(keys)} indices for an array of {self.ndim} axes")
        shape, strides, shift = [], [], 0
        for item, extent, stride in zip(keys, self.shape, self.strides, strict=False):
            indices = range(extent)[item]
            if isinstance(indices, range):
                shape.append(len(indices))
                strides.append(indices.step * stride)
                shift += indices.start * stride if indices else 0
            else:
                shift += indices * stride
        rest = slice(len(keys), None)
        return self.view((*shape, *self.shape[rest]), (*strides, *self.strides[rest]), shift)

    def numpy(self) -> HostArray:
        """A copy on the host, once the work that writes it has finished."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        placement, size = Placement.from_array(self), self.data_type.size
        gap_bytes = (placement.span - math.prod(self.shape)) * size
        if gap_bytes > _MAX_GAP_BYTES:
            return copy_array(self, empty_like(self)).numpy()
        low, _ = placement.offset_range
        data = np.empty(placement.span * size, np.uint8)
        self.device.copy_to_host(data, self, (self.offset + low) * size)
        strides = [stride * size for stride in self.strides]
        host: HostArray = np.ndarray(self.shape, self.dtype, data.data, -low * size, strides)
        return host.copy("K") if gap_bytes or low or placement.has_internal_overlap else host

    def overlaps(self, other: "DeviceArray") -> bool:
        """Whether the address ranges of two arrays on one device intersect."""
        # Only a caller's buffers can be other names for one allocation.
        if self.buffer is not other.buffer and not self.device.has_external_queue:
            return False
        allocation, start, end = self._get_byte_range()
        other_allocation, other_start, other_end = other._get_byte_range()
        return allocation == other_allocation and start < other_end and other_start < end

    def _get_byte_range(self) -> tuple[int, int, int]:
        allocation, start = self.device.locate_buffer(self.buffer)
        low, high = Placement.from_array(self).offset_range
        start += self.offset * self.data_type.size
        return (
            allocation,
            start + low * self.data_type.size,
            start + (high + 1) * self.data_type.size,
        )


class ArrayWrapper:
    """An object that stands for its `array` wherever a device array is accepted."""

    array: DeviceArray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return self.array.__array__(dtype, copy)


def empty(
    shape: Sequence[int],
    data_type: type[DataType],
    device: Backend,
    order: Sequence[int] | None = None,
) -> DeviceArray:
    """An uninitialised array whose axes lie in `order`, slowest first."""
    strides = get_packed_strides(shape, range(len(shape)) if order is None else order)
    buffer = device.allocate(math.prod(shape) * data_type.size)
    return DeviceArray(device, buffer, data_type, tuple(shape), strides)


def allocate_like(packed: DeviceArray) -> DeviceArray:
    """An uninitialised array with the form of one that is packed."""
    device, data_type, shape = packed.device, packed.data_type, packed.shape
    buffer = device.allocate(math.prod(shape) * data_type.size)
    return DeviceArray(device, buffer, data_type, shape, packed.strides)


def empty_like(array: DeviceArray) -> DeviceArray:
    """Uninitialised and packed, in the same memory order."""
    return empty(array.shape, array.data_type, array.device, Placement.from_array(array).order)


def copy_array(source: DeviceArray, destination: DeviceArray) -> DeviceArray:
    """Enqueues a copy between two arrays of one shape and type, and returns `destination`."""
    device, key = source.device, (copy_array, source.form, destination.form)
    if (plan := device.plans.get(key)) is None:
        placements = Placement.from_array(source), Placement.from_array(destination)
        schedule = schedule_copy(*placements, source.data_type, device.target)
        plan = device.plans.insert(key, Plan("copy", device, schedule))
    plan.run((source, destination))
    return destination
