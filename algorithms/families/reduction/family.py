"""Sum, mean and maximum over any axes."""

from collections.abc import Iterable, Sequence
from typing import Any

from algorithms.families.common.streaming.axes import (
    FloatingPoint,
    count_elements,
    get_memory_order,
    parse_axis,
)
from algorithms.families.common.streaming.partition import ReductionTile, check_tile, make_partition
from algorithms.families.reduction.stages import (
    Stage,
    choose_stage_axes,
    make_later_partition,
    plan_stage,
    separate_batch_axes,
)
from algorithms.host_array import HostArray
from algorithms.kernel_templates.problem import TemplateSignature
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.kernel_templates.tracing import TensorView, flatten
from algorithms.lazy_modules import np
from algorithms.placement import ceil_div
from algorithms.typed.tensor import Tensor
from concepts import FP32, FP64, I32, Strided

_OPERATIONS = "sum", "mean", "max"


class DeviceReduce[T: FloatingPoint](KernelTemplate[ReductionTile]):
    """Each launch reduces one run of axes, to the result or to a workspace of partial results."""

    source_files = "../common/streaming/partition.cl", "reduction.cl"

    @staticmethod
    def limits(traits: ReductionTile) -> Iterable[str]:
        return check_tile(traits)

    def run(
        self,
        x: Tensor[T, Strided],
        operation: str,
        axis: int | Sequence[int] | None = None,
        keepdims: bool = False,
    ) -> Tensor[T, Strided]:
        if operation not in _OPERATIONS:
            raise ValueError(f'operation must be "sum", "mean" or "max", got {operation!r}')
        axes, order = parse_axes(axis, len(x.shape)), get_memory_order(x.array)
        term_count = count_elements(x, axes)
        if operation == "max" and not term_count:
            raise ValueError(f"the axes {axes} of x {x.shape} are empty, so they have no maximum")
        result_axes = [a for a in range(len(x.shape)) if keepdims or a not in axes]

        def select_result_axes(group: Sequence[int]) -> list[int]:
            return [result_axes.index(a) for a in group if a in result_axes]

        shape = [1 if a in axes else x.shape[a] for a in result_axes]
        y = self.empty(type(x), shape, select_result_axes(order))
        partition = make_partition(x, choose_stage_axes(x, axes), self.traits, self.target)
        while True:
            partition = separate_batch_axes(partition)
            stage, shape = plan_stage(partition), list(partition.x.shape)
            for position, a in enumerate(partition.k_axes):
                shape[a] = 1 if position else stage.part_count
            if all(shape[a] == 1 for a in axes):
                break
            parts = self.empty(Tensor.of(get_partial_type(self.signature), Strided), shape, order)
            self._launch_stage(stage, flatten(parts, *partition.axis_groups), operation)
            stage_axes = choose_stage_axes(parts, axes)
            partition = make_later_partition(parts, stage_axes, self.traits, self.target)
        view = flatten(y, *map(select_result_axes, partition.axis_groups))
        self._launch_stage(stage, view, operation, term_count)
        return y

    @staticmethod
    def compute_reference(
        x: HostArray, operation: str, axis: int | Sequence[int] | None, keepdims: bool
    ) -> Any:
        axes = parse_axes(axis, x.ndim)
        combine: Any = np.maximum if operation == "max" else np.add
        total = combine.reduce(x, axes, keepdims=bool(keepdims))
        return total / np.prod([x.shape[a] for a in axes]) if operation == "mean" else total

    def _launch_stage(self, stage: Stage, y: TensorView, operation: str, divisor: int = 1) -> None:
        partition = stage.partition
        groups_per_part = ceil_div(partition.unit_count, stage.units_per_group)
        self.launch(
            "reduce",
            (groups_per_part * stage.part_count, partition.batch_size),
            (partition.tile.block_size, 1),
            vector_width=partition.tile.vector_width,
            constants={
                **partition.constants,
                "is_max": operation == "max",
                "may_divide": operation == "mean",  # All stages can then share a program.
                "has_batch_index": True,
                "prefetches": stage.prefetches,
                "slice_units": stage.slice_units,
                "block_steps": stage.block_steps,
            },
            seconds=stage.estimate_seconds(),
            x=flatten(partition.x, *partition.axis_groups),
            y=y,
            divisor=float(divisor),
            units_per_group=stage.units_per_group,
            part_steps=stage.part_steps,
            groups_per_part=groups_per_part,
        )


def get_partial_type(signature: TemplateSignature) -> type[FP32 | FP64]:
    """The type `real`, which a float64 result or auxiliary array also widens."""
    types = *signature.data_types, *signature.out_data_types, *signature.auxiliary_data_types
    return FP32 if {FP64, I32}.isdisjoint(types) else FP64


def parse_axes(axis: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    axes = [parse_axis(each, rank) for each in (axis if isinstance(axis, Sequence) else [axis])]
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis must name each axis at most once, got {axis}")
    return tuple(axes[:rank])
