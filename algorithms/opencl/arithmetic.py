"""Selects accumulator and epilogue types that meet the documented accuracy guarantees."""

import itertools
import math
from collections.abc import Sequence

import attrs

from algorithms.contraction import Contraction, Limb, Summation, View
from concepts import (
    BF8,
    BF16,
    FP8,
    FP16,
    FP32,
    FP64,
    I8,
    I32,
    U8,
    Add,
    AddClamp,
    AddReluAdd,
    Bilinear,
    Clamp,
    DataType,
    ElementwiseOperation,
    Gelu,
    PassThrough,
    Relu,
    Scale,
    ScaleAdd,
    ScaleAddScaleAddRelu,
    Sigmoid,
    Silu,
    Tanh,
)
from concepts.dataflow import get_input_names, get_result_name
from concepts.primitives import ArithConstant, ArithMax, ArithMin, ArithMul, ArithSub, ArithTanhGelu


class I64(DataType):
    """For accumulators, workspaces and epilogues. No operand has this type."""

    name, size, numpy_name = "s64", 8, "int64"
    is_integer = True


type Stage = type[ElementwiseOperation]

_MAGNITUDES: dict[type[DataType], int] = {I8: 128, U8: 255, I32: 2**31, I64: 2**63}
_MAX_PARAMETER = 2**31
_MAX_LIMB_PRODUCT = 2**48
_LIMB_BITS = 32, 16
_MAX_DIRECT_SUM = 2**53  # FP64 holds it exactly, so the epilogue's conversion does not round.
_MAX_FP32_PART_TERMS = 2**20  # FP32 adds this many integers of up to 16 exactly.
_SIGNIFICAND_BITS: dict[type[DataType], int] = {
    FP64: 53,
    FP32: 24,
    FP16: 11,
    BF16: 8,
    FP8: 4,
    BF8: 3,
}

# Operations are identified by their expression, which a subclass with other defaults inherits.
_CLAMPS = {Clamp.expression, AddClamp.expression}
# A selection's result is one of its inputs, a parameter or zero.
_SELECTIONS = {
    stage.expression for stage in (PassThrough, Relu, Clamp, ArithMin, ArithMax, ArithConstant)
}
_TRANSCENDENTALS = {stage.expression for stage in (Sigmoid, Tanh, Gelu, ArithTanhGelu, Silu)}
_SATURATING_ADDITIONS = {
    Add.expression: "add_sat(x, d0)",
    ArithSub.expression: "sub_sat(x, d0)",
    AddClamp.expression: "min(max(add_sat(x, d0), floor), ceil)",
    AddReluAdd.expression: "add_sat(max(add_sat(x, d0), (real)(0)), d1)",
}
_SATURATING_PRODUCTS = {
    Scale.expression: "mad_sat(scale, x, (real)(0))",
    ScaleAdd.expression: "mad_sat(scale, x, d0)",
    Bilinear.expression: "mad_sat(alpha, x, beta * d0)",
    ScaleAddScaleAddRelu.expression: "max(mad_sat(alpha1, x, alpha2 * d0 + d1), (real)(0))",
}
_SATURATING_FORMS = {
    **_SATURATING_ADDITIONS,
    **_SATURATING_PRODUCTS,
    ArithMul.expression: "mad_sat(x, d0, (real)(0))",
}
# In a graph, d0 and d1 can exceed 32 bits, so that the addends can overflow too.
_WIDE_SATURATING_FORMS = _SATURATING_FORMS | {
    Bilinear.expression: "mad_sat(alpha, x, mad_sat(beta, d0, (real)(0)))",
    ScaleAddScaleAddRelu.expression: "max(mad_sat(alpha1, x, mad_sat(alpha2, d0, d1)), (real)(0))",
}


def resolve_arithmetic(c: Contraction) -> Contraction:
    """Sets `summation`, and widens an integer accumulator whose products can overflow it."""
    term_count = int(c.extent("k"))
    if not c.accumulation.is_integer:
        return attrs.evolve(
            c, summation=_get_float_limits(term_count, c.accumulation, c.e.data_type)
        )
    if c.a.data_type is c.b.data_type is c.e.data_type is I32:
        return attrs.evolve(c, summation=Summation(may_wrap=True))
    product = _get_operand_magnitude(c.a) * _get_operand_magnitude(c.b)
    accumulation = I32 if product < _MAGNITUDES[I32] else I64
    max_sum = _MAGNITUDES[accumulation] - 1
    summation = Summation(
        term_count=term_count,
        max_part_terms=max_sum // min(product, _MAX_LIMB_PRODUCT),
        is_multiword=term_count > 0
        and (product > _MAX_LIMB_PRODUCT or term_count * product > min(max_sum, _MAX_DIRECT_SUM)),
    )
    return attrs.evolve(c, accumulation=accumulation, summation=summation)


def _get_float_limits(
    term_count: int, accumulation: type[DataType], result: type[DataType]
) -> Summation:
    """The limits that keep the bound 2·√K·ε = 4·√K·u, where u is the unit roundoff.

    Rounding errors accumulate fastest when all terms are equal. A chain of L additions then has a
    relative error of at most L·u/4.
    """
    slack = 0
    if result in _SIGNIFICAND_BITS:
        # Beyond the final rounding the bound allows half a unit in the result's last place, which
        # is at least 2**spare_bits · u / 2 of the result.
        spare_bits = _SIGNIFICAND_BITS[accumulation] - _SIGNIFICAND_BITS[result]
        slack = 2 ** (spare_bits - 1) if spare_bits > 0 else 0
    limits = Summation(
        term_count=term_count, max_chain_length=math.isqrt(256 * term_count) + 4 * slack
    )
    if accumulation is FP32 and not slack:
        return attrs.evolve(limits, max_part_terms=_MAX_FP32_PART_TERMS)
    return limits


