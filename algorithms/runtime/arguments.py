"""Packing a kernel's `Call` argument: its buffers' offsets and its operations' parameters."""

import ctypes
import math
import struct
from collections.abc import Sequence

from algorithms.opencl.conversions import format_c_type
from algorithms.opencl.generation import Launch
from algorithms.opencl.struct_layout import get_struct_format
from concepts import FP32, FP64, DataType

_INT32_RANGE = range(-(2**31), 2**31)


class CallPacker:
    """Packs the struct for one launch, with C's alignment."""

    def __init__(self, launch: Launch) -> None:
        self._slots, self._parameters = launch.slots, launch.parameters
        codes = get_struct_format(format_c_type(data_type) for _, data_type in launch.parameters)
        layout = struct.Struct(f"{'q' * len(launch.slots)}{codes}0q")
        self.size, self._pack = layout.size, layout.pack
        self._zero_offsets = (0,) * len(launch.slots)
        indices = [index for index, _ in launch.parameters]
        is_consecutive = indices == list(range(len(indices)))
        has_integers = any(data_type.is_integer for _, data_type in launch.parameters)
        # Then `struct` converts the parameters itself, which is several times faster.
        self._float_count = len(indices) if is_consecutive and not has_integers else None

    def pack_call(self, offsets: Sequence[int], parameters: Sequence[float]) -> bytes:
        """`offsets` holds one for each slot of the schedule, or is empty if all are 0."""
        own_offsets = [offsets[slot] for slot in self._slots] if offsets else self._zero_offsets
        if self._float_count is not None:
            try:
                return self._pack(*own_offsets, *parameters[: self._float_count])
            except OverflowError:
                pass
        values = (_convert_parameter(parameters[i], data_type) for i, data_type in self._parameters)
        return self._pack(*own_offsets, *values)


def _convert_parameter(value: float, data_type: type[DataType]) -> float:
    if data_type is FP32:
        return ctypes.c_float(value).value  # What is too large becomes infinity.
    if data_type is FP64:
        return float(value)
    if math.isinf(value):
        limit = 1 << (8 * data_type.size - 1)
        return limit - 1 if value > 0 else -limit
    if not (float(value).is_integer() and int(value) in _INT32_RANGE):
        raise ValueError(
            f"an operation on integers takes whole 32-bit numbers, got {value}; "
            "ask for a floating-point result"
        )
    return int(value)
