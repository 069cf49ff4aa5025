"""Operators that move or convert elements without arithmetic."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.torch.compiler.builder import Builder
from tilewright.torch.compiler.ir import Value, apply_view, get_memory_order
from tilewright.torch.compiler.registry import register_lowering

aten = torch.ops.aten


def _slice_axis(value: Value, axis: int, start: int, stop: int) -> Value:
    return value[(*[slice(None)] * (axis % value.ndim), slice(start, stop))]


@register_lowering(aten.clone.default, aten._to_copy.default)
def lower_conversion(builder: Builder, x: Value, *_: Any) -> Value:
    """No step changes a value in place, so a copy of the same type is the value itself."""
    if x.buffer.dtype is builder.result.dtype:
        return x
    return builder.emit_pointwise(lambda x: x, x)


@register_lowering(aten.cat.default)
def lower_concatenation(builder: Builder, parts: Sequence[Value], axis: int) -> Value:
    largest = max(parts, key=lambda part: (not part.buffer.is_input, part.shape[axis]))
    order = get_memory_order(largest) if largest.shape[axis] > 1 else None
    output, start = builder.allocate_result(order), 0
    for part in parts:
        builder.emit_copy(part, _slice_axis(output, axis, start, start + part.shape[axis]))
        start += part.shape[axis]
    return output


@register_lowering(aten.stack.default)
def lower_stack(builder: Builder, parts: Sequence[Value], axis: int) -> Value:
    parts = [apply_view(part, lambda tensor: tensor.unsqueeze(axis)) for part in parts]
    return lower_concatenation(builder, parts, axis)


def _has_distinct_axes(arguments: Any) -> bool:
    axes = {axis + arguments.self.ndim if axis < 0 else axis for axis in arguments.dims}
    return 0 < len(arguments.dims) == len(axes) <= 3


@register_lowering(aten.roll.default, condition=_has_distinct_axes)
def lower_roll(builder: Builder, x: Value, shifts: Sequence[int], axes: Sequence[int]) -> Value:
    output = builder.allocate_result(get_memory_order(x))
    pairs = [(x, output)]
    for shift, axis in zip(shifts, axes, strict=True):
        extent = x.shape[axis]
        tail = shift % extent
        blocks = (0, tail, extent - tail), (extent - tail, 0, tail)
        pairs = [
            (_slice_axis(source, axis, i, i + length), _slice_axis(target, axis, j, j + length))
            for (source, target), (i, j, length) in itertools.product(pairs, blocks)
            if length
        ]
    for source, target in pairs:
        builder.emit_copy(source, target)
    return output


def pad_value(builder: Builder, x: Value, sides: Sequence[Sequence[int]], fill: float) -> Value:
    """`sides` has the left and the right padding of each axis."""
    shape = [left + n + right for n, (left, right) in zip(x.shape, sides, strict=True)]
    if tuple(shape) == x.shape:
        return x
    output = interior = builder.allocate(shape, x.buffer.dtype, get_memory_order(x))
    for axis, (left, right) in enumerate(sides):
        for start, stop in (0, left), (shape[axis] - right, shape[axis]):
            if start < stop:
                border = _slice_axis(interior, axis, start, stop)
                builder.emit_copy(builder.make_scalar(fill, x.buffer.dtype), border)
        interior = _slice_axis(interior, axis, left, shape[axis] - right)
    builder.emit_copy(x, interior)
    return output


@register_lowering(aten.constant_pad_nd.default)
def lower_padding(builder: Builder, x: Value, padding: Sequence[int], fill: float) -> Value:
    sides = [(0, 0)] * (x.ndim - len(padding) // 2) + [*itertools.batched(padding, 2)][::-1]
    for axis, (left, right) in enumerate(sides):
        x = _slice_axis(x, axis, max(-left, 0), x.shape[axis] - max(-right, 0))
    sides = [(max(left, 0), max(right, 0)) for left, right in sides]
    output = pad_value(builder, x, sides, fill)
    if fill == 0:
        builder.zero_paddings[output] = x, sides
    return output


@register_lowering(aten.copy.default)
def lower_assignment(builder: Builder, destination: Value, source: Value, *_: Any) -> Value:
    return lower_conversion(builder, source).broadcast_to(destination.shape)


@register_lowering(
    aten.slice_scatter.default, condition=lambda a: statically_known_true(a.step == 1)
)
def lower_slice_assignment(
    builder: Builder, x: Value, source: Value, axis: int, start: Any, stop: Any, step: int
) -> Value:
    start, stop, _ = slice(start, stop).indices(x.shape[axis])
    before, after = _slice_axis(x, axis, 0, start), _slice_axis(x, axis, stop, x.shape[axis])
    return lower_concatenation(
        builder, [x for x in (before, source, after) if 0 not in x.shape], axis
    )


def _register_fill(*targets: object, get_number: Callable[..., float]) -> None:
    @register_lowering(*targets)
    def lower_fill(builder: Builder, *arguments: Any) -> Value:
        scalar = builder.make_scalar(get_number(*arguments), builder.result.dtype)
        return scalar.broadcast_to(builder.result.shape)


_register_fill(aten.zeros_like.default, aten.new_zeros.default, get_number=lambda *_: 0)
_register_fill(aten.ones_like.default, aten.new_ones.default, get_number=lambda *_: 1)
_register_fill(aten.full_like.default, get_number=lambda x, number, *_: number)
_register_fill(aten.new_full.default, get_number=lambda x, shape, number, *_: number)
