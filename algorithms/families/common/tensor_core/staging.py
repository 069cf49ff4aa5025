"""The local-memory buffer through which a 16-bit output passes, so that its stores coalesce."""

import attrs

from algorithms.contraction import Dimension
from algorithms.families.common.tensor_core.hardware import WARPGROUP_SIZE
from algorithms.opencl.target import WARP_SIZE
from algorithms.placement import ceil_div

ROWS_PER_WARP = 16


@attrs.frozen(kw_only=True)
class Staging:
    """A warp stages its 16 × `column_count` outputs in chunks of `chunk_columns` columns.

    They go on to global memory in vectors of `vector_width` elements. An output that is contiguous
    along m `is_transposed` on the way, and a warpgroup's four warps then share one buffer.

    The auxiliary tensor `residual_index` has the output's layout, and is loaded through the same
    buffer, `prefetch_distance` chunks ahead.
    """

    column_count: int
    chunk_columns: int
    vector_width: int
    is_transposed: bool
    has_stmatrix: bool
    residual_index: int | None
    prefetch_distance: int = 1

    @property
    def has_residual(self) -> bool:
        return self.residual_index is not None

    @property
    def chunk_count(self) -> int:
        return ceil_div(self.column_count, self.chunk_columns)

    @property
    def has_partial_chunk(self) -> bool:
        return self.column_count % self.chunk_columns > 0

    @property
    def chunk_register_count(self) -> int:
        """A thread's registers for one chunk, at two outputs in each."""
        return self.chunk_columns // 4

    @property
    def last_pair_index(self) -> int:
        """Among a thread's pairs of adjacent accumulators."""
        return self.column_count // 4 - 1

    # The layout. A line is contiguous both in the buffer and in the output.

    @property
    def line_dimension(self) -> Dimension:
        return "m" if self.is_transposed else "n"

    @property
    def line_length(self) -> int:
        return 4 * ROWS_PER_WARP if self.is_transposed else self.chunk_columns

    @property
    def line_count(self) -> int:
        return self.chunk_columns if self.is_transposed else ROWS_PER_WARP

    @property
    def pitch_bytes(self) -> int:
        """An odd number of 16-byte units, which avoids bank conflicts between lines."""
        return 16 * (self.line_length // 8 | 1)

    @property
    def bytes_per_warp(self) -> int:
        return ROWS_PER_WARP * self.chunk_columns // self.line_length * self.pitch_bytes

    # The thread map of the accesses to global memory.

    @property
    def vector_type(self) -> str:
        return {1: "ushort", 2: "uint", 4: "uint2", 8: "uint4"}[self.vector_width]

    @property
    def thread_count(self) -> int:
        return WARPGROUP_SIZE if self.is_transposed else WARP_SIZE

    @property
    def threads_per_line(self) -> int:
        vector_count = self.line_length // self.vector_width
        return next((count for count in (32, 16, 8) if count <= vector_count), 4)

    @property
    def lines_per_pass(self) -> int:
        return self.thread_count // self.threads_per_line

    @property
    def access_stride(self) -> int:
        """The elements between a thread's accesses to one line."""
        return self.threads_per_line * self.vector_width

    @property
    def accesses_per_line(self) -> int:
        return ceil_div(self.line_length, self.access_stride)

    @property
    def accesses_per_chunk(self) -> int:
        return self.line_count // self.lines_per_pass * self.accesses_per_line

    @property
    def overhangs_line(self) -> bool:
        """Whether some threads' last access lies past the end of the line."""
        return self.line_length % self.access_stride > 0

    @property
    def last_vector_start(self) -> int:
        return self.line_length - self.vector_width
