"""Normalizations in training mode, and whole training steps."""

import copy

import pytest
import torch
from torch import nn

from tilewright.torch.compiler.recording import ProgramRecord, record_stages

from .comparison import assert_matches, compile_model, randomize_normalizations


class GatedBlock(nn.Module):
    """An inverted residual with squeeze-and-excitation, and a classifier."""

    def __init__(self, activation):
        super().__init__()
        self.expand = nn.Sequential(nn.Conv2d(8, 24, 1, bias=False), nn.BatchNorm2d(24), activation)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(24, 24, 1), nn.Sigmoid())
        self.project = nn.Sequential(nn.Conv2d(24, 8, 1, bias=False), nn.BatchNorm2d(8))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))

    def forward(self, x):
        hidden = self.expand(x)
        return self.head(x + self.project(hidden * self.gate(hidden)))


def make_block(**keywords):
    """Without the convolution, the integer batch counter would send the graph to Inductor."""
    return nn.Sequential(nn.Conv2d(12, 12, 1, bias=False), nn.BatchNorm2d(12, **keywords))


def run_step(function, model, x):
    x = x.clone().requires_grad_()
    with torch.autocast("cpu", enabled=x.dtype is torch.bfloat16):
        y = function(x)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y.dtype)
    return y, torch.autograd.grad(y, [x, *model.parameters()], dy), [*model.buffers()]


def compare_step(model, x, relative_error=None):
    """Returns the steps of each region that ran."""
    reference = copy.deepcopy(randomize_normalizations(model))
    with record_stages() as recording:
        actual = run_step(compile_model(model), model, x)
    assert_matches(actual, run_step(reference, reference, x), relative_error)
    programs = [x.program for x in recording.records if isinstance(x, ProgramRecord)]
    return [[bound.step for bound in program.steps] for program in programs]


def get_reductions(steps):
    names = "DeviceStatistics", "DeviceSumProducts"
    return [step.function.__name__ for step in steps if step.function.__name__ in names]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (make_block(momentum=0.3), (3, 12, 5, 7)),
        (nn.BatchNorm1d(12, affine=False, track_running_stats=False), (9, 12)),
        (nn.LayerNorm((5, 7)), (3, 12, 5, 7)),
        (nn.LayerNorm(7, elementwise_affine=False), (7,)),
        (nn.GroupNorm(3, 12), (3, 12, 5, 7)),
    ],
    ids=["batch", "untracked batch", "layer", "one row", "group"],
)
def test_a_normalization_and_its_gradients_match_eager(layer, shape):
    forward, backward = compare_step(layer.double(), torch.randn(shape).double() * 3 + 2)
    assert get_reductions(forward) == ["DeviceStatistics"]
    assert "DeviceSumProducts" in get_reductions(backward)


@pytest.mark.slow
@pytest.mark.parametrize("layer", [nn.BatchNorm2d(12).eval(), nn.Softmax(1)], ids=str)
def test_a_layer_without_batch_statistics_has_eagers_gradients(layer):
    _, backward = compare_step(layer, torch.randn(3, 12, 5, 7))
    assert get_reductions(backward) == ["DeviceSumProducts"]


@pytest.mark.slow
def test_autocast_normalizes_bfloat16_values_with_float32_parameters():
    model = make_block().append(nn.SiLU())
    assert len(compare_step(model, torch.randn(3, 12, 5, 7).bfloat16(), 3e-2)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("activation", [nn.ReLU6(inplace=True), nn.SiLU(inplace=True)], ids=str)
def test_each_pass_is_one_region_that_stores_no_normalized_value_or_product(activation):
    model = GatedBlock(activation).to(memory_format=torch.channels_last)
    x = torch.randn(4, 8, 6, 6).to(memory_format=torch.channels_last)
    forward, backward = compare_step(model, x, 1e-4)
    # The convolution's output, the activation's and the gate's.
    assert [step.outputs[0].shape for step in forward].count((4, 24, 6, 6)) == 3
    assert get_reductions(backward) == ["DeviceSumProducts"] * 3
