"""Elementwise operations, built in and users' own, on the result and on the inputs."""

import math

import attrs
import numpy as np
import pytest

import concepts
import tilewright as tw
from algorithms.geometry import Geometry
from algorithms.opencl import programs
from concepts import Clamp, ElementwiseOperation, Relu, Scale, chain
from concepts.primitives import ArithTanhGelu
from reflect import InstanceTraits
from tilewright import oracle

from .support import assert_same, copy_to_device, get_default_kernel, make_integers, parametrize_api


def relu(x):
    return np.maximum(x, 0)


def normalize(x, bias, mean, variance, gamma, beta):
    return np.clip(gamma * (x + bias - mean) / np.sqrt(variance + 0.25) + beta, -2, 3)


FORMULAS = {
    concepts.PassThrough(): lambda x: x,
    Scale(-1.5): lambda x: -1.5 * x,
    concepts.Add(): lambda x, d: x + d,
    concepts.ScaleAdd(3): lambda x, d: 3 * x + d,
    concepts.Bilinear(2, -0.5): lambda x, d: 2 * x - 0.5 * d,
    Clamp(-1, 2): lambda x: np.clip(x, -1, 2),
    concepts.AddClamp(-1, 2): lambda x, d: np.clip(x + d, -1, 2),
    concepts.AddReluAdd(): lambda x, d, e: relu(x + d) + e,
    concepts.ScaleAddScaleAddRelu(2, -3): lambda x, d, e: relu(2 * x - 3 * d + e),
    concepts.BiasNormalizeInInferClamp(-2, 3, 0.25): normalize,
    Relu(): relu,
    concepts.LeakyRelu(0.25): lambda x: np.where(x < 0, x / 4, x),
    concepts.Sigmoid(): lambda x: 1 / (1 + np.exp(-x)),
    concepts.Tanh(): np.tanh,
    concepts.Gelu(): lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    ArithTanhGelu(): lambda x: x / 2 * (1 + np.tanh((x + 0.044715 * x**3) * (2 / np.pi) ** 0.5)),
    concepts.Silu(): lambda x: x / (1 + np.exp(-x)),
}
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0, 60, -60, 1e30, -1e30]
# 71 columns: full vectors and a scalar tail, with the special values in both.
VALUES = np.array([[*SPECIAL_VALUES, *np.arange(-27, 28) / 4, *SPECIAL_VALUES]])


def assert_matches_formula(result, formula, *arguments):
    """OpenCL allows `erf` 16 units in the last place, and the error bound is 2ε at magnitude 1."""
    with np.errstate(all="ignore"):
        expected = formula(*(argument.astype(np.float64) for argument in arguments))
    epsilon = np.finfo(result.dtype).eps
    np.testing.assert_allclose(result.numpy(), expected, rtol=16 * epsilon, atol=2 * epsilon)


def get_operation_name(operation):
    return type(operation).__name__


def test_every_operation_has_a_formula_here():
    exported = (getattr(concepts, name) for name in concepts.__all__)
    operations = {
        x for x in exported if isinstance(x, type) and issubclass(x, ElementwiseOperation)
    }
    assert operations - {ElementwiseOperation} | {ArithTanhGelu} == set(map(type, FORMULAS))


@parametrize_api
@pytest.mark.parametrize("operation", FORMULAS, ids=get_operation_name)
@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.exhaustive)])
def test_epilogue_matches_its_formula(matmul, operation, dtype):
    x = VALUES.astype(dtype)
    ds = [np.roll(abs(make_integers(*x.shape)), i).astype(dtype) for i in range(operation.arity)]
    for index, d in enumerate(ds):
        d[0, 10 + 3 * index : 13 + 3 * index] = SPECIAL_VALUES[:3]
    one, row, *auxiliaries = copy_to_device(np.ones((1, 1), dtype), x, *ds)
    result = matmul(one, row, epilogue=(operation, *auxiliaries))
    assert_matches_formula(result, FORMULAS[operation], x, *ds)


@pytest.mark.slow
@parametrize_api
@pytest.mark.parametrize(
    "operation", [op for op in FORMULAS if not op.arity], ids=get_operation_name
)
def test_a_unary_operation_also_applies_to_an_input(matmul, operation):
    x = VALUES.astype(np.float32)
    result = matmul(*copy_to_device(np.float32([[0.5]]), x), input_ops=(Scale(2), operation))
    assert_matches_formula(result, FORMULAS[operation], x)


