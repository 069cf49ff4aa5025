"""Planning one launch of a reduction: which axes it takes, and in how many parts."""

import contextlib
import itertools
import math
from collections.abc import Collection, Sequence

import attrs

from algorithms.families.common.streaming.axes import count_elements, get_memory_order
from algorithms.families.common.streaming.cost import GPU_RESIDENT_THREADS, StreamingWork
from algorithms.families.common.streaming.partition import (
    MAX_UNROLLED_STEPS,
    Partition,
    ReductionTile,
    make_partition,
)
from algorithms.kernel_templates.tracing import UnsupportedProblemError
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div, round_up
from algorithms.typed.tensor import AnyTensor

_BLOCK_STEPS = 32
_SLICED_BLOCK_STEPS = 8
_MAX_PART_STEPS = 2**12
"""With the blocks, it limits a chain of additions to 512 terms."""
_MAX_SLICE_BYTES = 16 * 1024
_MIN_SLICE_BYTES = 4 * 1024
_MAX_PREFETCHED_ROW_BYTES = 1024
_CPU_GROUPS_PER_CORE = 4
# Many images with fewer elements would not amortize the scheduling of their work-groups.
_MIN_BATCH_ELEMENTS, _MAX_SMALL_BATCH = 512, 64


@attrs.frozen(kw_only=True)
class Stage:
    partition: Partition
    slice_units: int
    units_per_group: int
    part_steps: int

    @property
    def part_count(self) -> int:
        return max(ceil_div(self.partition.step_count, self.part_steps), 1)

    @property
    def block_steps(self) -> int:
        return _SLICED_BLOCK_STEPS if self.slice_units > 1 else _BLOCK_STEPS

    @property
    def prefetches(self) -> bool:
        """A block's short rows share pages, in which a hardware prefetcher finds no stream."""
        row_bytes = self.partition.m_size * self.partition.element_size
        return self.slice_units > 1 and row_bytes <= _MAX_PREFETCHED_ROW_BYTES

    def describe_work(self) -> StreamingWork:
        return self.partition.describe_work(
            units_per_group=self.units_per_group,
            part_count=self.part_count,
            access_count=1,
            operation_count=3,
            reduction_count=1,
        )

    def estimate_seconds(self) -> float:
        """The host's time for the launch overlaps with the device's."""
        target = self.partition.target
        host_seconds = _estimate_enqueue_seconds(target)
        return math.hypot(self.describe_work().estimate_seconds(target), host_seconds)


def choose_stage_axes(x: AnyTensor, reduced_axes: Collection[int]) -> Sequence[int]:
    """The largest run of reduced axes that no kept axis interrupts in memory."""
    if 0 in x.shape:
        return list(reduced_axes)
    order = (axis for axis in get_memory_order(x.array) if x.shape[axis] > 1)
    groups = itertools.groupby(order, reduced_axes.__contains__)
    runs = [list(run) for is_reduced, run in groups if is_reduced]
    return max(runs, key=lambda run: count_elements(x, run), default=[])


def make_later_partition(
    x: AnyTensor, axes: Sequence[int], tile: ReductionTile, target: Target
) -> Partition:
    """For partial results, whose shape may not fit the tile's vectors."""
    with contextlib.suppress(UnsupportedProblemError):
        return make_partition(x, axes, tile, target)
    return make_partition(x, axes, ReductionTile(tile.m_threads, tile.k_threads, 1), target)


def separate_batch_axes(partition: Partition) -> Partition:
    """On a CPU, the kept axes that are slower than k become a batch, unless of many tiny images.

    A slice then never spans two images, and its addresses need no division.
    """
    x, tile, k_axes = partition.x, partition.tile, partition.k_axes
    if partition.target.is_gpu or partition.is_vectorized_along_k or not k_axes:
        return partition
    order = get_memory_order(x.array)
    batch_axes = [axis for axis in order[: order.index(k_axes[0])] if axis in partition.m_axes]
    batched = attrs.evolve(
        partition, batch_axes=batch_axes, m_axes=partition.m_axes[len(batch_axes) :]
    )
    is_large = batched.m_size * batched.k_size >= _MIN_BATCH_ELEMENTS
    is_worthwhile = is_large or batched.batch_size <= _MAX_SMALL_BATCH
    return batched if tile.block_size == 1 and batched.unit_count and is_worthwhile else partition


def plan_stage(partition: Partition) -> Stage:
    """It splits k as far as accuracy needs, or until the device is full if that is faster."""
    tile, target = partition.tile, partition.target
    slice_units, units_per_group = 1, partition.units_per_group
    if tile.block_size == 1 and not partition.is_vectorized_along_k and not target.is_gpu:
        vector_bytes = 4 * tile.vector_width
        slice_units = _MAX_SLICE_BYTES // vector_bytes
        units_per_core = ceil_div(partition.unit_count * partition.batch_size, target.compute_units)
        sliced_units = min(max(units_per_core, _MIN_SLICE_BYTES // vector_bytes), slice_units)
        group_count = ceil_div(partition.unit_count, max(units_per_group, sliced_units))
        units_per_group = max(ceil_div(partition.unit_count, max(group_count, 1)), 1)
    groups_per_unit = (
        ceil_div(GPU_RESIDENT_THREADS, tile.block_size) if target.is_gpu else _CPU_GROUPS_PER_CORE
    )
    groups_per_part = max(ceil_div(partition.unit_count, units_per_group) * partition.batch_size, 1)
    part_count = max(target.compute_units * groups_per_unit // groups_per_part, 1)
    split_steps = round_up(ceil_div(max(partition.step_count, 1), part_count), MAX_UNROLLED_STEPS)
    stages = (
        Stage(
            partition=partition,
            slice_units=slice_units,
            units_per_group=units_per_group,
            part_steps=min(part_steps, _MAX_PART_STEPS),
        )
        for part_steps in (_MAX_PART_STEPS, split_steps)
    )
    extra_launch = math.hypot(target.launch_seconds, _estimate_enqueue_seconds(target))
    return min(stages, key=lambda s: s.estimate_seconds() + extra_launch * (s.part_count > 1))


def _estimate_enqueue_seconds(target: Target) -> float:
    return target.estimate_host_seconds(1) - target.estimate_host_seconds(0)
