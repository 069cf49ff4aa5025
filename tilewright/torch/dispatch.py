"""Operators that bypass PyTorch's dispatcher where it would only call their kernel.

A custom operator's dispatch through Python takes longer than a small layer's kernel.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad

from algorithms.runtime.loader import is_cuda_enabled
from tilewright.torch.planned_calls import TensorCall, run_planned_call, run_unplanned_call


def _get_key_mask(*keys: DispatchKey) -> int:
    """The bits of every dispatch key other than `keys`."""
    return ~int(functools.reduce(operator.or_, map(DispatchKeySet, keys)).raw_repr())


_SPECIAL_TENSOR_KEYS = _get_key_mask(
    DispatchKey.CPU, DispatchKey.AutogradCPU, DispatchKey.AutocastCPU, DispatchKey.ADInplaceOrView
)
_SPECIAL_CUDA_TENSOR_KEYS = _get_key_mask(
    DispatchKey.CUDA,
    DispatchKey.AutogradCUDA,
    DispatchKey.AutocastCUDA,
    DispatchKey.ADInplaceOrView,
)
_SPECIAL_THREAD_KEYS = _get_key_mask(DispatchKey.BackendSelect, DispatchKey.ADInplaceOrView)
_PLAIN_TYPES = Tensor, nn.Parameter


def are_tensors_plain(tensors: Sequence[Tensor | None]) -> bool:
    """Whether each is strided memory on a supported device: no wrapper, subclass or lazy view."""
    for x in tensors:
        if x is not None and (
            type(x) not in _PLAIN_TYPES
            or (
                (keys := torch._C._dispatch_keys(x).raw_repr()) & _SPECIAL_TENSOR_KEYS
                and (keys & _SPECIAL_CUDA_TENSOR_KEYS or not is_cuda_enabled())
            )
        ):
            return False
    return True


def is_plain_eager_call(tensors: Sequence[Tensor | None]) -> bool:
    """Whether no compiler, mode, transform, autocast or profiler is involved in a call."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._dispatch_tls_local_include_set().raw_repr() & _SPECIAL_THREAD_KEYS
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._is_any_autocast_enabled()
        or torch._C._autograd._profiler_enabled()
        or forward_ad._current_level >= 0
    ) and are_tensors_plain(tensors)


def define_operator(
    name: str,
    schema: str,
    describe_call: Callable[..., TensorCall],
    allocate: Callable[..., Tensor],
    save_context: Callable[[Any, tuple[Any, ...], Tensor], None],
    differentiate: Callable[..., tuple[Tensor | None, ...]],
) -> Callable[..., Tensor]:
    """Registers `tilewright::name`, and returns a function of all its arguments that runs it.

    The tensors come first in `schema`. The function takes the schema's lists as tuples, and
    `is_plain=True` from a caller that has already checked `is_plain_eager_call`.
    """
    tensor_count = schema.partition("->")[0].count("Tensor")

    def run_kernel(*arguments: Any) -> Any:
        if not are_tensors_plain(tensors := arguments[:tensor_count]):
            return run_unplanned_call(describe_call(*arguments))
        settings = (tuple(x) if isinstance(x, list) else x for x in arguments[tensor_count:])
        return run_planned_call(describe_call, tensors, tuple(settings))

    custom_operator = torch.library.custom_op(
        f"tilewright::{name}", run_kernel, mutates_args=(), schema=schema
    )
    custom_operator.register_fake(allocate)
    custom_operator.register_autograd(differentiate, setup_context=save_context)

    def run_forward(ctx: Any, *arguments: Any) -> Tensor:
        output: Tensor = run_planned_call(
            describe_call, arguments[:tensor_count], arguments[tensor_count:]
        )
        save_context(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(run_forward), "backward": staticmethod(differentiate)}
    function: Any = type(f"Tilewright_{name}", (torch.autograd.Function,), methods)

    def call_operator(*arguments: Any, is_plain: bool = False) -> Any:
        tensors = arguments[:tensor_count]
        if is_plain or is_plain_eager_call(tensors):
            if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)):
                return run_planned_call(describe_call, tensors, arguments[tensor_count:])
            if not torch._C._dispatch_tls_is_dispatch_key_excluded(DispatchKey.AutogradCPU):
                return function.apply(*arguments)
        return custom_operator(*arguments)

    return call_operator
