"""The shipped mma tiles. Each fits the 48 KB of local memory that NVIDIA's OpenCL reports."""

from algorithms.families.mma.descriptor import Mma

TILES = (
    Mma(),
    Mma(n_per_block=64, stages=4),
    Mma(n_per_block=32, m_warps=4, n_warps=1),
    Mma(m_per_block=64, n_per_block=64, stages=6),
    Mma(m_per_block=32, n_per_block=32, stages=4),
    Mma(m_per_block=64, n_per_block=16, m_warps=4, n_warps=1, stages=6),
)
