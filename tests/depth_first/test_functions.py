"""The depth-first array functions, against separate float64 layers and the manual's bound."""

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from concepts import Add, Clamp, Scale, chain

from .checks import EPSILON, Bounded, make_values

X = make_values(2, 11, 9, 10)
EXPAND, FILTERS, PROJECT = (
    make_values(*s) for s in [(50, 11, 1, 1), (50, 1, 3, 3), (11, 50, 1, 1)]
)
BIASES = {
    "expand_bias": make_values(50) + 1,  # Padding before the activation would then be nonzero.
    "depthwise_bias": make_values(50),
}
ACTIVATIONS = {"expand_activation": Clamp(0, 6), "depthwise_activation": Clamp(-1, 5)}
W1, W2 = make_values(10, 45), make_values(45, 7)


def to_channels_last(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


def compute_hidden(x, filters=FILTERS, **geometry):
    expanded = Bounded.from_exact(x).apply_conv(EXPAND, BIASES["expand_bias"]).apply_clamp(0, 6)
    return expanded.apply_conv(filters, BIASES["depthwise_bias"], **geometry).apply_clamp(-1, 5)


def generate_geometries(count):
    """Images from one pixel to several tiles, and paddings that can exceed the filter."""
    random = np.random.default_rng(0)
    for _ in range(count):
        size = random.choice([2, 3, 5, 7, 8, 14, 17, 30, 67, 131], 2)
        padding = random.choice([0, 1, 1, 2, 9], (2, 2))
        padding[:, 1] += np.maximum(7 - size - padding.sum(1), 0)
        yield to_channels_last(make_values(random.integers(1, 4), 11, *size)), padding.tolist()


@pytest.mark.parametrize(
    ("filter_size", "stride"),
    [
        ((3, 3), 1),
        pytest.param((5, 5), 2, marks=pytest.mark.slow),
        pytest.param((7, 7), 1, marks=pytest.mark.slow),
        pytest.param((1, 4), (2, 1), marks=pytest.mark.slow),
    ],
)
def test_a_block_is_right_for_any_image_and_padding(filter_size, stride):
    filters, bias = make_values(50, 1, *filter_size), make_values(11)
    for x, padding in generate_geometries(12):
        geometry = {"stride": stride, "padding": padding}
        y = tw.inverted_residual(
            x, EXPAND, filters, PROJECT, project_bias=bias, **BIASES, **ACTIVATIONS, **geometry
        )
        compute_hidden(x, filters, **geometry).apply_conv(PROJECT, bias).assert_matches(y)
        assert y.transpose(0, 2, 3, 1).flags.c_contiguous


def test_the_mean_is_that_of_the_activations_before_the_epilogue():
    for x, padding in generate_geometries(6):
        y, mean = tw.expand_depthwise(
            x, EXPAND, FILTERS, padding=padding, epilogue=Scale(2), **BIASES, **ACTIVATIONS
        )
        hidden = compute_hidden(x, padding=padding)
        hidden.assert_matches(y / 2)
        count = y[0, 0].size
        pixels = Bounded(*(each.reshape(-1, count) for each in (hidden.values, hidden.error)))
        pixels.apply_matmul(np.full((count, 1), 1 / count)).assert_matches(mean.reshape(-1, 1))


def test_a_block_without_an_expansion_takes_channels_first_memory_and_a_per_channel_epilogue():
    x, project, shift = make_values(2, 50, 11, 11), PROJECT, make_values(11)
    y = tw.inverted_residual(x, None, FILTERS, project, padding="same", epilogue=(Add, shift))
    filtered = Bounded.from_exact(x).apply_conv(FILTERS, padding=1)
    filtered.apply_conv(project).add_exact(shift.reshape(-1, 1, 1)).assert_matches(y)


@pytest.mark.slow
def test_a_block_may_be_only_its_depthwise_convolution():
    x = make_values(1, 50, 20, 70)
    y = tw.inverted_residual(x, None, FILTERS, None, stride=2, depthwise_activation=Clamp(0, 1))
    Bounded.from_exact(x).apply_conv(FILTERS, stride=2).apply_clamp(0, 1).assert_matches(y)


@pytest.mark.slow
def test_a_residual_block_may_overwrite_its_input():
    x, *weights = (each.transpose(0, 2, 3, 1).copy() for each in (X, EXPAND, FILTERS, PROJECT))
    tw.inverted_residual(
        x, *weights, padding=1, channels_last=True, residual=x, out=x, **BIASES, **ACTIVATIONS
    )
    expected = compute_hidden(X, padding=1).apply_conv(PROJECT).add_exact(X)
    expected.assert_matches(x.transpose(0, 3, 1, 2))


def test_an_infinite_input_reaches_only_its_own_pixels():
    """The lanes that pad the hidden channels hold 0 × infinity, and must not be projected."""
    x, bias = to_channels_last(X.copy()), make_values(11)
    x[0, 3, 4, 5] = np.inf
    options = {"padding": 1, "project_bias": bias, **BIASES, **ACTIVATIONS}
    y = tw.inverted_residual(x, EXPAND, FILTERS, PROJECT, **options)
    x[0, 3, 4, 5] = 1e30
    np.testing.assert_array_equal(y, tw.inverted_residual(x, EXPAND, FILTERS, PROJECT, **options))
    x[0, 3, 4, 5] = np.nan
    is_nan = np.isnan(tw.inverted_residual(x, EXPAND, FILTERS, PROJECT, **options))
    assert is_nan[0, :, 3:6, 4:7].all()
    assert is_nan.sum() == 11 * 9


@pytest.mark.parametrize("shape", [(2,), (5,), (3, 7), (200,), (2, 3, 101)])
def test_an_mlp_is_right_for_any_number_of_rows(shape):
    x, b1, b2 = make_values(*shape, 10), make_values(45), make_values(7)
    residual = make_values(*shape, 7)
    y = tw.mlp(x, W1, W2, b1=b1, b2=b2, activation=Clamp(0, 2), residual=residual)
    hidden = Bounded.from_exact(x).apply_matmul(W1, b1).apply_clamp(0, 2)
    hidden.apply_matmul(W2, b2).add_exact(residual).assert_matches(y)


def test_each_operation_gets_its_own_parameters_on_every_call():
    x = make_values(6, 10)
    for scale, ceil, factor in (2, 3, 0.5), (4, 1, 8):
        activation = chain(Scale(scale), Clamp(0, ceil))
        y = tw.mlp(x, W1, W2, activation=activation, epilogue=Scale(factor))
        hidden = Bounded.from_exact(x).apply_matmul(W1 * scale).apply_clamp(0, ceil)
        hidden.apply_matmul(W2 * factor).assert_matches(y)


@pytest.mark.slow
def test_long_sums_of_equal_terms_keep_the_bound():
    for inputs, hidden in (6000, 3), (3, 60_000):
        x, w1 = np.full((2, inputs), 0.1, np.float32), np.ones((inputs, hidden), np.float32)
        w2 = np.ones((hidden, 1), np.float32)
        Bounded.from_exact(x).apply_matmul(w1).apply_matmul(w2).assert_matches(tw.mlp(x, w1, w2))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_types_round_only_the_result(dtype):
    x, w1, w2 = (each.astype(dtype) for each in (make_values(20, 10), W1, W2))
    y = tw.mlp(x, w1, w2, b1=(bias := make_values(45)))
    assert y.dtype == dtype
    expected = Bounded.from_exact(x).apply_matmul(w1, bias).apply_matmul(w2)
    expected.assert_matches(y, float(ml_dtypes.finfo(dtype).eps) / 2 + EPSILON)


def test_an_empty_batch_gives_an_empty_result():
    assert tw.mlp(np.empty((0, 10), np.float32), W1, W2).shape == (0, 7)
    y, mean = tw.expand_depthwise(X[:0], EXPAND, FILTERS)
    assert (y.shape, mean.shape) == ((0, 50, 7, 8), (0, 50))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[0]}, r"x must have 4 axes that are not empty, got shape \(11, 9, 10\)"),
        ({"expand_weight": EXPAND[:, :5]}, "expand_weight must have 1×1 filters of 11 channels"),
        ({"project_weight": FILTERS}, "project_weight must have 1×1 filters of 50 channels"),
        ({"depthwise_weight": FILTERS[:7]}, "must have 50 filters of 1 channel, got 7 of 1"),
        ({"project_bias": make_values(12)}, r"project_bias must have shape \(11,\), got \(12,\)"),
        ({"project_weight": None, "project_bias": X}, "project_bias needs project_weight"),
        ({"expand_weight": None, "expand_activation": "relu"}, "needs expand_weight"),
        ({"depthwise_activation": Add}, "Add takes 1 auxiliary arrays, got 0"),
        ({"stride": 3}, r"stride must be at most 2, got \(3, 3\)"),
        ({"residual": X, "epilogue": "relu"}, "give either an epilogue or a residual"),
        ({"out_dtype": np.float64}, "cannot be fp64 or int32"),
    ],
)
def test_a_block_names_an_invalid_argument(arguments, message):
    weights = {"expand_weight": EXPAND, "depthwise_weight": FILTERS, "project_weight": PROJECT}
    with pytest.raises(ValueError, match=message):
        tw.inverted_residual(**{"x": X, **weights, **arguments})


def test_an_mlp_names_an_invalid_argument():
    with pytest.raises(ValueError, match=r"each of the 45 columns of w1; got shape \(10, 45\)"):
        tw.mlp(X, W1, W1)
    with pytest.raises(ValueError, match="exceed 3,145,728 bytes of private memory"):
        tw.mlp(make_values(1, 20_000), make_values(20_000, 2), make_values(2, 2))
