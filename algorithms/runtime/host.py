"""Converting any host array to a NumPy array, without a copy where possible."""

import ctypes
import sys
from typing import Any

from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.runtime.numpy_types import NUMPY_TYPES, find_data_type, get_data_type
from concepts import BF8, BF16, FP8, DataType

_DLPACK_HOST_DEVICE_TYPES = (1, 3, 11)  # CPU memory, and the pinned memory of CUDA and ROCm.
_DLPACK_UNSIGNED = 1
_DLPACK_NARROW: dict[int, type[DataType]] = {4: BF16, 10: FP8, 12: BF8}
# The byte offset of the type code, by capsule name. The versioned struct starts with a header.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_get_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def as_host_array(name: str, array: object) -> HostArray:
    """Convert through DLPack, the buffer protocol or `np.asarray`. Errors refer to `name`."""
    if type(array) is np.ndarray:
        host = array
    else:
        _reject_masked_array(name, array)
        if hasattr(array, "resolve_neg"):  # DLPack drops PyTorch's lazy negation.
            array = array.resolve_neg()
        try:
            uses_dlpack = hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray)
            host = _from_dlpack(array) if uses_dlpack else np.asarray(array)
        except (BufferError, RuntimeError, ValueError) as error:
            raise TypeError(f"{name} cannot be read as an array on the host: {error}") from error
    if find_data_type(host.dtype) is None:
        get_data_type(host.dtype, name)
    return host


def as_writable_host_array(name: str, array: object) -> HostArray:
    """Return a writable view of `array`'s memory, never a copy."""
    if hasattr(array, "is_neg") and array.is_neg():
        raise TypeError(
            f"{name} has PyTorch's negative bit, so its memory does not hold its values"
        )
    if not hasattr(array, "__dlpack__"):
        try:
            array = memoryview(array)  # type: ignore[arg-type]
        except TypeError:
            raise TypeError(f"{name} must be an array, got {type(array).__name__}") from None
    host = as_host_array(name, array)
    if not host.flags.writeable:
        raise ValueError(f"{name} is read-only")
    return host


def _reject_masked_array(name: str, array: object) -> None:
    masked_type = getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)  # It is slow to import.
    if masked_type and isinstance(array, masked_type):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; pass its filled()")
    if masked_type and isinstance(array, list | tuple) and array and not np.isscalar(array[0]):
        for item in array:
            _reject_masked_array(f"an item of {name}", item)


def _from_dlpack(array: Any) -> HostArray:
    if array.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICE_TYPES:
        raise BufferError(f"it is on the device {getattr(array, 'device', 'of another library')}")
    producer = _NarrowFloatAdapter(array)
    host = np.from_dlpack(producer)
    return host.view(NUMPY_TYPES[producer.narrow_type]) if producer.narrow_type else host


class _NarrowFloatAdapter:
    """Presents DLPack's narrow floats as unsigned integers, because NumPy rejects them."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.narrow_type: type[DataType] | None = None

    def __dlpack__(self, /, *, stream: None = None, **options: object) -> Any:
        capsule = self.array.__dlpack__(**options)
        name = _get_capsule_name(capsule)
        code = ctypes.c_uint8.from_address(
            _get_capsule_pointer(capsule, name) + _CODE_OFFSETS[name]
        )
        self.narrow_type = _DLPACK_NARROW.get(code.value)
        if self.narrow_type:
            code.value = _DLPACK_UNSIGNED
        return capsule
