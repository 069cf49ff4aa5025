"""Expression graphs as epilogues and input operations, compared with NumPy."""

import random

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms.opencl import programs
from concepts import (
    Bilinear,
    ElementwiseOperation,
    Node,
    Relu,
    Sigmoid,
    make_operation,
    maximum,
    minimum,
)
from tests.kernel_cases import find_supporting_kernels
from tilewright.problems.store_keys import parse_problem_key
from tilewright.selection.requests import resolve_problem

from .support import assert_same, copy_to_device, make_integers, parametrize_api


@attrs.frozen
class ScalarSelect(ElementwiseOperation):
    """It does not vectorise, so it is called once for each lane."""

    expression = "x > threshold ? d0 : -x"
    arity = 1
    threshold: float = 0


# Each entry is a function of two nodes and a number, and the same function in NumPy.
NODE_KINDS = [
    (lambda p, q, n: p + q,) * 2,
    (lambda p, q, n: p - q,) * 2,
    (lambda p, q, n: p * q,) * 2,
    (lambda p, q, n: n * p + q,) * 2,
    (lambda p, q, n: (n - p) - (q + n),) * 2,
    (lambda p, q, n: minimum(p, -q), lambda p, q, n: np.minimum(p, -q)),
    (lambda p, q, n: maximum(n, p) + maximum(p, q), lambda p, q, n: p.clip(n) + np.maximum(p, q)),
    (lambda p, q, n: Bilinear(2, n)(Relu()(p), q), lambda p, q, n: 2 * p.clip(0) + n * q),
    (lambda p, q, n: ScalarSelect(n)(p, q), lambda p, q, n: np.where(p > n, q, -p)),
]


def make_random_graph(seed, inputs):
    """Return an operation that reads every input, and its exact value in Python's integers."""
    rng = random.Random(seed)
    nodes = [Node.from_accumulator(), *map(Node.from_auxiliary, range(len(inputs) - 1))]
    values = [np.asarray(x, np.int64).astype(object) for x in np.broadcast_arrays(*inputs)]
    unused = list(range(len(nodes)))
    while len(nodes) < 16 or len(unused) > 1:
        first = unused.pop(0)
        second = unused.pop(0) if len(nodes) >= 16 else rng.randrange(len(nodes))
        number = rng.randint(-3, 3)
        make_node, compute_value = rng.choice(NODE_KINDS)
        unused.append(len(nodes))
        nodes.append(make_node(nodes[first], nodes[second], number))
        values.append(compute_value(values[first], values[second], number))
    assert max(abs(value).max() for value in values) < 2**50  # so that FP64 is exact
    return make_operation(nodes[-1]), values[-1]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(4, 24))]
)
def test_a_random_graph_matches_numpy(seed):
    dtype, result_dtype = (np.int8, np.int32) if seed % 2 else (np.float64, np.float64)
    a, b = make_integers(7, 3, dtype=dtype), make_integers(3, 37, dtype=dtype)
    auxiliaries = (
        make_integers(37, dtype=dtype),
        make_integers(7, 37, dtype=dtype),
        make_integers(7, 1, dtype=dtype),
    )
    operation, expected = make_random_graph(seed, (a @ b, *auxiliaries))
    keywords = {"out_dtype": result_dtype, "split_k": 1 + seed % 4 // 2}
    result = tw.matmul(a, b, epilogue=(operation, *auxiliaries), **keywords)
    assert_same(result, expected.clip(-(2**31), 2**31 - 1) if seed % 2 else expected)


@parametrize_api
def test_new_constants_need_no_rebuild(matmul, monkeypatch):
    a, b, bias, gate = (
        make_integers(19, 37),
        make_integers(37, 41),
        make_integers(1, 41),
        make_integers(19, 41),
    )
    left, right, *auxiliaries = copy_to_device(a, b, bias, gate)
    x = (a @ b).astype(np.float64)
    for scale in 0.5, 2, -3:
        gated = make_operation(lambda x, d, e, n=scale: (x + d) * Sigmoid()(e) + n * x / 2)
        expected = (x + bias) / (1 + np.exp(-gate.astype(np.float64))) + scale * x / 2
        error = abs(matmul(left, right, epilogue=(gated, *auxiliaries)).numpy() - expected)
        assert (error <= 8 * np.finfo(np.float32).eps * (abs(x + bias) + abs(scale * x))).all()
        monkeypatch.setattr(programs, "kernel", None)


def test_minimum_and_maximum_propagate_nan():
    x = np.resize(np.array([np.nan, 1, -np.inf, 3], np.float32), (1, 37))
    d = np.resize(np.array([2, np.nan, np.inf], np.float32), (1, 37))
    one = np.ones((1, 1), np.float32)
    for function, reference in (minimum, np.minimum), (maximum, np.maximum):
        assert_same(tw.matmul(one, x, epilogue=(make_operation(function), d)), reference(x, d))
    nan_limit = make_operation(lambda x: maximum(x, np.nan))
    assert np.isnan(tw.matmul(one, x, epilogue=nan_limit)).all()


def test_integer_nodes_are_exact_beyond_32_bits_and_saturate_beyond_64():
    a, b = np.full((2, 64), 127, np.int8), np.resize(np.array([127, -128, 1], np.int8), (1, 18))
    b = b.repeat(64, axis=0)
    x = a.astype(object) @ b.astype(object)
    for function in lambda x: (x + 1) * (x - 1) - x * x, lambda x: x * x * x * x * x - 1:
        result = tw.matmul(a, b, epilogue=make_operation(function))
        assert_same(result, function(x).clip(-(2**31), 2**31 - 1))
    with pytest.raises(ValueError, match="ArithDiv needs floating-point values"):
        tw.matmul(a, b, epilogue=make_operation(lambda x: x / 2))


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_a_graph_applies_to_an_input(dtype):
    def compute_polynomial(x):
        return x * x - x + 1

    a, b = 40 * make_integers(9, 20, dtype=dtype), make_integers(20, 33, dtype=dtype)
    result = tw.matmul(a, b, input_ops=(make_operation(compute_polynomial), None))
    assert_same(result, compute_polynomial(a.astype(np.int64)) @ b)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("groups", "is_channels_last"), [(1, True), (16, True), (16, False)])
