"""The operations behind a graph's arithmetic operators, and those of the graph compiler.

Their names have a prefix, because names are unique and `Multiply` must remain free for users.
"""

import attrs

from concepts.elementwise import ElementwiseOperation


@attrs.frozen
class ArithConstant(ElementwiseOperation):
    expression = "value"
    vectorizes = True
    value: float = 1


class ArithSub(ElementwiseOperation):
    expression = "x - d0"
    arity = 1
    vectorizes = True


class ArithMul(ElementwiseOperation):
    expression = "x * d0"
    arity = 1
    vectorizes = True


class ArithDiv(ElementwiseOperation):
    expression = "x / d0"
    arity = 1
    vectorizes = needs_floats = True


# As in NumPy, a NaN in either input is the result. Only a NaN differs from itself.
class ArithMin(ElementwiseOperation):
    expression = "x != x || x < d0 ? x : d0"
    arity = 1
    vectorizes = True


class ArithMax(ElementwiseOperation):
    expression = "x != x || x > d0 ? x : d0"
    arity = 1
    vectorizes = True


class ArithSelect(ElementwiseOperation):
    """`d1` where `x <= d0`, and `d2` elsewhere, which includes a NaN."""

    expression = "x <= d0 ? d1 : d2"
    arity = 3
    vectorizes = True


class ArithAbs(ElementwiseOperation):
    expression = "fabs(x)"
    vectorizes = needs_floats = True


class ArithSqrt(ElementwiseOperation):
    expression = "sqrt(x)"
    vectorizes = needs_floats = True


class ArithExp(ElementwiseOperation):
    expression = "exp(x)"
    vectorizes = needs_floats = True


class ArithExpm1(ElementwiseOperation):
    expression = "expm1(x)"
    vectorizes = needs_floats = True


class ArithLog1p(ElementwiseOperation):
    expression = "log1p(x)"
    vectorizes = needs_floats = True


class ArithErf(ElementwiseOperation):
    expression = "erf(x)"
    vectorizes = needs_floats = True


class ArithTanhGelu(ElementwiseOperation):
    # x * (1 + tanh(u)) / 2 = x / (1 + exp(-2 * u)), and the second form does not cancel.
    expression = (
        "x / ((real)(1) + exp(-x * "
        "((real)(1.5957691216057307118) + (real)(0.071354816272600248776) * x * x)))"
    )
    vectorizes = needs_floats = True
