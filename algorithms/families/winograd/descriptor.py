"""The algorithm descriptor of the Winograd family."""

import attrs

TILE_SIZES = 2, 4
"""The outputs of a tile along one axis. With 6, the error would be about five times that of 4."""


@attrs.frozen(kw_only=True)
class Winograd:
    """F(`tile_height` × `tile_width`, 3 × 3), with one GEMM for each position of an input patch.

    In those GEMMs, m is the tiles, n the output channels and k the input channels. A work-group
    takes at most `m_per_block` × `n_per_block` × `k_per_block` of them at a time, and a work-item
    has `rows` × `vectors` vectors of `width` accumulators.

    A `fused` kernel is for CPUs, and keeps a block's transformed tiles in private memory.
    Otherwise the transforms and the GEMMs are separate launches, as on GPUs. With `fused_weights`,
    a fused kernel also transforms the weights, again for each block of tiles.
    """

    tile_height: int = 4
    tile_width: int = 4
    width: int = 8
    rows: int = 6
    vectors: int = 2
    m_per_block: int = 48
    n_per_block: int = 64
    k_per_block: int = 128
    fused: bool = True
    fused_weights: bool = False

    @property
    def columns(self) -> int:
        """The output channels of a work-item's register block."""
        return self.vectors * self.width
