"""The reductions of normalization layers in training: statistics, and the sums of gradients."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from algorithms.families.common.streaming.axes import (
    FloatingPoint,
    count_elements,
    get_memory_order,
)
from algorithms.families.common.streaming.partition import (
    Partition,
    ReductionTile,
    check_tile,
    make_partition,
)
from algorithms.families.reduction.family import get_partial_type, parse_axes
from algorithms.families.reduction.stages import plan_stage, separate_batch_axes
from algorithms.host_array import HostArray
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.kernel_templates.tracing import flatten
from algorithms.lazy_modules import np
from algorithms.placement import Placement, ceil_div
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import FP32, FP64, DataType, Strided

_SOURCE_FILES = "../common/streaming/partition.cl", "statistics.cl"
_MAX_SERIAL_PARTS = 8
"""On a GPU, one work-item combines up to this many parts, and a tile of 4 × 32 combines more."""

type _Axes = int | Sequence[int] | None
type _Tensors = Mapping[str, AnyTensor | None]


class DeviceStatistics[T: FloatingPoint, R: FloatingPoint](KernelTemplate[ReductionTile]):
    """The mean of `x` over `axis`, `1 / sqrt(variance + epsilon)`, and two running averages.

    These are `(1 - momentum) * old + momentum * new` of the mean and the unbiased variance, or the
    new values if there are no old ones.
    """

    source_files = _SOURCE_FILES

    @staticmethod
    def limits(traits: ReductionTile) -> Iterable[str]:
        return check_tile(traits)

    def run(
        self,
        x: Tensor[T, Strided],
        running_mean: Tensor[R, Strided] | None = None,
        running_variance: Tensor[R, Strided] | None = None,
        *,
        axis: int | Sequence[int] | None = None,
        momentum: float = 0.1,
        epsilon: float = 1e-5,
    ) -> tuple[
        Tensor[Any, Strided], Tensor[Any, Strided], Tensor[Any, Strided], Tensor[Any, Strided]
    ]:
        axes, wide_type = parse_axes(axis, len(x.shape)), _get_result_type(x)
        if 0 in (x.shape[each] for each in axes):
            raise ValueError(f"the axes {axes} of x {x.shape} are empty, so they have no mean")
        running_type = running_mean.array.data_type if running_mean else wide_type
        mean, inverse_std, new_mean, new_variance = (
            _allocate_result(self, x, axes, data_type)
            for data_type in (wide_type, wide_type, running_type, running_type)
        )
        running = {"running_mean": running_mean, "running_variance": running_variance}
        if running_mean or running_variance:
            for name, tensor in running.items():
                if tensor is None or tensor.shape != mean.shape:
                    found = tensor and tensor.shape
                    raise ValueError(f"{name} must have shape {mean.shape}, got {found}")
        outputs = {"mean": mean, "inverse_std": inverse_std}
        outputs |= {"new_mean": new_mean, "new_variance": new_variance}
        scalars = {"momentum": momentum, "epsilon": epsilon}
        scalars["term_count"] = float(count_elements(x, axes))
        _launch_reduction(self, x, axes, {}, {**running, **outputs}, scalars)
        return mean, inverse_std, new_mean, new_variance

    @staticmethod
    def compute_reference(
        x: HostArray,
        running_mean: HostArray | None,
        running_variance: HostArray | None,
        axis: _Axes,
        momentum: float,
        epsilon: float,
    ) -> Any:
        axes = parse_axes(axis, x.ndim)
        mean, variance, count = x.mean(axes), x.var(axes), math.prod(x.shape[a] for a in axes)
        with np.errstate(invalid="ignore"):
            averages = [mean, variance * count / np.float64(count - 1)]
        for index, old in enumerate((running_mean, running_variance)):
            if old is not None:
                averages[index] = (1 - momentum) * old + momentum * averages[index]
        return mean, 1 / np.sqrt(variance + epsilon), *averages


class DeviceSumProducts[T: FloatingPoint, U: FloatingPoint, S: FloatingPoint, W: FloatingPoint](
    KernelTemplate[ReductionTile]
):
    """The sums over `axis` of `x * weight * (y - center) * scale` and of `x * weight`.

    The other operands are broadcast to the shape of `x`.
    """

    source_files = _SOURCE_FILES

    @staticmethod
    def limits(traits: ReductionTile) -> Iterable[str]:
        return check_tile(traits)

    def run(
        self,
        x: Tensor[T, Strided],
        y: Tensor[U, Strided],
        center: Tensor[S, Strided] | None = None,
        scale: Tensor[S, Strided] | None = None,
        weight: Tensor[W, Strided] | None = None,
        *,
        axis: int | Sequence[int] | None = None,
    ) -> tuple[Tensor[Any, Strided], Tensor[Any, Strided]]:
        axes = parse_axes(axis, len(x.shape))
        operands: _Tensors = {"y": y, "center": center, "scale": scale, "weight": weight}
        data_type = _get_result_type(x, *operands.values())
        products, totals = (_allocate_result(self, x, axes, data_type) for _ in range(2))
        for name, tensor in operands.items():
            try:
                if tensor:
                    Placement.from_array(tensor.array).broadcast_to(x.shape)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        _launch_reduction(self, x, axes, operands, {"products": products, "totals": totals}, {})
        return products, totals

    @staticmethod
    def compute_reference(
        x: HostArray,
        y: HostArray,
        center: HostArray | None,
        scale: HostArray | None,
        weight: HostArray | None,
        axis: _Axes,
    ) -> Any:
        axes, x = parse_axes(axis, x.ndim), x if weight is None else x * weight
        y = (y if center is None else y - center) * (1 if scale is None else scale)
        return np.sum(x * y, axes), np.sum(x, axes)


def _get_result_type(*tensors: AnyTensor | None) -> type[DataType]:
    return FP64 if any(x and x.array.data_type is FP64 for x in tensors) else FP32


def _allocate_result(
    kernel: KernelTemplate[ReductionTile],
    x: AnyTensor,
    axes: Sequence[int],
    data_type: type[DataType],
) -> AnyTensor:
    """It has the kept axes of `x`, in the same memory order."""
    kept_axes = [axis for axis in range(len(x.shape)) if axis not in axes]
    order = [kept_axes.index(axis) for axis in get_memory_order(x.array) if axis in kept_axes]
    return kernel.empty(Tensor.of(data_type, Strided), [x.shape[a] for a in kept_axes], order)


def _launch_reduction(
    kernel: KernelTemplate[ReductionTile],
    x: AnyTensor,
    axes: Sequence[int],
    factors: _Tensors,
    results: _Tensors,
    scalars: Mapping[str, float],
) -> None:
    """Without `factors` it computes moments. `results` have the shape of the kept axes."""
    partition = separate_batch_axes(make_partition(x, axes, kernel.traits, kernel.target))
    stage, is_moments = plan_stage(partition), not factors
    part_type = Tensor.of(get_partial_type(kernel.signature), Strided)
    first, second, *counts = (
        kernel.empty(part_type, (stage.part_count, partition.batch_size * partition.m_size))
        for _ in range(2 + is_moments)
    )
    views: dict[str, Any] = dict.fromkeys(("y", "center", "scale", "weight"))
    views |= {
        name: flatten(t, *partition.axis_groups, shape=x.shape)
        for name, t in {"x": x, **factors}.items()
        if t
    }
    groups_per_part = ceil_div(partition.unit_count, stage.units_per_group)
    # Both kernels' macros are defined for either launch.
    constants = {"is_moments": is_moments, "has_weight": 0, "has_center": 0, "has_scale": 0}
    constants |= {f"has_{name}": tensor is not None for name, tensor in factors.items()}
    kernel.launch(
        "reduce_parts",
        (groups_per_part * stage.part_count, partition.batch_size),
        (partition.tile.block_size, 1),
        constants={
            **partition.constants,
            **constants,
            "has_batch_index": True,
            "prefetches": stage.prefetches,
            "slice_units": stage.slice_units,
            "block_steps": stage.block_steps,
        },
        seconds=stage.estimate_seconds(),
        first_parts=first,
        second_parts=second,
        counts=counts[0] if counts else None,
        units_per_group=stage.units_per_group,
        part_steps=stage.part_steps,
        groups_per_part=groups_per_part,
        **views,
    )
    kept_axes = [*partition.batch_axes, *partition.m_axes]
    result_axes = [sorted(kept_axes).index(axis) for axis in kept_axes]
    arguments: dict[str, Any] = {name: t and flatten(t, result_axes) for name, t in results.items()}
    arguments |= {"counts": counts[0], **scalars} if counts else {}
    parts = _partition_parts(first, partition)
    work = parts.describe_work(
        units_per_group=parts.units_per_group, access_count=3, operation_count=9, reduction_count=2
    )
    kernel.launch(
        "combine_moments" if is_moments else "combine_totals",
        work.group_count,
        work.block_size,
        vector_width=parts.tile.vector_width,
        constants={**parts.constants, **attrs.asdict(parts.tile), **constants},
        seconds=work.estimate_seconds(kernel.target),
        x=first,
        second_parts=second,
        units_per_group=parts.units_per_group,
        block_steps=max(math.isqrt(parts.step_count), 16),
        **arguments,
    )


def _partition_parts(parts: AnyTensor, first: Partition) -> Partition:
    """For a workspace of shape (part count, m), which the partition `first` has written."""
    part_count, size = parts.shape
    if first.tile.block_size == 1:
        tile = ReductionTile(1, 1, 8 if size >= 8 else 1)
    else:
        tile = ReductionTile(*((4, 32) if part_count > _MAX_SERIAL_PARTS else (128, 1)), 1)
    return attrs.evolve(
        first,
        x=parts,
        tile=tile,
        batch_axes=(),
        m_axes=[1],
        k_axes=[0],
        is_vectorized_along_k=False,
    )
