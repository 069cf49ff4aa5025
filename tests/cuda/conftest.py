"""The fixture `cuda` is a GPU if there is one, and otherwise the mock driver.

Under the mock, every PyTorch tensor claims to be on cuda:0, or on its attribute `ordinal`.
"""

import os

import pytest
import torch

from algorithms.cuda import context
from algorithms.cuda.device import CudaDevice
from algorithms.cuda.torch_arrays import TorchDevice
from algorithms.runtime import backend
from algorithms.runtime.loader import CUDA_OPT_IN
from tests.cuda.mock_driver import MockDriver
from tilewright.torch.cuda import _find_device_objection
from tilewright.torch.launchers import get_launcher


def forget_cuda_devices():
    _find_device_objection.cache_clear()
    get_launcher.cache_clear()
    context._create_primary_context.cache_clear()
    CudaDevice.from_ordinal.__func__.cache_clear()
    # `tw.synchronize` would otherwise reach them until the next garbage collection.
    for device in backend.get_live_devices():
        if isinstance(device, CudaDevice):
            del backend._live_devices[id(device)]


@pytest.fixture
def driver(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("the mock driver would replace a real one")
    mock = MockDriver()
    mock.install(monkeypatch)
    monkeypatch.setenv(CUDA_OPT_IN, "1")
    torch.overrides.get_overridable_functions()  # It caches the attributes that are patched next.
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda tensor: getattr(tensor, "ordinal", 0))
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", mock.get_current_stream, False)
    monkeypatch.setattr(TorchDevice, "torch_device", torch.device("cpu"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda ordinal: (9, 0))
    yield mock
    forget_cuda_devices()


@pytest.fixture
def gpu(monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    monkeypatch.setenv(CUDA_OPT_IN, "1")
    return torch.device("cuda", 0)


@pytest.fixture
def hopper(cuda):
    if torch.cuda.get_device_capability(0) != (9, 0):
        pytest.skip("layers on other GPUs are left to PyTorch")
    return cuda


@pytest.fixture
def cudnn_settings():
    """The convolutions' settings, whose `fp32_precision` is restored after the test."""
    settings = torch.backends.cudnn.conv
    original = settings.fp32_precision
    yield settings
    settings.fp32_precision = original


@pytest.fixture
def caching_allocator():
    if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING"):
        pytest.skip("without PyTorch's cache, an allocation synchronizes and cannot be captured")


@pytest.fixture
def cuda(request):
    """The device on which to create tensors."""
    if torch.cuda.is_available():
        return request.getfixturevalue("gpu")
    request.getfixturevalue("driver")
    return torch.device("cpu")
