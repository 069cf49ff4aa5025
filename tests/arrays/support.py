"""Helpers for the tests of the array functions."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from algorithms import Reference, Tensor, build
from tilewright.selection.ranking import rank_choices


def make_integers(*shape, dtype=np.float32):
    """Return random integers in [-3, 3], seeded by `shape`. They accumulate without rounding."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def assert_same(result, expected):
    """Assert equal shapes and values. NaN equals NaN."""
    result, expected = (np.asarray(x).astype(np.float64) for x in (result, expected))
    np.testing.assert_array_equal(result, expected, strict=True)


def get_default_kernel(problem):
    return next(rank_choices(problem)).kernel


def build_reference_kernel(function, *args, **kwargs):
    """Build the reference kernel, which uses scalar loads and stores instead of vectors."""
    return build(function.get_problem(*args, **kwargs).signature, Reference()).Instance


def typed_matmul(a, b, *, out=None, epilogue=None, input_ops=(None, None), split_k=None):
    """Compute `tw.matmul` of device arrays through `Tensor` and the default kernel's `run`."""
    problem = tw.matmul.get_problem(a, b, out=out, epilogue=epilogue, input_ops=input_ops)
    operation, *auxiliaries = epilogue or [None]
    *inputs, out = (
        array and Tensor.of(spec.data_type, spec.layout)(array)
        for array, spec in zip((a, b, *auxiliaries, out), problem.specs, strict=True)
    )
    operations = dict(zip(("a_operation", "b_operation"), input_ops, strict=True))
    kernel = get_default_kernel(problem)()
    return kernel.run(*inputs, **operations, c_operation=operation, split_k=split_k, out=out).array


parametrize_api = pytest.mark.parametrize(
    "matmul", [tw.matmul, typed_matmul], ids=["array", "typed"]
)
parametrize_location = pytest.mark.parametrize(
    "to_location", [np.array, tw.to_device], ids=["host", "device"]
)


def copy_to_device(*arrays):
    return [tw.to_device(array) for array in arrays]


def start_python(code, **environment):
    """Start a subprocess that runs `code` with `np`, `tw` and a 4 × 4 matrix of ones, `a`."""
    prelude = "import numpy as np, tilewright as tw\na = np.ones((4, 4), np.float32)\n"
    return subprocess.Popen(
        [sys.executable, "-W", "error", "-c", prelude + textwrap.dedent(code)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def read_output(process):
    """Wait for `process`, assert exit status 0, and return its stdout and stderr."""
    try:
        output, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


def run_python(code, **environment):
    return read_output(start_python(code, **environment))
