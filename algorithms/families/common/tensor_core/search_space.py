"""Which variants of a family's tiles are worth a cost estimate for a problem."""

import itertools
from collections.abc import Iterator, Sequence

import attrs

from algorithms.families.common.tensor_core.descriptor import TileDescriptor
from algorithms.families.common.tensor_core.vectorization import (
    find_misaligned_slots,
    has_strided_output,
)
from algorithms.lowering import count_launches, lower
from algorithms.problems import AnyProblem
from algorithms.scheduling.scheduler import MAX_LAUNCHES


def enumerate_variants[Descriptor: TileDescriptor](
    tiles: Sequence[Descriptor], problem: AnyProblem
) -> Iterator[Descriptor]:
    """The tiles that fit the problem, transposed or not, and with `repack` where it can help."""
    if not problem.num_ops():
        yield tiles[0]
        return
    if count_launches(problem) > MAX_LAUNCHES:
        return  # No kernel supports the problem, and lowering it would be slow.
    last = lower(problem)[-1].simplify()
    m, n = last.extent("m"), last.extent("n")
    orientations = [
        (tile, transposed)
        for transposed, row_count, column_count in ((False, m, n), (True, n, m))
        for tile in tiles
        if _is_suitable_tile(tile, row_count, column_count)
    ]
    may_repack = find_misaligned_slots(last) or has_strided_output(last)
    repack_options = (False, True) if may_repack else (False,)
    for (tile, transposed), repack in itertools.product(orientations, repack_options):
        yield attrs.evolve(tile, transposed=transposed, repack=repack)  # type: ignore[misc]


def _is_suitable_tile(tile: TileDescriptor, row_count: int, column_count: int) -> bool:
    """Rejects large tiles that overhang by half or more, and narrow tiles for a wide output."""
    return (
        tile.m_per_block < max(2 * row_count, 128)
        and tile.n_per_block < max(2 * column_count, 33)
        and 4 * tile.n_per_block >= min(column_count, 256)
    )
