"""Compiled launches on a CUDA stream."""

import ctypes
import math
import struct
import threading
from collections.abc import Sequence

from algorithms.cuda.context import PrimaryContext
from algorithms.cuda.driver import api
from algorithms.opencl.generation import Launch
from algorithms.runtime.arguments import CallPacker
from algorithms.runtime.backend import Buffer, BuildError, LaunchError, Operand

_MAX_GRID = (2**31 - 1, 65535, 65535)


class CudaExecutable:
    """A buffer is any object with a method `data_ptr`, and a queue is a stream's handle.

    A launch only enqueues kernels, so a CUDA graph can capture it.
    """

    def __init__(
        self, context: PrimaryContext, name: str, launches: Sequence[Launch], output_count: int
    ) -> None:
        self._context, self._name, self._output_count = context, name, output_count
        self._kernels = [_Kernel(context, name, launch) for launch in launches]
        self._zero_calls = [bytes(CallPacker(launch).size) for launch in launches]
        self._lock = threading.Lock()  # It guards the kernels' argument buffers.

    def launch(
        self,
        queue: int,
        operands: Sequence[Operand],
        workspaces: Sequence[Buffer],
        parameters: Sequence[float],
    ) -> None:
        # Another GPU may be current, and a new thread has no current context.
        if int(api.cuCtxGetCurrent()[1] or 0) != self._context.address:
            with self._context.make_current():
                self._enqueue_kernels(queue, operands, workspaces, parameters)
        else:
            self._enqueue_kernels(queue, operands, workspaces, parameters)

    def _enqueue_kernels(
        self,
        stream: int,
        operands: Sequence[Operand],
        workspaces: Sequence[Buffer],
        parameters: Sequence[float],
    ) -> None:
        buffers, has_offsets = [], False
        for operand in operands:
            buffers.append(operand.buffer)
            if operand.offset:
                has_offsets = True
        buffers += workspaces
        calls = self._zero_calls
        if has_offsets or parameters:
            # All are packed first, so that an invalid parameter raises before anything is written.
            offsets = [x.offset for x in operands] + [0] * len(workspaces) if has_offsets else ()
            calls = [kernel.pack_call(offsets, parameters) for kernel in self._kernels]
        with self._lock:
            for index, kernel in enumerate(self._kernels):
                if status := kernel.enqueue(stream, buffers, calls[index]):
                    output_slots = set(range(len(operands))[-self._output_count :])
                    raise LaunchError(
                        f"{self._name} did not launch on {self._context.compiler_device.name}: "
                        f"cuLaunchKernel returned {api.CUresult(status).name}",
                        any(output_slots & {*k.slots} for k in self._kernels[:index]),
                    )


class _Kernel:
    """The arguments are `Sizes`, `Call` and one pointer for each slot. The driver copies them."""

    def __init__(self, context: PrimaryContext, name: str, launch: Launch) -> None:
        grid, block = (*launch.groups, 1, 1)[:3], (*launch.block, 1, 1)[:3]
        if math.prod(launch.cluster) > 1:
            raise BuildError(f"{name} needs thread-block clusters, which are not supported")
        if any(count > limit for count, limit in zip(grid, _MAX_GRID, strict=True)):
            raise BuildError(f"{name} has {grid} work-groups, and CUDA's limit is {_MAX_GRID}")
        kernel, packer = context.get_kernel(launch.source, name), CallPacker(launch)
        self._configuration = kernel.function, *grid, *block, kernel.dynamic_shared_bytes
        self.slots = launch.slots + (() if launch.scratch_slot is None else (launch.scratch_slot,))
        self.pack_call = packer.pack_call
        layout = struct.Struct(f"{packer.size}s{len(self.slots)}P")
        self._pack_arguments = layout.pack_into
        self._sizes = ctypes.create_string_buffer(launch.sizes)
        self._arguments = ctypes.create_string_buffer(layout.size)
        start = ctypes.addressof(self._arguments)
        self._pointers = (ctypes.c_void_p * (2 + len(self.slots)))(
            ctypes.addressof(self._sizes),
            start,
            *range(start + packer.size, start + layout.size, struct.calcsize("P")),
        )
        self._pointers_address = ctypes.addressof(self._pointers)

    def enqueue(self, stream: int, buffers: Sequence[Buffer], call: bytes) -> int:
        """Returns the driver's status."""
        addresses = [buffers[slot].data_ptr() for slot in self.slots]
        self._pack_arguments(self._arguments, 0, call, *addresses)
        status: int = api.cuLaunchKernel(*self._configuration, stream, self._pointers_address, 0)[0]
        return status
