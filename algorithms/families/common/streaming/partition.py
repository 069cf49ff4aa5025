"""Dividing a reduction among work-items. As in CK, m indexes the kept axes and k the reduced."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated

import attrs

from algorithms.families.common.streaming.axes import (
    count_elements,
    get_gather_fraction,
    get_memory_order,
)
from algorithms.families.common.streaming.cost import (
    WARP_SIZE,
    StreamingWork,
    choose_units_per_group,
)
from algorithms.kernel_templates.choices import Choices
from algorithms.kernel_templates.tracing import TensorView, UnsupportedProblemError, flatten
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from algorithms.typed.tensor import AnyTensor

MAX_UNROLLED_STEPS = 16
"""A block or a part of k must have a multiple of this many steps."""

_BLOCK_SIZES = range(128, 1025)
_MAX_SCRATCH_BYTES = 32 * 1024
_UNROLLED_LANES = 32
_TREE_WIDTH = 16  # As in partition.cl.


@attrs.frozen
class ReductionTile:
    """A work-group's work-items along the kept and the reduced axes. One in all suits a CPU."""

    m_threads: Annotated[int, Choices(1, 4, 16, 128)]
    k_threads: Annotated[int, Choices(1, 8, 32, 64, 128, 256, 512, 1024)]
    vector_width: Annotated[int, Choices(16, 8, 4, 2, 1)]

    @property
    def block_size(self) -> int:
        return self.m_threads * self.k_threads

    def suits_target(self, target: Target) -> bool:
        return target.is_gpu or self.block_size == 1


def check_tile(tile: ReductionTile) -> Iterator[str]:
    if tile.block_size > 1 and tile.block_size not in _BLOCK_SIZES:
        yield f"m_threads * k_threads: expected 1, or 128 to 1024, found {tile.block_size}"
    if tile.block_size > 1 and tile.vector_width > 8:
        yield "vector_width: expected at most 8 in a work-group of several work-items"


