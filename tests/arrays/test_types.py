"""Every storage type, bit for bit against ml_dtypes, and `check_accuracy` itself."""

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from algorithms.runtime.numpy_types import NUMPY_TYPES
from concepts import BF8, BF16, DATA_TYPES, FP8, FP16, FP32, I8, I32, U8
from tilewright.accuracy import check_accuracy

from .support import (
    assert_same,
    build_reference_kernel,
    copy_to_device,
    make_integers,
    parametrize_api,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast")
parametrize_narrow_floats = pytest.mark.parametrize("tag", [FP16, BF16, FP8, BF8])
parametrize_vectorization = pytest.mark.parametrize(
    "scalar", [True, False], ids=["scalar", "vector"]
)


def convert_in_kernel(values, out_dtype, scalar):
    """Convert `values` to `out_dtype` by multiplying by 1. The row is padded to full vectors."""
    row = np.zeros((1, len(values) + -len(values) % 64), values.dtype)
    row[0, : len(values)] = values
    one = np.ones((1, 1), values.dtype)
    kernel = build_reference_kernel(tw.matmul, one, row, out_dtype=out_dtype) if scalar else None
    return tw.matmul(one, row, out_dtype=out_dtype, kernel=kernel)[0, : len(values)]


def make_all_bit_patterns(tag):
    return np.arange(256**tag.size).astype(f"u{tag.size}").view(NUMPY_TYPES[tag])


def make_rounding_ties(tag):
    """Return the midpoints between adjacent values of `tag`, including the overflow threshold."""
    values = make_all_bit_patterns(tag).astype(np.float64)
    values = np.unique(abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    halfway = (values[1:] + values[:-1]) / 2
    return np.concatenate([halfway, -halfway]).astype(np.float32)


@parametrize_narrow_floats
@parametrize_vectorization
def test_every_bit_pattern_loads_as_its_value(tag, scalar):
    codes = make_all_bit_patterns(tag)
    assert_same(convert_in_kernel(codes, np.float32, scalar), codes)


@parametrize_narrow_floats
@parametrize_vectorization
def test_results_round_to_nearest_even(tag, scalar):
    halfway, extremes = (
        make_rounding_ties(tag),
        np.float32([np.inf, -np.inf, np.nan, 3.4e38, -3.4e38, 1e-45]),
    )
    neighbours = [np.nextafter(halfway, np.float32(end)) for end in (np.inf, -np.inf)]
    values = np.concatenate(
        [make_all_bit_patterns(tag).astype(np.float32), halfway, *neighbours, extremes]
    )
    assert_same(convert_in_kernel(values, tag, scalar), values.astype(NUMPY_TYPES[tag]))


@parametrize_narrow_floats
@parametrize_vectorization
def test_fp64_accumulators_are_rounded_once(tag, scalar):
    """These values are ties only after a first rounding to fp32."""
    halfway = make_rounding_ties(tag)
    values = np.concatenate([halfway * np.float64(1 + step) for step in (2**-40, -(2**-40))])
    neighbours = [np.nextafter(halfway, end) for end in (halfway * np.inf, halfway * 0)]
    assert_same(
        convert_in_kernel(values, tag, scalar), np.concatenate(neighbours).astype(NUMPY_TYPES[tag])
    )


@pytest.mark.parametrize("tag", [I8, U8])
@parametrize_vectorization
def test_integer_results_round_to_even_and_saturate(tag, scalar):
    values, limits = np.arange(-300, 300, 0.25, np.float32), np.iinfo(NUMPY_TYPES[tag])
    assert_same(
        convert_in_kernel(values, tag, scalar), np.clip(np.rint(values), limits.min, limits.max)
    )


@parametrize_api
@pytest.mark.parametrize("tag", DATA_TYPES)
def test_the_result_has_the_inputs_type_and_integers_give_int32(matmul, tag):
    a, b = (abs(make_integers(*shape)).astype(NUMPY_TYPES[tag]) for shape in [(19, 37), (37, 41)])
    result = matmul(*copy_to_device(a, b))
    assert result.data_type is (I32 if tag.is_integer else tag)
    assert_same(result, (a.astype(float) @ b.astype(float)).astype(result.dtype))


@parametrize_api
def test_signed_and_unsigned_bytes_multiply_exactly(matmul):
    a, b = np.full((3, 1001), 255, np.uint8), np.full((1001, 5), -127, np.int8)
    assert_same(matmul(*copy_to_device(a, b)), np.full((3, 5), -127 * 255 * 1001))


def test_inputs_of_two_types_work_with_an_out_dtype():
    a, b = make_integers(19, 37, dtype=np.float16), make_integers(37, 41, dtype=np.int8)
    result = tw.matmul(a, b, out_dtype="bfloat16")
    assert result.dtype == ml_dtypes.bfloat16
    assert_same(result, (a.astype(float) @ b).astype(result.dtype))


def test_fp32_keeps_its_full_precision():
    a = np.full((64, 64), 1 + 2**-23, np.float32)
    assert_same(tw.matmul(a, np.eye(64, dtype=np.float32)), a)


def check_value(result, expected, tag=FP16, accumulation=FP32):
    result, expected = np.array([0, result], float), np.array([0, expected], float)
    magnitude = np.array([0.0, 10.0])
    return check_accuracy(
        result, expected, magnitude, depth=16, data_type=tag, accumulation=accumulation
    )


@pytest.mark.parametrize(
    ("result", "expected"),
    [(1 + 2**-9, 1), (np.nan, 1), (1, np.nan), (np.inf, 1), (-np.inf, np.inf), (65504, np.inf)],
)
def test_accuracy_check_rejects_incorrect_values(result, expected):
    (objection,) = check_value(result, expected).objections
    assert objection.startswith("1 of 2 values are wrong; at (1,)")


def test_accuracy_check_allows_one_ulp_for_floats_and_none_for_integers():
    assert check_value(1 + 2**-10, 1)
    assert check_value(np.inf, 70000)
    assert check_value(np.nan, np.nan)
    assert not check_value(1 + 2**-10, 1, FP32)
    assert not check_value(2, 1, I32, I32)
