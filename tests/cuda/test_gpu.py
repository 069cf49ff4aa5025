"""What only an NVIDIA GPU can check: streams, graphs, CuPy, and the driver's own PTX."""

import numpy as np
import pytest
import torch

import tilewright as tw
from algorithms.runtime.loader import CUDA_OPT_IN
from tests.cuda.support import make_integers, multiply_exactly

SLEEP_CYCLES = 200_000_000


def make_operands(gpu, m=136, n=264, k=520):
    return make_integers(gpu, m, k, dtype=torch.half), make_integers(gpu, k, n, dtype=torch.half)


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("sizes", [(16, 16, 16), (700, 35, 1024), (2048, 2048, 1024)], ids=str)
def test_tensor_core_products_are_exact(gpu, sizes):
    a, b = make_operands(gpu, *sizes)
    assert torch.equal(tw.matmul(a, b), multiply_exactly(a, b))


def test_launch_follows_the_current_stream_and_does_not_wait(gpu, caching_allocator):
    a, b = make_operands(gpu)
    expected, late_a, stream = tw.matmul(a, b, split_k=2), torch.zeros_like(a), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        tw.matmul(a, b, split_k=2)  # A first allocation on a stream may wait.
        torch.cuda._sleep(SLEEP_CYCLES)
        result = tw.matmul(late_a.copy_(a), b, split_k=2)
        assert not stream.query()
    stream.synchronize()
    assert torch.equal(result, expected)


def test_concurrent_streams_have_their_own_workspaces(gpu):
    a, b = make_operands(gpu)
    operands, results = [a * scale for scale in (1, -1, 2, 0)], []
    streams = [torch.cuda.Stream() for _ in operands]
    torch.cuda.synchronize()
    for _ in range(50):
        for operand, stream in zip(operands, streams, strict=True):
            with torch.cuda.stream(stream):
                results.append((operand, tw.matmul(operand, b, split_k=4)))
    torch.cuda.synchronize()
    assert all(torch.equal(result, multiply_exactly(x, b)) for x, result in results)


def test_graph_captures_a_first_call_and_replays_it(gpu, caching_allocator):
    (a, b), graph = make_operands(gpu), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = tw.matmul(a, b, alpha=2.0, split_k=3, activation="relu")
    tw.forget_plans()
    for _ in range(2):
        a.neg_()
        graph.replay()
        assert torch.equal(result, (2 * multiply_exactly(a, b)).relu())


def test_cpu_and_cuda_tensors_do_not_mix(gpu):
    a, b = make_operands(gpu)
    with pytest.raises(ValueError, match="a on the host, b on PyTorch's CUDA device"):
        tw.matmul(a.cpu(), b)


def test_cuda_tensors_are_refused_without_the_opt_in(gpu, monkeypatch):
    monkeypatch.delenv(CUDA_OPT_IN)
    with pytest.raises(TypeError, match="it is on the device cuda:0"):
        tw.matmul(*make_operands(gpu))


def test_cupy_arrays_with_negative_strides(gpu, cupy):
    a, b = (cupy.from_dlpack(x) for x in make_operands(gpu))
    result = tw.matmul(a[::-1], b[:, 1:], split_k=2)
    assert isinstance(result, cupy.ndarray)
    np.testing.assert_array_equal(result.get(), a.get()[::-1].astype(float) @ b.get()[:, 1:])


def test_cupy_graph_owns_its_workspaces(gpu, cupy):
    a, b = (cupy.from_dlpack(x) for x in make_operands(gpu))
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = tw.matmul(a, b, split_k=4)
        graph = stream.end_capture()
        guard = cupy.full(4 * result.size, 77, cupy.float32)
        for _ in range(2):
            graph.launch()
        assert (guard == 77).all()
        np.testing.assert_array_equal(result.get(), a.get().astype(float) @ b.get())
