"""The compiler's memory for CUDA tensors."""

import threading
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from algorithms.runtime.backend import Queue
from tilewright.torch.compiler.arena import Arena
from tilewright.torch.compiler.sizes import TensorForm
from tilewright.torch.cuda import get_cuda_device


class _Pointer(int):
    """A buffer of the CUDA backend that owns no memory."""

    data_ptr = int.__int__


class CudaMemory:
    """Each run takes its arena from PyTorch's allocator, so no two streams or graphs share one."""

    def __init__(self, ordinal: int, uses_graphs: bool) -> None:
        self.device = get_cuda_device(ordinal)
        self.torch_device = self.device.torch_device
        self._graphs = self.device.create_graph_cache() if uses_graphs else None
        self._lock = threading.Lock()

    def find_objection(self) -> str:
        return ""

    def is_capturing(self) -> bool:
        return self.device.is_capturing()

    def allocate(self, form: TensorForm) -> Tensor:
        shape, strides, dtype = form
        return torch.empty_strided(shape, strides, dtype=dtype, device=self.torch_device)

    def allocate_block(self, min_bytes: int) -> Tensor:
        return self.allocate(TensorForm((min_bytes,), (1,), torch.uint8))

    def wrap_address(self, address: int, byte_count: int) -> _Pointer:
        return _Pointer(address)

    def get_arena(self) -> Arena:
        return Arena()

    def run_launches(
        self, launch: Callable[[Queue, int], object], arena_bytes: int, key: Hashable = None
    ) -> None:
        arena, stream = self.device.allocate(arena_bytes), self.device.queue
        address = arena.data_ptr()
        with self._lock:
            if self._graphs is None or key is None or self.is_capturing():
                launch(stream, address)
            else:
                self._graphs.run_launches((key, address), lambda x: launch(x, address), stream)