def test_every_family_computes_a_graph(groups, is_channels_last):
    def compute_gated(x, bias, gate):
        return (x + bias) * gate - 2 * x

    x, gate = make_integers(1, 16, 9, 16), make_integers(1, 16, 9, 16)[:, ::-1].copy()
    w, bias = make_integers(16, 16 // groups, 3, 3), make_integers(1, 16, 1, 1)
    if is_channels_last:
        x, w, gate = (np.moveaxis(np.moveaxis(t, 1, 3).copy(), 3, 1) for t in (x, w, gate))
    expected = compute_gated(tw.conv(x, w, padding=1, groups=groups), bias, gate)
    keywords = {"padding": 1, "groups": groups}
    keywords["epilogue"] = make_operation(compute_gated), bias, gate
    kernels = find_supporting_kernels(tw.conv.get_problem(x, w, **keywords))
    for kernel in {kernel.family: kernel for kernel in kernels}.values():
        assert_same(tw.conv(x, w, **keywords, kernel=kernel), expected)


def test_a_graph_is_tuned_and_found_by_its_text(tmp_path, monkeypatch):
    monkeypatch.setattr("tilewright.selection.store.get_cache_directory", lambda: tmp_path)
    a, b, bias = make_integers(20, 9), make_integers(9, 12), make_integers(12)
    operation = make_operation(lambda x, d: (x + d) / x)
    tuning = tw.tune(tw.matmul, a, b, epilogue=(operation, bias), seconds=1e-6)
    problem = resolve_problem("gemm 20x12x9 epilogue=graph(add(x,d0),arithdiv(v0,x)) dtype=fp32")
    assert problem.signature.e.operation is type(operation)
    assert parse_problem_key(problem.store_key).signature.e.operation is type(operation)
    assert tw.explain(problem).winner.identifier == tuning.entry.kernel
    assert tw.explain(problem).reason.startswith("tuned")