@pytest.mark.parametrize("activation", ["leaky_relu", concepts.LeakyRelu, concepts.LeakyRelu()])
def test_an_activation_is_a_name_a_class_or_an_instance(activation):
    result = tw.matmul(np.float32([[1]]), np.float32([[-100, 3]]), activation=activation)
    assert_same(result, [[-1, 3]])


def test_operations_on_integers_are_exact():
    a, b = np.full((3, 1100), 127, np.int8), np.full((1100, 5), 127, np.int8)
    bias = np.int32([0, 1, 2, 3, -(2**30)])
    result = tw.matmul(a, b, alpha=3, bias=bias, activation=Clamp())
    assert_same(result, relu(3 * (a.astype(int) @ b) + bias))


def test_integer_accumulators_can_be_scaled_to_a_float_result():
    a, b = make_integers(3, 7, dtype=np.int8), make_integers(7, 5, dtype=np.int8)
    assert_same(tw.matmul(a, b, alpha=0.25, out_dtype=np.float32), (a.astype(int) @ b) / 4)


@attrs.frozen(eq=False)
class AddOffset(ElementwiseOperation):
    """All its instances compare equal, so a cache must compare their parameters."""

    expression = "x + offset"
    offset: float = 1


@attrs.frozen
class Blend(ElementwiseOperation):
    expression = "weight * x + (1 - weight) * d0"
    arity = 1
    weight: float = 0.5


@attrs.frozen
class ReservedNames(ElementwiseOperation):
    """Its parameters are named as a macro, a keyword, a type and a function that it calls."""

    expression = "N * x + kernel + half * fabs(fabs)"
    N: float
    kernel: float
    half: float
    fabs: float


@pytest.mark.parametrize(("groups", "c", "k"), [(1, 20, 24), (8, 1, 1)])
def test_padding_stays_zero_under_an_input_operation(groups, c, k):
    geometry = Geometry.of((5, 6), (3, 3), padding=1)
    shapes = (2, 5, 6, groups * c), (groups * k, 3, 3, c), (2, 5, 6, groups * k)
    x, w, dy = (make_integers(*shape).transpose(0, 3, 1, 2) for shape in shapes)
    keywords = {"padding": 1, "groups": groups, "input_ops": (AddOffset(1), AddOffset(2))}
    assert_same(tw.conv(x, w, **keywords), oracle.conv(x + 1, w + 2, geometry, groups))
    assert_same(
        tw.conv_backward_data(dy, w, x.shape, **keywords),
        oracle.conv_backward_data(dy + 1, w + 2, geometry, groups),
    )
    assert_same(
        tw.conv_backward_weight(x, dy, w.shape, **keywords),
        oracle.conv_backward_weight(x + 1, dy + 2, geometry, groups),
    )


@parametrize_api
def test_user_operation_accepts_new_parameters_without_a_rebuild(matmul, monkeypatch):
    a, b, d = make_integers(19, 37), make_integers(37, 41), make_integers(1, 41)
    *pair, auxiliary = copy_to_device(a, b, d)
    for weight in 0.5, 0.25, 3:
        result = matmul(*pair, epilogue=(chain(Blend(weight), AddOffset(weight)), auxiliary))
        assert_same(result, weight * a @ b + (1 - weight) * d + weight)
        monkeypatch.setattr(programs, "kernel", None)


def test_a_users_operation_shows_in_the_traits_and_the_name():
    a = make_integers(4, 4)
    kernel = get_default_kernel(tw.matmul.get_problem(a, a, epilogue=(Blend(), a)))
    assert InstanceTraits[kernel].cde_elementwise_operation is Blend
    assert "Blend" in kernel.instance_string()


def test_parameter_names_do_not_collide_with_opencl_identifiers():
    a, b = make_integers(19, 37), make_integers(37, 41)
    assert_same(tw.matmul(a, b, activation=ReservedNames(2, 3, 5, -7)), 2 * a @ b + 38)


def test_operations_that_compare_equal_keep_their_own_parameters():
    one = np.float32([[1]])
    assert [tw.matmul(one, one, activation=AddOffset(n))[0, 0] for n in (1, 2)] == [2, 3]
