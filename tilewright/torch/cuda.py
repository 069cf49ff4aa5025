"""The CUDA backend for a tensor's GPU, and the rule for which layers it takes from PyTorch."""

import functools
import importlib
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch

from algorithms.runtime.loader import is_cuda_enabled

if TYPE_CHECKING:
    from algorithms.cuda.torch_arrays import TorchDevice

_MEASURED_CAPABILITY = 9, 0

_log = logging.getLogger("tilewright.torch")


def get_cuda_device(ordinal: int) -> "TorchDevice":
    """The import is deferred, because it needs the `cuda` extra."""
    module = importlib.import_module("algorithms.cuda.torch_arrays")
    device: TorchDevice = module.TorchDevice.from_ordinal(ordinal)
    return device


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def find_gpu_objection(ordinal: int) -> str:
    """Why every layer on this GPU is left to PyTorch; empty if some may run on tilewright."""
    return _find_device_objection(ordinal) if is_cuda_enabled() else "the CUDA backend is off"


def find_served_gpu(values: Iterable[object]) -> int | None:
    """The first GPU, among those of the tensors in `values`, on which tilewright may run layers."""
    ordinals = (x.get_device() for x in values if isinstance(x, torch.Tensor) and x.is_cuda)
    return next((ordinal for ordinal in ordinals if not find_gpu_objection(ordinal)), None)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def find_gpu_layer_objection(ordinal: int, dtype: torch.dtype, is_convolution: bool) -> str:
    """Why PyTorch should run a convolution or a product in `dtype`; empty if tilewright should."""
    if objection := find_gpu_objection(ordinal):
        return str(objection)
    if dtype in (torch.float16, torch.bfloat16):
        return ""
    if dtype is torch.float32 and is_convolution:
        allows_tf32 = torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
        return "cuDNN may use TF32" if allows_tf32 else ""
    return f"tilewright is not known to be faster on a GPU in {dtype}"


@functools.cache
def _find_device_objection(ordinal: int) -> str:
    if torch.cuda.get_device_capability(ordinal) != _MEASURED_CAPABILITY:
        return "tilewright is known to be faster only on Hopper GPUs"
    try:
        get_cuda_device(ordinal)
    except (ImportError, RuntimeError) as error:
        _log.warning("layers on cuda:%d fall back to PyTorch: %s", ordinal, error)
        return str(error)
    return ""
