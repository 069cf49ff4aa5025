"""The descriptor of the depth-first kernels, and the blocking of channels that follows from it."""

from typing import Annotated

import attrs

from algorithms.kernel_templates.choices import Choices
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div

MAX_MICROKERNEL_ROWS = 8
MAX_K_BLOCK = 256
"""The longest chain of additions that keeps the error bound for any number of terms."""

_MAX_PANEL_VECTORS = 4
_CACHE_LINE_BYTES = 64
_CONFLICT_BYTES = 256


@attrs.frozen
class DepthFirstTile:
    """The widths of the two products' register tiles, and the hidden channels of one chunk."""

    expansion_vectors: Annotated[int, Choices(2, 3, 4)]
    projection_vectors: Annotated[int, Choices(2, 3, 4)]
    chunk_channels: Annotated[int, Choices(128, 256, 64)]


@attrs.frozen(kw_only=True)
class Channels:
    """`input`, `taps` or `output` is 0 without an expansion, a filter or a projection."""

    input: int
    hidden: int
    output: int
    taps: int = 0

    def enumerate_part_counts(self, target: Target) -> list[int]:
        """The counts of parts to try. Each part gets at least one panel, of any instance."""
        limit = min(
            ceil_div(self.hidden, _MAX_PANEL_VECTORS * target.vector_bytes // 4),
            target.compute_units,
        )
        units = target.compute_units
        return [n for n in range(1, limit + 1) if n <= 4 or n == limit or units % n == 0]


def get_row_count(vector_count: int, target: Target) -> int:
    """The rows of a register tile, which leaves registers for one row of b and one element of a."""
    return min((target.vector_registers - 1) // vector_count - 1, MAX_MICROKERNEL_ROWS)


def get_row_stride(channel_count: int, target: Target) -> int:
    """In vectors. A cache line is added where rows would otherwise map to few cache sets."""
    vector_count = ceil_div(4 * channel_count, target.vector_bytes)
    has_conflicts = vector_count and vector_count * target.vector_bytes % _CONFLICT_BYTES == 0
    return vector_count + _CACHE_LINE_BYTES // target.vector_bytes * bool(has_conflicts)


@attrs.frozen(kw_only=True)
class Blocking:
    """A panel is the hidden channels of one register tile, and a chunk is several panels."""

    channels: Channels
    target: Target
    expansion_vectors: int
    projection_vectors: int
    chunk_channels: int

    @property
    def width(self) -> int:
        return self.target.vector_bytes // 4

    @property
    def panel_count(self) -> int:
        return ceil_div(self.channels.hidden, self.expansion_vectors * self.width)

    @property
    def chunk_panels(self) -> int:
        return min(self.chunk_channels // (self.expansion_vectors * self.width), self.panel_count)

    @property
    def hidden_stride(self) -> int:
        return get_row_stride(self.chunk_panels * self.expansion_vectors * self.width, self.target)

    @property
    def output_vectors(self) -> int:
        return ceil_div(self.channels.output, self.width)

    @property
    def constants(self) -> dict[str, int]:
        """The macros of microkernel.cl and rows.cl."""
        channels, target = self.channels, self.target
        input_channels = channels.input or channels.hidden
        constants = {
            "input_channels": input_channels,
            "hidden_channels": channels.hidden,
            "output_channels": channels.output or channels.hidden,
            "input_stride": get_row_stride(channels.input, target),
            "hidden_stride": self.hidden_stride,
            "output_stride": get_row_stride(channels.output, target),
            "k_block": min(input_channels, MAX_K_BLOCK),
            "chunk_panels": self.chunk_panels,
            "max_microkernel_rows": MAX_MICROKERNEL_ROWS,
            "expansion_rows": get_row_count(self.expansion_vectors, target),
            "projection_rows": get_row_count(self.projection_vectors, target),
        }
        if tail := self.output_vectors % self.projection_vectors:
            constants |= {"tail_vectors": tail, "tail_rows": get_row_count(tail, target)}
        return constants
