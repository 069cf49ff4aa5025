"""The matrix-vector family's shipped instances, and its candidates for a problem."""

from collections.abc import Iterator

import attrs

from algorithms import lowering
from algorithms.contraction import Contraction
from algorithms.families.gemv.blocking import get_line_dimension, orient_contraction
from algorithms.families.gemv.descriptor import Gemv
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from algorithms.problems import AnyProblem
from concepts import AnySignature

_MAX_LAUNCHES = 2  # Backward data counts one stride phase, and the inputs that no tap reaches.
_CPU_ROW_COUNTS = 1, 2, 4, 6, 8, 12, 16
"""A row count is rounded up to one of these, so that few programs serve them all."""
_MAX_GPU_ROWS = 8
_GPU_VECTOR_BYTES = 16
_GPU_BLOCK_SIZE = 256


def enumerate_instances(signature: AnySignature) -> Iterator[Gemv]:
    """For one row, with the vectors of AVX2."""
    yield Gemv(width=32 // signature.accumulation_data_type.size)


def enumerate_cpu_candidates(problem: AnyProblem, target: Target) -> Iterator[Gemv]:
    for c, is_transposed in _enumerate_orientations(problem, _CPU_ROW_COUNTS[-1]):
        width = min(target.vector_bytes // c.accumulation.size, 16)
        m = next(count for count in _CPU_ROW_COUNTS if count >= c.extent("m"))
        for rows, streams, vectors in _enumerate_register_blocks(c, m, target.vector_registers):
            yield Gemv(
                width=width,
                rows=rows,
                streams=streams,
                vectors=vectors,
                m_per_block=ceil_div(m, rows) * rows,
                transposed=is_transposed,
            )


def _enumerate_register_blocks(
    c: Contraction, m: int, register_count: int
) -> Iterator[tuple[int, ...]]:
    """(rows, streams, vectors). The rows are as even as the register file allows."""
    is_axpy = get_line_dimension(c) == "n"
    for loaded_count in (3, 2) if is_axpy else (4, 3, 2):
        # Beside the accumulators, registers hold the loaded vectors of b and one value of a.
        max_rows = (register_count - loaded_count - 1) // loaded_count
        rows = ceil_div(m, ceil_div(m, max_rows))
        yield (rows, 4 if m == 1 else 8, loaded_count) if is_axpy else (rows, loaded_count, 1)
    if not is_axpy and m <= 2:
        yield m, 1, 4


def enumerate_gpu_candidates(problem: AnyProblem) -> Iterator[Gemv]:
    for c, is_transposed in _enumerate_orientations(problem, _MAX_GPU_ROWS):
        rows, width = int(c.extent("m")), _GPU_VECTOR_BYTES // c.b.data_type.size
        base = Gemv(width=width, rows=rows, m_per_block=rows, transposed=is_transposed)
        if get_line_dimension(c) == "n":
            # Each lane has an accumulator, so more rows take narrower vectors.
            width = min(width, 32 >> (rows - 1).bit_length())
            base, k_thread_counts = attrs.evolve(base, width=width, vectors=1), (8, 32)
        else:
            base = attrs.evolve(base, streams=2 if rows * width <= 32 else 1)
            k_thread_counts = 32, 128
        for count in k_thread_counts:
            yield attrs.evolve(base, k_threads=count, n_threads=_GPU_BLOCK_SIZE // count)


def _enumerate_orientations(
    problem: AnyProblem, max_rows: int
) -> Iterator[tuple[Contraction, bool]]:
    """The problem's contraction, and its transpose, if they have at most `max_rows`."""
    if lowering.count_launches(problem) > _MAX_LAUNCHES:
        return
    for c in lowering.lower(problem):
        if c.extent("k") and not (c.a.windows or c.b.windows):
            for is_transposed in False, True:
                if c.extent("n" if is_transposed else "m") <= max_rows:
                    yield orient_contraction(c, is_transposed), is_transposed
