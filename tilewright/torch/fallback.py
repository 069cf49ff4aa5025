"""The rule that decides whether a layer's call runs on tilewright or falls back to PyTorch.

It lists what the operators support, so a PyTorch feature that it does not know falls back.
"""

import functools
import logging

import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from tilewright.torch.autocast import get_compute_dtype
from tilewright.torch.cuda import find_gpu_layer_objection, find_gpu_objection
from tilewright.torch.tensors import NUMPY_DTYPES, get_host_device

_log = logging.getLogger("tilewright.torch")


def is_call_supported(
    input: Tensor, weight: Tensor, bias: Tensor | None, *, is_plain: bool
) -> bool:
    """Returns whether the operators can stand in for PyTorch's on these tensors, at this time.

    `is_plain` is the result of `is_plain_eager_call`, which implies most of the conditions.
    """
    tensors = [input, weight] if bias is None else [input, weight, bias]
    if is_plain:
        dtype = input.dtype
        is_supported = dtype in NUMPY_DTYPES and dtype is weight.dtype is tensors[-1].dtype
    else:
        is_supported = (
            all(find_unsupported_property(tensor) is None for tensor in tensors)
            and len({get_compute_dtype(tensor) for tensor in tensors}) == 1
            # A `TorchFunctionMode` expects to intercept the functions of `torch.nn.functional`.
            and not torch.overrides.has_torch_function(tensors)
            and not any(is_transformed(tensor) for tensor in tensors)
            and not _is_recording_program()
        )
    if not is_supported or _is_degenerate(input, weight):
        return False
    if input.is_cuda:
        dtype = input.dtype if is_plain else get_compute_dtype(input)
        return not find_gpu_layer_objection(input.get_device(), dtype, weight.ndim > 2)
    return bool(_can_launch_host_kernels())


def is_gradient_supported(gradient: Tensor) -> bool:
    """The rule for a backward pass, whose forward pass already ran on the operators.

    It cannot require a plain tensor, because `torch.compile` traces it with fake tensors.
    """
    return (
        gradient.layout is torch.strided
        and not is_traceable_wrapper_subclass(gradient)
        and not is_transformed(gradient)
    )


def find_unsupported_property(tensor: Tensor) -> str | None:
    """Returns why the operators cannot take `tensor`, as a predicate, or None if they can."""
    if type(tensor) not in (Tensor, nn.Parameter):
        # A subclass, such as a quantized weight, or a `torch.fx.Proxy` has its own operators.
        return f"has type {type(tensor).__name__}"
    if tensor.is_nested:
        return "is nested"
    if tensor.layout is not torch.strided:
        return f"has layout {tensor.layout}"
    if not (tensor.is_cpu or (tensor.is_cuda and not find_gpu_objection(tensor.get_device()))):
        return f"is on device {tensor.device}"
    if tensor.dtype not in NUMPY_DTYPES:
        return f"has dtype {tensor.dtype}"
    return None


def is_transformed(tensor: Tensor) -> bool:
    """Returns whether a `torch.func` transform or forward-mode autograd applies to `tensor`."""
    return torch._C._are_functorch_transforms_active() or has_tangent(tensor)


def has_tangent(tensor: Tensor) -> bool:
    return unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def _is_degenerate(input: Tensor, weight: Tensor) -> bool:
    """Detects a 1D weight, and the shapes for which PyTorch's result has irregular strides."""
    if weight.ndim < 2:
        return True
    is_scaling = weight.ndim > 2 and weight.numel() == weight.shape[0]
    return guard_or_false(input.numel() == 0) or guard_or_false(is_scaling)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_recording_program() -> bool:
    """The recorded program must run without tilewright: in ONNX, C++ or another process."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()  # type: ignore[attr-defined, no-untyped-call]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _can_launch_host_kernels() -> bool:
    try:
        return get_host_device().context is not None
    except RuntimeError as error:  # There is no OpenCL device, or the process was forked.
        _warn_once(f"accelerated layers fall back to PyTorch in this process: {error}")
        return False


@functools.cache
def _warn_once(message: str) -> None:
    _log.warning(message)
