"""Normalizations whose statistics are not needed for a backward pass, and softmax."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from concepts import Node
from concepts.primitives import ArithSqrt
from tilewright.ops.normalization import layer_norm, softmax
from tilewright.torch.compiler.builder import Builder, align_channels
from tilewright.torch.compiler.ir import Value, get_memory_order
from tilewright.torch.compiler.registry import register_lowering

aten = torch.ops.aten


def _get_statistics_type(x: Value) -> torch.dtype:
    return torch.promote_types(x.buffer.dtype, torch.float32)


def _emit_scale(builder: Builder, variance: Value, weight: Value | None, epsilon: float) -> Value:
    def compute_scale(variance: Node, weight: Any) -> Any:
        return weight / ArithSqrt()(variance + epsilon)

    def compute_frozen_scale(variance: Tensor, weight: Tensor | float = 1) -> Tensor:
        return weight / (variance.double() + epsilon).sqrt()

    dtype, sources = _get_statistics_type(variance), [variance, *filter(None, [weight])]
    if all(source.buffer.constant for source in sources):
        return builder.derive_constant(compute_frozen_scale, ("scale", epsilon), sources, dtype)
    return builder.emit_pointwise(compute_scale, variance, weight or 1.0, dtype=dtype)


def _emit_affine(
    builder: Builder, x: Value, mean: Value, scale: Value, bias: Value | None
) -> Value:
    """One step for each operation, so that each can be folded into frozen weights."""
    dtype = _get_statistics_type(x)
    x = builder.emit_pointwise(lambda x, mean: x - mean, x, mean, dtype=dtype)
    if bias is None:
        return builder.emit_pointwise(lambda x, scale: x * scale, x, scale)
    x = builder.emit_pointwise(lambda x, scale: x * scale, x, scale, dtype=dtype)
    return builder.emit_pointwise(lambda x, bias: x + bias, x, bias)


@register_lowering(aten._native_batch_norm_legit_no_training.default, results=[0])
def lower_batch_norm(
    builder: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    scale = align_channels(_emit_scale(builder, variance, weight, epsilon), x.ndim)
    bias = bias and align_channels(bias, x.ndim)
    return [_emit_affine(builder, x, align_channels(mean, x.ndim), scale, bias)]


@register_lowering(aten.native_layer_norm.default, results=[0])
def lower_layer_norm(
    builder: Builder,
    x: Value,
    shape: Sequence[int],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
) -> list[Value]:
    if weight is bias is None and len(shape) > 1:  # The weight's shape gives the axes.
        weight = builder.make_scalar(1, x.buffer.dtype).broadcast_to(shape)
    tensors = {"x": x, "weight": weight, "bias": bias}
    output = builder.allocate_result(get_memory_order(x))
    return [builder.emit(layer_norm, tensors, output, epsilon=epsilon)]


@register_lowering(aten._softmax.default, condition=lambda a: a.self.ndim)
def lower_softmax(builder: Builder, x: Value, axis: int, half_to_float: bool) -> Value:
    return builder.emit(softmax, {"x": x}, builder.allocate_result(get_memory_order(x)), axis=axis)
