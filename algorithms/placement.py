"""The memory layout of one operand: shape, strides and alignment."""

import math
from collections.abc import Sequence
from typing import Protocol, Self

import attrs

MAX_ALIGNMENT = 16
"""In bytes. No device benefits from a larger alignment."""


class Strided(Protocol):
    """The attributes of an array that planning reads."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def alignment(self) -> int: ...


@attrs.frozen
class Placement:
    """A shape, its strides in elements, and the alignment of its first element in bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    alignment: int = MAX_ALIGNMENT

    @classmethod
    def from_array(cls, array: Strided) -> Self:
        """Axes of extent 0 or 1 get stride 0, so that equivalent layouts compare equal."""
        strides = (s if n > 1 else 0 for n, s in zip(array.shape, array.strides, strict=True))
        return cls(array.shape, tuple(strides), array.alignment)

    @classmethod
    def packed(cls, shape: Sequence[int], order: Sequence[int], row_multiple: int = 1) -> Self:
        """Pack the axes in `order`, slowest first, with the fastest padded to `row_multiple`."""
        return cls.from_array(cls(tuple(shape), get_packed_strides(shape, order, row_multiple)))

    def broadcast_to(self, shape: Sequence[int]) -> "Placement":
        """Broadcast by NumPy's rules. Axes of extent 1 must have stride 0, as from `from_array`."""
        added_count = len(shape) - len(self.shape)
        pairs = zip(self.shape, shape[max(added_count, 0) :], strict=False)
        if added_count < 0 or any(extent not in (1, expected) for extent, expected in pairs):
            raise ValueError(f"shape {self.shape} does not broadcast to {tuple(shape)}")
        return Placement(tuple(shape), (0,) * added_count + self.strides, self.alignment)

    @property
    def offset_range(self) -> tuple[int, int]:
        """The lowest and the highest element offset."""
        if 0 in self.shape:
            return 0, 0
        ends = [(n - 1) * s for n, s in zip(self.shape, self.strides, strict=True)]
        return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)

    @property
    def span(self) -> int:
        """The number of elements from the lowest offset to the highest, inclusive."""
        low, high = self.offset_range
        return high - low + 1

    @property
    def order(self) -> tuple[int, ...]:
        """The axes, slowest first."""
        axes = range(len(self.shape))
        return tuple(sorted(axes, key=lambda axis: -abs(self.strides[axis]) or -float("inf")))

    @property
    def has_internal_overlap(self) -> bool:
        """Whether two indices may address the same element."""
        span = 1
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < span:
                return 0 not in self.shape
            span += stride * max(extent - 1, 0)
        return False


def get_packed_strides(
    shape: Sequence[int], order: Sequence[int], row_multiple: int = 1
) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step = round_up(step * max(shape[axis], 1), row_multiple)
    return tuple(strides)


def get_alignment(address: int) -> int:
    return math.gcd(address, MAX_ALIGNMENT)


def ceil_div(numerator: int, denominator: int) -> int:
    return (numerator + denominator - 1) // denominator


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
