"""Matrix products: shapes, layouts, scaling, split-K and `out`."""

import itertools

import numpy as np
import pytest

import tilewright as tw
from concepts import Bilinear

from .support import (
    assert_same,
    build_reference_kernel,
    copy_to_device,
    get_default_kernel,
    make_integers,
    parametrize_api,
    parametrize_location,
)

A, B, C = make_integers(19, 37), make_integers(37, 41), make_integers(19, 41)


@parametrize_api
@pytest.mark.parametrize("orders", ["".join(o) for o in itertools.product("CF", repeat=3)])
def test_every_matrix_may_be_row_or_column_major(matmul, orders):
    a, b, out = copy_to_device(*map(np.asarray, (A, B, C * np.nan), [None] * 3, orders))
    assert_same(matmul(a, b, out=out), A @ B)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((3, 7), (7,)),
        ((7,), (2, 7, 5)),
        ((2, 3, 7), (7,)),
        ((2, 3, 7), (7, 5)),
        ((3, 7), (2, 7, 5)),
        ((4, 1, 3, 7), (2, 7, 5)),
        ((1, 1), (1, 1)),
    ],
)
@parametrize_location
def test_vectors_and_batches_follow_numpy(to_location, a_shape, b_shape):
    a, b = make_integers(*a_shape), make_integers(*b_shape)
    assert_same(tw.matmul(to_location(a), to_location(b)), a @ b)


@parametrize_api
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((0, 7), (7, 5)), ((3, 7), (7, 0)), ((0, 3, 7), (7, 5)), ((3, 0), (0, 5)), ((0, 0), (0, 0))],
)
def test_empty_operands_match_numpy(matmul, a_shape, b_shape):
    a, b = make_integers(*a_shape), make_integers(*b_shape)
    assert_same(matmul(*copy_to_device(a, b), out=tw.to_device(a @ b * np.nan)), a @ b)
    assert_same(tw.matmul(a, b), a @ b)


def test_bias_is_applied_when_k_is_zero():
    bias = make_integers(5)
    assert_same(
        tw.matmul(make_integers(3, 0), make_integers(0, 5), bias=bias), np.tile(bias, (3, 1))
    )


@parametrize_location
@pytest.mark.parametrize("split_k", [None, 2])
def test_alpha_beta_bias_and_activation_combine(to_location, split_k):
    out, bias = to_location(C), make_integers(41)
    keywords = {"bias": to_location(bias), "activation": "relu", "split_k": split_k}
    assert tw.matmul(to_location(A), to_location(B), alpha=2, beta=-3, out=out, **keywords) is out
    assert_same(out, np.maximum(2 * A @ B - 3 * C + bias, 0))


@parametrize_location
def test_a_beta_of_zero_ignores_the_old_result(to_location):
    assert_same(
        tw.matmul(to_location(A), to_location(B), alpha=2, beta=0, out=to_location(C * np.nan)),
        2 * A @ B,
    )


@parametrize_api
def test_a_bilinear_with_a_beta_of_zero_ignores_its_auxiliary_array(matmul):
    a, b, out = copy_to_device(A, B, C * np.nan)
    assert_same(matmul(a, b, epilogue=(Bilinear(2, 0), out), out=out), 2 * A @ B)


@parametrize_api
@pytest.mark.parametrize("split_k", [1, 2, 3, 37, 38, 10**6])
def test_split_k_accepts_any_count(matmul, split_k):
    a, b, out = copy_to_device(A, B, C * np.nan)
    assert_same(matmul(a, b, split_k=split_k, out=out), A @ B)


@parametrize_api
def test_split_k_partial_results_are_not_rounded_to_the_result_type(matmul):
    """The partial results are 4097 and -4096, and fp16 would round 4097 to 4096."""
    a, b = np.ones((3, 1024), np.float16), np.full((1024, 5), 8, np.float16)
    b[0], b[512:] = 9, -8
    assert_same(matmul(*copy_to_device(a, b), split_k=2), np.ones((3, 5)))


def test_large_k_uses_split_k_by_default():
    tall = np.zeros((2**18, 4), np.float32)
    problem = tw.matmul.get_problem(tall.T, tall)
    if problem.device.target.compute_units == 1:
        pytest.skip("split-K has no benefit on one compute unit")
    assert get_default_kernel(problem).plan(problem).schedule.workspaces


@parametrize_api
@pytest.mark.parametrize("split_k", [1, 7])
def test_results_are_bitwise_reproducible(matmul, split_k):
    random = np.random.default_rng(0)
    a, b = copy_to_device(
        *(random.standard_normal(s, np.float32) for s in [(70, 3000), (3000, 90)])
    )
    assert len({matmul(a, b, split_k=split_k).numpy().tobytes() for _ in range(10)}) == 1


def test_nan_and_infinity_reach_only_their_own_rows_and_columns():
    a, b = A.copy(), B.copy()
    a[18, 36], a[3, 0], b[36, 40] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_same(tw.matmul(a, b), (a[:, :, None] * b).sum(1))


@parametrize_api
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_odd_offsets_and_pitches_work_after_an_aligned_call(matmul, dtype):
    for pitch, offset in (48, 0), (48, 1), (48, 8), (49, 0), (49, 3), (48, 0):
        host_arrays = [make_integers(32 + i, pitch, dtype=dtype) for i in range(3)]
        view_index = slice(32), slice(offset, offset + 32)
        a, b, out = copy_to_device(*host_arrays)
        matmul(a[view_index], b[view_index], out=out[view_index])
        host_arrays[2][view_index] = (
            host_arrays[0][view_index].astype(float) @ host_arrays[1][view_index]
        )
        assert_same(out, host_arrays[2])


@parametrize_location
@pytest.mark.parametrize("view_index", [np.s_[1:39:2, 2:84:2], np.s_[20:1:-1, 45:4:-1]])
def test_strided_out_has_no_out_of_bounds_writes(to_location, view_index):
    expected = make_integers(40, 90)
    backing = to_location(expected)
    tw.matmul(to_location(A), to_location(B), out=backing[view_index])
    expected[view_index] = A @ B
    assert_same(backing, expected)


OVERLAPS = {
    "a": lambda x: (x[:40], x[40:80], x[:40]),
    "b": lambda x: (x[:40], x[40:80], x[40:80]),
    "transposed": lambda x: (x[:40], x[:40], x[:40].T),
    "shifted": lambda x: (x[:40], x[40:80], x[21:61]),
}


@pytest.mark.parametrize("views", OVERLAPS.values(), ids=OVERLAPS)
@parametrize_api
def test_an_out_that_overlaps_an_input_gives_numpys_result(matmul, views):
    expected = make_integers(80, 40)
    host, device = expected.copy(), tw.to_device(expected)
    for function, array in (np.matmul, expected), (tw.matmul, host), (matmul, device):
        a, b, out = views(array)
        function(a, b, out=out)
        assert_same(array, expected)


@parametrize_location
def test_out_may_alias_the_inputs_and_the_bias_with_beta(to_location):
    x = make_integers(40, 40)
    out = to_location(x)
    tw.matmul(out, out, beta=2, bias=out[0], out=out)
    assert_same(out, x @ x + 2 * x + x[0])


def test_forced_kernel_determines_the_result_type():
    kernel = build_reference_kernel(tw.matmul, A, B, out_dtype=np.float16)
    result = tw.matmul(A, B, kernel=kernel)
    assert result.dtype == np.float16
    assert_same(result, A @ B)
