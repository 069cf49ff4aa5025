"""`normalization_statistics` and `sum_products`."""

import numpy as np
import pytest

import tilewright as tw
from algorithms.opencl.target import AVX2, H100
from tests.kernels.nvidia_compiler import compile_for_hopper

from .checks import choose_kernel, find_supporting_kernels, verify_kernel


def make_problems(dtype):
    def empty(*shape):
        return np.empty(shape, dtype)

    statistics, products = tw.normalization_statistics.get_problem, tw.sum_products.get_problem
    image, vector, rows = empty(3, 9, 11, 40), np.empty(40, np.float32), empty(21, 1)
    return {
        "channels-last": statistics(image, vector, vector, axis=(0, 1, 2)),
        "channels-first": statistics(empty(5, 3, 7, 7), axis=(0, 2, 3)),
        "rows": statistics(empty(21, 72), axis=-1),
        "long rows": statistics(empty(2, 4096 * 16 + 3), axis=1),
        "long columns": statistics(empty(20_001, 24), axis=0),
        "channel products": products(image, image, vector, vector, axis=(0, 1, 2)),
        "image products": products(image, image, axis=(1, 2)),
        "row products": products(empty(21, 72), empty(21, 72), rows, rows, empty(72), axis=1),
        "long products": products(empty(20_001, 24), empty(20_001, 1), axis=0),
    }


PROBLEMS, HALF_PROBLEMS = make_problems(np.float32), make_problems(np.float16)
each_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


@each_problem
def test_the_kernel_for_a_cpu_matches_the_reference(problem):
    verify_kernel(choose_kernel(problem, AVX2), problem)


@pytest.mark.slow
@pytest.mark.parametrize("problem", HALF_PROBLEMS.values(), ids=HALF_PROBLEMS)
def test_the_kernel_for_a_gpu_matches_the_reference(problem):
    verify_kernel(choose_kernel(problem, H100), problem)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["channels-last", "rows", "row products"])
def test_a_sample_of_the_instances_matches_the_reference(name):
    for kernel in [*find_supporting_kernels(PROBLEMS[name])][::9]:
        verify_kernel(kernel, PROBLEMS[name])


@pytest.mark.toolchain
@pytest.mark.parametrize("name", ["channels-last", "row products"])
def test_the_h100_kernel_compiles_with_everything_in_registers(name, tmp_path):
    problem = HALF_PROBLEMS[name]
    for launch in choose_kernel(problem, H100).schedule(problem, H100).launches:
        assert " 0 bytes stack frame" in compile_for_hopper(launch.source, tmp_path)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_mean_or_a_leading_outlier_does_not_cancel_the_variance(order):
    x = np.random.default_rng(0).standard_normal((100_003, 24)).astype(np.float32, order=order)
    x[:, :8] += 1e4
    x[0, 8:16] = 1e4
    mean, inverse_std, *_ = tw.normalization_statistics(x, axis=0, epsilon=0)
    exact = x.astype(np.float64)
    np.testing.assert_allclose(inverse_std, 1 / exact.std(0), rtol=1e-4)
    assert (abs(mean - exact.mean(0)) <= 2**-22 * abs(x).max(0)).all()


def test_a_constant_has_an_exact_mean_and_no_variance():
    x = np.full((9_999, 24), 1000.1, np.float32)
    mean, _, _, variance = tw.normalization_statistics(x, axis=0)
    assert (mean == x[0]).all()
    assert not variance.any()


X = np.ones((4, 8), np.float32)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (tw.normalization_statistics, (X[:0],), r"the axes \(0,\) of x \(0, 8\) are empty"),
        (tw.normalization_statistics, (X, X[0]), r"running_variance must have shape \(8,\)"),
        (tw.normalization_statistics, (X, X, X[0]), r"running_mean must have shape \(8,\)"),
        (tw.sum_products, (X, X, X[:, 0]), r"center: shape \(4,\) does not broadcast to \(4, 8\)"),
    ],
)
def test_invalid_shapes_are_rejected_by_name(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments, axis=0)


def test_a_sum_without_terms_is_zero():
    assert np.array_equal(tw.sum_products(X[:0], X[:0], axis=0), np.zeros((2, 8)))
