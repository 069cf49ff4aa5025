"""Long reductions, integer overflow and wide epilogues, on each family that the device runs."""

import functools
import math

import attrs
import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from algorithms import ContractionFamily, Problem, Reference, build, instances
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import GENERIC_GPU, H100
from algorithms.runtime.numpy_types import get_data_type
from algorithms.scheduling import scheduler, split_k
from concepts import (
    FP16,
    FP32,
    FP64,
    I8,
    Add,
    Bilinear,
    Clamp,
    ElementwiseOperation,
    GemmSignature,
    Scale,
    chain,
)
from examples.custom_family import Strip, StripBuilder
from reflect import families
from tests.kernels.nvidia_compiler import compile_for_hopper
from tilewright.accuracy import check_accuracy
from tilewright.verification.expectation import ExpectedOutputs

exhaustive = pytest.mark.exhaustive
INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


def select_kernels(problem, target):
    """The supporting kernel of each family with the lowest estimate."""
    kernels = [build(problem.signature, Reference()).Instance, *instances(problem.signature)]
    for family in families(ContractionFamily):
        kernels += family.candidates(problem, target)
    supporting = [kernel for kernel in dict.fromkeys(kernels) if kernel.supports(problem, target)]
    supporting.sort(key=lambda kernel: -kernel.estimate(problem, target))
    return list({kernel.family: kernel for kernel in supporting}.values())


def run_families(function, *arguments, native_only=False, **keywords):
    """Yield each family's name and result. `native_only` skips the slow portable engine."""
    problem = function.get_problem(*arguments, **keywords)
    for kernel in select_kernels(problem, resolve().target):
        is_portable = type(kernel.engine()).__name__ == "PortableEngine"
        if is_portable and (native_only or kernel.family.name != "Portable"):
            continue
        yield kernel.family.name, function(*arguments, **keywords, kernel=kernel)


def assert_within_bound(name, result, expected, term_count, accumulation=FP32):
    expected = np.broadcast_to(np.float64(expected), result.shape)
    verdict = check_accuracy(
        result.astype(np.float64),
        expected,
        expected,
        depth=term_count,
        data_type=get_data_type(result.dtype),
        accumulation=accumulation,
    )
    assert verdict, (name, verdict.objections)


def make_constants(count, dtype=np.float32):
    """0.1 and random values from all over one binade, since each rounds in its own way."""
    return np.append(0.1, np.random.default_rng(0).uniform(0.5, 1, count - 1)).astype(dtype)


def make_image(values, shape, channels_last):
    """An (N, C, H, W) image with one of `values` in all of each channel."""
    batch, height, width = shape
    image = np.tile(values, (batch, height, width, 1)).transpose(0, 3, 1, 2)
    return image if channels_last else np.ascontiguousarray(image)


@pytest.mark.parametrize(
    ("term_count", "split_count", "dtype"),
    [
        (300, None, np.float32),
        (1000, 1, np.float32),
        (50_000, 1, np.float32),
        (50_000, 10**9, np.float32),
        (4096, 1, np.float16),
        pytest.param(4096, 1, np.float64, marks=exhaustive),
        pytest.param(300_000, 1, np.float16, marks=exhaustive),
    ],
)
def test_reductions_of_equal_terms_meet_the_error_bound(term_count, split_count, dtype):
    rows, columns = make_constants(16, dtype), make_constants(16, dtype)[::-1].copy()
    columns[0] = 1
    a, b = np.tile(rows[:, None], term_count), np.tile(columns, (term_count, 1))
    expected = np.outer(rows.astype(np.longdouble), columns) * term_count
    accumulation = FP64 if dtype is np.float64 else FP32
    for name, result in run_families(tw.matmul, a, b, split_k=split_count, out_dtype=accumulation):
        assert_within_bound(name, result, expected, term_count, accumulation)


def test_fp16_results_meet_the_error_bound_with_their_longer_chains():
    values, term_count = make_constants(16, np.float16) / 4, 200_000
    a, b = np.tile(values[:, None], term_count), np.tile(values, (term_count, 1))
    expected = np.outer(values.astype(float), values) * term_count
    for name, result in run_families(tw.matmul, a, b, split_k=1):
        assert_within_bound(name, result, expected, term_count)


@exhaustive
@pytest.mark.parametrize("split_count", [None, 1, 10**9])
def test_a_hundred_million_terms_meet_the_error_bound_and_integers_are_exact(split_count):
    values, term_count = np.float32([0.1, 1]), 10**8
    a = np.broadcast_to(values[:, None], (2, term_count))
    b = np.broadcast_to(np.float32(1), (term_count, 1))
    for name, result in run_families(tw.matmul, a, b, split_k=split_count, native_only=True):
        assert_within_bound(name, result, values.astype(float)[:, None] * term_count, term_count)
        assert result[1, 0] == term_count, name


