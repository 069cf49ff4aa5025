"""Choosing which outputs of a large contraction to compute on the host."""

from algorithms.host_array import HostArray
from algorithms.lazy_modules import np

type Index = tuple[HostArray, ...]

# The host's budget for each sampled output.
_READS_PER_OUTPUT, _PRODUCTS_PER_OUTPUT = 32, 4096


def sample_grid(extents: list[int], term_count: int, max_outputs: int) -> Index:
    """Open-mesh indices into the groups, rows and columns, with the first and last of each."""

    def exceeds_budget(groups: int, rows: int, columns: int) -> bool:
        outputs, reads = groups * rows * columns, groups * (rows + columns) * term_count
        products = outputs * term_count
        return (
            max(outputs, reads // _READS_PER_OUTPUT, products // _PRODUCTS_PER_OUTPUT) > max_outputs
        )

    counts = list(extents)
    while max(counts) > 2 and exceeds_budget(*counts):
        counts[counts.index(max(counts))] = max(max(counts) * 3 // 4, 2)
    return np.ix_(*map(_sample_axis, extents, counts))


def _sample_axis(extent: int, count: int) -> HostArray:
    if count == extent:
        return np.arange(extent)
    inner = np.random.default_rng(extent).choice(extent - 2, count - 2, replace=False)
    return np.concatenate([[0], np.sort(inner) + 1, [extent - 1]])
