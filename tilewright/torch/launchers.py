"""What an operator's call needs from the tensors' device: buffers, workspaces, a queue, a wait."""

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from algorithms.opencl.devices import Device
from algorithms.runtime.backend import Backend, BufferOperand
from algorithms.runtime.plan import Plan
from tilewright.torch.cuda import get_cuda_device
from tilewright.torch.openmp import run_with_openmp_threads_blocked
from tilewright.torch.pages import advise_huge_pages
from tilewright.torch.tensors import get_host_device, run_array_function


class Launcher(Protocol):
    @property
    def backend(self) -> Backend:
        """Compiles the plans, and holds their cache."""

    @property
    def takes_pointers(self) -> bool:
        """Whether `run_plan` is available. If not, every call uses `run_array_function`."""

    def run_plan(
        self,
        plan: Plan,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        parameters: Sequence[float],
        is_small: bool,
    ) -> None:
        """Runs `plan` on the tensors' own memory. The outputs are newly allocated.

        A problem that `is_small` takes one core less time than waking the others.
        """

    def run_array_function(self, function: Any, out: Any, /, **arguments: Any) -> object:
        """The general path, which also takes empty, misaligned and lazily negated tensors."""


@functools.lru_cache(maxsize=4096)
def _wrap_host_address(address: int) -> BufferOperand:
    """Weights keep their addresses, and the allocator reuses those of activations."""
    return BufferOperand(Device.wrap_host_address(address))


class _HostLauncher:
    run_array_function = staticmethod(run_array_function)

    def __init__(self, backend: Device) -> None:
        self.backend = backend
        self.takes_pointers = backend.takes_host_pointers and not backend.target.is_gpu

    def run_plan(
        self,
        plan: Plan,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        parameters: Sequence[float],
        is_small: bool,
    ) -> None:
        backend = self.backend
        operands = [*map(_wrap_host_address, map(Tensor.data_ptr, (*inputs, *outputs)))]
        # A pooled workspace may still be in use on the device's own queue.
        if is_small and not plan.schedule.workspaces and (queue := backend.calling_thread_queue):
            plan.launch(queue, operands, (), parameters)
            queue.finish()
            return
        for output in outputs:
            advise_huge_pages(output)

        def launch_and_wait() -> None:
            try:
                plan.run(operands, parameters)
            finally:  # The tensors must outlive the kernels that use them.
                backend.synchronize()

        run_with_openmp_threads_blocked(launch_and_wait)


class _CudaLauncher:
    """It only enqueues. PyTorch's allocator keeps freed memory for later work on that stream."""

    takes_pointers = True

    def __init__(self, ordinal: int) -> None:
        self.backend = get_cuda_device(ordinal)

    def run_plan(
        self,
        plan: Plan,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        parameters: Sequence[float],
        is_small: bool,
    ) -> None:
        plan.run([*map(BufferOperand, (*inputs, *outputs))], parameters)

    def run_array_function(self, function: Any, out: Any, /, **arguments: Any) -> object:
        tensors = {k: v.detach().resolve_neg() for k, v in arguments.items() if torch.is_tensor(v)}
        return function(**arguments | tensors, out=out)


@functools.cache
def get_launcher(device_index: int) -> Launcher:
    """`device_index` is that of `Tensor.get_device`, which is -1 for the CPU."""
    return _HostLauncher(get_host_device()) if device_index < 0 else _CudaLauncher(device_index)
