"""The array functions on PyTorch's CUDA tensors, on a GPU or on the mock driver."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tilewright as tw
from algorithms import Tensor
from algorithms.runtime.loader import CUDA_OPT_IN, find_array_backend
from concepts import FP32, RowMajor
from tests.cuda.support import make_integers, multiply_exactly


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_result_is_a_tensor_on_the_same_device(cuda, dtype):
    a, b = make_integers(cuda, 24, 40, dtype=dtype), make_integers(cuda, 40, 16, dtype=dtype)
    result = tw.matmul(a, b)
    assert type(result) is torch.Tensor
    assert (result.device, result.dtype, result._base) == (a.device, dtype, None)
    assert torch.equal(result, multiply_exactly(a, b))


def test_fused_convolution_keeps_channels_last(cuda):
    x = make_integers(cuda, 2, 8, 9, 7).to(memory_format=torch.channels_last)
    w = make_integers(cuda, 16, 8, 3, 3).to(memory_format=torch.channels_last)
    bias = make_integers(cuda, 16)
    result = tw.conv(x, w, bias=bias, padding=1, activation="relu")
    expected = torch.conv2d(x.double(), w.double(), bias.double(), padding=1).relu()
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(result.double(), expected)


def test_parameters_change_between_calls_of_one_plan(cuda):
    a, b = make_integers(cuda, 24, 40), make_integers(cuda, 40, 16)
    for alpha, beta in (2.0, 3.0), (-0.5, 4.0):
        out = make_integers(cuda, 24, 16)
        expected = alpha * multiply_exactly(a, b) + beta * out
        assert tw.matmul(a, b, alpha=alpha, beta=beta, out=out) is out
        assert torch.equal(out, expected)


def test_storage_offsets_off_the_vector_alignment(cuda):
    b = make_integers(cuda, 40, 16)
    for offset in 0, 1, 3:
        a = make_integers(cuda, 24 * 40 + offset)[offset:].view(24, 40)
        backing = torch.full((24 * 16 + 8,), 77.0, device=cuda)
        out = tw.matmul(a, b, out=backing[offset : offset + 24 * 16].view(24, 16))
        assert torch.equal(out, multiply_exactly(a, b))
        out.fill_(77)
        assert (backing == 77).all()


def test_output_that_overlaps_an_input(cuda):
    backing = make_integers(cuda, 41, 40)
    a, b = backing[:40], make_integers(cuda, 40, 40)
    expected = multiply_exactly(a, b)
    assert torch.equal(tw.matmul(a, b, out=backing[1:]), expected)


@pytest.mark.parametrize(("m", "k"), [(0, 40), (24, 0)])
def test_empty_operands(cuda, m, k):
    a, b = make_integers(cuda, m, k), make_integers(cuda, k, 16)
    assert torch.equal(tw.matmul(a, b), torch.zeros(m, 16, device=cuda))


def test_template_function(cuda):
    x = make_integers(cuda, 6, 50)
    torch.testing.assert_close(tw.softmax(x), x.softmax(-1))


def test_threads_without_a_current_context_share_a_plan(cuda):
    a, b = make_integers(cuda, 24, 40), make_integers(cuda, 40, 16)
    operands = [a + index for index in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda operand: tw.matmul(operand, b, split_k=2), operands))
    for operand, result in zip(operands, results, strict=True):
        assert torch.equal(result, multiply_exactly(operand, b))


def test_typed_tensors_wrap_cuda_tensors(cuda):
    a, b = make_integers(cuda, 25, 40), make_integers(cuda, 40, 16)
    wrapped_a, wrapped_b = (Tensor[FP32, RowMajor](x).array for x in (a, b))
    expected = multiply_exactly(a[1:], b).tolist()
    assert tw.matmul(wrapped_a[1:], wrapped_b).numpy().tolist() == expected
    uploaded = tw.to_device(np.array(b.tolist(), np.float32), wrapped_a.device)
    assert tw.matmul(wrapped_a[1:], uploaded).numpy().tolist() == expected


def test_problem_refers_to_the_opencl_device(cuda):
    problem = tw.matmul.get_problem(make_integers(cuda, 24, 40), make_integers(cuda, 40, 16))
    assert problem.device in tw.devices()


@pytest.mark.parametrize(
    ("convert", "error", "message"),
    [
        (torch.Tensor.requires_grad_, TypeError, "a requires a gradient"),
        (torch.Tensor.to_sparse, TypeError, "a must be a dense tensor"),
        (torch._neg_view, TypeError, "a has PyTorch's negative bit"),
        (torch.Tensor.cfloat, TypeError, "a has type torch.complex64, which is none of"),
        (lambda a: np.ones(a.shape, np.float32), ValueError, "a on the host, b on PyTorch's CUDA"),
    ],
)
def test_unsupported_operands_are_refused_by_name(cuda, convert, error, message):
    with pytest.raises(error, match=message):
        tw.matmul(convert(make_integers(cuda, 4, 4)), make_integers(cuda, 4, 4))


def test_backend_is_off_without_the_opt_in(cuda, monkeypatch):
    tensor = make_integers(cuda, 4, 4)
    assert find_array_backend(tensor)
    monkeypatch.delenv(CUDA_OPT_IN)
    assert find_array_backend(tensor) is None
