"""Normalizations that keep their statistics, and their gradients.

Each is a reduction followed by a pointwise step, which fuses with an activation or a residual.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

from concepts import Node
from concepts.primitives import ArithSqrt
from tilewright.ops.statistics import normalization_statistics, sum_products
from tilewright.torch.compiler.builder import Builder, align_channels
from tilewright.torch.compiler.ir import Value, get_memory_order
from tilewright.torch.compiler.lowerings.reductions import emit_reduction
from tilewright.torch.compiler.registry import register_lowering

aten = torch.ops.aten


def allocate_reduced(
    builder: Builder, x: Value, axes: Sequence[int], dtype: torch.dtype | None = None
) -> Value:
    """With the kept axes of `x`, in its memory order, and by default the accumulators' type."""
    kept_axes = [axis for axis in range(x.ndim) if axis not in axes]
    order = [kept_axes.index(axis) for axis in get_memory_order(x) if axis in kept_axes]
    dtype = dtype or torch.promote_types(x.buffer.dtype, torch.float32)
    return builder.allocate([x.shape[axis] for axis in kept_axes], dtype, order)


def restore_axes(value: Value, axes: Sequence[int]) -> Value:
    """Inserts an axis of length 1 at each of the reduced `axes`, which are in ascending order."""
    shape, strides = [*value.shape], [*value.strides]
    for axis in axes:
        shape.insert(axis, 1)
        strides.insert(axis, 0)
    return value.view(shape, strides)


def _emit_statistics(
    builder: Builder,
    x: Value,
    axes: Sequence[int],
    running_mean: Value | None = None,
    running_variance: Value | None = None,
    **scalars: float,
) -> list[Value]:
    """The mean, the inverse standard deviation and two running averages, with the axes of `x`."""
    running_type = running_mean.buffer.dtype if running_mean else None
    outputs = [allocate_reduced(builder, x, axes, t) for t in (None, None, *[running_type] * 2)]
    tensors = {"x": x, "running_mean": running_mean, "running_variance": running_variance}
    builder.emit(normalization_statistics, tensors, *outputs, axis=(*axes,), **scalars)
    return [restore_axes(output, axes) for output in outputs]


def _emit_sum_products(
    builder: Builder, axes: Sequence[int], x: Value, **operands: Value | None
) -> list[Value]:
    """The two results of `sum_products`, with the axes of `x`."""
    outputs = [allocate_reduced(builder, x, axes) for _ in range(2)]
    builder.emit(sum_products, {"x": x, **operands}, *outputs, axis=(*axes,))
    return [restore_axes(output, axes) for output in outputs]


def _convert_results(builder: Builder, values: Sequence[Value | None]) -> list[Value | None]:
    """Gives each value the shape and the type of the operator's result at its index."""
    results: list[Value | None] = []
    for value, form in zip(values, builder.results, strict=False):
        if value and form and value.buffer.dtype is not form.dtype:
            value = builder.emit_pointwise(lambda x: x, value, dtype=form.dtype)
        is_used = value and form and math.prod(form.shape)
        results.append(builder.reshape(value, form.shape) if value and is_used else None)
    return results


def _emit_normalized(
    builder: Builder,
    x: Value,
    mean: Value,
    inverse_std: Value,
    weight: Value | None,
    bias: Value | None,
) -> Value:
    def normalize(x: Node, mean: Node, inverse_std: Node, weight: Any, bias: Any) -> Node:
        scaled = (x - mean) * (inverse_std * weight if isinstance(weight, Node) else inverse_std)
        return scaled + bias if isinstance(bias, Node) else scaled

    return builder.emit_pointwise(normalize, x, mean, inverse_std, weight or 1.0, bias or 0.0)


def _subtract_projections(
    gradient: Node, x: Node, mean: Node, inverse_std: Node, products: Node, totals: Node, count: int
) -> Node:
    """Removes the parts of the normalized value's gradient that the statistics absorb."""
    return gradient - ((x - mean) * inverse_std * products + totals) * (1 / count)


def _emit_input_gradient(
    builder: Builder,
    dy: Value,
    x: Value,
    statistics: Sequence[Value],
    weight: Value | None,
    totals: Sequence[Value],
) -> Value:
    """For a `weight` that varies along the reduced axes, and is therefore part of the `totals`."""
    count = math.prod(x.shape) // math.prod(statistics[0].shape)

    def differentiate(
        dy: Node, weight: Any, x: Node, mean: Node, scale: Node, *totals: Node
    ) -> Node:
        return (
            _subtract_projections(dy * weight, x, mean, scale, totals[0], totals[1], count) * scale
        )

    operands = dy, weight or 1.0, x, *statistics, *totals
    return builder.emit_pointwise(differentiate, *operands, dtype=x.buffer.dtype)


def _get_batch_axes(x: Value) -> list[int]:
    return [0, *range(2, x.ndim)]


@register_lowering(aten._native_batch_norm_legit_functional.default, condition=lambda a: a.training)
def lower_batch_norm(
    builder: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_variance: Value | None,
    is_training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value | None]:
    statistics = _emit_statistics(
        builder,
        x,
        _get_batch_axes(x),
        running_mean,
        running_variance,
        momentum=momentum,
        epsilon=epsilon,
    )
    weight, bias = (each and align_channels(each, x.ndim) for each in (weight, bias))
    y = _emit_normalized(builder, x, statistics[0], statistics[1], weight, bias)
    return _convert_results(builder, [y, *statistics])


