"""The rolling kernels that are worth estimating for a depthwise problem on an NVIDIA GPU."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.repacking import has_planar_images
from algorithms.families.rolling.descriptor import Rolling
from algorithms.families.rolling.engine import RollingEngine, make_engine
from algorithms.families.rolling.tiling import MAX_LIVE_VALUES
from algorithms.opencl.target import Target
from algorithms.placement import round_up
from algorithms.problems import ConvProblem
from algorithms.scheduling import scheduler
from algorithms.typed.traits import Operation

SHIPPED_DESCRIPTOR = Rolling(vectors=4, block_size=32)

_TILES = {
    1: [(4, 1, 1), (8, 1, 1), (16, 1, 1)],
    2: [(1, 1, 2), (1, 1, 4), (1, 1, 7), (1, 1, 8), (2, 1, 2), (2, 1, 4), (2, 1, 8)],
    3: [(1, 1, 4), (1, 1, 8), (1, 2, 4), (1, 2, 7), (1, 4, 4)],
}
"""(advance, rows, pixels), by the number of spatial axes."""

_OCCUPANCIES = {80: (256, 3), 128: (256, 2), 168: (192, 2), 255: (256, 1)}
"""(block size, work-groups per multiprocessor), by the most registers of a work-item."""

_LOCAL_BYTES_PER_UNIT = 160 * 1024  # The rest is left to the L1 cache.
_MAX_VECTORS = 64
_CHANNELS_FIRST_VECTORS = 8
_SECTOR_BYTES = 32


def enumerate_candidates(
    problem: ConvProblem, operation: Operation, target: Target
) -> Iterator[Rolling]:
    """Yields each tile without a pipeline, and with the deepest one that fits local memory."""
    size, is_planar = problem.specs[0].data_type.size, has_planar_images(problem)
    widths = [w for w in (1, 2, 4) if 4 <= w * size <= 16 and problem.groups % w == 0]
    if is_planar or not widths:
        widths = sorted({1, *widths})
    rank = len(problem.geometry.size)
    for width, (advance, rows, pixels) in itertools.product(widths, _TILES[rank]):
        if rank == width == 1 and is_planar:
            advance, pixels = 1, advance
        descriptor = Rolling(width=width, advance=advance, rows=rows, pixels=pixels)
        engine = make_engine(descriptor, operation)
        contraction = scheduler.get_contractions(engine, problem)[0]
        tiling = engine.make_tiling(contraction)
        if tiling.live_value_count > MAX_LIVE_VALUES:
            continue
        for stage_counts in (1,), (3, 2) if tiling.supports_async_copies(target) else ():
            fitted = (_fit_occupancy(engine, n, contraction, target) for n in stage_counts)
            yield from itertools.islice(filter(None, fitted), 1)


def _fit_occupancy(
    engine: RollingEngine[Any], stages: int, contraction: Contraction, target: Target
) -> Rolling | None:
    """Returns the engine's tile at the highest occupancy that its registers allow, if it fits."""
    descriptor = attrs.evolve(engine.descriptor, stages=stages)
    tiling = attrs.evolve(engine, descriptor=descriptor).make_tiling(contraction)
    limit = min((n for n in _OCCUPANCIES if n >= tiling.register_count), default=None)
    if limit is None:
        return None
    max_block_size, groups_per_unit = _OCCUPANCIES[limit]
    vectors, strips, width = _CHANNELS_FIRST_VECTORS, tiling.strips, descriptor.width
    if not strips.is_channels_first:
        vector_bytes = width * strips.image.data_type.size
        vectors = _choose_vector_count(strips.channel_count // width, vector_bytes, max_block_size)
    descriptor = attrs.evolve(
        descriptor,
        vectors=vectors,
        block_size=max_block_size // vectors * vectors,
        groups_per_unit=groups_per_unit,
    )
    required = attrs.evolve(engine, descriptor=descriptor).get_local_bytes(contraction, target)
    available = min(target.local_bytes, _LOCAL_BYTES_PER_UNIT // groups_per_unit)
    return descriptor if required <= available else None


def _choose_vector_count(total: int, vector_bytes: int, max_block_size: int) -> int:
    """Returns a work-group's count of the `total` vectors: long accesses, few idle work-items."""

    def estimate_efficiency(vectors: int) -> float:
        utilization = total / round_up(total, vectors)
        access_bytes = vectors * vector_bytes
        alignment = math.gcd(access_bytes, total * vector_bytes)
        wasted_bytes = 4 if vectors == total or alignment % _SECTOR_BYTES == 0 else _SECTOR_BYTES
        block_size = max_block_size // vectors * vectors
        return utilization * block_size * access_bytes / (access_bytes + wasted_bytes)

    return max(range(1, min(total, _MAX_VECTORS) + 1), key=estimate_efficiency)
