"""The vector family's algorithm descriptor."""

import attrs

K_STEP = 16
"""The lane count of the widest vector. Cache blocks and split-K parts are multiples of it in k."""

MAX_K_PER_BLOCK = 2048


@attrs.frozen(kw_only=True)
class Vector:
    """A BLIS-style GEMM for CPUs: one work-item computes one output tile from packed operands.

    The register block is `rows` × `vectors` vectors of `width` accumulators, so BLIS's MR is
    `rows` and its NR is `columns`. The cache block, MC × NC × KC, is `m_per_block` ×
    `n_per_block` × `k_per_block`.

    With `transposed`, the kernel computes the transpose of the result, so that the vectors lie
    along m. With `repack`, a convolution's images are copied to channels-last workspaces. A
    result whose pixels are adjacent needs no copy.
    """

    width: int = 8
    rows: int = 6
    vectors: int = 2
    m_per_block: int = 1056
    n_per_block: int = 256
    k_per_block: int = 256
    transposed: bool = False
    repack: bool = False

    @property
    def columns(self) -> int:
        """The width of the register block, and of a packed panel of b, in elements."""
        return self.vectors * self.width
