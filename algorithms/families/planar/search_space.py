"""The planar kernels that are worth estimating for a problem."""

from collections.abc import Iterator

from algorithms.families.common.limits import MAX_GROUP_CHANNELS, get_group_channel_counts
from algorithms.families.common.repacking import has_planar_images
from algorithms.families.planar.descriptor import Planar
from algorithms.opencl.target import Target
from algorithms.placement import round_up
from algorithms.problems import ConvProblem
from concepts import BackwardWeight

SHIPPED_DESCRIPTOR = Planar()


def enumerate_candidates(problem: ConvProblem, target: Target) -> Iterator[Planar]:
    input_channels, output_channels = get_group_channel_counts(problem)
    if target.is_gpu or input_channels > MAX_GROUP_CHANNELS or not has_planar_images(problem):
        return
    width = target.vector_bytes // problem.accumulation_data_type.size
    for rows, vectors, filters in _get_register_tiles(problem, output_channels, target):
        block_rows, block_columns = (32, 128) if output_channels == 1 else (12, 224)
        if len(problem.geometry.size) == 1:
            rows, vectors, block_rows, block_columns = 1, rows * vectors, 1, 1024
        yield Planar(
            width=width,
            rows=rows,
            vectors=vectors,
            filters=filters,
            block_rows=block_rows // rows * rows,
            block_columns=round_up(block_columns, vectors * width),
        )


def _get_register_tiles(
    problem: ConvProblem, output_channels: int, target: Target
) -> list[tuple[int, int, int]]:
    """Returns (rows, vectors, filters) triples, for `output_channels` in each group."""
    if problem.direction is BackwardWeight:
        # With more output channels, a GEMM is faster.
        return [(1, 1, 1)] if output_channels <= MAX_GROUP_CHANNELS else []
    if output_channels >= 4 and target.vector_registers > 16:
        return [(4, 1, 4), (2, 2, 4)]
    return [(7, 1, 1), (4, 2, 1)] if output_channels == 1 else [(6, 1, 2), (3, 2, 2)]
