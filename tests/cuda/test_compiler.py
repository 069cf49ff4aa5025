"""The torch.compile backend on CUDA tensors, on a GPU or on the mock driver."""

import logging

import pytest
import torch
from torch import nn

import tilewright.torch
from algorithms.cuda.torch_arrays import TorchDevice
from tests.cuda.support import make_integers
from tilewright.torch.compiler.backend import compile_graph
from tilewright.torch.compiler.cuda_memory import CudaMemory

pytestmark = pytest.mark.slow

logging.getLogger("torch.__trace").propagate = True  # See tests/pytorch/compiler/conftest.py.


class Block(nn.Module):
    def __init__(self, device, dtype=torch.float16):
        super().__init__()
        self.first = nn.Parameter(make_integers(device, 8, 8, 3, 3, dtype=dtype))
        self.second = nn.Parameter(make_integers(device, 8, 1, 1, 1, dtype=dtype))

    def forward(self, x):
        hidden = torch.conv2d(x, self.first, padding=1).relu()
        return torch.conv2d(hidden, self.second, groups=8) + x


@pytest.fixture(autouse=True)
def reset_compiler():
    torch.compiler.reset()


@pytest.fixture
def model(hopper):
    return Block(hopper)


@pytest.fixture
def image(hopper):
    return make_integers(hopper, 2, 8, 5, 6, dtype=torch.float16)


@pytest.fixture
def region_runs(monkeypatch):
    runs, run_launches = [], CudaMemory.run_launches

    def record_run(memory, *arguments):
        runs.append(arguments)
        run_launches(memory, *arguments)

    monkeypatch.setattr(CudaMemory, "run_launches", record_run)
    return runs


def test_training_step_matches_eager(model, image, region_runs):
    outputs = torch.compile(model, backend=compile_graph)(image), model(image)
    actual, expected = (
        (output, *torch.autograd.grad(output, [*model.parameters()], image)) for output in outputs
    )
    torch.testing.assert_close(actual, expected)
    assert len(region_runs) == 2


@torch.no_grad()
@pytest.mark.parametrize(
    "settings", [{"mode": "reduce-overhead"}, {"options": {"freezing": True, "cuda_graphs": True}}]
)
def test_replayed_graphs_read_new_values_and_keep_earlier_results(model, image, settings):
    compiled = torch.compile(model, backend=compile_graph, **settings)
    first_result, first_expected = compiled(image), model(image)
    for _ in range(6):
        assert torch.equal(compiled(image.neg_()), model(image))
    assert torch.equal(first_result, first_expected)


@torch.no_grad()
def test_recurring_addresses_take_one_graph_launch(driver, model, image, monkeypatch):
    # PyTorch's CUDA allocator returns the same blocks in a steady state. Its CPU one need not.
    blocks = {}
    for owner in TorchDevice, CudaMemory:

        def allocate_cached(self, request, allocate=owner.allocate):
            return blocks.setdefault(request, allocate(self, request))

        monkeypatch.setattr(owner, "allocate", allocate_cached)
    compiled = torch.compile(model, backend=compile_graph, mode="reduce-overhead")
    for _ in range(3):
        driver.calls.clear()
        assert torch.equal(compiled(image.neg_()), model(image))
    assert driver.calls == ["cuCtxPushCurrent", "cuGraphLaunch", "cuCtxPopCurrent"]


@torch.no_grad()
def test_capture_needs_a_warm_program_and_does_not_wait(driver, model, image):
    compiled = torch.compile(model, backend=compile_graph, options={"freezing": True})
    driver.current_streams[0], driver.is_capturing = 0x40, True
    with pytest.raises(RuntimeError, match="once before capturing a CUDA graph"):
        compiled(image)
    driver.is_capturing = False
    compiled(image)
    driver.is_capturing = True
    driver.calls.clear()
    driver.launches.clear()
    compiled(image)
    assert {launch.stream for launch in driver.launches} == {0x40}
    assert "cuCtxSynchronize" not in driver.calls


@torch.no_grad()
def test_capture_does_not_fold_changed_weights(driver, model, image, monkeypatch):
    compiled = torch.compile(model, backend=compile_graph, options={"freezing": True})
    compiled(image)
    model.first.neg_()
    monkeypatch.setattr("tilewright.torch.compiler.constants.ConstantSet", None)
    driver.current_streams[0], driver.is_capturing = 0x40, True
    with pytest.raises(RuntimeError, match="once before capturing a CUDA graph"):
        compiled(image)


@torch.no_grad()
def test_callers_graph_replays_a_compiled_model(gpu, caching_allocator, model, image):
    compiled = torch.compile(model, backend=compile_graph, options={"freezing": True})
    compiled(image)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = compiled(image)
    tilewright.forget_plans()
    compiled(image)
    image.neg_()
    graph.replay()
    assert torch.equal(result, model(image))


@torch.no_grad()
def test_tuned_kernels_serve_both_backends(model, image, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    results = tilewright.torch.tune(model, image, seconds=0.1, progress=False)
    devices = {entry.device for entry in tilewright.Store().entries()}
    assert results
    assert devices == {TorchDevice.from_ordinal(0).default_queue_device.name}
    tilewright.forget_plans()


@torch.no_grad()
@pytest.mark.parametrize(("precision", "run_count"), [("tf32", 0), ("ieee", 1)])
def test_fp32_convolution_is_left_to_cudnn_with_tf32(
    hopper, region_runs, cudnn_settings, precision, run_count
):
    cudnn_settings.fp32_precision = precision
    x, w = make_integers(hopper, 2, 8, 5, 6), make_integers(hopper, 8, 8, 3, 3)
    compiled = torch.compile(lambda x, w: torch.conv2d(x, w), backend=compile_graph)
    torch.testing.assert_close(compiled(x, w), torch.conv2d(x, w))
    assert len(region_runs) == run_count
