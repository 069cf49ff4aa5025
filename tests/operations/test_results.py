"""The default kernels of the built-in templates, against PyTorch in float64."""

import math

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from concepts import Add, Scale, make_operation

from .checks import assert_matches_torch, compute_expected, make_values

MULTIPLY = make_operation(lambda x, y: x * y)
X = make_values(3, 18, 5, 37)
VIEWS = {
    "packed": X,
    "permuted": X.transpose(0, 3, 1, 2),
    "sliced": X[::-1, 1:, ::2, 2:-2:2],
    "broadcast": np.broadcast_to(X[:, :1, :, :1], X.shape),
}
CALLS = {
    "layer_norm": lambda x: (tw.layer_norm, x, x[0, 0], x[1, 0]),
    "rms_norm": lambda x: (tw.rms_norm, x, x[0, 0, 0], 1e-3),
    "softmax": lambda x: (tw.softmax, x, 1),
    "reduce": lambda x: (tw.reduce, x, "mean", (0, 2, 3), True),
    "max_pool": lambda x: (tw.max_pool, x, 3, 2, 1),
    "avg_pool": lambda x: (tw.avg_pool, x, (2, 3), 1, (1, 0)),
}
each_call = pytest.mark.parametrize("make_call", CALLS.values(), ids=CALLS)


@each_call
@pytest.mark.parametrize("x", VIEWS.values(), ids=VIEWS)
def test_any_strides_give_pytorchs_result(make_call, x):
    assert_matches_torch(*make_call(x))


@each_call
def test_float64_keeps_its_precision(make_call):
    assert_matches_torch(*make_call(make_values(*X.shape, dtype=np.float64)))


@each_call
@pytest.mark.parametrize(
    "dtype",
    [
        np.float16,
        pytest.param(ml_dtypes.bfloat16, marks=pytest.mark.exhaustive),
        pytest.param(ml_dtypes.float8_e4m3fn, marks=pytest.mark.exhaustive),
        pytest.param(ml_dtypes.float8_e5m2, marks=pytest.mark.exhaustive),
    ],
)
def test_a_narrow_type_is_rounded_once(make_call, dtype):
    function, *arguments = make_call(X.astype(dtype))
    result, limits = function(*arguments), ml_dtypes.finfo(dtype)
    assert result.dtype == dtype
    expected = compute_expected(function, *arguments)
    tolerances = float(limits.eps) / 2, float(limits.smallest_subnormal) / 2 + 1e-6
    np.testing.assert_allclose(result.astype(np.float64), expected, *tolerances)


@each_call
def test_nan_and_infinity_spread_as_in_pytorch(make_call):
    x = X.copy()
    x[2, 3, 1, 4], x[2, 7, 4, 36], x[2, 11, 0, 0], x[2, :, 2, 20] = np.nan, np.inf, -np.inf, -np.inf
    x[2, 15] = -np.inf
    assert not np.isfinite(assert_matches_torch(*make_call(x))).all()


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_a_maximum_keeps_nan_wherever_it_is(axis):
    for index in (0, 0), (17, 36), (9, 20):
        x = X[0, :, 0].copy()
        x[index] = np.nan
        assert np.isnan(assert_matches_torch(tw.reduce, x, "max", axis)).sum() == 1


@each_call
def test_a_result_keeps_its_inputs_memory_order(make_call):
    function, *arguments = make_call(VIEWS["permuted"])
    assert function(*arguments).transpose(0, 2, 3, 1).flags.c_contiguous


@each_call
def test_out_and_fused_operations_apply(make_call):
    function, x, *arguments = make_call(X)
    arguments = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    expected = compute_expected(function, 2 * x, *arguments)
    bias = make_values(18, 1, 1, dtype=np.float16)
    out = np.zeros((*expected.shape[:-1], expected.shape[-1] + 1), np.float64)
    input_ops = Scale(2), *(None for each in arguments if isinstance(each, np.ndarray))
    function(x, *arguments, out=out[..., 1:], epilogue=(Add(), bias), input_ops=input_ops)
    np.testing.assert_allclose(out[..., 1:], expected + bias, 1e-12, 1e-12)
    assert not out[..., 0].any()


def test_the_input_may_be_the_output():
    x = tw.to_device(X)
    assert tw.softmax(x, out=x) is x
    np.testing.assert_array_equal(x.numpy(), tw.softmax(X))


def test_weights_may_be_wider_than_the_input_or_absent():
    x, bias = X.astype(np.float16), X[0, 0]
    result = tw.layer_norm(x, None, bias, out_dtype=np.float32)
    np.testing.assert_allclose(result, compute_expected(tw.layer_norm, x, None, bias), atol=2e-6)


@pytest.mark.parametrize(
    "call",
    [
        (tw.layer_norm, make_values(0, 40)),
        (tw.rms_norm, make_values(3, 0)),
        (tw.softmax, make_values(40, 0)),
        (tw.softmax, make_values(), 0),
        (tw.reduce, make_values(0, 40), "sum", 0),
        (tw.reduce, make_values(2, 0), "mean"),
        (tw.reduce, make_values(0, 40), "max", 1),
        (tw.reduce, make_values(), "max", -1),
        (tw.max_pool, make_values(0, 2, 40), 2),
    ],
    ids=lambda call: f"{call[0].__name__}{call[1].shape}",
)
def test_empty_and_scalar_input_is_treated_as_in_pytorch(call):
    assert_matches_torch(*call)


