"""The portable family's descriptor."""

import attrs


@attrs.frozen
class Portable:
    """A work-group's tile, and one work-item's block of accumulators.

    `k_waves` copies of that grid of work-items divide each K step among them (CUTLASS's sliced-K),
    which keeps a small tile's work-group large. Global loads follow the operands' strides, and are
    up to four elements wide. `double_buffer` keeps two tiles of each operand in local memory.
    """

    m_per_block: int
    n_per_block: int
    k_per_block: int
    m_per_item: int
    n_per_item: int
    k_waves: int = 1
    double_buffer: bool = True
