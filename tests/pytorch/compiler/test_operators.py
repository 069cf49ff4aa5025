"""Each lowering against eager PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F

import tilewright.torch as twt
from tests.pytorch.compiler.comparison import assert_matches, compile_model

ACTIVATIONS = {
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "gelu": F.gelu,
    "tanh_gelu": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "hardswish": F.hardswish,
    "hardsigmoid": F.hardsigmoid,
}
OTHER_POINTWISE = {
    "mish": F.mish,
    "elu": F.elu,
    "selu": F.selu,
    "celu": lambda x: F.celu(x, 2),
    "softplus": lambda x: F.softplus(x, 2, 5),
    "prelu": lambda x: F.prelu(x, x.new_full((1,), 0.25)),
    "clamps": lambda x: (x.clamp(min=1), x.clamp(max=-1), x.clamp(2, 1), x.clamp_min(0.5)),
    "powers": lambda x: (x**2, x**3, x**-1, x.sqrt(), x.rsqrt(), x.abs(), x.exp(), x.erf()),
    "arithmetic": lambda x: (2 - x, -x / 3, torch.add(x, x * x, alpha=2), torch.maximum(x, 1 / x)),
}


def pool_in_ceil_mode(x):
    return F.max_pool2d(x, 3, 2, ceil_mode=True), F.max_pool2d(x, 2, 3, 1, ceil_mode=True)


def attend(x):
    query, key, value = x.view(2, 3, 2, 10, 10).unbind(1)
    return F.scaled_dot_product_attention(query, key[:, :, :7], value[:, :, :7])


# Functions of an image of shape (2, 6, 10, 10).
IMAGE_FUNCTIONS = {
    "conv1d": lambda x: F.conv1d(x[:, :, 0], x[0, :4, :6, :3], x[1, 0, 0, :4], 2, 1),
    "conv3d": lambda x: F.conv3d(x[None], x[None, :, :2, :3, :3], padding=1, dilation=(1, 2, 1)),
    "same_padding": lambda x: F.conv2d(x, x[:, :, :2, :4], padding="same"),
    "padded_conv": lambda x: F.conv2d(F.pad(x, (0, 1, -1, 2)), x[:, :3, :3, :3], None, 2, groups=2),
    "transposed": lambda x: F.conv_transpose2d(x, x[0, :, None, :3, :3], None, 2, 1, 1, 3).relu(),
    "linear": lambda x: F.linear(x.permute(0, 2, 3, 1).relu(), x[0, 0, :, :6], x[1, 1, 1]),
    "scaled_addmm": lambda x: torch.addmm(x[0, 0], x[0, 1], x[0, 2].T, beta=0.5, alpha=2),
    "ignored_addend": lambda x: torch.baddbmm(x[0] * math.nan, x[0], x[1], beta=0),
    "attention": attend,
    "max_pool": lambda x: F.max_pool2d(x, 3, 2, 1),
    "ceil_mode": pool_in_ceil_mode,
    "avg_pool": lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    "adaptive_pool": lambda x: (F.adaptive_avg_pool2d(x, (5, 2)), F.adaptive_avg_pool2d(x, 1)),
    "reductions": lambda x: (x.sum(), (x * x).mean((1, -1), keepdim=True), x.amax(2)),
    "softmax": lambda x: (x * 2).softmax(1),
    "layer_norm": lambda x: (F.layer_norm(x, (10, 10)), F.layer_norm(x, (10,), x[0, 0, 0]) + x),
    "group_norm": lambda x: F.group_norm(x + 10, 2, x[0, :, 0, 0], x[1, :, 0, 0]),
    "batch_norm": lambda x: F.batch_norm(x, x[0, :, 0, 0], x[1, :, 0, 0].abs()),
    "cat": lambda x: torch.cat([x.relu(), x, x[:, :1] * 2], 1),
    "stack": lambda x: torch.stack(x.chunk(2, 1), -1) + 1,
    "roll": lambda x: x.roll((-3, 14), (2, 3)),
    "pad": lambda x: F.pad(x, (1, 2, 0, -1, 1, 0), value=3),
    "upsample": lambda x: F.interpolate(x, scale_factor=2),
    "assignment": lambda x: x.slice_scatter(torch.full_like(x[:, 1:3], 2), 1, -5, 3),
    "reshape": lambda x: (x + 1).transpose(1, 2).reshape(20, 60) * 2,
    "rounding": lambda x: x.bfloat16().float() - x,
}


def make_edge_values():
    edges = [0, -0.0, 3, -3, 6, 30, -30, math.nan]
    return torch.cat([torch.randn(56) * 3, torch.tensor(edges)])


def check_served(function, x):
    assert_matches(compile_model(function)(x), function(x))
    explanation = twt.explain(function, x)
    assert len(explanation.regions) == 1
    assert not explanation.remainders


@pytest.mark.slow
@pytest.mark.parametrize("name", ACTIVATIONS | OTHER_POINTWISE)
def test_pointwise_operator_matches_eager_for_each_element(name):
    function, x = (ACTIVATIONS | OTHER_POINTWISE)[name], make_edge_values()
    check_served(function, x)
    torch.testing.assert_close(compile_model(function)(x), function(x), equal_nan=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_gradient_matches_eager(name):
    function, x = ACTIVATIONS[name], make_edge_values()[:-1].requires_grad_()
    dy = torch.randn_like(x)
    actual = torch.autograd.grad(compile_model(function)(x), x, dy)
    torch.testing.assert_close(actual, torch.autograd.grad(function(x), x, dy))


@pytest.mark.slow
@pytest.mark.parametrize("name", IMAGE_FUNCTIONS)
def test_operator_matches_eager(name):
    check_served(IMAGE_FUNCTIONS[name], torch.randn(2, 6, 10, 10))


def test_attention_is_computed_in_blocks(monkeypatch):
    monkeypatch.setattr("tilewright.torch.compiler.lowerings.contractions._MAX_SCORE_COUNT", 35)
    x = torch.randn(2, 6, 10, 10)
    check_served(attend, x)
    assert {
        step.shapes[0] for step in twt.explain(attend, x).steps if step.function == "softmax"
    } == {(1, 1, 5, 7)}
