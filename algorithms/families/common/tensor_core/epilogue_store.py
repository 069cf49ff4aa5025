"""How a warp's accumulator fragment reaches the output: directly, or through a staging buffer."""

import math

import attrs

from algorithms.contraction import Contraction, Dimension
from algorithms.families.common.tensor_core.staging import Staging
from algorithms.opencl.target import WARP_SIZE
from algorithms.placement import round_up

_MIN_STAGED_COLUMNS = 24


@attrs.frozen
class EpilogueStore:
    """A warp stores 16 rows of `column_count` accumulators. It is epilogue_store.cl's argument."""

    contraction: Contraction
    column_count: int
    staging: Staging | None = None

    @property
    def accumulator_count(self) -> int:
        """For each thread."""
        return self.column_count // 2

    @property
    def is_transposed(self) -> bool:
        return self.staging is not None and self.staging.is_transposed

    @property
    def has_residual(self) -> bool:
        return self.staging is not None and self.staging.has_residual

    @property
    def bytes_per_warp(self) -> int:
        return self.staging.bytes_per_warp if self.staging else 0

    @property
    def thread_count(self) -> int:
        """The threads that cooperate in a store."""
        return self.staging.thread_count if self.staging else WARP_SIZE

    @property
    def has_column_pairs(self) -> bool:
        """Whether columns 2i and 2i + 1 share an axis, and are in bounds together."""
        c = self.contraction
        windows = [window for window in c.e.windows if window.get_step(c.n[-1])]
        extent = c.get_fused_axes((*c.ds, c.e), "n")[-1].extent
        return extent % 2 == 0 and all(w.is_tail and w.limit % 2 == 0 for w in windows)

    @property
    def converts_pairs(self) -> bool:
        """Whether a staged epilogue can run on two columns at once.

        It always can if it reads no auxiliary tensor from global memory.
        """
        return self.has_column_pairs or len(self.contraction.ds) == int(self.has_residual)


def make_epilogue_store(
    contraction: Contraction,
    column_count: int,
    max_bytes_per_warp: int,
    has_stmatrix: bool = True,
    may_transpose: bool = False,
) -> EpilogueStore:
    """Stages the output in the largest chunks that fit, or else stores it directly."""
    c, direct_store = contraction, EpilogueStore(contraction, column_count)
    is_transposed = may_transpose and not c.is_contiguous(c.e, "n")
    dimension: Dimension = "m" if is_transposed else "n"
    is_stageable = c.e.data_type.size == 2 and c.is_contiguous(c.e, dimension)
    if not is_stageable or column_count < _MIN_STAGED_COLUMNS:
        return direct_store
    limits = (w.limit for w in c.e.windows if w.get_step(c.get_axes(dimension)[-1]))
    vector_width = math.gcd(c.get_vector_width(c.e, dimension, 8, across_axes=True), *limits)
    min_columns = 32 if is_transposed else 16
    for chunk_columns in 64, 32, min_columns:
        staging = Staging(
            column_count=column_count,
            chunk_columns=min(chunk_columns, round_up(column_count, min_columns)),
            vector_width=vector_width,
            is_transposed=is_transposed,
            has_stmatrix=has_stmatrix,
            residual_index=_find_residual(c, dimension, vector_width),
        )
        if staging.bytes_per_warp <= max_bytes_per_warp:
            return EpilogueStore(c, column_count, staging)
    return direct_store


def _find_residual(c: Contraction, dimension: Dimension, vector_width: int) -> int | None:
    """The index of the first 16-bit auxiliary tensor that has the output's vectors.

    A tensor that is broadcast across the lines, such as a bias, does not count.
    """
    line_axis = c.get_axes("n" if dimension == "m" else "m")[-1]
    for index, view in enumerate(c.ds):
        width = c.get_vector_width(view, dimension, vector_width, across_axes=True)
        if (
            view.data_type.size == 2
            and width == vector_width > 1
            and view.address.get_step(line_axis)
        ):
            return index
    return None
