"""Pointwise operators, as functions from their arguments to an expression graph."""

import math
from collections.abc import Callable
from typing import Any

import torch

from concepts import Clamp, Gelu, LeakyRelu, Node, Relu, Sigmoid, Silu, Tanh, maximum, minimum
from concepts.graphs import Operand
from concepts.primitives import (
    ArithAbs,
    ArithErf,
    ArithExp,
    ArithExpm1,
    ArithLog1p,
    ArithSelect,
    ArithSqrt,
    ArithTanhGelu,
)
from tilewright.torch.compiler.builder import Builder
from tilewright.torch.compiler.ir import Value
from tilewright.torch.compiler.registry import register_lowering

aten = torch.ops.aten

_select, _sqrt, _exp, _sigmoid = ArithSelect(), ArithSqrt(), ArithExp(), Sigmoid()

# GELU's tanh form is x·sigmoid(x·(a + b·x²)).
_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR

_POWERS: dict[float, Callable[[Node], Node]] = {
    -1: lambda x: 1 / x,
    -0.5: lambda x: 1 / _sqrt(x),
    0.5: _sqrt,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}


def _scale(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _clamp(x: Node, floor: float | None, ceil: float | None) -> Node:
    if floor is not None and ceil is not None and floor <= ceil:
        return Clamp(floor, ceil)(x)
    x = x if floor is None else maximum(x, floor)
    return x if ceil is None else minimum(x, ceil)


def _select_inside(x: Node, floor: float, ceil: float, inside: Operand, above: Operand) -> Node:
    """0 where `x <= floor`, and `above` where `x >= ceil`."""
    return _select(x, floor, 0, _select(-x, -ceil, above, inside))


def _hard_sigmoid(x: Node) -> Node:
    return Clamp(0, 6)(x + 3) * (1 / 6)


def _softplus(x: Node, beta: float, threshold: float) -> Node:
    scaled = _scale(x, beta)
    return _select(scaled, threshold, _scale(ArithLog1p()(_exp(scaled)), 1 / beta), x)


def _elu(x: Node, alpha: float, scale: float, input_scale: float) -> Node:
    return _select(x, 0, ArithExpm1()(_scale(x, input_scale)) * (alpha * scale), _scale(x, scale))


def _mish(x: Node) -> Node:
    """With n = eˣ·(eˣ + 2), tanh(softplus(x)) is n / (n + 2), which rounds to 1 beyond x = 20."""
    power = _exp(minimum(x, 20))
    numerator = power * (power + 2)
    return x * (numerator / (numerator + 2))


def _gelu(x: Node, approximate: str) -> Node:
    return (Gelu() if approximate == "none" else ArithTanhGelu())(x)


def _differentiate_gelu(dy: Node, x: Node, approximate: str) -> Node:
    if approximate == "none":
        density = _exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return dy * (ArithErf()(x * math.sqrt(0.5)) * 0.5 + 0.5 + x * density)
    gate = _sigmoid(x * (x * x * _GELU_CUBIC + _GELU_LINEAR))
    return dy * (gate + x * gate * (1 - gate) * (x * x * (3 * _GELU_CUBIC) + _GELU_LINEAR))


def _differentiate_silu(dy: Node, x: Node) -> Node:
    gate = _sigmoid(x)
    return dy * gate * (x * (1 - gate) + 1)


def _register_pointwise(
    function: Callable[..., Node],
    *targets: object,
    condition: Callable[[Any], object] | None = None,
) -> None:
    @register_lowering(*targets, condition=condition)
    def lower_pointwise(builder: Builder, *arguments: Any) -> Value:
        numbers = (float(x) if isinstance(x, int) else x for x in arguments)
        return builder.emit_pointwise(function, *numbers)


_FUNCTIONS: dict[tuple[object, ...], Callable[..., Node]] = {
    (aten.add.Tensor, aten.add.Scalar): lambda x, y, alpha: x + _scale(y, alpha),
    (aten.sub.Tensor, aten.sub.Scalar): lambda x, y, alpha: x - _scale(y, alpha),
    (aten.rsub.Tensor, aten.rsub.Scalar): lambda x, y, alpha: y - _scale(x, alpha),
    (aten.mul.Tensor, aten.mul.Scalar): lambda x, y: x * y,
    (aten.div.Tensor, aten.div.Scalar): lambda x, y: x / y,
    (aten.addcmul.default,): lambda x, y, z, factor: x + _scale(y, factor) * z,
    (aten.neg.default,): lambda x: -x,
    (aten.abs.default,): ArithAbs(),
    (aten.reciprocal.default,): _POWERS[-1],
    (aten.sqrt.default,): _sqrt,
    (aten.rsqrt.default,): _POWERS[-0.5],
    (aten.exp.default,): _exp,
    (aten.erf.default,): ArithErf(),
    (aten.maximum.default,): maximum,
    (aten.minimum.default,): minimum,
    (aten.clamp.default, aten.hardtanh.default): _clamp,
    (aten.clamp_min.default,): maximum,
    (aten.clamp_max.default,): minimum,
    (aten.relu.default,): Relu(),
    (aten.leaky_relu.default,): lambda x, slope: LeakyRelu(slope)(x),
    (aten._prelu_kernel.default,): lambda x, slope: _select(x, 0, x * slope, x),
    (aten.elu.default,): _elu,
    (aten.celu.default,): lambda x, alpha: _elu(x, alpha, 1, 1 / alpha),
    (aten.sigmoid.default,): _sigmoid,
    (aten.tanh.default,): Tanh(),
    (aten.silu.default,): Silu(),
    (aten.gelu.default,): _gelu,
    (aten.mish.default,): _mish,
    (aten.hardsigmoid.default,): _hard_sigmoid,
    (aten.hardswish.default,): lambda x: x * _hard_sigmoid(x),
    (aten.threshold_backward.default,): lambda dy, x, threshold: _select(x, threshold, 0, dy),
    (aten.leaky_relu_backward.default,): lambda dy, x, slope, _: _select(x, 0, dy * slope, dy),
    (aten.hardtanh_backward.default,): lambda dy, x, floor, ceil: _select_inside(
        x, floor, ceil, dy, 0
    ),
    (aten.hardsigmoid_backward.default,): lambda dy, x: _select_inside(x, -3, 3, dy * (1 / 6), 0),
    (aten.hardswish_backward.default,): lambda dy, x: _select_inside(
        x, -3, 3, dy * (x * (1 / 3) + 0.5), dy
    ),
    (aten.sigmoid_backward.default,): lambda dy, y: dy * (1 - y) * y,
    (aten.tanh_backward.default,): lambda dy, y: dy * (1 - y * y),
    (aten.silu_backward.default,): _differentiate_silu,
    (aten.gelu_backward.default,): _differentiate_gelu,
}
for _targets, _function in _FUNCTIONS.items():
    _register_pointwise(_function, *_targets)
_register_pointwise(_softplus, aten.softplus.default, condition=lambda a: a.beta != 0)
_register_pointwise(
    lambda x, exponent: _POWERS[exponent](x),
    aten.pow.Tensor_Scalar,
    condition=lambda a: isinstance(a.exponent, int | float) and a.exponent in _POWERS,
)
