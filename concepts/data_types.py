"""Element types. Each is a class, so that it can be a type argument."""

from typing import ClassVar, get_args


class DataType:
    """The type of a tensor's elements, or of a kernel's accumulators."""

    name: ClassVar[str]  # as in CK's angle-bracket instance strings
    size: ClassVar[int]  # in bytes
    numpy_name: ClassVar[str]
    is_integer: ClassVar[bool] = False


class FP64(DataType):
    name, size, numpy_name = "fp64", 8, "float64"


class FP32(DataType):
    name, size, numpy_name = "fp32", 4, "float32"


class FP16(DataType):
    name, size, numpy_name = "fp16", 2, "float16"


class BF16(DataType):
    name, size, numpy_name = "bf16", 2, "bfloat16"


class FP8(DataType):
    name, size, numpy_name = "fp8", 1, "float8_e4m3fn"


class BF8(DataType):
    name, size, numpy_name = "bf8", 1, "float8_e5m2"


class I32(DataType):
    name, size, numpy_name = "s32", 4, "int32"
    is_integer = True


class I8(DataType):
    name, size, numpy_name = "s8", 1, "int8"
    is_integer = True


class U8(DataType):
    name, size, numpy_name = "u8", 1, "uint8"
    is_integer = True


type ConcreteDataType = FP64 | FP32 | FP16 | BF16 | FP8 | BF8 | I32 | I8 | U8
DATA_TYPES: tuple[type[DataType], ...] = get_args(ConcreteDataType.__value__)
