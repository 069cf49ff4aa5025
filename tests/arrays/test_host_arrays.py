"""Host arrays of any memory layout, from NumPy, DLPack or the buffer protocol."""

import array

import ml_dtypes
import numpy as np
import pytest
import torch

import tilewright as tw
from algorithms.opencl.devices import resolve
from algorithms.runtime import binding

from .support import assert_same, make_integers

A, B = make_integers(19, 37), make_integers(37, 41)


def make_read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def make_unaligned(x):
    return np.frombuffer(bytearray(b"." + x.tobytes()), x.dtype, offset=1).reshape(x.shape)


def make_record_field(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


WRITABLE = {
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": make_unaligned,
    "field": make_record_field,
}
READABLE = WRITABLE | {
    "read-only": make_read_only,
    "read-only and reversed": lambda x: make_read_only(x)[::-1],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "one value": lambda x: np.broadcast_to(x[1, 1], x.shape),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x.ravel(), x.shape[1])[: len(x)],
}


@pytest.mark.parametrize("kind", READABLE)
def test_input_may_have_any_memory_layout(kind):
    a, b = READABLE[kind](A), READABLE[kind](B)
    assert_same(tw.matmul(a, b), a @ b)
    assert_same(tw.to_device(a), a)


@pytest.mark.parametrize("kind", WRITABLE)
def test_out_may_have_any_memory_layout(kind):
    out = WRITABLE[kind](make_integers(19, 41))
    assert tw.matmul(A, B, beta=2, out=out) is out
    assert_same(out, A @ B + 2 * make_integers(19, 41))


def test_cpu_device_makes_no_copies(monkeypatch):
    if resolve().target.is_gpu:
        pytest.skip("a GPU has memory of its own")
    tw.matmul(A, B)
    monkeypatch.delattr(binding, "to_device")
    monkeypatch.delattr(tw.DeviceArray, "numpy")
    assert_same(tw.matmul(make_read_only(A), B), A @ B)
    assert_same(tw.matmul(A, B, out=np.empty((19, 41), np.float32)), A @ B)


def test_a_device_that_cannot_share_memory_gets_copies(monkeypatch):
    monkeypatch.setattr(resolve(), "shares_host_memory", False)
    backing = np.zeros((19, 82), np.float32)
    tw.matmul(A, B, out=backing[:, ::2])
    assert_same(tw.matmul(A, B), A @ B)
    assert_same(backing, np.stack([A @ B, 0 * A @ B], -1).reshape(19, 82))


class OnlyDLPack:
    def __init__(self, tensor, device=None):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = lambda: device or tensor.__dlpack_device__()


class LegacyDLPack(OnlyDLPack):
    def __init__(self, tensor):
        super().__init__(tensor)
        self.__dlpack__ = lambda stream=None: tensor.__dlpack__()


@pytest.mark.parametrize("producer", [OnlyDLPack, LegacyDLPack, torch.as_tensor])
@pytest.mark.parametrize("name", ["float32", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_inputs_are_accepted_through_dlpack(producer, name):
    a, b = (producer(torch.tensor(x).to(getattr(torch, name))) for x in (A, B))
    result = tw.matmul(a, b)
    assert result.dtype == getattr(ml_dtypes, name, name)
    assert_same(result, (A @ B).astype(result.dtype))


def test_out_is_accepted_through_dlpack_or_the_buffer_protocol():
    a, b, out = (
        memoryview(array.array("f", x.ravel())).cast("B").cast("f", x.shape)
        for x in (A, B, make_integers(19, 41))
    )
    tensor = torch.empty(19, 41)
    assert tw.matmul(a, b, out=out) is out
    assert tw.matmul(a, b, out=tensor) is tensor
    assert_same(out.tolist(), A @ B)
    assert_same(tensor, A @ B)


def test_dlpack_array_that_the_host_cannot_read_is_rejected():
    with pytest.raises(TypeError, match="b cannot be read as an array on the host: it is on"):
        tw.matmul(A, OnlyDLPack(B, device=(2, 0)))
    with pytest.raises(TypeError, match=r"a cannot be read as an array on the host: .*gradient"):
        tw.matmul(torch.tensor(A, requires_grad=True), B)


@pytest.mark.parametrize("key", [np.s_[2], np.s_[-1, 3], np.s_[::-2, 5:], np.s_[3:3], np.s_[:, 7]])
def test_device_array_indexing_matches_numpy(key):
    device_array = tw.to_device(A)
    assert_same(device_array[key], A[key])
    assert_same(device_array[key].T, A[key].T)
    assert tw.to_device(device_array, resolve().platform) is device_array