@attrs.frozen(kw_only=True)
class Partition:
    """A unit is one index of m, or one vector along m. A step is one access along k.

    `batch_axes` are kept axes that are not part of m. Each index has its own work-groups.
    """

    x: AnyTensor
    tile: ReductionTile
    target: Target
    m_axes: Sequence[int]
    k_axes: Sequence[int]
    is_vectorized_along_k: bool
    batch_axes: Sequence[int] = ()

    @property
    def element_size(self) -> int:
        return self.x.array.data_type.size

    @property
    def batch_size(self) -> int:
        return count_elements(self.x, self.batch_axes)

    @property
    def m_size(self) -> int:
        return count_elements(self.x, self.m_axes)

    @property
    def k_size(self) -> int:
        return count_elements(self.x, self.k_axes)

    @property
    def unit_count(self) -> int:
        """Without a partial vector, which the last work-group adds to its own."""
        return self.m_size // (1 if self.is_vectorized_along_k else self.tile.vector_width)

    @property
    def step_count(self) -> int:
        """For one work-item, with any partial vector."""
        width = self.tile.vector_width if self.is_vectorized_along_k else 1
        return ceil_div(self.k_size, width * self.tile.k_threads)

    @property
    def unrolled_steps(self) -> int:
        """The loads that a work-item has in flight: a power of two."""
        limit = min(_UNROLLED_LANES // self.tile.vector_width, MAX_UNROLLED_STEPS)
        return min(limit, 1 << max(self.step_count - 1, 0).bit_length())

    @property
    def units_per_group(self) -> int:
        if self.tile.block_size > 1:
            return self.tile.m_threads
        return choose_units_per_group(self.unit_count, self.m_size * self.k_size, self.target)

    @property
    def constants(self) -> dict[str, object]:
        """What partition.cl needs besides the traits."""
        return {
            "is_vectorized_along_k": self.is_vectorized_along_k,
            "unrolled_steps": self.unrolled_steps if self.tile.block_size > 1 else 1,
        }

    @property
    def axis_groups(self) -> tuple[Sequence[int], ...]:
        """The axes of each index of a kernel that has a batch index."""
        return self.batch_axes, *self.order_indices(self.m_axes, self.k_axes)

    def make_view(self, tensor: AnyTensor, shape: Sequence[int] | None = None) -> TensorView:
        return flatten(tensor, *self.order_indices(self.m_axes, self.k_axes), shape=shape)

    def order_indices[T](self, m: T, k: T) -> tuple[T, T]:
        """Vectors run along the second."""
        return (m, k) if self.is_vectorized_along_k else (k, m)

    def describe_work(
        self,
        *,
        units_per_group: int,
        part_count: int = 1,
        access_count: int,
        operation_count: int,
        reduction_count: int,
    ) -> StreamingWork:
        """For a kernel with that many accesses and operations a step, and reductions a unit."""
        tile, width, size = self.tile, self.tile.vector_width, self.element_size
        _, axes = self.order_indices(self.m_axes, self.k_axes)
        _, adjacent_threads = self.order_indices(tile.m_threads, tile.k_threads)
        gather_fraction = get_gather_fraction(self.x, axes, width, self.target)
        units = ceil_div(self.m_size, 1 if self.is_vectorized_along_k else width)
        units = min(units_per_group, units) if tile.block_size == 1 else 1
        steps = units * ceil_div(self.step_count, part_count)
        # A reduction across work-items has two levels in local memory.
        combined: float = min(tile.k_threads, _TREE_WIDTH) + tile.k_threads // _TREE_WIDTH - 1
        if self.is_vectorized_along_k:
            native_width = min(width, self.target.vector_bytes // 4)
            combined += width if self.target.is_gpu else 12 * math.log2(native_width)
        else:
            combined *= width
        segment = 1 if gather_fraction == 1 else min(adjacent_threads, WARP_SIZE) * width
        barrier_count = 0 if tile.k_threads == 1 else 2 + (tile.k_threads > _TREE_WIDTH)
        return StreamingWork(
            group_count=ceil_div(self.unit_count, units_per_group) * part_count * self.batch_size,
            block_size=tile.block_size,
            vector_width=width,
            segment_bytes=segment * size,
            byte_count=access_count * self.batch_size * self.m_size * self.k_size * size,
            vector_operations=steps * operation_count,
            scalar_operations=steps * 4 * access_count + units * reduction_count * (20 + combined),
            gathered_vectors=steps * access_count * gather_fraction,
            dependent_loads=math.ceil(steps / self.unrolled_steps),
            barrier_count=reduction_count * barrier_count,
            live_vectors=self.unrolled_steps,
        )


def make_partition(
    x: AnyTensor, reduced_axes: Collection[int], tile: ReductionTile, target: Target
) -> Partition:
    """Vectors run along the faster index in memory, or else along the other, if they fit it.

    A partial vector overlaps its predecessor, so both must belong to one work-item.
    """
    order, width = get_memory_order(x.array), tile.vector_width
    m_axes = [axis for axis in order if axis not in reduced_axes]
    k_axes = [axis for axis in order if axis in reduced_axes]
    is_k_faster = all(axis in k_axes for axis in [a for a in order if x.shape[a] > 1][-1:])
    # On a CPU, gathering many short rows can beat combining the lanes of each.
    k_size = count_elements(x, k_axes)
    is_k_short = tile.block_size == 1 and k_size < 2 * width and k_size % width != 0
    prefers_k = is_k_faster and not is_k_short
    for is_along_k in prefers_k, not prefers_k:
        size = count_elements(x, k_axes if is_along_k else m_axes)
        if width == 1 or (size >= width and (tile.block_size == 1 or size % width == 0)):
            break
    else:
        raise UnsupportedProblemError(f"vectors of {width} fit neither kept nor reduced axes")
    # An epilogue can make the arithmetic double, so this allows for 8 bytes.
    scratch_bytes = 8 * tile.block_size * (1 if is_along_k else width)
    if tile.k_threads > 1 and scratch_bytes > min(_MAX_SCRATCH_BYTES, target.local_bytes):
        raise UnsupportedProblemError(f"it may need {scratch_bytes} bytes of local memory")
    return Partition(
        x=x,
        tile=tile,
        target=target,
        m_axes=m_axes,
        k_axes=k_axes,
        is_vectorized_along_k=is_along_k,
    )
