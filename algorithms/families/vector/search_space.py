"""The vector family's shipped instances, and its candidates for a problem."""

import math
from collections.abc import Iterator, Sequence

import attrs

from algorithms.families.vector.blocking import MIN_GATHERED_PREPACKING_ROWS
from algorithms.families.vector.descriptor import K_STEP, MAX_K_PER_BLOCK, Vector
from algorithms.families.vector.paired_products import count_products_per_lane
from algorithms.families.vector.repacking import get_repacked_placements
from algorithms.opencl.target import Target
from algorithms.placement import round_up
from algorithms.problems import AnyProblem, Problem
from concepts import AnySignature, BackwardWeight

# (bytes in a vector register, register count) of NEON, AVX2 and AVX-512.
_REGISTER_FILES = (16, 32), (32, 16), (64, 32)
_DEFAULT_L2_BYTES = 512 * 1024
_LARGE_L2_BYTES = 1024 * 1024

_MAX_ROWS = 12
_PREFERRED_ROWS = 6  # Register blocks of this height are tried with several cache blocks.
_MAX_N_PER_BLOCK = 384

_MAX_REDUCIBLE_ROWS = 8
_MIN_ACCUMULATORS = 12  # With fewer, any delay leaves the multiply-add units idle.
_PREPACKED_M_PER_BLOCK = 264
_PREPACKED_DEPTH = 512
_MAX_PREPACKED_COLUMNS = 1024

# A GEMM whose m or n is at most this is memory-bound, and long contiguous reads are fastest.
_MAX_SKINNY_EXTENT = 48


def enumerate_instances(signature: AnySignature) -> Iterator[Vector]:
    """One descriptor for each instruction set."""
    for vector_bytes, register_count in _REGISTER_FILES:
        yield next(_enumerate_blockings(signature, vector_bytes, register_count, _DEFAULT_L2_BYTES))


def enumerate_candidates(
    problem: AnyProblem, signature: AnySignature, target: Target
) -> Iterator[Vector]:
    """Each blocking that suits the CPU `target`: plain, transposed and, if it applies, repacked."""
    blockings = list(
        _enumerate_blockings(
            signature, target.vector_bytes, target.vector_registers, target.cache_bytes
        )
    )
    # With several k indices in each lane, a deeper block takes the same cache space.
    k_per_lane = count_products_per_lane(
        problem.specs[:2], signature.accumulation_data_type, target
    )
    blockings = [
        attrs.evolve(blocking, k_per_block=min(k_per_lane * blocking.k_per_block, MAX_K_PER_BLOCK))
        for blocking in blockings
    ]
    if isinstance(problem, Problem) and min(problem.m, problem.n) <= _MAX_SKINNY_EXTENT:
        n_per_block = round_up(_MAX_SKINNY_EXTENT, blockings[0].columns)
        blockings.append(
            attrs.evolve(blockings[0], n_per_block=n_per_block, k_per_block=MAX_K_PER_BLOCK)
        )
    yield from (attrs.evolve(blocking, transposed=True) for blocking in blockings)
    if problem.roles[1] in problem.constants:
        blockings = list(_enumerate_prepacked_blockings(problem, blockings, k_per_lane, target))
    elif _count_rows(problem) >= MIN_GATHERED_PREPACKING_ROWS:
        blockings += _enumerate_prepacked_blockings(problem, blockings[:1], k_per_lane, target)
    yield from blockings
    if get_repacked_placements(problem):
        yield from (attrs.evolve(blocking, repack=True) for blocking in blockings)


def _count_rows(problem: AnyProblem) -> int:
    """The extent of m, without lowering. In backward data it is that of all stride phases."""
    shape = problem.shapes[-1]
    if isinstance(problem, Problem):
        return math.prod(shape[:-1])
    return shape[1] if problem.direction is BackwardWeight else shape[1] * math.prod(shape[3:])


def _enumerate_prepacked_blockings(
    problem: AnyProblem, blockings: Sequence[Vector], k_per_lane: int, target: Target
) -> Iterator[Vector]:
    """The register blocks of `blockings`, with cache blocks for a b that needs no packing."""
    depth = min(round_up(problem.term_count, max(k_per_lane, 2) * K_STEP), _PREPACKED_DEPTH)
    # The block shares L2 with the next one, which is prefetched, and with the accumulators.
    columns = target.cache_bytes // 4 // problem.accumulation_data_type.size // depth
    register_blocks = dict.fromkeys((x.width, x.rows, x.vectors) for x in blockings)
    for width, max_rows, vectors in register_blocks:
        # One row fewer wastes less on a small m, such as 7 × 7 pixels.
        has_spare_row = (
            max_rows <= _MAX_REDUCIBLE_ROWS and (max_rows - 1) * vectors >= _MIN_ACCUMULATORS
        )
        for rows in (max_rows, max_rows - 1) if has_spare_row else (max_rows,):
            for n_per_block in {min(factor * columns, _MAX_PREPACKED_COLUMNS) for factor in (1, 2)}:
                yield Vector(
                    width=width,
                    rows=rows,
                    vectors=vectors,
                    m_per_block=round_up(_PREPACKED_M_PER_BLOCK, rows),
                    n_per_block=round_up(n_per_block, vectors * width),
                    k_per_block=depth,
                )


def _enumerate_blockings(
    signature: AnySignature, vector_bytes: int, register_count: int, l2_bytes: int
) -> Iterator[Vector]:
    """Register blocks that fill the register file, squarest first, with their cache blocks."""
    element_bytes = signature.accumulation_data_type.size
    width = vector_bytes // element_bytes
    depth = 256 if l2_bytes < _LARGE_L2_BYTES else 384
    # The packed block of b takes half of L2.
    columns = min(l2_bytes // 2 // element_bytes // depth, _MAX_N_PER_BLOCK)
    for vectors in (2, 3, 1) if register_count == 16 else (4, 3, 2, 1):
        # The microkernel also needs a register for each vector of b, and one to broadcast a.
        accumulator_registers = register_count - vectors - 1
        rows = min(accumulator_registers // vectors // 2 * 2, _MAX_ROWS)
        cache_blocks = [(columns, depth)]
        if rows == _PREFERRED_ROWS:
            # A narrow, deep block suits a small n. A wide, shallow one suits an a that is strided
            # along k.
            cache_blocks += (columns // 4, 3 * depth), (columns * 3 // 2, depth // 2)
        for n_per_block, k_per_block in cache_blocks:
            yield Vector(
                width=width,
                rows=rows,
                vectors=vectors,
                n_per_block=round_up(n_per_block, vectors * width),
                k_per_block=k_per_block,
            )
