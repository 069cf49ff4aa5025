"""Where a region's tensors live, and how its launches are run and awaited."""

import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, fx

from algorithms.runtime.backend import Backend, Buffer, Queue
from tilewright.torch.compiler.arena import Arena
from tilewright.torch.compiler.cuda_memory import CudaMemory
from tilewright.torch.compiler.options import Options
from tilewright.torch.compiler.sizes import TensorForm
from tilewright.torch.cuda import find_served_gpu
from tilewright.torch.openmp import run_with_openmp_threads_blocked
from tilewright.torch.pages import advise_huge_pages, allocate_huge_pages
from tilewright.torch.tensors import get_host_device


class Memory(Protocol):
    """The part of the compiler that depends on the kind of device."""

    torch_device: torch.device

    @property
    def device(self) -> Backend: ...

    def find_objection(self) -> str:
        """Why no region can run now; empty if one can."""

    def is_capturing(self) -> bool:
        """Whether launches are being recorded in a caller's CUDA graph."""

    def allocate(self, form: TensorForm) -> Tensor: ...

    def allocate_block(self, min_bytes: int) -> Tensor:
        """At least `min_bytes` bytes, for data that many runs use."""

    def wrap_address(self, address: int, byte_count: int) -> Buffer:
        """A buffer for a tensor's memory, which it does not keep alive."""

    def get_arena(self) -> Arena: ...

    def run_launches(
        self, launch: Callable[[Queue, int], object], arena_bytes: int, key: Hashable = None
    ) -> None:
        """Calls `launch(queue, arena_address)`, in one thread at a time.

        Afterwards PyTorch may read, or free, whatever the launches use. Calls with the same `key`,
        unless it is None, and the same arena address must make the same launches.
        """


class HostMemory:
    """CPU tensors. The device's queue runs in order, so all programs share one arena."""

    torch_device = torch.device("cpu")

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._arena: Callable[[], Arena | None] = lambda: None

    @property
    def device(self) -> Backend:
        return get_host_device()

    def find_objection(self) -> str:
        try:
            device = get_host_device()
            if device.context and device.shares_host_memory:
                return ""
        except RuntimeError as error:  # There is no OpenCL device, or the process was forked.
            return str(error)
        return f"{device.name} cannot work in the memory of CPU tensors"

    def is_capturing(self) -> bool:
        return False

    def allocate(self, form: TensorForm) -> Tensor:
        tensor = torch.empty_strided(form.shape, form.strides, dtype=form.dtype, device="cpu")
        advise_huge_pages(tensor)
        return tensor

    def allocate_block(self, min_bytes: int) -> Tensor:
        return allocate_huge_pages(min_bytes)

    def wrap_address(self, address: int, byte_count: int) -> Buffer:
        if (device := get_host_device()).takes_host_pointers:
            return device.wrap_host_address(address)
        interface = {
            "version": 3,
            "data": (address, False),
            "typestr": "u1",
            "shape": (byte_count,),
        }
        wrapped = self.device.wrap_host_memory(
            np.asarray(SimpleNamespace(__array_interface__=interface))
        )
        assert wrapped is not None  # The builder and selection have checked the size.
        return wrapped[0]

    def get_arena(self) -> Arena:
        with self._lock:
            arena = self._arena() or Arena()
            self._arena = weakref.ref(arena)
        return arena

    def run_launches(
        self, launch: Callable[[Queue, int], object], arena_bytes: int, key: Hashable = None
    ) -> None:
        arena, device = self.get_arena(), self.device

        def launch_and_wait() -> None:
            assert arena.tensor is not None
            try:
                launch(device.queue, arena.tensor.data_ptr())
            finally:
                device.synchronize()

        with self._lock:
            if arena.tensor is None or arena.tensor.numel() < arena_bytes:
                arena.tensor = None  # Frees the old memory first.
                arena.tensor = self.allocate_block(arena_bytes)
            run_with_openmp_threads_blocked(launch_and_wait)


_get_host_memory = functools.cache(HostMemory)


def check_not_capturing(memory: Memory) -> None:
    """Precedes the computation of constants, which a capture would record instead of running."""
    if memory.is_capturing():
        raise RuntimeError(
            "call the model with these sizes and weights once before capturing a CUDA graph"
        )


def get_memory(placeholders: Sequence[fx.Node], options: Options) -> Memory:
    """The memory in which the regions of a graph with these inputs run."""
    ordinal = find_served_gpu(node.meta.get("val") for node in placeholders)
    return _get_host_memory() if ordinal is None else CudaMemory(ordinal, options.cuda_graphs)
