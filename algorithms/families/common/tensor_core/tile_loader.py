"""The tile loader, which copies an operand's tile to local memory with cp.async."""

import attrs

from algorithms.contraction import Contraction, Dimension, DynamicInt, View
from algorithms.families.common.async_copy import MAX_COPY_BYTES, AsyncCopy
from algorithms.families.common.tensor_core.hardware import SWIZZLE_ELEMENTS
from algorithms.opencl.target import WARP_SIZE
from algorithms.placement import ceil_div, round_up


@attrs.frozen(kw_only=True)
class TileLoader:
    """`thread_count` threads load `tile_extent` × `k_step` elements into one pipeline stage.

    The stage consists of swizzled lines along the dimension of `copy`. In a K-major tile, a line
    holds a whole k step. An MN-major tile has blocks of `k_step` lines of 64 elements.
    `outer_dimension` is m for a and n for b.
    """

    copy: AsyncCopy
    outer_dimension: Dimension
    tile_extent: int
    k_step: int
    thread_count: int

    @property
    def contraction(self) -> Contraction:
        return self.copy.contraction

    @property
    def operand(self) -> str:
        return self.copy.operand

    @property
    def view(self) -> View:
        return self.copy.view

    @property
    def is_k_major(self) -> bool:
        return self.copy.dimension == "k"

    @property
    def line_length(self) -> int:
        return self.k_step if self.is_k_major else SWIZZLE_ELEMENTS

    @property
    def line_bytes(self) -> int:
        return self.line_length * self.copy.element_bytes

    @property
    def padded_extent(self) -> int:
        """The tile's extent in local memory."""
        multiple = self.lines_per_pass if self.is_k_major else self.line_length
        return round_up(self.tile_extent, multiple)

    @property
    def stage_bytes(self) -> int:
        return self.padded_extent * self.k_step * self.copy.element_bytes

    # The thread map. In one pass, every thread issues one copy.

    @property
    def threads_per_line(self) -> int:
        return self.line_bytes // MAX_COPY_BYTES

    @property
    def lines_per_pass(self) -> int:
        return self.thread_count // self.threads_per_line

    @property
    def line_elements_per_pass(self) -> int:
        return self.threads_per_line * self.copy.vector_width

    @property
    def copies_whole_lines(self) -> bool:
        return self.line_elements_per_pass == self.line_length

    @property
    def k_stride(self) -> int:
        """The distance along k between a thread's accesses."""
        return self.line_elements_per_pass if self.is_k_major else self.lines_per_pass

    @property
    def outer_stride(self) -> int:
        """The distance along the outer dimension between a thread's accesses."""
        return self.lines_per_pass if self.is_k_major else self.line_elements_per_pass

    @property
    def outer_access_count(self) -> int:
        return ceil_div(self.tile_extent, self.outer_stride)

    # Addresses and predicates.

    def is_linear_along(self, dimension: Dimension) -> bool:
        return self.contraction.is_linear(self.view, dimension)

    @property
    def is_linear(self) -> bool:
        """Whether a thread's addresses along the outer dimension follow from its first."""
        return self.is_linear_along(self.outer_dimension)

    @property
    def constant_pitch(self) -> int | None:
        """The outer dimension's address step, if it is a non-negative compile-time constant."""
        pitch = self.view.address.get_step(self.contraction.get_axes(self.outer_dimension)[-1])
        return None if isinstance(pitch, DynamicInt) or pitch < 0 else pitch

    @property
    def stored_offset_count(self) -> int:
        """The offsets that a thread keeps in registers during the mainloop."""
        return 1 if self.is_linear else self.outer_access_count

    @property
    def shares_predicates(self) -> bool:
        """Whether each line is either all padding or all data.

        The threads of a line then divide the padding tests, and exchange the results by ballot.
        """
        windows, fastest_axis = self.view.windows, self.contraction.k[-1]
        return (
            self.is_k_major
            and self.copies_whole_lines
            and fastest_axis.extent % self.k_step == 0
            and bool(windows)
            and not (self.is_linear or any(window.get_step(fastest_axis) for window in windows))
        )

    @property
    def ballot_starts(self) -> range:
        """The first access that each ballot tests."""
        return range(0, self.outer_access_count, self.threads_per_line)

    @property
    def ballot_count(self) -> int:
        return len(self.ballot_starts)

    @property
    def first_lane_mask(self) -> int:
        """ANDed with a thread's index, it gives the first lane that copies the same line."""
        return WARP_SIZE - self.threads_per_line

    @property
    def register_count(self) -> int:
        """The registers of a thread's iterator: an address and a coordinate for each window."""
        field_count = 1 + len(self.view.windows)
        if self.shares_predicates:
            return self.outer_access_count + 2 * field_count
        return field_count * self.stored_offset_count

    @property
    def is_line_aligned(self) -> bool:
        """Whether every tile starts at the start of a line, and so loads whole cache lines."""
        is_single_tile = self.contraction.extent(self.outer_dimension) <= self.tile_extent
        return self.is_k_major or self.tile_extent % self.line_length == 0 or is_single_tile

    @property
    def crosses_cache_lines(self) -> bool:
        """Whether a line is gathered from parts of several cache lines."""
        *slower, fastest = self.contraction.get_fused_axes([self.view], self.copy.dimension)
        return not self.is_line_aligned or (bool(slower) and fastest.extent % self.line_length > 0)
