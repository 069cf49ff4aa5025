"""The vector engine's loads stay in bounds: each input array borders a guard page."""

import ctypes
import mmap
import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tilewright as tw
from algorithms import Vector
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from tests.kernel_cases import find_supporting_kernels
from tilewright import oracle


def allocate_guarded(shape, dtype, at_end):
    """A random array with an unreadable page right after it if `at_end`, else right before it."""
    values = np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)
    page_count = -(-values.nbytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (page_count + 2) * mmap.PAGESIZE), np.uint8)
    for page in 0, page_count + 1:
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = (page_count + 1) * mmap.PAGESIZE - values.nbytes if at_end else mmap.PAGESIZE
    array = memory[start : start + values.nbytes].view(dtype).reshape(shape)
    array[...] = values
    return array


def check_vector_kernels(function, a, b, expected, **keywords):
    keywords["out_dtype"] = np.float32
    kernels = find_supporting_kernels(function.get_problem(a, b, **keywords), other_targets=())
    descriptors = {k: k.traits.algorithm for k in kernels if isinstance(k.traits.algorithm, Vector)}
    kernels_by_transposed = {
        descriptor.transposed: kernel
        for kernel, descriptor in descriptors.items()
        if descriptor.rows == 6
    }
    assert len(kernels_by_transposed) == 2
    for kernel in kernels_by_transposed.values():
        np.testing.assert_array_equal(function(a, b, **keywords, kernel=kernel), expected)


def check_guarded_operands(dtype):
    for at_end in False, True:
        a, b = (allocate_guarded(shape, dtype, at_end) for shape in ((13, 37), (37, 19)))
        check_vector_kernels(tw.matmul, a, b, a.astype(float) @ b.astype(float))
        x, w = (allocate_guarded(s, dtype, at_end) for s in ((1, 9, 19, 3), (5, 3, 7, 3)))
        channels_first = (np.moveaxis(array.astype(float), -1, 1) for array in (x, w))
        y = oracle.conv(*channels_first, Geometry.of((9, 19), (3, 7)), 1)
        check_vector_kernels(tw.conv, x, w, np.moveaxis(y, 1, -1), channels_last=True)


@pytest.mark.slow
@pytest.mark.skipif(resolve().target.is_gpu, reason="only a CPU reads a host array without a copy")
@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.int8])
def test_loads_stay_within_array_bounds(dtype):
    """In a child process, because an out-of-bounds load is a segmentation fault."""
    command = sys.executable, "-m", __name__, np.dtype(dtype).name
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


if __name__ == "__main__":
    check_guarded_operands(np.dtype(sys.argv[1]))
