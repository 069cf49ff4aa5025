"""Seeded random graphs with shared layers, several consumers and in-place operations."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.pytorch.compiler.comparison import (
    assert_matches,
    compile_model,
    randomize_normalizations,
)

CHANNELS, SIZE = 16, 6

# Each takes the model and two images, and returns an image of the same shape.
OPERATIONS = [
    lambda m, a, b: m.dense(a),
    lambda m, a, b: m.pointwise(a),
    lambda m, a, b: m.depthwise(a),
    lambda m, a, b: m.norm(m.dense(a)),
    lambda m, a, b: m.pointwise(F.relu6(m.norm(m.depthwise(F.relu6(m.pointwise(a)))))) + b,
    lambda m, a, b: m.norm(a),
    lambda m, a, b: m.linear(a.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * m.gain,
    lambda m, a, b: m.narrow(torch.cat([a, b], 1)),
    lambda m, a, b: a * m.pointwise(b.mean((2, 3), keepdim=True)).sigmoid(),
    lambda m, a, b: a + b,
    lambda m, a, b: a - b * m.gain,
    lambda m, a, b: m.gain - a,
    lambda m, a, b: a * a.sigmoid() + b.transpose(2, 3),
    lambda m, a, b: a + a.transpose(2, 3),
    lambda m, a, b: a.transpose(2, 3),
    lambda m, a, b: a.reshape(-1, 2, 8, SIZE, SIZE).transpose(1, 2).reshape(a.shape),
    lambda m, a, b: a.contiguous(memory_format=torch.channels_last),
    lambda m, a, b: F.avg_pool2d(a, 3, 1, 1),
    lambda m, a, b: a.softmax(1),
    lambda m, a, b: (a @ b).tanh(),
]
MUTATIONS = [
    lambda m, a, b: a.relu_(),
    lambda m, a, b: a.add_(b.clone()),
    lambda m, a, b: a.mul_(0.5),
    lambda m, a, b: (a[:, :3].copy_(b[:, 4:7] * 2), a)[1],
]


class GeneratedGraph(nn.Module):
    def __init__(self, seed, operations):
        super().__init__()
        self.dense = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
        self.pointwise = nn.Conv2d(CHANNELS, CHANNELS, 1, bias=False)
        self.depthwise = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1, groups=CHANNELS)
        self.narrow = nn.Conv2d(2 * CHANNELS, CHANNELS, 1)
        self.linear = nn.Linear(CHANNELS, CHANNELS)
        self.norm = nn.BatchNorm2d(CHANNELS)
        self.gain = nn.Parameter(torch.randn(CHANNELS, 1, 1))
        rng = random.Random(seed)
        self.steps = [
            (rng.choice(operations), rng.randint(max(count - 1, 0), count), rng.randint(0, count))
            for count in range(10)
        ]
        self.outputs = [*rng.sample(range(1, 10), 2), 10]

    def forward(self, x):
        values = [x]
        for operation, first, second in self.steps:
            values.append(operation(self, values[first], values[second]))
        return [values[index] for index in self.outputs]


def get_alias_groups(tensors):
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [addresses.index(address) for address in addresses]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 24))]
)
@torch.no_grad()
def test_inference_matches_eager(seed):
    model = randomize_normalizations(GeneratedGraph(seed, OPERATIONS + MUTATIONS)).eval()
    x = torch.randn(1 + seed % 3, CHANNELS, SIZE, SIZE)
    expected_x = x.clone()
    actual = [*compile_model(model, freezing=seed % 2 == 0)(x), x]
    expected = [*model(expected_x), expected_x]
    assert_matches(actual, expected)
    assert get_alias_groups(actual) == get_alias_groups(expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_gradients_match_eager(seed):
    model = randomize_normalizations(GeneratedGraph(seed, OPERATIONS)).double().eval()
    x = torch.randn(2, CHANNELS, SIZE, SIZE, dtype=torch.float64, requires_grad=True)
    results = []
    for function in compile_model(model), model:
        loss = sum(output.square().sum() for output in function(x))
        gradients = torch.autograd.grad(loss, [x, *model.parameters()], materialize_grads=True)
        results.append(torch.cat([gradient.flatten() for gradient in gradients]))
    assert_matches(*results)
