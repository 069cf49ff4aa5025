"""The activations and users' `exp`, `erf` and `tanh` against float64, over the whole fp32 range."""

import math

import numpy as np
import pytest

import tilewright as tw
from algorithms.opencl.transcendentals import inline_transcendentals
from algorithms.runtime.loader import resolve_device
from concepts import ElementwiseOperation, Gelu, Sigmoid, Silu, Tanh
from concepts.primitives import ArithTanhGelu

EPSILON = float(np.finfo(np.float32).eps)
SPECIAL_VALUES = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e30, -1e30], np.float32)


class SweptExp(ElementwiseOperation):
    expression = "exp(x)"
    vectorizes = True


class SweptScalarExp(ElementwiseOperation):
    expression = "exp(x)"


class SweptErf(ElementwiseOperation):
    expression = "erf(x)"
    vectorizes = True


def compute_gelu(x):
    return x * np.frompyfunc(math.erfc, 1, 1)(-x / math.sqrt(2)).astype(float) / 2


def compute_gelu_tanh(x):
    return x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


# The formula, then the manual's bound: units in the last place, and an absolute term.
CASES = {
    SweptExp: (np.exp, 1.5, lambda x: 0),
    SweptScalarExp: (np.exp, 1.5, lambda x: 0),
    SweptErf: (lambda x: np.frompyfunc(math.erf, 1, 1)(x).astype(float), 4, lambda x: 0),
    Tanh: (np.tanh, 3, lambda x: 0),
    Sigmoid: (lambda x: 1 / (1 + np.exp(-x)), 7, lambda x: 0),
    Silu: (lambda x: x / (1 + np.exp(-x)), 7, lambda x: 0),
    Gelu: (compute_gelu, 2, lambda x: EPSILON * np.minimum(abs(x), 1)),
    ArithTanhGelu: (compute_gelu_tanh, 2, lambda x: EPSILON * np.minimum(abs(x), 1)),
}


def make_sweep():
    """Evenly spaced bit patterns, then evenly spaced values where the functions vary."""
    patterns = np.arange(0, 2**32, 40_009, np.uint32).view(np.float32)
    ranges = [np.linspace(-limit, limit, 50_001, dtype=np.float32) for limit in (6, 110)]
    return np.concatenate([SPECIAL_VALUES, patterns, *ranges, SPECIAL_VALUES])


@pytest.mark.parametrize("operation", CASES, ids=lambda operation: operation.__name__)
def test_error_is_within_the_documented_bound(operation):
    if resolve_device().target.is_gpu:
        pytest.skip("a GPU uses its driver's functions")
    formula, ulp_count, get_absolute_bound = CASES[operation]
    x = make_sweep()
    result = tw.elementwise(operation(), x)
    with np.errstate(all="ignore"):
        expected = formula(x.astype(float))
        rounded = expected.astype(np.float32)
        bound = ulp_count * np.spacing(abs(rounded)).astype(float) + get_absolute_bound(x)
        if operation in (Sigmoid, Silu):
            bound = np.where(x < -88.37, 4e-37, bound)
        is_within_bound = (abs(result - expected) <= bound) | (result == rounded)
    is_nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(result), is_nan)
    assert x[~is_within_bound & ~is_nan].tolist() == []
    np.testing.assert_array_equal(np.signbit(result[~is_nan]), np.signbit(expected[~is_nan]))


@pytest.mark.parametrize(
    "expression",
    [
        "exp((double)x)",
        "exp(0.5 * x)",
        "exp(x * 1e-3)",
        "exp(x * 0x1p-3)",
        "tanh(x * M_PI)",
        "(real)(exp(x.lo), x.hi)",
        "(real)(exp(d0.lo), x)",
        "native_exp(x) + exp2(x) + erfc(x) + atanh(x)",
    ],
)
def test_other_types_and_functions_stay_with_the_runtime(expression):
    assert inline_transcendentals(expression, 8) == expression


def test_calls_on_real_values_are_inlined():
    expression = "{}((real)(0.5) * x) + {}(1.5f * d0 + 2.f) * {} (x * M_PI_F + 1e-3f)"
    expected = expression.format("inline_exp8", "inline_tanh8", "inline_erf8")
    assert inline_transcendentals(expression.format("exp", "tanh", "erf"), 8) == expected
