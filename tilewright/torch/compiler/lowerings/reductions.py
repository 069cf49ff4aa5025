"""Reductions over axes, and over pooling windows."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilewright.ops.pooling import avg_pool, max_pool
from tilewright.ops.reduction import reduce
from tilewright.torch.compiler.builder import Builder, get_channels_last_order
from tilewright.torch.compiler.ir import Value, get_memory_order
from tilewright.torch.compiler.lowerings.contractions import expand_per_axis
from tilewright.torch.compiler.lowerings.copies import pad_value
from tilewright.torch.compiler.registry import register_lowering

aten = torch.ops.aten


def emit_reduction(
    builder: Builder, x: Value, operation: str, axes: Sequence[int], dtype: torch.dtype
) -> Value:
    """The result keeps the reduced axes."""
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    output = builder.allocate(shape, dtype, get_memory_order(x))
    return builder.emit(reduce, {"x": x}, output, operation=operation, axis=(*axes,), keepdims=True)


def _keeps_type(arguments: Any) -> bool:
    return arguments.self.ndim and getattr(arguments, "dtype", None) in (None, arguments.self.dtype)


def _register_reduction(operation: str, *targets: object) -> None:
    @register_lowering(*targets, condition=_keeps_type)
    def lower_reduction(builder: Builder, x: Value, axes: Any, *_: Any) -> Value:
        # No axes means all of them. The overloads without axes have the dtype in that position.
        axes = axes if isinstance(axes, list | tuple) and axes else range(x.ndim)
        axes = sorted(axis % x.ndim for axis in axes)
        reduced = emit_reduction(builder, x, operation, axes, builder.result.dtype)
        return builder.reshape(reduced, builder.result.shape)


_register_reduction("sum", aten.sum.dim_IntList, aten.sum.default)
_register_reduction("mean", aten.mean.dim, aten.mean.default)
_register_reduction("max", aten.amax.default)


def _get_window(x: Value, size: Any, stride: Any, padding: Any) -> dict[str, Any]:
    window = {"size": size, "stride": stride or size, "padding": padding}
    return {name: expand_per_axis(values, x.ndim - 2) for name, values in window.items()}


def _register_pools(rank: int, maximum: object, average: object, adaptive: object) -> None:
    order = get_channels_last_order(rank)

    @register_lowering(
        maximum, condition=lambda a: a.self.ndim == rank and max(a.dilation) == 1, results=[0]
    )
    def lower_max_pool(builder: Builder, x: Value, *arguments: Any) -> list[Value]:
        window, output = _get_window(x, *arguments[:3]), builder.allocate_result(order)
        # With `ceil_mode`, the last window may extend beyond the padding.
        excess = [
            max((count - 1) * stride + size - 2 * padding - extent, 0)
            for count, extent, size, stride, padding in zip(
                output.shape[2:], x.shape[2:], *window.values(), strict=True
            )
        ]
        x = pad_value(builder, x, [(0, right) for right in (0, 0, *excess)], -math.inf)
        return [builder.emit(max_pool, {"x": x}, output, **window)]

    def is_plain_average(a: Any) -> bool:
        stride = expand_per_axis(a.stride or a.kernel_size, rank - 2)
        size, padding = (expand_per_axis(each, rank - 2) for each in (a.kernel_size, a.padding))
        has_whole_windows = all(
            statically_known_true((n + 2 * p - k) % s == 0)
            for n, k, s, p in zip(a.self.shape[2:], size, stride, padding, strict=False)
        )
        is_floor_mode = not a.ceil_mode or has_whole_windows
        return a.self.ndim == rank and a.divisor_override is None and is_floor_mode

    @register_lowering(average, condition=is_plain_average)
    def lower_average_pool(builder: Builder, x: Value, *arguments: Any) -> Value:
        window = _get_window(x, *arguments[:3]) | {"count_include_pad": arguments[4]}
        return builder.emit(avg_pool, {"x": x}, builder.allocate_result(order), **window)

    def has_equal_windows(a: Any) -> bool:
        pairs = zip(a.self.shape[2:], a.output_size, strict=False)
        return a.self.ndim == rank and all(statically_known_true(n % m == 0) for n, m in pairs)

    @register_lowering(adaptive, condition=has_equal_windows)
    def lower_adaptive_pool(builder: Builder, x: Value, output_size: Sequence[int]) -> Value:
        size = tuple(n // m for n, m in zip(x.shape[2:], output_size, strict=True))
        if max(size) == 1:
            return x
        return builder.emit(avg_pool, {"x": x}, builder.allocate_result(order), size=size)


_register_pools(
    4,
    aten.max_pool2d_with_indices.default,
    aten.avg_pool2d.default,
    aten._adaptive_avg_pool2d.default,
)
_register_pools(
    5,
    aten.max_pool3d_with_indices.default,
    aten.avg_pool3d.default,
    aten._adaptive_avg_pool3d.default,
)
