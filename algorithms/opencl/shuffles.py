"""The shuffle network that transposes a square of vector registers. shuffles.cl prints it."""

import functools
from typing import NamedTuple


class Shuffle(NamedTuple):
    """The lanes of one result, in two notations.

    `mask` indexes the concatenation of the two input registers. `sources` holds the same lanes as
    (register, lane) pairs.
    """

    mask: tuple[int, ...]
    sources: tuple[tuple[int, int], ...]


class RegisterExchange(NamedTuple):
    """Replaces the registers `low` and `high` by two shuffles of both."""

    low: int
    high: int
    new_low: Shuffle
    new_high: Shuffle


@functools.cache
def plan_register_transpose(width: int) -> tuple[RegisterExchange, ...]:
    """Transposes `width` registers of `width` lanes, which must be a power of two.

    Each stage swaps the off-diagonal blocks of every 2 × 2 matrix of blocks, for blocks of 1, 2, 4
    and more lanes.
    """
    spans = (2**stage for stage in range(width.bit_length() - 1))
    return tuple(
        _plan_exchange(width, low, span) for span in spans for low in range(width) if not low & span
    )


def _plan_exchange(width: int, low: int, span: int) -> RegisterExchange:
    registers = low, low + span

    def make_shuffle(offset: int) -> Shuffle:
        """Alternates blocks of `span` lanes from both registers, starting at lane `offset`."""
        inputs = [(lane // span % 2, (lane & ~span) + offset) for lane in range(width)]
        return Shuffle(
            mask=tuple(side * width + lane for side, lane in inputs),
            sources=tuple((registers[side], lane) for side, lane in inputs),
        )

    return RegisterExchange(*registers, make_shuffle(0), make_shuffle(span))
