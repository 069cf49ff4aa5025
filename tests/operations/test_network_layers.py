"""The built-in templates on channels-last layers: new sizes need no build, and edges are right."""

import numpy as np
import pytest

import tilewright as tw
from algorithms.opencl.target import AVX2, AVX512
from concepts import Add

from .checks import assert_matches_torch, choose_kernel, make_values


def make_zeros(*shape):
    return np.zeros(shape, np.float32)


LAYERS = {
    "layer_norm": lambda x: tw.layer_norm.get_problem(x, *[make_zeros(x.shape[-1])] * 2),
    "softmax": lambda x: tw.softmax.get_problem(make_zeros(len(x), 3, 50, x.shape[1] + 42)),
    "mean": lambda x: tw.reduce.get_problem(x, "mean", (1, 2)),
    "max_pool": lambda x: tw.max_pool.get_problem(x, 3, 2, 1, channels_last=True),
    "broadcast": lambda x: tw.elementwise.get_problem(Add(), x, x[:, :1, :1].copy()),
}


@pytest.mark.parametrize(("target", "channels"), [(AVX2, 72), (AVX512, 96)], ids=["avx2", "avx512"])
@pytest.mark.parametrize("make_problem", LAYERS.values(), ids=LAYERS)
def test_every_batch_and_image_size_shares_one_program(make_problem, target, channels):
    sources = set()
    for batch, size in (1, 7), (8, 7), (1, 112), (3, 22), (8, 56):
        problem = make_problem(make_zeros(batch, size, size, channels))
        sources |= choose_kernel(problem, target).schedule(problem, target).sources
    assert len(sources) == 1


@pytest.mark.parametrize("function", [tw.softmax, tw.layer_norm], ids=["softmax", "layer_norm"])
def test_rows_of_a_block_do_not_affect_each_other(function):
    for length in 48, 49, 197, 1000:
        x = make_values(371, length) * np.arange(1, 372, dtype=np.float32)[:, None] ** 0.25
        x[5, -1] = np.nan
        assert_matches_torch(function, x)


@pytest.mark.parametrize("operation", ["mean", "max"])
def test_global_pooling_of_each_image(operation):
    for shape in (1, 61, 67, 24), (3, 7, 7, 1100), (5, 33, 31, 40), (70, 2, 3, 16):
        assert_matches_torch(tw.reduce, make_values(*shape), operation, (1, 2))


def test_a_broadcast_operand_with_partial_vectors():
    for shape in (3, 29, 27, 72), (1, 5, 5, 17), (2, 1, 3, 20_001):
        x, addend = make_values(*shape), make_values(shape[0], 1, 1, shape[-1], seed=1)
        np.testing.assert_array_equal(tw.elementwise(Add(), x, addend), x + addend)
