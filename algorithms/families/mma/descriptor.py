"""The parameters of an mma kernel."""

import attrs

from algorithms.opencl.target import WARP_SIZE

K_STEP_BYTES = 64
"""The extent of a pipeline stage along k."""


@attrs.frozen(kw_only=True)
class Mma:
    """`m_warps` × `n_warps` warps compute a tile, with a mainloop of `stages` stages.

    `transposed` and `repack` mean what they do in `Wgmma`.
    """

    m_per_block: int = 128
    n_per_block: int = 128
    m_warps: int = 2
    n_warps: int = 2
    stages: int = 3
    transposed: bool = False
    repack: bool = False

    @property
    def warp_count(self) -> int:
        return self.m_warps * self.n_warps

    @property
    def block_size(self) -> int:
        return WARP_SIZE * self.warp_count

    @property
    def accumulator_count(self) -> int:
        """For each thread."""
        return self.m_per_block * self.n_per_block // self.block_size
