"""The casts that `torch.autocast` applies to the operands of linear and convolution."""

from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet

_library = torch.library.Library("tilewright", "FRAGMENT")  # type: ignore[no-untyped-call]
_AUTOCAST_KEYS = DispatchKeySet(DispatchKey.AutocastCPU) | DispatchKeySet(DispatchKey.AutocastCUDA)


def get_compute_dtype(tensor: Tensor) -> torch.dtype:
    """Returns the dtype of a tensor after autocast, if that is enabled for its device."""
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    device_type = "cuda" if tensor.is_cuda else "cpu"
    if is_eligible and torch.is_autocast_enabled(device_type):
        return torch.get_autocast_dtype(device_type)
    return tensor.dtype


def register_autocast(name: str) -> None:
    """Makes the operator `tilewright::name` follow autocast, in exported graphs too.

    `torch.library.register_autocast` casts to a fixed dtype, not to that of the active context.
    """
    operator = getattr(torch.ops.tilewright, name).default

    def cast_and_call(*arguments: Any) -> Any:
        cast = [a.to(get_compute_dtype(a)) if isinstance(a, Tensor) else a for a in arguments]
        with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST_KEYS):
            return operator(*cast)

    for key in "AutocastCPU", "AutocastCUDA":
        torch.library.impl(f"tilewright::{name}", key, cast_and_call, lib=_library)
