"""The memory layout of the C structs that a kernel takes as arguments."""

import struct
from collections.abc import Iterable

_FORMAT_CODES = {"long": "q", "int": "i", "uint": "I", "double": "d", "float": "f"}


def get_struct_format(c_types: Iterable[str]) -> str:
    """The `struct` module's format for members of these types, without tail padding."""
    return "".join(_FORMAT_CODES[c_type] for c_type in c_types)


def has_tail_padding(c_types: Iterable[str]) -> bool:
    """Whether the last of these members ends off a struct's 8-byte alignment."""
    return struct.calcsize(get_struct_format(c_types)) % 8 != 0
