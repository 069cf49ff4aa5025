"""Running a built-in template's function, by default or on each instance, against PyTorch."""

import numpy as np
import torch
import torch.nn.functional as F

import tilewright as tw
from algorithms import instances
from concepts import Add
from tilewright.verification.scratch import Fill, ScratchOperands


def make_values(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def _get_normalized_shape(x, *parameters):
    return next((each.shape for each in parameters if each is not None), x.shape[-1:])


def _reduce(x, operation, axis=None, keepdims=False):
    function = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[operation]
    return function(x, tuple(range(x.ndim)) if axis is None else axis, keepdims)


def _make_pool(name):
    def pool(x, size, stride=None, padding=0, channels_last=False, **keywords):
        x = x.movedim(-1, 1) if channels_last else x
        y = getattr(F, f"{name}{x.ndim - 2}d")(x, size, stride, padding, **keywords)
        return y.movedim(1, -1) if channels_last else y

    return pool


TORCH_FUNCTIONS = {
    tw.layer_norm: lambda x, weight=None, bias=None, epsilon=1e-5: F.layer_norm(
        x, _get_normalized_shape(x, weight, bias), weight, bias, epsilon
    ),
    tw.rms_norm: lambda x, weight=None, epsilon=1e-5: F.rms_norm(
        x, _get_normalized_shape(x, weight), weight, epsilon
    ),
    tw.softmax: lambda x, axis=-1: torch.softmax(x, axis),
    tw.reduce: _reduce,
    tw.max_pool: _make_pool("max_pool"),
    tw.avg_pool: _make_pool("avg_pool"),
}


def compute_expected(function, *arguments, **keywords):
    """PyTorch's result in float64."""
    arguments = [
        torch.from_numpy(np.array(x, np.float64, order="C")) if isinstance(x, np.ndarray) else x
        for x in arguments
    ]
    return TORCH_FUNCTIONS[function](*arguments, **keywords).numpy()


def assert_matches_torch(function, *arguments, **keywords):
    """Within 16 units of float32's or float64's roundoff, relative to the largest value."""
    result = function(*arguments, **keywords)
    expected = compute_expected(function, *arguments, **keywords)
    assert (result.dtype, result.shape) == (arguments[0].dtype, expected.shape)
    largest = abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(result, expected, 0, 16 * np.finfo(result.dtype).eps * largest)
    return result


def find_supporting_kernels(problem, target=None):
    return [kernel for kernel in instances(problem.signature) if kernel.supports(problem, target)]


def choose_kernel(problem, target):
    kernels = find_supporting_kernels(problem, target)
    return min(kernels, key=lambda kernel: kernel.estimate(problem, target))


def verify_kernel(kernel, problem):
    """As the tuner does: against the float64 reference, between guard regions."""
    verdict = ScratchOperands(problem, Fill.REALS).verify_plan(kernel.plan(problem))
    assert verdict, f"{kernel.instance_string('short')}: {verdict.objections}"


def make_problems(dtype=np.float32):
    """Small problems, of which some suit each instance and reach each branch of its kernel."""

    def make_array(*shape):
        return np.zeros(shape, dtype)

    rows, odd_rows = make_array(5, 80), make_array(19, 37)
    weight, images = make_array(80), make_array(2, 3, 5, 35)
    pixels = make_array(2, 4, 5, 16)
    return {
        "softmax_rows": tw.softmax.get_problem(rows),
        "softmax_odd_rows": tw.softmax.get_problem(odd_rows),
        "softmax_columns": tw.softmax.get_problem(rows, 0),
        "layer_norm": tw.layer_norm.get_problem(rows, weight, weight),
        "long_rms_norm": tw.rms_norm.get_problem(make_array(2, 1200)),
        "sum_columns": tw.reduce.get_problem(odd_rows, "sum", 0),
        "max_stages": tw.reduce.get_problem(make_array(3, 6, 40), "max", (0, 2)),
        "max_pool_planes": tw.max_pool.get_problem(images, 3, 2, 1),
        "avg_pool_pixels": tw.avg_pool.get_problem(pixels, 3, 1, 1, True, count_include_pad=False),
        "elementwise": tw.elementwise.get_problem(Add(), images, make_array(3, 1, 1)),
    }
