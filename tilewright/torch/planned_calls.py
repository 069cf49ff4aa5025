"""The path from tensors to a cached plan, which every operator's kernel takes.

Arguments are validated, and the outputs' forms inferred, only when a call misses the cache.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import torch
from torch import Tensor

from algorithms.placement import MAX_ALIGNMENT, get_alignment
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import Backend, LaunchError
from algorithms.runtime.execution import PlanEntry
from tilewright.torch.launchers import get_launcher
from tilewright.torch.tensors import DATA_TYPES

_MAX_SMALL_OPERATIONS = 2**22
_MAX_SMALL_BYTES = 2**20


class TensorCall(NamedTuple):
    """A call of an array function, with newly allocated outputs and tensors among `arguments`."""

    function: Any
    out: Tensor | tuple[Tensor, ...]
    arguments: Mapping[str, Any]

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return self.out if isinstance(self.out, tuple) else (self.out,)


@attrs.frozen
class _CacheEntry:
    plan_entry: PlanEntry
    input_indices: Sequence[int]
    """The index of each of the plan's inputs among the call's tensors."""
    output_forms: Sequence[tuple[tuple[int, ...], tuple[int, ...], torch.dtype, torch.device]]
    is_small: bool

    @property
    def sources(self) -> set[str]:
        return self.plan_entry.sources


def run_planned_call(
    describe_call: Callable[..., TensorCall],
    tensors: Sequence[Tensor | None],
    settings: tuple[Hashable, ...] = (),
    scalars: Sequence[float] = (),
) -> Any:
    """Runs `describe_call(*tensors, *settings, *scalars)`, and returns its `out`.

    The tensors must be plain. The call's tensor arguments must be these, in the same order, or
    views that start at the same address. `scalars` are the plan's parameters.
    """
    # PyTorch's choice of a convolution's memory format depends on these three settings.
    key_items = [describe_call, settings, torch.get_num_threads()]
    key_items += torch._C._get_mkldnn_enabled(), torch._C._get_cudnn_enabled()
    for x in tensors:
        key_items += (
            (None,)
            if x is None
            else (x.dtype, x.shape, x.stride(), x.data_ptr() % MAX_ALIGNMENT, x.get_device())
        )
    key, inputs = tuple(key_items), [x for x in tensors if x is not None]
    launcher = get_launcher(inputs[0].get_device())
    plans = launcher.backend.plans
    entry: _CacheEntry | None = plans.get(key)
    if entry is None:
        call = describe_call(*tensors, *settings, *scalars)
        if not (launcher.takes_pointers and all(map(_is_addressable, (*inputs, *call.outputs)))):
            return run_unplanned_call(call)
        entry = plans.insert(key, _make_cache_entry(call, launcher.backend))
    inputs = [inputs[index] for index in entry.input_indices]
    outputs = [
        torch.empty_strided(shape, strides, dtype=dtype, device=device)
        for shape, strides, dtype, device in entry.output_forms
    ]
    while True:
        try:
            launcher.run_plan(entry.plan_entry.plan, inputs, outputs, scalars, entry.is_small)
        except LaunchError as error:
            if (make_fallback := entry.plan_entry.make_fallback) is None:
                raise
            entry = plans.insert(key, attrs.evolve(entry, plan_entry=make_fallback(error)))
        else:
            return outputs[0] if len(outputs) == 1 else tuple(outputs)


def run_unplanned_call(call: TensorCall) -> Any:
    launcher = get_launcher(call.outputs[0].get_device())
    launcher.run_array_function(call.function, call.out, **call.arguments)
    return call.out


def _is_addressable(tensor: Tensor) -> bool:
    return tensor.numel() > 0 and tensor.data_ptr() % tensor.element_size() == 0


def _make_cache_entry(call: TensorCall, backend: Backend) -> _CacheEntry:
    def describe_tensor(x: Tensor) -> DeviceArray:
        form = DATA_TYPES[x.dtype], tuple(x.shape), x.stride()
        return DeviceArray(backend, None, *form, alignment=get_alignment(x.data_ptr()))

    arrays = {k: describe_tensor(v) for k, v in call.arguments.items() if isinstance(v, Tensor)}
    outputs = tuple(map(describe_tensor, call.outputs))
    out = outputs if isinstance(call.out, tuple) else outputs[0]
    array_call = call.function.__wrapped__(**{**call.arguments, **arrays}, out=out)
    inputs = [*array_call.inputs.values()]
    problem, _ = array_call.build_problem(inputs, outputs)
    return _CacheEntry(
        array_call.make_plan(inputs, outputs),
        [[*arrays.values()].index(array) for array in inputs],
        [(tuple(x.shape), x.stride(), x.dtype, x.device) for x in call.outputs],
        problem.num_ops() <= _MAX_SMALL_OPERATIONS and problem.num_bytes() <= _MAX_SMALL_BYTES,
    )
