"""The block sizes of the two mappings, which the engines, cost models and templates share."""

import attrs

from algorithms.contraction import Contraction, Dimension
from algorithms.families.gemv.descriptor import Gemv
from algorithms.placement import ceil_div

_CACHE_LINE_BYTES = 64
# A block's rows are read again by every step. One row stays in L1. Several may spill to L2, which
# costs less than shorter lines of b would, as each line restarts the hardware prefetcher.
_MAX_ROW_BYTES = 16 * 1024
_MAX_BLOCK_BYTES = 64 * 1024


def orient_contraction(contraction: Contraction, is_transposed: bool) -> Contraction:
    """The contraction with the matrix as b, and with n's outer axes as part of the batch."""
    c = contraction.simplify()
    c = c.transpose() if is_transposed else c
    return attrs.evolve(c, g=(*c.g, *c.n[:-1]), n=c.n[-1:])


def get_line_dimension(c: Contraction) -> Dimension:
    """The dimension along which vectors of b are read."""
    return "n" if c.is_contiguous(c.b, "n") and not c.is_contiguous(c.b, "k") else "k"


@attrs.frozen(kw_only=True)
class CpuBlocking:
    """The variables of `single_item.cl` that do not depend on the partition.

    A step covers `step_columns` of n and `step_depth` of k. The totals have `n_per_block`
    columns, and the staged rows of a have `k_per_block`.
    """

    algorithm: Gemv
    line_dimension: Dimension
    step_columns: int
    step_depth: int
    n_per_block: int
    k_per_block: int
    row_padding: int  # elements; it keeps the rows of a private array in different cache sets
    private_bytes: int
    prefetching_vectors: tuple[int, ...]  # Each prefetches its position in the next lines.
    has_joint_lane_sum: bool  # In the dot-product form, four streams can share their shuffles.
    even_lanes: tuple[int, ...]  # the masks of those shuffles
    odd_lanes: tuple[int, ...]

    @classmethod
    def create(cls, c: Contraction, algorithm: Gemv) -> "CpuBlocking":
        line_dimension = get_line_dimension(c)
        along_line = algorithm.vectors * algorithm.width
        columns, depth = algorithm.streams, along_line
        if line_dimension == "n":
            columns, depth = depth, columns
        row_bytes = algorithm.m_per_block * c.accumulation.size
        length = min(_MAX_ROW_BYTES // c.accumulation.size, _MAX_BLOCK_BYTES // row_bytes)
        n_per_block = ceil_div(length, columns * algorithm.width) * columns * algorithm.width
        k_per_block = ceil_div(length, depth * algorithm.width) * depth * algorithm.width
        row_padding = max(_CACHE_LINE_BYTES // c.accumulation.size, algorithm.width)
        even_lanes = tuple(
            first + offset
            for first in range(0, algorithm.width, 4)
            for offset in (0, 2, algorithm.width, algorithm.width + 2)
        )
        # With one row, loads issue fast enough for the hardware prefetcher to saturate memory.
        vectors_per_line = ceil_div(_CACHE_LINE_BYTES, algorithm.width * c.b.data_type.size)
        prefetched_count = algorithm.vectors if algorithm.m_per_block > 1 else 0
        return cls(
            algorithm=algorithm,
            line_dimension=line_dimension,
            step_columns=columns,
            step_depth=depth,
            n_per_block=n_per_block,
            k_per_block=k_per_block,
            row_padding=row_padding,
            private_bytes=row_bytes * (n_per_block + k_per_block + 2 * row_padding),
            prefetching_vectors=tuple(range(0, prefetched_count, vectors_per_line)),
            has_joint_lane_sum=algorithm.streams == 4 and algorithm.width >= 4,
            even_lanes=even_lanes,
            odd_lanes=tuple(lane + 1 for lane in even_lanes),
        )


@attrs.frozen(kw_only=True)
class GroupBlocking:
    """The variables of `work_group.cl`.

    `width` is the widest aligned access to b, so it divides the length of a line. A work-item has
    `accumulator_count` vectors for each row, which hold `item_columns` results.
    """

    algorithm: Gemv
    line_dimension: Dimension
    width: int
    has_aligned_a: bool
    accumulator_count: int
    item_columns: int
    group_columns: int
    step_depth: int
    local_bytes: int

    @classmethod
    def create(cls, c: Contraction, algorithm: Gemv) -> "GroupBlocking":
        line_dimension = get_line_dimension(c)
        width = int(c.get_vector_width(c.b, line_dimension, algorithm.width))
        is_axpy = line_dimension == "n"
        item_columns = algorithm.vectors * width if is_axpy else algorithm.streams
        item_depth = algorithm.streams if is_axpy else algorithm.vectors * width
        return cls(
            algorithm=algorithm,
            line_dimension=line_dimension,
            width=width,
            has_aligned_a=not is_axpy and c.get_vector_width(c.a, "k", width) == width,
            accumulator_count=algorithm.vectors if is_axpy else algorithm.streams,
            item_columns=item_columns,
            group_columns=item_columns * algorithm.n_threads,
            step_depth=item_depth * algorithm.k_threads,
            local_bytes=algorithm.block_size * algorithm.rows * item_columns * c.accumulation.size,
        )
