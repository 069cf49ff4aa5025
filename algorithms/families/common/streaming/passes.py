"""Launching a kernel of passes.cl, which reduces along k and then writes every element."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import attrs

from algorithms.families.common.streaming.axes import get_memory_order
from algorithms.families.common.streaming.cost import (
    COEFFICIENTS,
    GPU_RESIDENT_THREADS,
    StreamingWork,
)
from algorithms.families.common.streaming.partition import (
    MAX_UNROLLED_STEPS,
    Partition,
    ReductionTile,
    make_partition,
)
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div, round_up
from algorithms.typed.tensor import AnyTensor

PASS_SOURCE_FILES = "../common/streaming/partition.cl", "../common/streaming/passes.cl"

_MAX_CACHED_REGISTERS = 64
_MAX_CACHED_STEPS = 32
_MIN_STACK_STEPS = 256
_MIN_BLOCK_STEPS = 32
_MAX_UNBLOCKED_STEPS = 64
_MAX_BLOCK_UNITS = 16
_UNIT_BLOCK_STEPS = _MIN_STACK_STEPS // 2  # With the prefetched rows, they fit L1.
_ROW_PREFETCH_BYTES = 2048
_COLUMN_PREFETCH_BYTES = 128


@attrs.frozen(kw_only=True)
class Passes:
    """A kernel's name and its cost: the vector operations of one step, over all its passes."""

    function_name: str
    pass_count: int
    reduction_count: int
    operation_count: int


def launch_passes[X: AnyTensor](
    kernel: KernelTemplate[ReductionTile],
    passes: Passes,
    x: X,
    reduced_axes: Collection[int],
    broadcast_tensors: Mapping[str, AnyTensor | None],
    constants: Mapping[str, object],
    **scalars: float,
) -> X:
    """Returns the kernel's output y, which has the shape and memory order of `x`."""
    y = kernel.empty(type(x), x.shape, get_memory_order(x.array))
    partition = make_partition(x, reduced_axes, kernel.traits, kernel.target)
    cache_steps, units_per_group = _choose_cache_steps(partition), partition.units_per_group
    work = partition.describe_work(
        units_per_group=units_per_group,
        access_count=2,
        operation_count=passes.operation_count,
        reduction_count=passes.reduction_count,
    )
    if cache_steps and work.block_size > 1:
        work = attrs.evolve(work, dependent_loads=1, live_vectors=cache_steps)
    elif not cache_steps:
        work = _add_reloads(work, passes.pass_count, kernel.target)
    block_steps = max(math.isqrt(partition.step_count), _MIN_BLOCK_STEPS)
    block_units = _choose_block_units(partition)
    tensors = {"x": x, "y": y, **broadcast_tensors}
    arguments: dict[str, Any] = {
        name: tensor and partition.make_view(tensor, x.shape) for name, tensor in tensors.items()
    }
    arguments.update(scalars)
    kernel.launch(
        passes.function_name,
        work.group_count,
        work.block_size,
        constants={
            **partition.constants,
            **constants,
            "cache_steps": cache_steps,
            "is_blocked": work.block_size > 1 or partition.step_count > _MAX_UNBLOCKED_STEPS,
            "max_block_units": _MAX_BLOCK_UNITS if work.block_size == 1 else 1,
        },
        seconds=work.estimate_seconds(kernel.target),
        units_per_group=units_per_group,
        block_units=block_units,
        prefetch_offset=max(_choose_prefetch_offset(partition), block_units),
        block_steps=round_up(block_steps, MAX_UNROLLED_STEPS),
        **arguments,
    )
    return y


def _add_reloads(work: StreamingWork, pass_count: int, target: Target) -> StreamingWork:
    """Later passes hit the cache if it holds the rows of all resident work-groups."""
    resident_count = target.compute_units * ceil_div(GPU_RESIDENT_THREADS, work.block_size)
    resident_bytes = work.byte_count * min(resident_count / max(work.group_count, 1), 1)
    cache_bytes = target.compute_units * COEFFICIENTS.values.reload_cache * 1024
    miss_rate = min(resident_bytes / (2 * cache_bytes), 1) ** 2
    factor = (pass_count + 1) / 2
    return attrs.evolve(
        work,
        byte_count=work.byte_count * (1 + miss_rate * (factor - 1)),
        scalar_operations=work.scalar_operations * factor,
        gathered_vectors=work.gathered_vectors * factor,
        dependent_loads=work.dependent_loads * pass_count,
    )


def _choose_block_units(partition: Partition) -> int:
    """Only a reduction across lanes has enough latency to need several."""
    if not partition.is_vectorized_along_k:
        return 1
    return min(max(_UNIT_BLOCK_STEPS // (partition.step_count + 1), 1), _MAX_BLOCK_UNITS)


def _choose_prefetch_offset(partition: Partition) -> int:
    """How far ahead along m a CPU prefetches."""
    if partition.is_vectorized_along_k:
        return ceil_div(_ROW_PREFETCH_BYTES, max(partition.k_size, 1) * partition.element_size)
    return _COLUMN_PREFETCH_BYTES // partition.element_size


def _choose_cache_steps(partition: Partition) -> int:
    """The length of the kernel's cache, or 0 if each pass must load its values again."""
    steps, tile, target = partition.step_count, partition.tile, partition.target
    register_count = tile.vector_width * ceil_div(partition.element_size, 4)
    if tile.block_size > 1:
        fits = steps <= _MAX_CACHED_STEPS and steps * register_count <= _MAX_CACHED_REGISTERS
        return steps if fits else 0
    # With powers of two, most lengths share one program.
    steps = max(1 << (steps - 1).bit_length(), _MIN_STACK_STEPS)
    fits = 4 * steps * register_count <= min(target.cache_bytes, 2**20)
    return steps if fits and not target.is_gpu else 0
