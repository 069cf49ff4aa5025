"""Convolutions, matrix products and attention."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.ops.convolution import (
    conv,
    conv_backward_data,
    conv_backward_weight,
    conv_transpose,
)
from tilewright.ops.gemm import matmul
from tilewright.ops.normalization import softmax
from tilewright.ops.reduction import reduce
from tilewright.torch.compiler.builder import Builder, get_channels_last_order
from tilewright.torch.compiler.ir import Value, get_memory_order
from tilewright.torch.compiler.registry import Category, register_lowering

aten = torch.ops.aten

_MAX_SCORE_COUNT = 2**22
"""The size of one block of attention scores, which bounds the memory that attention takes."""


def expand_per_axis(values: Sequence[int], count: int) -> tuple[int, ...]:
    """ATen takes one entry for all axes, or one for each."""
    return tuple(values) * (count // len(values))


def _get_geometry(rank: int, groups: int, **per_axis: Sequence[int]) -> dict[str, Any]:
    geometry = {name: expand_per_axis(values, rank - 2) for name, values in per_axis.items()}
    return {**geometry, "groups": groups}


def _remove_padding(builder: Builder, x: Value) -> tuple[Value, Sequence[Sequence[int]]]:
    """The image that `x` pads with zeros, if any, and the padding of each spatial axis."""
    if x in builder.zero_paddings:
        unpadded, (batch_sides, channel_sides, *sides) = builder.zero_paddings[x]
        if not any((*batch_sides, *channel_sides)):
            return unpadded, sides
    return x, [(0, 0)] * (x.ndim - 2)


@register_lowering(aten.convolution.default, category=Category.CONTRACTION)
def lower_convolution(
    builder: Builder,
    x: Value,
    w: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    is_transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    settings = _get_geometry(x.ndim, groups, stride=stride, padding=padding, dilation=dilation)
    if is_transposed:
        settings["output_padding"] = expand_per_axis(output_padding, x.ndim - 2)
    else:
        x, sides = _remove_padding(builder, x)
        pairs = zip(sides, settings["padding"], strict=True)
        settings["padding"] = tuple((left + n, right + n) for (left, right), n in pairs)
    settings["allow_winograd"] = builder.options.allow_winograd
    output = builder.allocate_result(get_channels_last_order(x.ndim))
    function = conv_transpose if is_transposed else conv
    return builder.emit(function, {"x": x, "w": w, "bias": bias}, output, **settings)


@register_lowering(aten.convolution_backward.default, category=Category.CONTRACTION)
def lower_convolution_backward(
    builder: Builder,
    dy: Value,
    x: Value,
    w: Value,
    bias_shape: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    is_transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    mask: Sequence[bool],
) -> list[Value | None]:
    """A transposed convolution's gradients are those of a plain one with x and dy exchanged."""
    settings = _get_geometry(x.ndim, groups, stride=stride, padding=padding, dilation=dilation)
    channels_last = get_channels_last_order(x.ndim)
    dx = dw = db = None
    if mask[0]:
        dx = builder.allocate_result(channels_last, 0)
        data_settings = settings | {"allow_winograd": builder.options.allow_winograd}
        if is_transposed:
            builder.emit(conv, {"x": dy, "w": w}, dx, **data_settings)
        else:
            builder.emit(
                conv_backward_data, {"dy": dy, "w": w}, dx, input_shape=x.shape, **data_settings
            )
    if mask[1]:
        dw = builder.allocate_result(channels_last, 1)
        image, gradient = (dy, x) if is_transposed else (x, dy)
        tensors: dict[str, Value | None] = {"x": image, "dy": gradient}
        builder.emit(conv_backward_weight, tensors, dw, weight_shape=w.shape, **settings)
    if mask[2]:
        db = builder.allocate(dy.shape[1:2], dy.buffer.dtype)
        builder.emit(reduce, {"x": dy}, db, operation="sum", axis=(0, *range(2, dy.ndim)))
    return [dx, dw, db]


@register_lowering(aten.mm.default, aten.bmm.default, category=Category.CONTRACTION)
def lower_product(builder: Builder, a: Value, b: Value) -> Value:
    return builder.emit(matmul, {"a": a, "b": b}, builder.allocate_result())


@register_lowering(
    aten.addmm.default,
    aten.baddbmm.default,
    category=Category.CONTRACTION,
    condition=lambda a: isinstance(a.alpha, int | float) and a.alpha != 0,
)
def lower_biased_product(
    builder: Builder, bias: Value, a: Value, b: Value, beta: float, alpha: float
) -> Value:
    if alpha == beta == 1:
        return builder.emit(matmul, {"a": a, "b": b, "bias": bias}, builder.allocate_result())
    product = lower_product(builder, a, b)
    if beta == 0:  # A NaN in the bias is then ignored.
        return builder.emit_pointwise(lambda x: x * alpha, product)
    return builder.emit_pointwise(lambda x, y: x * alpha + y * beta, product, bias)


def _is_plain_attention(arguments: Any) -> bool:
    """With a mask, PyTorch gives 0 for a row without keys, where a softmax gives NaN."""
    query, key = arguments.query, arguments.key
    return (
        arguments.attn_mask is None
        and not (arguments.is_causal or arguments.dropout_p)
        and query.dtype in (torch.float32, torch.float64)
        and statically_known_true(query.shape[0] == key.shape[0])
        and statically_known_true(query.shape[1] == key.shape[1])
    )


@register_lowering(
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    category=Category.CONTRACTION,
    condition=_is_plain_attention,
    results=[0],
)
def lower_attention(builder: Builder, query: Value, key: Value, value: Value, *rest: Any) -> Any:
    scale = query.shape[3] ** -0.5 if rest[-1] is None else rest[-1]
    output, key_count = builder.allocate_result(get_memory_order(query)), key.shape[2]
    slices: list[list[slice]] = []
    score_count = key_count
    for extent in reversed(query.shape[:3]):
        step = min(max(_MAX_SCORE_COUNT // score_count, 1), extent)
        slices.insert(0, [slice(start, start + step) for start in range(0, extent, step)])
        score_count *= extent
    for block in itertools.product(*slices):
        shape, dtype = (*query[block].shape[:3], key_count), query.buffer.dtype
        scores, weights = builder.allocate(shape, dtype), builder.allocate(shape, dtype)
        keys = key[block[:2]].transpose((0, 1, 3, 2))
        builder.emit(matmul, {"a": query[block], "b": keys}, scores)
        builder.emit(softmax, {"x": builder.emit_pointwise(lambda x: x * scale, scores)}, weights)
        builder.emit(matmul, {"a": weights, "b": value[block[:2]]}, output[block])
    return [output]
