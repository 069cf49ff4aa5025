"""The layout of the whole filter in local memory, and the thread map that loads it."""

import math

import attrs

from algorithms.contraction import Dimension
from algorithms.families.common.async_copy import AsyncCopy
from algorithms.families.common.tensor_core.hardware import SWIZZLE_BYTES
from algorithms.families.patch.layout import ELEMENT_BYTES, PatchLayout

_VECTOR_WIDTH = 8


@attrs.frozen(kw_only=True)
class FilterLoader:
    """The filter lies in blocks of `lines_per_block` swizzled lines along `copy.dimension`.

    Adjacent threads load along `thread_dimension`. If `copy` is synchronous, each thread gathers
    eight elements along k and stores them as one vector.
    """

    copy: AsyncCopy
    thread_dimension: Dimension
    line_bytes: int
    lines_per_block: int
    column_count: int

    @property
    def is_k_major(self) -> bool:
        return self.copy.dimension == "k"

    @property
    def line_dimension(self) -> Dimension:
        return "n" if self.is_k_major else "k"

    @property
    def is_swizzled(self) -> bool:
        return self.line_bytes > 16

    @property
    def pass_dimension(self) -> Dimension:
        """The dimension other than `thread_dimension`."""
        return "n" if self.thread_dimension == "k" else "k"

    def get_vector_extent(self, dimension: Dimension) -> int:
        if dimension != self.copy.dimension:
            return 1
        return _VECTOR_WIDTH if self.copy.is_synchronous else self.copy.vector_width

    def count_vectors(self, dimension: Dimension) -> int:
        extent = self.copy.contraction.extent("k") if dimension == "k" else self.column_count
        return extent // self.get_vector_extent(dimension)

    @property
    def vector_count(self) -> int:
        return self.count_vectors("k") * self.count_vectors("n")

    @property
    def last_vector_index(self) -> int:
        return self.vector_count - 1

    @property
    def unroll_factor(self) -> int:
        return 4 if self.copy.is_synchronous else 8

    @property
    def gathers_within_axis(self) -> bool:
        """Whether a gathered vector lies within the fastest axis of k."""
        return self.copy.contraction.k[-1].extent % _VECTOR_WIDTH == 0

    def get_byte_offset(self, k: int) -> int:
        if not self.is_k_major:
            return k * self.line_bytes
        block, in_line = divmod(ELEMENT_BYTES * k, self.line_bytes)
        return block * self.lines_per_block * self.line_bytes + in_line


def make_filter_loader(layout: PatchLayout, column_count: int) -> FilterLoader:
    """Lays the lines along the dimension that allows the wider copies."""
    c = layout.contraction
    n_width, k_width = (c.get_vector_width(c.b, d, _VECTOR_WIDTH) for d in ("n", "k"))
    if n_width > k_width:
        return FilterLoader(
            copy=AsyncCopy(c, "b", "n", n_width),
            thread_dimension="n",
            line_bytes=math.gcd(SWIZZLE_BYTES, ELEMENT_BYTES * column_count),
            lines_per_block=c.extent("k"),
            column_count=column_count,
        )
    k_step_bytes = ELEMENT_BYTES * layout.inner_tap_count * layout.channel_count
    return FilterLoader(
        copy=AsyncCopy(c, "b", "k", k_width),
        thread_dimension="k" if c.is_contiguous(c.b, "k") else "n",
        line_bytes=math.gcd(SWIZZLE_BYTES, k_step_bytes),
        lines_per_block=column_count,
        column_count=column_count,
    )
