"""Places a program's intermediates in one block of memory, by their lifetimes."""

from collections.abc import Hashable, Mapping, Sequence

from torch import Tensor

from algorithms.placement import round_up

ALIGNMENT = 256


class Arena:
    """Holds the memory for intermediates, as long as a program holds the arena."""

    tensor: Tensor | None = None


def assign_offsets[K: Hashable](
    uses: Sequence[Sequence[K]], byte_counts: Mapping[K, int]
) -> tuple[dict[K, int], int]:
    """An offset for each key of `byte_counts`, and the total size. `uses` has each step's keys.

    The largest is placed first, each at the lowest offset that is free during its lifetime.
    """
    lifetimes: dict[K, tuple[int, int]] = {}
    for index, keys in enumerate(uses):
        for key in keys:
            if key in byte_counts:
                lifetimes[key] = lifetimes.get(key, (index,))[0], index
    offsets: dict[K, int] = {}
    live_ranges: list[list[tuple[int, int]]] = [[] for _ in uses]
    total = 0
    for key in sorted(lifetimes, key=byte_counts.__getitem__, reverse=True):
        first, last = lifetimes[key]
        size, offset = round_up(byte_counts[key], ALIGNMENT), 0
        for start, end in sorted({each for live in live_ranges[first : last + 1] for each in live}):
            if offset + size <= start:
                break
            offset = max(offset, end)
        for live in live_ranges[first : last + 1]:
            live.append((offset, offset + size))
        offsets[key], total = offset, max(total, offset + size)
    return offsets, total