def test_a_compensated_reduction_keeps_infinities():
    a = np.ones((2, 400), np.float32)
    a[0, 7] = np.inf
    kernel = build(GemmSignature(FP32), Reference()).Instance
    result = tw.matmul(a, np.ones((400, 2), np.float32), split_k=400, kernel=kernel)
    np.testing.assert_array_equal(result, [[np.inf] * 2, [400] * 2])


@pytest.mark.parametrize(
    ("shape", "groups", "channels_last", "dtype"),
    [
        ((4, 70, 70), 16, True, np.float32),
        ((8, 100, 100), 16, False, np.float32),
        pytest.param((8, 100, 100), 1, True, np.float16, marks=exhaustive),
        pytest.param((64, 130, 130), 16, True, np.float16, marks=exhaustive),
        pytest.param((64, 130, 130), 16, False, np.float32, marks=exhaustive),
    ],
)
def test_weight_gradients_meet_the_error_bound(shape, groups, channels_last, dtype):
    values, term_count = make_constants(16, dtype), math.prod(shape)
    dy = make_image(values, shape, channels_last)
    x = make_image(np.full(16, 0.7, dtype), (shape[0], shape[1] + 2, shape[2] + 2), channels_last)
    expected = values.astype(float).reshape(-1, 1, 1, 1) * float(x.flat[0]) * term_count
    keywords = {"groups": groups, "split_k": 1, "out_dtype": FP32, "native_only": True}
    weight_shape = 16, 16 // groups, 3, 3
    for name, result in run_families(tw.conv_backward_weight, x, dy, weight_shape, **keywords):
        assert_within_bound(name, result, expected, term_count)


@exhaustive
def test_a_weight_gradient_of_uniform_values_meets_the_error_bound():
    x = np.random.default_rng(0).random((32, 1, 1024, 1024), np.float32)
    arguments = x, np.ones_like(x), (1, 1, 1, 1)
    for name, result in run_families(tw.conv_backward_weight, *arguments, native_only=True):
        assert_within_bound(name, result, x.sum(dtype=float), x.size)


@pytest.mark.parametrize(
    ("function", "filter_size", "channels_last"),
    [
        (tw.conv, (31, 31), True),
        pytest.param(tw.conv, (31, 31), False, marks=exhaustive),
        pytest.param(tw.conv, (2, 160), True, marks=exhaustive),
        pytest.param(tw.conv, (1000, 1), True, marks=exhaustive),
        pytest.param(tw.conv_transpose, (31, 31), True, marks=exhaustive),
    ],
)
def test_large_filters_meet_the_error_bound(function, filter_size, channels_last):
    values, term_count = make_constants(16), math.prod(filter_size)
    x = make_image(values, (1, filter_size[0] + 3, filter_size[1] + 2), channels_last)
    w = np.ones((16, 1, *filter_size), np.float32)
    padding = [size - 1 for size in filter_size] if function is tw.conv_transpose else 0
    results = dict(run_families(function, x, w, groups=16, padding=padding, native_only=True))
    assert "Direct" in results
    for name, result in results.items():
        expected = values.astype(float).reshape(-1, 1, 1) * term_count
        assert_within_bound(name, result, expected, term_count)


def test_planning_splits_the_reduction_of_a_user_engine():
    values, term_count = make_constants(8), 20_000
    x, w = np.ones((1, term_count, 1, 1), np.float32), np.tile(values[:, None], term_count)
    w = w.reshape(8, term_count, 1, 1)
    kernel = StripBuilder[tw.conv.get_problem(x, w).signature, Strip(64, 4)].Instance
    expected = values.astype(float).reshape(-1, 1, 1) * term_count
    assert_within_bound("Strip", tw.conv(x, w, kernel=kernel), expected, term_count)


def test_workspaces_are_bounded():
    problem = Problem(2048, 2048, 10**5, GemmSignature(FP32), k_batch=10**5)
    for kernel in select_kernels(problem, GENERIC_GPU):
        workspaces = scheduler.make_schedule(kernel.engine(), problem, GENERIC_GPU).workspaces
        assert sum(workspaces) <= split_k.MAX_WORKSPACE_BYTES


def test_tensor_cores_use_split_k_only_where_accuracy_requires_it():
    def count_launches(result_type):
        signature = GemmSignature(FP16, c_data_type=result_type)
        problem = Problem(1024, 1024, 4096, signature, auto_split=False)
        kernels = [k for k in select_kernels(problem, H100) if k.family.name in ("Mma", "Wgmma")]
        return [len(scheduler.make_schedule(k.engine(), problem, H100).launches) for k in kernels]

    assert (count_launches(FP16), count_launches(FP32)) == ([1, 1], [2, 2])


