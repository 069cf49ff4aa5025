"""The Winograd kernels that are worth estimating for a problem."""

import itertools
from collections.abc import Iterator

import attrs

from algorithms.families.common.limits import get_group_channel_counts
from algorithms.families.winograd.descriptor import TILE_SIZES, Winograd
from algorithms.opencl.target import Target
from algorithms.problems import ConvProblem

_MAX_NARROW_CHANNELS = 1024  # With more, 24 transformed tiles exceed a work-item's private memory.
_N_PER_BLOCK = 64
_FUSED_WEIGHTS_K_PER_BLOCK = 32  # It keeps the transformed block of weights in L2.

# m_per_block, n_per_block, rows and vectors: tiles of the portable family.
_GEMM_TILES = (128, 128, 8, 4), (128, 64, 8, 2), (64, 64, 8, 2), (64, 64, 4, 1), (32, 128, 4, 1)

STAGED_DESCRIPTORS = tuple(
    Winograd(
        tile_height=size,
        tile_width=size,
        width=4,
        rows=rows,
        vectors=vectors,
        m_per_block=m_per_block,
        n_per_block=n_per_block,
        k_per_block=16,
        fused=False,
    )
    for size, (m_per_block, n_per_block, rows, vectors) in itertools.product(
        TILE_SIZES, _GEMM_TILES
    )
)
SHIPPED_DESCRIPTORS = Winograd(), Winograd(tile_height=2, tile_width=2), STAGED_DESCRIPTORS[-2]


def enumerate_fused_candidates(problem: ConvProblem, target: Target) -> Iterator[Winograd]:
    width = target.vector_bytes // problem.accumulation_data_type.size
    register_blocks = [(6, 2)] if target.vector_registers == 16 else [(6, 4), (12, 2)]
    input_channels, _ = get_group_channel_counts(problem)
    m_lengths = (24, 48) if input_channels <= _MAX_NARROW_CHANNELS else (12,)
    for size, (rows, vectors), m_per_block in itertools.product(
        TILE_SIZES, register_blocks, m_lengths
    ):
        # An n block of one panel lets more cores share few tiles.
        narrow = Winograd(
            tile_height=size,
            tile_width=size,
            width=width,
            rows=rows,
            vectors=vectors,
            m_per_block=m_per_block,
            n_per_block=vectors * width,
        )
        yield attrs.evolve(narrow, n_per_block=_N_PER_BLOCK)
        yield narrow
        if "weight" not in problem.constants:
            yield attrs.evolve(narrow, k_per_block=_FUSED_WEIGHTS_K_PER_BLOCK, fused_weights=True)
