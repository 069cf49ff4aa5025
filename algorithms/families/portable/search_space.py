"""The portable family's shipped tiles, and the choice of candidates among them."""

import math

from algorithms.families.portable.descriptor import Portable

_BEST_FIT_COUNT = 4
_MULTIPLY_ADDS_PER_LOAD = 32  # the weight of a loaded element, when tiles are ranked by fit

# Large tiles may leave a GPU idle or exceed its limits, so these are candidates for every problem.
_MEDIUM = Portable(64, 64, 16, 4, 4)
_SMALL = Portable(32, 32, 32, 4, 4, k_waves=4)
SMALLEST = Portable(4, 16, 32, 1, 2, k_waves=2, double_buffer=False)

SHIPPED = (
    # With 64 or more accumulators for each work-item, double buffering is slower on Hopper.
    Portable(256, 128, 16, 8, 16, double_buffer=False),
    Portable(128, 128, 16, 8, 16, double_buffer=False),
    Portable(128, 64, 16, 8, 8, double_buffer=False),
    Portable(64, 128, 16, 8, 8, double_buffer=False),
    Portable(64, 64, 16, 8, 8, double_buffer=False),
    _MEDIUM,
    Portable(128, 32, 16, 4, 4),
    Portable(32, 128, 16, 4, 4),
    _SMALL,
    Portable(128, 8, 16, 4, 2),
    Portable(8, 128, 16, 2, 4),
    Portable(128, 1, 16, 1, 1),
    Portable(1, 128, 16, 1, 1),
    Portable(16, 16, 32, 2, 2),
    SMALLEST,
)


def enumerate_candidates(m: int, n: int) -> list[Portable]:
    """The tiles that fit an `m` × `n` result best, then the three small ones."""

    def count_work(tile: Portable) -> int:
        """Multiply-adds and weighted loads for one k, including those of partial tiles."""
        rows, columns = tile.m_per_block, tile.n_per_block
        tile_count = math.ceil(m / rows) * math.ceil(n / columns)
        return tile_count * (rows * columns + _MULTIPLY_ADDS_PER_LOAD * (rows + columns))

    best_fits = sorted(SHIPPED, key=count_work)[:_BEST_FIT_COUNT]
    return list(dict.fromkeys((*best_fits, _MEDIUM, _SMALL, SMALLEST)))
