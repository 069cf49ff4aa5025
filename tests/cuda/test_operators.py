"""The operators, `accelerate` and templates on CUDA tensors, on a GPU or on the mock driver."""

import copy

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

import tilewright.torch as twt
from algorithms.cuda.executable import CudaExecutable
from algorithms.runtime.loader import CUDA_OPT_IN
from tests.cuda.support import make_integers
from tests.kernel_templates.samples import Axpy
from tilewright.torch import cuda as cuda_rules


@pytest.fixture
def launches(monkeypatch):
    """The stream of each plan that the CUDA backend launches."""
    streams, launch = [], CudaExecutable.launch

    def record_launch(executable, stream, *arguments):
        streams.append(stream)
        launch(executable, stream, *arguments)

    monkeypatch.setattr(CudaExecutable, "launch", record_launch)
    return streams


def make_layer(layer, device, dtype):
    for parameter in layer.parameters():
        parameter.data = make_integers(device, *parameter.shape, dtype=dtype)
    return layer


def compute_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    output = function(*inputs)
    return output, *torch.autograd.grad(output, inputs, output.detach().sign())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shapes"),
    [("linear", [(24, 40), (16, 40), (16,)]), ("conv2d", [(2, 8, 5, 6), (8, 8, 3, 3), (8,)])],
)
def test_results_and_gradients_match_pytorchs(cuda, launches, name, shapes):
    inputs = [make_integers(cuda, *shape, dtype=torch.float16) for shape in shapes]
    actual = compute_gradients(getattr(twt, name), *inputs)
    exact = compute_gradients(getattr(nn.functional, name), *(x.double() for x in inputs))
    torch.testing.assert_close(actual, [x.half() for x in exact], rtol=0, atol=0)
    assert len(launches) == 3


@pytest.mark.parametrize("convert", [torch._neg_view, lambda x: x[:0], lambda x: x[1:]])
def test_negated_empty_and_offset_inputs(cuda, convert):
    x = convert(make_integers(cuda, 24, 39, dtype=torch.float16))
    weight = make_integers(cuda, 16, 39, dtype=torch.float16).requires_grad_()
    assert torch.equal(twt.linear(x, weight), x @ weight.T)


def test_template_operator(cuda, launches):
    x = make_integers(cuda, 100)
    assert torch.equal(twt.make_operator(Axpy)(x, x, 3.0), 4 * x)
    assert len(launches) == 1


@torch.no_grad()
@pytest.mark.parametrize(
    ("layer", "dtype", "precision", "launch_count"),
    [
        (nn.Conv2d(8, 8, 3), torch.float16, "tf32", 1),
        (nn.Conv2d(8, 8, 3), torch.float32, "tf32", 0),
        (nn.Conv2d(8, 8, 3), torch.float32, "ieee", 1),
        (nn.Linear(6, 16), torch.float16, "ieee", 1),
        (nn.Linear(6, 16), torch.float32, "ieee", 0),
        (nn.Conv2d(8, 8, 3), torch.float64, "ieee", 0),
    ],
    ids=str,
)
def test_accelerate_takes_only_layers_known_to_be_faster(
    hopper, launches, cudnn_settings, layer, dtype, precision, launch_count
):
    cudnn_settings.fp32_precision = precision
    layer, x = make_layer(layer, hopper, dtype), make_integers(hopper, 2, 8, 5, 6, dtype=dtype)
    actual, expected = twt.accelerate(copy.deepcopy(layer))(x), layer(x)
    torch.testing.assert_close(actual, expected, check_stride=True)
    assert len(launches) == launch_count


def remove_opt_in(monkeypatch):
    monkeypatch.delenv(CUDA_OPT_IN)


def replace_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda ordinal: (8, 0))


def remove_extra(monkeypatch):
    def raise_import_error(ordinal):
        raise ModuleNotFoundError("install the extra")

    monkeypatch.setattr(cuda_rules, "get_cuda_device", raise_import_error)


@pytest.mark.parametrize("change", [remove_opt_in, replace_gpu, remove_extra])
def test_accelerated_layer_falls_back(driver, launches, monkeypatch, caplog, change):
    layer = make_layer(twt.Linear(6, 16), "cpu", torch.float16)
    x = make_integers("cpu", 5, 6, dtype=torch.float16)
    change(monkeypatch)
    assert torch.equal(layer(x), nn.functional.linear(x, layer.weight, layer.bias))
    assert not launches
    assert ("install the extra" in caplog.text) == (change is remove_extra)


def test_warm_operator_only_launches(driver):
    x, weight = (make_integers("cpu", n, 40, dtype=torch.float16) for n in (24, 16))
    twt.linear(x, weight)
    driver.cuCtxPushCurrent(driver.launches[-1].context)
    driver.current_streams[0] = 0x40
    driver.calls.clear()
    twt.linear(x, weight)
    assert driver.calls == ["cuCtxGetCurrent", "cuLaunchKernel"]
    assert driver.launches[-1].stream == 0x40


@pytest.fixture
def fake_operands(monkeypatch):
    """Fake tensors have CUDA's dispatch keys, and need no GPU."""
    monkeypatch.setenv(CUDA_OPT_IN, "1")
    with FakeTensorMode():
        yield torch.empty(24, 40, device="cuda:0"), torch.empty(16, 40, device="cuda:0")


def test_operator_follows_cuda_autocast(fake_operands):
    torch.set_autocast_enabled("cuda", True)  # Without a GPU, `torch.autocast` disables itself.
    try:
        result = twt.linear(*fake_operands)
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert (result.dtype, result.device.type) == (torch.float16, "cuda")


def test_mixed_devices_are_refused_by_name(fake_operands):
    with pytest.raises(ValueError, match="input on cuda:0, weight on cpu"):
        twt.linear(fake_operands[0], torch.empty(16, 40))


def test_cuda_tensors_are_refused_without_the_opt_in(fake_operands, monkeypatch):
    monkeypatch.delenv(CUDA_OPT_IN)
    with pytest.raises(ValueError, match="takes CPU tensors, but input is on cuda:0"):
        twt.linear(*fake_operands)


def test_accelerated_model_trains_under_autocast(gpu, hopper, launches):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(8, 16, 3), nn.Conv2d(16, 16, 3, groups=16), nn.Linear(5, 8))
    x, results = torch.randn(4, 8, 9, 9, device=gpu), []
    for variant in twt.accelerate(copy.deepcopy(model.to(gpu))), model:
        with torch.autocast("cuda"):
            output = variant(x)
        results.append((output, *torch.autograd.grad(output.sum(), [*variant.parameters()])))
    for actual, expected in zip(*results, strict=True):
        assert actual.dtype is expected.dtype
        assert (actual - expected).norm() < 5e-3 * expected.norm()
    assert len(launches) == 8