def round_exactly(values, dtype):
    """Python integers, saturated or rounded once to nearest even."""
    if np.issubdtype(dtype, np.integer):
        return np.clip(values, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)).astype(dtype)
    precision = ml_dtypes.finfo(dtype).nmant + 1

    def round_one(value):
        unit = 2 ** max(abs(value).bit_length() - precision, 0)
        quotient, remainder = divmod(value, unit)
        return float((quotient + (2 * remainder + quotient % 2 > unit)) * unit)

    return np.vectorize(round_one)(values).astype(dtype)


def make_full_range_integers(shape, dtype, seed):
    """Random values, except for a first row of minima and a second of maxima."""
    limits = np.iinfo(dtype)
    values = np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype)
    values[0], values[1] = limits.min, limits.max
    return values


@pytest.mark.parametrize(
    ("a_type", "b_type", "term_count", "out_dtype"),
    [
        (np.uint8, np.uint8, 40_000, np.float32),
        (np.int8, np.int8, 2**17, np.int32),
        (np.int32, np.int32, 37, np.float64),
        (np.int32, np.int8, 37, np.int32),
        pytest.param(np.int32, np.int32, 70_000, np.float32, marks=exhaustive),
        pytest.param(np.int32, np.int32, 37, ml_dtypes.bfloat16, marks=exhaustive),
        pytest.param(np.uint8, np.int32, 40_000, np.float64, marks=exhaustive),
        pytest.param(np.int32, np.int32, 37, np.int8, marks=exhaustive),
    ],
)
def test_integer_accumulation_is_exact(a_type, b_type, term_count, out_dtype):
    a, b = (
        make_full_range_integers((4, term_count), a_type, 0),
        make_full_range_integers((5, term_count), b_type, 1).T,
    )
    expected = round_exactly(a.astype(object) @ b.astype(object), out_dtype)
    for name, result in run_families(tw.matmul, a, b, out_dtype=out_dtype, split_k=1):
        np.testing.assert_array_equal(result, expected, err_msg=name)


@pytest.mark.parametrize("channels_last", [True, pytest.param(False, marks=exhaustive)])
@pytest.mark.parametrize("dtype", [np.uint8, pytest.param(np.int32, marks=exhaustive)])
def test_integer_weight_gradients_are_exact(dtype, channels_last):
    value, shape = np.iinfo(dtype).max, (5, 131, 127)
    x = make_image(np.full(8, value, dtype), shape, channels_last)
    keywords = {"groups": 8, "split_k": 1, "out_dtype": FP64, "native_only": True}
    for name, result in run_families(tw.conv_backward_weight, x, x, (8, 1, 1, 1), **keywords):
        assert (result == float(value**2 * math.prod(shape))).all(), name


@pytest.mark.parametrize("weight_type", [np.int8, pytest.param(np.int32, marks=exhaustive)])
def test_depthwise_convolutions_of_int32_are_exact(weight_type):
    x, w = (
        make_full_range_integers((2, 8, 5, 9), np.int32, 0),
        make_full_range_integers((8, 1, 3, 3), weight_type, 1),
    )
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(object), (3, 3), (2, 3))
    expected = round_exactly((windows * w[:, :, None].astype(object)).sum((-2, -1)), np.float64)
    for name, result in run_families(tw.conv, x, w, groups=8, out_dtype=FP64, native_only=True):
        np.testing.assert_array_equal(result, expected, err_msg=name)


def test_int32_products_with_an_int32_result_wrap_as_in_numpy():
    a, b = (
        make_full_range_integers((4, 37), np.int32, 0),
        make_full_range_integers((37, 5), np.int32, 1),
    )
    np.testing.assert_array_equal(tw.matmul(a, b), a @ b)


@attrs.frozen
class SquareOffset(ElementwiseOperation):
    expression = "(x - offset) * (x - offset) >> 1"
    offset: float = 0


