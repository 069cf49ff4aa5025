"""Arguments for which a lowering or a fusion does not apply."""

import pytest
import torch
from torch import nn

from tests.pytorch.compiler.comparison import assert_matches, compile_model

pytestmark = pytest.mark.slow


def test_roll_accepts_one_axis_under_two_indices():
    def roll_twice(x):
        return x.roll((1, 2), (1, -1))

    x = torch.randn(6, 6)
    assert_matches(compile_model(roll_twice)(x), roll_twice(x))


def test_as_strided_sees_the_storage_offset_of_a_scatter():
    def scatter_rows(x):
        return x[1:].slice_scatter(x[:2] @ x, 0, 1, 3).as_strided((2, 2), (6, 1), 8) + 1

    x = torch.randn(6, 6)
    assert_matches(compile_model(scatter_rows)(x), scatter_rows(x))


@torch.no_grad()
def test_an_infinite_scale_is_not_folded_into_frozen_weights():
    layer, x = nn.Linear(6, 3), torch.randn(4, 6)
    scale = nn.Parameter(torch.tensor([2, torch.inf, -torch.inf]))

    def model(x):
        return layer(x) * scale

    assert_matches(compile_model(model, freezing=True)(x), model(x))
