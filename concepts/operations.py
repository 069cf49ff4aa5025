"""CK's elementwise operations.

Bounds are written with `?:` because `fmax` and `clamp` drop a NaN, whereas NumPy propagates it.
"""

import math

import attrs

from concepts.elementwise import ElementwiseOperation


def _make_relu_expression(value: str) -> str:
    return f"{value} < (real)(0) ? (real)(0) : {value}"


def _make_clamp_expression(value: str) -> str:
    lower_bounded = f"({value} < floor ? floor : {value})"
    return f"{lower_bounded} > ceil ? ceil : {lower_bounded}"


@attrs.frozen
class Scale(ElementwiseOperation):
    expression = "scale * x"
    vectorizes = True
    scale: float = 1


class Add(ElementwiseOperation):
    expression = "x + d0"
    arity = 1
    vectorizes = True


@attrs.frozen
class ScaleAdd(ElementwiseOperation):
    expression = "scale * x + d0"
    arity = 1
    vectorizes = True
    scale: float = 1


@attrs.frozen
class Bilinear(ElementwiseOperation):
    """As in BLAS, a `beta` of 0 ignores the auxiliary value, even a NaN."""

    expression = "beta == (real)(0) ? alpha * x : alpha * x + beta * d0"
    arity = 1
    vectorizes = True
    alpha: float = 1
    beta: float = 1


@attrs.frozen
class Clamp(ElementwiseOperation):
    expression = _make_clamp_expression("x")
    vectorizes = True
    floor: float = 0
    ceil: float = math.inf


@attrs.frozen
class AddClamp(ElementwiseOperation):
    expression = _make_clamp_expression("x + d0")
    arity = 1
    vectorizes = True
    floor: float = 0
    ceil: float = math.inf


class AddReluAdd(ElementwiseOperation):
    expression = f"({_make_relu_expression('x + d0')}) + d1"
    arity = 2
    vectorizes = True


@attrs.frozen
class ScaleAddScaleAddRelu(ElementwiseOperation):
    expression = _make_relu_expression("alpha1 * x + alpha2 * d0 + d1")
    arity = 2
    vectorizes = True
    alpha1: float = 1
    alpha2: float = 1


@attrs.frozen
class BiasNormalizeInInferClamp(ElementwiseOperation):
    """Bias, batch norm and a clamp. The auxiliaries are bias, mean, variance, gamma and beta."""

    expression = _make_clamp_expression("d3 * (x + d0 - d1) / sqrt(d2 + epsilon) + d4")
    arity = 5
    vectorizes = needs_floats = True
    floor: float = 0
    ceil: float = math.inf
    epsilon: float = 1e-4


class Relu(ElementwiseOperation):
    expression = _make_relu_expression("x")
    vectorizes = True


@attrs.frozen
class LeakyRelu(ElementwiseOperation):
    expression = "x < (real)(0) ? slope * x : x"
    vectorizes = needs_floats = True
    slope: float = 0.01


class Sigmoid(ElementwiseOperation):
    expression = "(real)(1) / ((real)(1) + exp(-x))"
    vectorizes = needs_floats = True


class Tanh(ElementwiseOperation):
    expression = "tanh(x)"
    vectorizes = needs_floats = True


class Gelu(ElementwiseOperation):
    # The kernel's template defines the macro, in the form that is accurate on the device.
    expression = "(real)(0.5) * x * ONE_PLUS_ERF(x * (real)(0.70710678118654752440))"
    vectorizes = needs_floats = True


class Silu(ElementwiseOperation):
    expression = "x / ((real)(1) + exp(-x))"
    vectorizes = needs_floats = True