def get_limb_pairs(c: Contraction) -> list[tuple[Limb | None, Limb | None]]:
    """The limbs of a and b to multiply, one pair for each launch. None is the whole value."""
    if c.accumulation is not I64:
        return [(None, None)]
    magnitudes = _get_operand_magnitude(c.a), _get_operand_magnitude(c.b)
    if math.prod(magnitudes) <= _MAX_LIMB_PRODUCT:
        return [(None, None)]
    options = (
        list(itertools.product(_split_limbs(magnitudes[0], a), _split_limbs(magnitudes[1], b)))
        for a, b in itertools.permutations(_LIMB_BITS)
    )
    return min(options, key=len)


def _split_limbs(magnitude: int, bit_count: int) -> list[Limb | None]:
    *lower, top = range(0, (magnitude - 1).bit_length(), bit_count)
    return [*(Limb(shift, 2**bit_count - 1) for shift in lower), Limb(top, -1) if top else None]


def get_epilogue_type(c: Contraction) -> type[DataType]:
    """The widest type that the epilogue touches, and on integers one that cannot overflow."""
    result, auxiliaries = c.e.data_type, {d.data_type for d in c.ds}
    expressions = [stage.expression for stage in c.e.operation.stages]
    if c.accumulation.is_integer and result.is_integer:
        # One addition may saturate at 32 bits, since selections commute with saturation.
        arithmetic = [text for text in expressions if text not in _SELECTIONS]
        fits = arithmetic in ([], [Add.expression], [AddClamp.expression])
        return c.accumulation if fits or c.summation.may_wrap else I64
    if FP64 in (c.accumulation, result, *auxiliaries):
        return FP64
    # FP32 would round a 32-bit integer, and then round again in each arithmetic stage.
    rounds_twice = I32 in auxiliaries or (
        c.accumulation.is_integer
        and not _SELECTIONS.issuperset(expressions)
        and _TRANSCENDENTALS.isdisjoint(expressions)
    )
    return FP64 if (rounds_twice or c.accumulation is I64) and c.has_fp64 else FP32


def get_parameter_type(stage: Stage, value_type: type[DataType]) -> type[DataType]:
    """Integer parameters have 32 bits, except that an infinite limit must not clamp 64 bits."""
    return I32 if value_type is I64 and stage.expression not in _CLAMPS else value_type


def get_input_magnitude(c: Contraction, view: View) -> int | None:
    """A bound on the input of the view's operation, or None unless integers must saturate."""
    is_result = view is c.e
    value_type = get_epilogue_type(c) if is_result else c.accumulation
    if not value_type.is_integer or c.summation.may_wrap:
        return None
    return _MAGNITUDES[c.accumulation] - 1 if is_result else _MAGNITUDES[view.data_type]


def get_saturating_expressions(
    operation: type[ElementwiseOperation], value_type: type[DataType], input_magnitude: int
) -> list[str]:
    """Each stage's expression, in its saturating form where it could overflow `value_type`."""
    magnitudes = _get_value_magnitudes(operation, input_magnitude)
    expressions = []
    for index, stage in enumerate(operation.stages):
        _, *addends = operation.stage_inputs[index]
        is_wide = any(magnitudes[name] > _MAGNITUDES[I32] for name in addends)
        text, forms = stage.expression, _WIDE_SATURATING_FORMS if is_wide else _SATURATING_FORMS
        overflows = magnitudes[get_result_name(index)] >= _MAGNITUDES[value_type]
        expressions.append(forms.get(text, text) if overflows else text)
    return expressions


def _get_operand_magnitude(view: View) -> int:
    magnitudes = _get_value_magnitudes(view.operation, _MAGNITUDES[view.data_type])
    return magnitudes[get_result_name(len(view.operation.stages) - 1)]


def _get_value_magnitudes(
    operation: type[ElementwiseOperation], input_magnitude: int
) -> dict[str, int]:
    """An upper bound on each named value, for any parameters and 32-bit auxiliary values."""
    magnitudes = dict.fromkeys(get_input_names(operation.arity), _MAGNITUDES[I32])
    magnitudes["x"] = input_magnitude
    for index, stage in enumerate(operation.stages):
        inputs = [magnitudes[name] for name in operation.stage_inputs[index]]
        magnitudes[get_result_name(index)] = _propagate_magnitude(stage, inputs)
    return magnitudes


def _propagate_magnitude(stage: Stage, inputs: Sequence[int]) -> int:
    text = stage.expression
    if text in _SELECTIONS:
        return max(*inputs, _MAX_PARAMETER if stage.parameter_names else 0)
    if text in _SATURATING_ADDITIONS:
        magnitude = sum(inputs)
    elif text in _SATURATING_PRODUCTS:
        magnitude = _MAX_PARAMETER * sum(inputs)
    elif text == ArithMul.expression:
        magnitude = math.prod(inputs)
    else:
        magnitude = _MAGNITUDES[I64]
    # The lower limit covers AddClamp's parameters, and gives every operand that is computed from
    # bytes 64-bit accumulators: with 32 bits, an engine may assume that operands fit a byte.
    return min(max(magnitude, _MAX_PARAMETER), _MAGNITUDES[I64])
