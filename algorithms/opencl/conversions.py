"""OpenCL C's names for types and vector lanes, and the variables of numbers.cl."""

from collections.abc import Mapping

import attrs

from algorithms.opencl.arithmetic import I64
from concepts import BF8, BF16, FP8, FP16, FP32, FP64, I8, I32, U8, DataType

# Narrow floating-point types are stored as their bits, so no device needs an extension for them.
C_TYPES: Mapping[type[DataType], str] = {
    FP64: "double",
    FP32: "float",
    FP16: "ushort",
    BF16: "ushort",
    FP8: "uchar",
    BF8: "uchar",
    I64: "long",
    I32: "int",
    I8: "char",
    U8: "uchar",
}

_FP32_BIAS, _FP32_MANTISSA_BITS = 127, 23


def format_width(width: int) -> str:
    """The suffix of a vector type or function, which is empty for a scalar."""
    return str(width) if width > 1 else ""


def format_c_type(data_type: type[DataType], width: int = 1) -> str:
    return C_TYPES[data_type] + format_width(width)


def format_lane(vector: str, index: int, width: int) -> str:
    return f"{vector}.s{index:x}" if width > 1 else vector


@attrs.frozen(kw_only=True)
class Float8Format:
    """An OCP 8-bit format, with the constants that convert it from and to FP32's bits."""

    bias: int
    mantissa_bits: int
    overflow_code: str

    @property
    def dropped_bits(self) -> int:
        return _FP32_MANTISSA_BITS - self.mantissa_bits

    @property
    def bias_difference(self) -> int:
        return _FP32_BIAS - self.bias

    @property
    def rounding_increment(self) -> int:
        return (1 << (self.dropped_bits - 1)) - 1

    @property
    def min_normal_code(self) -> int:
        return 1 << self.mantissa_bits

    @property
    def min_normal_exponent(self) -> int:
        """With FP32's bias."""
        return self.bias_difference + 1

    @property
    def subnormal_shift(self) -> int:
        """The smallest subnormal number is 2 ** -subnormal_shift."""
        return self.bias + self.mantissa_bits - 1


_FLOAT8_FORMATS: Mapping[type[DataType], Float8Format] = {
    FP8: Float8Format(bias=7, mantissa_bits=3, overflow_code="0x7Fu"),
    BF8: Float8Format(bias=15, mantissa_bits=2, overflow_code="0x7Cu"),
}


@attrs.frozen
class Conversion:
    """Between `width` stored elements of `data_type` and the `value_type` of arithmetic."""

    data_type: type[DataType]
    value_type: type[DataType]
    width: int = 1

    @property
    def suffix(self) -> str:
        return format_width(self.width)

    @property
    def stored_c_type(self) -> str:
        return format_c_type(self.data_type, self.width)

    @property
    def value_c_type(self) -> str:
        return format_c_type(self.value_type, self.width)

    @property
    def is_native(self) -> bool:
        """Whether OpenCL C has the stored type, so that a `convert_` function suffices."""
        return self.data_type.is_integer or self.data_type.size >= 4

    @property
    def narrowing_mode(self) -> str:
        """The suffix of that function when it converts to the stored type."""
        if not self.data_type.is_integer:
            return ""
        return "_sat" if self.value_type.is_integer else "_sat_rte"

    @property
    def float8(self) -> Float8Format | None:
        return _FLOAT8_FORMATS.get(self.data_type)

    @property
    def pair_count(self) -> int:
        """The number of 32-bit words that each hold two 16-bit elements."""
        return self.width // 2 if self.data_type.size == 2 else 0

    @property
    def pair_lanes(self) -> list[tuple[int, int]]:
        return [(2 * index, 2 * index + 1) for index in range(self.pair_count)]

    @property
    def ptx_type(self) -> str:
        return self.data_type.name.replace("fp", "f")
