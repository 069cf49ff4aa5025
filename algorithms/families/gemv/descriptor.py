"""The matrix-vector family's algorithm descriptor."""

import attrs


@attrs.frozen(kw_only=True)
class Gemv:
    """A product with few rows, which reads the matrix b once, in place and in memory order.

    One step multiplies `rows` rows of a by `vectors` vectors of `width` elements, from each of
    `streams` lines of b. The lines run along n if b is contiguous there (the AXPY form), and
    otherwise along k (the dot-product form). `m_per_block` rows share one pass over b.

    A work-group has `n_threads` × `k_threads` work-items. That is 1 × 1 for a CPU.
    With `transposed`, a is the matrix and b has the few columns.
    """

    width: int = 8
    rows: int = 1
    streams: int = 4
    vectors: int = 2
    m_per_block: int = 1
    n_threads: int = 1
    k_threads: int = 1
    transposed: bool = False

    @property
    def block_size(self) -> int:
        return self.n_threads * self.k_threads
