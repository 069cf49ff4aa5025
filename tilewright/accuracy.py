"""The error-bound check that the tests, benchmarks, profiler and tuner share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from algorithms.runtime.numpy_types import NUMPY_TYPES
from concepts import DataType, Verdict

SUMMATION_CONSTANT = 2
"""The c of the documented error bound: one unit in the last place, plus c·√K·ε·(|A|·|B|)."""


def check_accuracy(
    result: Any,
    expected: Any,
    magnitude: Any,
    *,
    depth: int,
    data_type: type[DataType],
    accumulation: type[DataType],
    xp: Any = np,
    tolerance: float = 0,
    position: Callable[[tuple[int, ...]], tuple[int, ...]] = tuple,
) -> Verdict:
    """Check `result` against the documented error bound, and report the first mismatch.

    The three arrays are float64, and belong to the array library `xp`. `magnitude` is the same
    reduction over absolute values, `depth` is the reduction length K, and `data_type` is the
    result's storage type. A relative `tolerance` widens the bound. If the arrays are a sample,
    `position` maps an index into them to an index into the full result.
    """
    if result.shape != expected.shape:
        return Verdict((f"the result has shape {result.shape}, not {expected.shape}",))
    with np.errstate(invalid="ignore", divide="ignore"):
        bound = 0 * magnitude
        if not accumulation.is_integer:
            epsilon = float(_get_float_info(accumulation).eps)
            bound = SUMMATION_CONSTANT * math.sqrt(depth) * epsilon * magnitude
        if tolerance:
            bound = bound + tolerance * abs(expected)
        is_correct = (result == expected) | (xp.isnan(result) & xp.isnan(expected))
        if not data_type.is_integer:
            limits = _get_float_info(data_type)
            exponent = xp.floor(xp.log2(xp.clip(abs(expected), float(limits.tiny), None)))
            bound = bound + 2**exponent * float(limits.eps)
            # Overflow gives infinity, or NaN in a type that has no infinity.
            is_infinite = xp.isinf(result) & (result * expected > 0)
            overflow = xp.isnan(result) if _has_no_infinity(data_type) else is_infinite
            is_correct |= overflow & (abs(expected) + bound > float(limits.max))
        is_correct |= (
            (abs(result - expected) <= bound) & xp.isfinite(expected) & xp.isfinite(result)
        )
    if is_correct.all():
        return Verdict(())
    mismatches = xp.argwhere(~is_correct)
    index = tuple(int(coordinate) for coordinate in mismatches[0])
    return Verdict(
        (
            f"{len(mismatches):,} of {math.prod(result.shape):,} values are wrong; "
            f"at {position(index)} found {float(result[index])!r}, "
            f"expected {float(expected[index])!r} within {float(bound[index]):.3g}",
        )
    )


def _get_float_info(data_type: type[DataType]) -> Any:
    import ml_dtypes  # It is slow to import, and the array functions seldom need it.

    finfo: Any = ml_dtypes.finfo
    return finfo(NUMPY_TYPES[data_type])


def _has_no_infinity(data_type: type[DataType]) -> bool:
    return math.isnan(np.array(math.inf).astype(NUMPY_TYPES[data_type]))