@pytest.mark.parametrize(
    ("shape", "keywords"),
    [
        ((2, 3, 1100), {"size": 5, "stride": 3, "padding": 2}),
        ((1, 2, 6, 7, 40), {"size": (2, 3, 4), "stride": (1, 2, 1), "padding": (1, 1, 2)}),
        ((2, 5, 6, 7, 20), {"size": 3, "padding": 1, "channels_last": True}),
    ],
)
def test_pooling_takes_one_to_three_axes(shape, keywords):
    assert_matches_torch(tw.max_pool, make_values(*shape) - 9, **keywords)
    assert_matches_torch(tw.avg_pool, make_values(*shape), **keywords, count_include_pad=False)


def test_a_large_mean_costs_no_accuracy():
    assert_matches_torch(tw.layer_norm, make_values(20, 1000) + np.float32(1e6))
    assert_matches_torch(tw.softmax, make_values(20, 1000) + np.float32(1e6))
    assert not tw.layer_norm(np.full((2, 1000), 1024, np.float32)).any()


def test_softmax_is_accurate_for_each_small_probability():
    x = np.linspace(-80, 0, 100_003, dtype=np.float32)
    expected = compute_expected(tw.softmax, x)
    is_normal = expected > np.finfo(np.float32).tiny
    tolerance = 6 * np.finfo(np.float32).eps
    np.testing.assert_allclose(tw.softmax(x)[is_normal], expected[is_normal], tolerance)


def test_a_hundred_million_ones_sum_exactly():
    assert tw.reduce(np.broadcast_to(np.float32(1), 10**8), "sum") == 10**8


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda x: tw.reduce(x, "mean", 0), 0.1),
        (lambda x: tw.reduce(x.reshape(-1, 16), "mean", 0), 0.1),
        (lambda x: tw.avg_pool(x.reshape(1, 1, -1), len(x)), 0.1),
        (lambda x: tw.rms_norm(x, epsilon=0), 1),
    ],
)
def test_a_long_sum_of_equal_terms_keeps_the_error_bound(compute, expected):
    x = np.full(2**22, 0.1, np.float32)
    bound = 2 * math.sqrt(len(x) / 16) * np.finfo(np.float32).eps
    np.testing.assert_allclose(compute(x), expected, bound)


def test_elementwise_broadcasts_every_operand():
    scale, other = make_values(37, 1, 1), VIEWS["permuted"]
    result = tw.elementwise(MULTIPLY, scale, other)
    np.testing.assert_array_equal(result, scale * other, strict=True)
    assert result.transpose(0, 2, 3, 1).flags.c_contiguous
    outer = tw.elementwise(Add(), X[0, 0, :, :1], X[0, 0, 0])
    np.testing.assert_array_equal(outer, X[0, 0, :, :1] + X[0, 0, 0], strict=True)
    assert outer.flags.c_contiguous


@pytest.mark.parametrize("x", [*VIEWS.values(), X[:0], X[0, 0, 0, 0, ...]])
def test_elementwise_takes_a_graph_over_any_strides(x):
    operation = make_operation(lambda x, y, z: (x - y) * z)
    other = make_values(*x.shape[-1:])
    np.testing.assert_array_equal(tw.elementwise(operation, x, other, x), (x - other) * x)


def test_an_epilogue_follows_the_elementwise_operation():
    result = tw.elementwise(Add(), X, X[0], epilogue=(MULTIPLY, X[1]), input_ops=["relu"])
    np.testing.assert_array_equal(result, (X.clip(0) + X[0]) * X[1])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "expected FloatingPoint, found I32", (tw.softmax, X.astype(np.int32))),
        (TypeError, "found U8", (tw.elementwise, "relu", np.ones(3, np.uint8))),
        (TypeError, "bias must be float32", (tw.layer_norm, X, X[0], X[0].astype(np.float16))),
        (TypeError, "axis must be an integer", (tw.softmax, X, 1.0)),
        (ValueError, "axis must be at most 3, got 4", (tw.softmax, X, 4)),
        (ValueError, "at least one axis", (tw.layer_norm, make_values())),
        (ValueError, r"weight must have shape \(37,\)", (tw.rms_norm, X, make_values(1))),
        (ValueError, r"bias must have shape \(5, 37\)", (tw.layer_norm, X, X[0, 0], X[0, 0, 0])),
        (ValueError, "operation must be", (tw.reduce, X, "min")),
        (ValueError, "each axis at most once", (tw.reduce, X, "sum", (1, -3))),
        (ValueError, "have no maximum", (tw.reduce, X[:0], "max", 0)),
        (ValueError, "1 to 3 spatial axes", (tw.max_pool, X[0, 0], 2)),
        (ValueError, "must not be empty", (tw.max_pool, X[:, :, :0], 2, 2, 1)),
        (ValueError, "at most half of size", (tw.avg_pool, X, 3, 1, 2)),
        (ValueError, "size .* must be at most", (tw.max_pool, X, 10**7, 1, 5 * 10**6)),
        (ValueError, "the padded input only 5", (tw.avg_pool, X, 6)),
        (ValueError, "^operation: Add takes 1", (tw.elementwise, Add(), X)),
        (TypeError, "^operation must be an operation", (tw.elementwise, np.exp, X)),
        (ValueError, "do not broadcast", (tw.elementwise, Add(), X, X[..., :2])),
    ],
)
def test_bad_input_is_named(error, message, call):
    with pytest.raises(error, match=message):
        call[0](*call[1:])
