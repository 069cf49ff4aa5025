"""Rewrites fp32 expressions to call the inline functions of transcendentals.cl."""

import re

from algorithms.opencl.conversions import format_width
from concepts import Gelu, Sigmoid, Silu
from concepts.primitives import ArithTanhGelu

_BUILT_IN_FORMS = {
    Sigmoid.expression: "(real)(1) / inline_sigmoid_denominator{}(x)",
    Silu.expression: "x / inline_sigmoid_denominator{}(x)",
    Gelu.expression: "inline_gelu{}(x)",
    ArithTanhGelu.expression: (
        "x / inline_sigmoid_denominator{}(x * fma(x * x, (real)(0.07135481627f), "
        "(real)(1.595769122f)))"
    ),
}
_LIBRARY_CALL = re.compile(r"\b(exp|tanh|erf)(?=\s*\()")
_LITERAL_CAST = re.compile(r"\(real\)\s*(?:\([-+\d.eE]+\)|[\d.]+)")
# What can give a function's argument a floating-point type other than `real`.
_OTHER_TYPE = re.compile(
    r"""
    double | half | float\d | \bM_\w+(?<!_F)\b  # type names and fp64 constants
    | (?<![\d.])\.\s*[A-Za-z] | \bd\d+\.  # vector components
    | (?<![\w.])(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?(?![\w.])  # fp64 literals
    | \b0[xX][\w.]+[pP][-+]?\d+\b
    """,
    re.VERBOSE,
)


def inline_transcendentals(expression: str, width: int) -> str:
    """The expression for a `real` of `width` floats. It is unchanged if it may use other types."""
    suffix = format_width(width)
    if expression in _BUILT_IN_FORMS:
        return _BUILT_IN_FORMS[expression].format(suffix)
    if _OTHER_TYPE.search(_LITERAL_CAST.sub("", expression)):
        return expression
    return _LIBRARY_CALL.sub(rf"inline_\g<1>{suffix}", expression)
