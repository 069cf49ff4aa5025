"""The structure, names and limits of expression graphs. No test here builds a kernel."""

import copy
import pickle

import numpy as np
import pytest

from algorithms import GemmBuilder, Reference
from algorithms.problems.contraction import format_operation, parse_operation
from concepts import (
    FP32,
    Add,
    Auxiliary,
    Bilinear,
    Clamp,
    GemmSignature,
    Node,
    PassThrough,
    Relu,
    RowMajor,
    Scale,
    Sigmoid,
    chain,
    get_operation,
    make_operation,
    maximum,
)
from reflect import from_string


def make_gated(scale=0.5):
    return make_operation(lambda x, bias, gate: (x + bias) * Sigmoid()(gate) + scale * x)


def get_name(function):
    return type(make_operation(function)).__name__


def test_the_class_depends_on_structure_and_not_on_numbers_or_construction_order():
    x, bias, gate = Node.from_accumulator(), Node.from_auxiliary(0), Node.from_auxiliary(1)
    scaled, sigmoid = x * np.float32(3), Sigmoid()(gate)
    from_nodes = make_operation((bias + x) * sigmoid + scaled)
    assert type(from_nodes) is type(make_gated())
    assert from_nodes == make_gated(3) != make_gated()
    assert type(from_nodes).__name__ == (
        "Graph(Add(x,d0),Sigmoid(d1),ArithMul(v0,v1),Scale(x),Add(v2,v3))"
    )
    assert get_name(lambda x: 2 * x + 2 * x) == get_name(lambda x: 2 * x + np.int64(3) * x)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x, PassThrough()),
        (lambda x: PassThrough()(Relu()(x)), Relu()),
        (lambda x, factor=2: factor * x, Scale(2)),
        (lambda x, d: maximum(0, d + 2 * x), chain(Scale(2), Add(), Clamp(0))),
        (lambda x, d, e: chain(Add(), Relu())(x, d) + e, chain(Add(), Relu(), Add())),
    ],
)
def test_a_linear_graph_is_a_chain(function, expected):
    assert make_operation(function) == expected


def test_common_subexpressions_are_one_stage():
    assert get_name(lambda x: Relu()(x) * Relu()(x)) == "Graph(Relu(x),ArithMul(v0,v0))"
    node = 2 * Node.from_accumulator()
    for _ in range(100):  # As a tree, this has 2**100 leaves.
        node = node + node
    operation = make_operation(node)
    assert (len(operation.stages), operation.parameters) == (101, (2,))


def test_chain_composes_graphs():
    inner = make_operation(lambda x, d: Relu()(d) * x)
    expected = make_operation(lambda x, d, e: Relu()(e) * (x + d))
    assert chain(Add(), inner) == expected


@pytest.mark.parametrize(
    "operation", [make_gated(3), make_operation(lambda x, d: d), make_operation(lambda x: 1 - x)]
)
def test_names_and_pickles_round_trip(operation):
    graph_class = type(operation)
    assert get_operation(graph_class.__name__) is graph_class
    assert parse_operation(format_operation(graph_class)) is graph_class
    assert pickle.loads(pickle.dumps(operation)) == copy.deepcopy(operation) == operation
    auxiliaries = (Auxiliary(RowMajor, FP32),) * operation.arity
    signature = GemmSignature(FP32, c_operation=graph_class, auxiliaries=auxiliaries)
    kernel = GemmBuilder[signature, Reference()].Instance
    for style in "underscore", "angle":
        assert from_string(kernel.instance_string(style)) is kernel
    assert pickle.loads(pickle.dumps(kernel)) is kernel


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, d, e: x + e, ValueError, "does not depend on auxiliary tensor 0"),
        (lambda x, d: x, ValueError, "does not depend on auxiliary tensor 0"),
        (lambda x: 1, TypeError, "must return a Node, got int"),
        (lambda *inputs: inputs[0], TypeError, "one positional parameter"),
        (lambda x: np.ones(3) * x, TypeError, "got ndarray; pass an array as an auxiliary"),
        (lambda x: x + "1", TypeError, "a Node or a real number, got str"),
        (lambda x: Bilinear()(x), TypeError, "Bilinear takes 2 inputs, got 1"),
        (lambda x: Relu()(1), TypeError, "Relu applies to a graph's Node, got int"),
        (lambda x: x or -x, TypeError, "no truth value"),
        (lambda x: x if x == 0 else -x, TypeError, "cannot be compared"),
        (lambda x: Node.from_auxiliary(64), ValueError, "from 0 to 63, got 64"),
        (lambda x: sum([x] * 5000, x), ValueError, "at most 256 stages"),
        (lambda x: chain(*[Clamp()] * 129)(x), ValueError, "at most 256 parameters, got 258"),
    ],
)
def test_an_invalid_graph_is_rejected(function, error, message):
    with pytest.raises(error, match=message):
        make_operation(function)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Graph(Relu(v0))", "stage 0 of the graph reads v0, which is undefined"),
        ("Graph(Add(x))", "Add takes 2 inputs, got 1"),
        ("Graph(Add(x,d1))", "does not depend on auxiliary tensor 0"),
        ("Graph(Relu(x),Add(v0,d0))", r"canonical form .* is Chain\(Relu,Add\)"),
        ("Graph(Swish(x))", "no elementwise operation is called 'swish'"),
        (f"Chain({'Relu,' * 300}Relu)", "at most 256 stages, got 301"),
        ("Graph(" * 5000, "at most 16,384 characters in its name, got 30,000"),
    ],
    ids=lambda text: text[:20],
)
def test_an_invalid_name_is_rejected(name, message):
    with pytest.raises(ValueError, match=message):
        get_operation(name)
