"""The CuPy adapter on the mock driver, with a mock of the few CuPy names that it uses."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tilewright as tw
from algorithms.runtime.loader import load_backend

STREAM = 0x40


def make_memory_pointer(host):
    return SimpleNamespace(ptr=host.ctypes.data, host=host)


class MockArray:
    device = SimpleNamespace(id=0)

    def __init__(self, shape, dtype, data, strides):
        self.shape, self.dtype, self.data, self.strides = shape, dtype, data, strides

    @classmethod
    def wrap(cls, host):
        return cls(host.shape, host.dtype, make_memory_pointer(host), host.strides)

    def get(self):
        return np.lib.stride_tricks.as_strided(self.data.host, self.shape, self.strides)


@pytest.fixture
def allocator_calls(driver, monkeypatch):
    calls = []

    def make_allocator(name):
        return lambda size: calls.append(name) or make_memory_pointer(np.empty(size, np.uint8))

    stream = SimpleNamespace(ptr=STREAM)
    cuda = SimpleNamespace(
        Device=contextlib.nullcontext,
        get_current_stream=lambda device_id=-1: stream,
        alloc=make_allocator("pool"),
        malloc_async=make_allocator("stream-ordered"),
    )
    cupy = SimpleNamespace(
        ndarray=MockArray, cuda=cuda, empty=lambda *form: MockArray.wrap(np.empty(*form))
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    yield calls
    sys.modules.pop("algorithms.cuda.cupy_arrays", None)
    load_backend.cache_clear()


@pytest.fixture
def host_operands():
    rng = np.random.default_rng(0)
    return [rng.integers(-2, 3, shape).astype(np.float32) for shape in [(24, 40), (40, 16)]]


def test_result_is_a_cupy_array_on_its_stream(driver, allocator_calls, host_operands):
    a, b = host_operands
    result = tw.matmul(MockArray.wrap(a[::-1]), MockArray.wrap(b), split_k=2)
    np.testing.assert_array_equal(result.get(), a[::-1] @ b)
    assert {launch.stream for launch in driver.launches} == {STREAM}
    assert set(allocator_calls) == {"pool"}


def test_captured_workspaces_bypass_the_pool(driver, allocator_calls, host_operands):
    driver.is_capturing = True
    tw.matmul(*map(MockArray.wrap, host_operands), split_k=2)
    assert set(allocator_calls) == {"stream-ordered"}


def test_libraries_do_not_mix(allocator_calls, host_operands):
    a, b = host_operands
    with pytest.raises(ValueError, match="a on CuPy's CUDA device, b on PyTorch's CUDA device"):
        tw.matmul(MockArray.wrap(a), torch.from_numpy(b))