INT8_OPERANDS = (
    make_full_range_integers((16, 64), np.int8, 0),
    make_full_range_integers((32, 64), np.int8, 1).T,
)
ACCUMULATORS = INT8_OPERANDS[0].astype(object) @ INT8_OPERANDS[1].astype(object)
ADDEND = make_full_range_integers((16, 32), np.int32, 2)
INTEGER_FUSIONS = {
    "alpha": ({"alpha": 40_000}, 40_000 * ACCUMULATORS),
    "bias": ({"bias": ADDEND, "activation": "relu"}, np.maximum(ACCUMULATORS + ADDEND, 0)),
    "cancellation": ({"epilogue": (Bilinear(4096, -1), ADDEND)}, 4096 * ACCUMULATORS - ADDEND),
    "three scales": ({"epilogue": chain(*[Scale(INT32_MIN)] * 3)}, INT32_MIN**3 * ACCUMULATORS),
    "infinite limit": (
        {"epilogue": (chain(Scale(40_000), Clamp(), Add()), ADDEND)},
        np.maximum(40_000 * ACCUMULATORS, 0) + ADDEND,
    ),
    "own operation": ({"epilogue": SquareOffset(3)}, (ACCUMULATORS - 3) ** 2 >> 1),
    "input scales": (
        {"input_ops": (Scale(INT32_MAX), Scale(-70_001)), "out_dtype": np.float64},
        INT32_MAX * -70_001 * ACCUMULATORS,
    ),
    "own input operation": (
        {"input_ops": (None, SquareOffset(10**6)), "out_dtype": np.float32},
        INT8_OPERANDS[0].astype(object) @ ((INT8_OPERANDS[1].astype(object) - 10**6) ** 2 >> 1),
    ),
    "float result": (
        {"alpha": 4097, "bias": ADDEND, "out_dtype": np.float32},
        4097 * ACCUMULATORS + ADDEND,
    ),
}


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[exhaustive] * ("input" in c)) for c in INTEGER_FUSIONS]
)
def test_operations_on_integers_are_exact(case):
    keywords, exact = INTEGER_FUSIONS[case]
    expected = round_exactly(exact, keywords.get("out_dtype", np.int32))
    for name, result in run_families(tw.matmul, *INT8_OPERANDS, native_only=True, **keywords):
        np.testing.assert_array_equal(result, expected, err_msg=name)


def test_int32_accumulator_is_rounded_once_to_bf16():
    """2**24 + 2**16 + 1 is a tie in bf16 only after a first rounding to fp32."""
    a = np.array([[-128] * 1028 + [1]], np.int8)
    b = np.repeat(a.T, 16, 1)
    for name, result in run_families(tw.matmul, a, b, out_dtype="bfloat16", native_only=True):
        assert (result.astype(float) == 2**24 + 2**17).all(), name


@pytest.mark.parametrize("split_count", [1, 2])
def test_a_float64_out_and_its_parameters_are_not_rounded_to_fp32(split_count):
    a = np.ones((16, 256), np.float16)
    old = np.resize([1e9 + 1, 0.1, 1e300, 1e-300], (16, 16))
    keywords = {"alpha": 0.1, "beta": 1, "split_k": split_count}
    problem = tw.matmul.get_problem(a, a.T, out=old.copy(), **keywords)
    for kernel in select_kernels(problem, resolve().target):
        result = tw.matmul(a, a.T, out=old.copy(), kernel=kernel, **keywords)
        np.testing.assert_array_equal(result, 0.1 * 256 + old, err_msg=kernel.family.name)


@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.int32, marks=exhaustive)])
def test_a_wide_bias_and_residual_are_not_rounded_to_fp32(dtype):
    x, w = np.ones((1, 8, 4, 9), np.float32), np.ones((8, 1, 3, 3), np.float32)
    bias, residual = np.full(8, 10**9 + 1, dtype), np.full((1, 8, 2, 7), -(10**9), dtype)
    keywords = {"groups": 8, "bias": bias, "residual": residual, "native_only": True}
    for name, result in run_families(tw.conv, x, w, **keywords):
        assert (result == 10).all(), name


@pytest.mark.parametrize(("alpha", "out_dtype"), [(1, np.int32), (-1, np.int32), (3, np.float64)])
def test_verification_expects_exact_values_beyond_int32(alpha, out_dtype):
    a = np.full((2, 40_000), 255, np.uint8)
    problem = tw.matmul.get_problem(a, a.T, alpha=alpha, out_dtype=out_dtype)
    expectation = ExpectedOutputs(problem, [a, a.T], [(), (), (alpha,)])
    exact = np.full((2, 2), alpha * 255**2 * 40_000)
    assert expectation.check_outputs([round_exactly(exact.astype(object), out_dtype)])
    assert not expectation.check_outputs([exact.astype(np.int32).astype(out_dtype)])


@pytest.mark.toolchain
@pytest.mark.parametrize(
    "call",
    [
        functools.partial(tw.matmul.get_problem, *INT8_OPERANDS, epilogue=chain(*[Scale(3)] * 3)),
        functools.partial(
            tw.matmul.get_problem, *INT8_OPERANDS, alpha=3, bias=ADDEND, out_dtype=FP16
        ),
        lambda: Problem(64, 64, 2**18, GemmSignature(I8)),
        lambda: Problem(64, 64, 2**21, GemmSignature(FP16, c_data_type=FP64)),
    ],
)
def test_wide_arithmetic_compiles_for_an_h100(call, tmp_path):
    problem = call()
    kernels = select_kernels(problem, H100)
    assert {"Mma", "Wgmma"} <= {kernel.family.name for kernel in kernels}
    for kernel in kernels:
        for launch in scheduler.make_schedule(kernel.engine(), problem, H100).launches:
            assert "registers" in compile_for_hopper(launch.source, tmp_path)
