"""`tw.prepack`: snapshots of weights, which kernels pack once."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import to_device

import tilewright as tw
from algorithms import Vector, build
from algorithms.opencl.devices import resolve
from algorithms.runtime.plan import Plan

cpu_only = pytest.mark.skipif(resolve().target.is_gpu, reason="Vector runs on CPUs")


def make_integers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float32)


A, B = make_integers(60, 40), make_integers(40, 48, seed=1)


def build_kernel(keywords=(), **parameters):
    signature = tw.matmul.get_problem(A, B, **dict(keywords)).signature
    return build(signature, Vector(**parameters)).Instance


@pytest.fixture
def prepared_plans(monkeypatch):
    """The plan of each `prepare` phase that runs."""
    plans, prepare = [], Plan.prepare

    def record_prepare(plan, *arguments):
        if plan.schedule.prepare:
            plans.append(plan)
        prepare(plan, *arguments)

    monkeypatch.setattr(Plan, "prepare", record_prepare)
    return plans


def test_other_arrays_decide_the_kind_of_the_result():
    packed = tw.prepack(B)
    on_host, on_device = tw.matmul(A, packed), tw.matmul(tw.to_device(A), packed)
    assert (type(on_host), type(on_device)) == (np.ndarray, tw.DeviceArray)
    np.testing.assert_array_equal([on_host, on_device.numpy()], [A @ B] * 2)
    np.testing.assert_array_equal(tw.matmul(tw.prepack(A), packed).numpy(), A @ B)


def test_changes_to_the_source_do_not_show():
    host, on_device = B.copy(), tw.to_device(B)
    snapshots = tw.prepack(host), tw.prepack(on_device)
    host[:] = 0
    tw.matmul(tw.to_device(A[:40] * 0), on_device, out=on_device)
    for packed in snapshots:
        np.testing.assert_array_equal(tw.matmul(A, packed), A @ B)
        np.testing.assert_array_equal(packed.numpy(), B)


@cpu_only
def test_each_layout_is_packed_once_for_all_batch_sizes_and_epilogues(prepared_plans):
    packed, bias = tw.prepack(B), B[0]
    for rows in 60, 7, 60:
        actual = tw.matmul(A[:rows], packed, kernel=build_kernel())
        np.testing.assert_array_equal(actual, A[:rows] @ B)
    actual = tw.matmul(A, packed, bias=bias, kernel=build_kernel({"bias": bias}))
    np.testing.assert_array_equal(actual, A @ B + bias)
    assert len(prepared_plans) == 1

    wider = build_kernel(rows=4, vectors=3, n_per_block=48)
    np.testing.assert_array_equal(tw.matmul(A, packed, kernel=wider), A @ B)
    assert len(prepared_plans) == 2


@cpu_only
def test_threads_share_one_packing_and_arrays_do_not(prepared_plans):
    kernel, snapshots = build_kernel(), [tw.prepack(B), tw.prepack(-B)]

    def multiply(index):
        return tw.matmul(A * index, snapshots[index % 2], kernel=kernel)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(multiply, range(16)))
    np.testing.assert_array_equal(results, [A @ B * i * (-1) ** i for i in range(16)])
    assert len(prepared_plans) == 2


@cpu_only
def test_memory_is_released_with_the_array():
    kernel, pool = build_kernel(), resolve().pool
    gc.collect()
    active_bytes, packed = pool.active_bytes, tw.prepack(B)
    tw.matmul(A, packed, kernel=kernel)
    assert pool.active_bytes >= active_bytes + 2 * B.nbytes
    del packed
    assert pool.active_bytes == active_bytes


@pytest.mark.parametrize(
    "function", [tw.conv, pytest.param(tw.conv_transpose, marks=pytest.mark.slow)]
)
def test_convolution_equals_that_of_ordinary_weights(function):
    x, w = make_integers(2, 7, 7, 32), make_integers(32, 3, 3, 32)
    keywords = {"stride": 2, "padding": 1, "channels_last": True}
    assert function.get_problem(x, tw.prepack(w), **keywords).constants == {"weight"}
    actual = function(x, tw.prepack(w), **keywords)
    np.testing.assert_array_equal(actual, function(x, w, **keywords))


def test_prepacked_output_is_rejected():
    with pytest.raises(TypeError, match="out is prepacked, and so cannot be written"):
        tw.matmul(A, B, out=tw.prepack(A @ B))


def test_pyopencl_array_beside_a_prepacked_one_is_rejected():
    context = cl.Context([resolve().hardware])
    queue = cl.CommandQueue(context)
    with pytest.raises(ValueError, match="one kind and on one device"):
        tw.matmul(to_device(queue, A), tw.prepack(B))