@register_lowering(aten._native_batch_norm_legit.no_stats, condition=lambda a: a.training)
def lower_untracked_batch_norm(
    builder: Builder, x: Value, weight: Value | None, bias: Value | None, *settings: Any
) -> list[Value | None]:
    return lower_batch_norm(builder, x, weight, bias, None, None, *settings)


@register_lowering(aten.native_batch_norm_backward.default)
def lower_batch_norm_backward(
    builder: Builder,
    dy: Value,
    x: Value,
    weight: Value | None,
    running_mean: Value,
    running_variance: Value,
    mean: Value,
    inverse_std: Value,
    is_training: bool,
    epsilon: float,
    mask: Sequence[bool],
) -> list[Value | None]:
    if not is_training:
        mean, inverse_std = (
            running_mean,
            builder.emit_pointwise(
                lambda variance: 1 / ArithSqrt()(variance + epsilon),
                running_variance,
                dtype=running_variance.buffer.dtype,
            ),
        )
    mean, inverse_std = align_channels(mean, x.ndim), align_channels(inverse_std, x.ndim)
    totals = _emit_sum_products(
        builder, _get_batch_axes(x), dy, y=x, center=mean, scale=inverse_std
    )
    count = math.prod(x.shape) // x.shape[1]

    def differentiate(dy: Node, scale: Node, weight: Any, *rest: Node) -> Node:
        if rest:
            dy = _subtract_projections(dy, rest[0], rest[1], scale, rest[2], rest[3], count)
        factor: Node = scale * weight
        return dy * factor

    operands = dy, inverse_std, align_channels(weight, x.ndim) if weight else 1.0
    rest = (x, mean, *totals) if is_training else ()
    dx = builder.emit_pointwise(differentiate, *operands, *rest, dtype=x.buffer.dtype)
    return _convert_results(builder, [dx, *totals])


@register_lowering(aten.native_layer_norm.default)
def lower_layer_norm(
    builder: Builder,
    x: Value,
    shape: Sequence[int],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
) -> list[Value | None]:
    axes = range(x.ndim - len(shape), x.ndim)
    mean, inverse_std, *_ = _emit_statistics(builder, x, axes, epsilon=epsilon)
    y = _emit_normalized(builder, x, mean, inverse_std, weight, bias)
    return _convert_results(builder, [y, mean, inverse_std])


@register_lowering(aten.native_layer_norm_backward.default)
def lower_layer_norm_backward(
    builder: Builder,
    dy: Value,
    x: Value,
    shape: Sequence[int],
    mean: Value,
    inverse_std: Value,
    weight: Value | None,
    *_: Any,
) -> list[Value | None]:
    operands, batch_rank = {"y": x, "center": mean, "scale": inverse_std}, x.ndim - len(shape)
    totals = _emit_sum_products(builder, range(batch_rank, x.ndim), dy, weight=weight, **operands)
    dx = _emit_input_gradient(builder, dy, x, (mean, inverse_std), weight, totals)
    return _convert_results(
        builder, [dx, *_emit_sum_products(builder, range(batch_rank), dy, **operands)]
    )


def _split_groups(builder: Builder, settings: Sequence[int], *values: Value | None) -> list[Any]:
    """Reshapes images to (N, G, C / G, pixels), and vectors to broadcast over those."""
    batch_size, channel_count, pixel_count, group_count = settings[:4]
    channels = group_count, channel_count // group_count
    return [
        x
        and builder.reshape(
            x, (*channels, 1) if x.ndim == 1 else (batch_size, *channels, pixel_count)
        )
        for x in values
    ]


@register_lowering(aten.native_group_norm.default)
def lower_group_norm(
    builder: Builder, x: Value, weight: Value | None, bias: Value | None, *settings: Any
) -> list[Value | None]:
    x, weight, bias = _split_groups(builder, settings, x, weight, bias)
    mean, inverse_std, *_ = _emit_statistics(builder, x, (2, 3), epsilon=settings[4])
    y = _emit_normalized(builder, x, mean, inverse_std, weight, bias)
    return _convert_results(builder, [y, mean, inverse_std])


@register_lowering(aten.native_group_norm_backward.default)
def lower_group_norm_backward(
    builder: Builder,
    dy: Value,
    x: Value,
    mean: Value,
    inverse_std: Value,
    weight: Value | None,
    *settings: Any,
) -> list[Value | None]:
    dy, x, weight = _split_groups(builder, settings, dy, x, weight)
    mean, inverse_std = restore_axes(mean, (2, 3)), restore_axes(inverse_std, (2, 3))
    channel_totals = _emit_sum_products(builder, [3], dy, y=x, center=mean, scale=inverse_std)
    dtype = channel_totals[0].buffer.dtype
    totals = [
        _emit_sum_products(builder, [2], each, y=weight)[0]
        if weight
        else emit_reduction(builder, each, "sum", [2], dtype)
        for each in channel_totals
    ]
    dx = _emit_input_gradient(builder, dy, x, (mean, inverse_std), weight, totals)
    gradients = [emit_reduction(builder, each, "sum", [0], dtype) for each in channel_totals]
    return _convert_results(builder, [dx, *gradients])


@register_lowering(aten._softmax_backward_data.default, condition=lambda a: a.output.ndim)
def lower_softmax_backward(builder: Builder, dy: Value, y: Value, axis: int, *_: Any) -> Value:
    products, _total = _emit_sum_products(builder, [axis % y.ndim], dy, y=y)
    return builder.emit_pointwise(lambda dy, y, products: (dy - products) * y, dy, y, products)
