"""Compiled launches on an OpenCL device."""

import math
import threading
from collections.abc import Sequence
from typing import Any, cast

import pyopencl as cl

from algorithms.opencl import eventless, events, programs
from algorithms.opencl.context import DeviceContext
from algorithms.opencl.generation import ENTRY, Launch
from algorithms.runtime.arguments import CallPacker
from algorithms.runtime.backend import Buffer, BuildError, LaunchError, Operand

_HOST_POINTER = getattr(cl, "SVM", None)  # pyopencl lacks it when built for OpenCL 1.2.
_SUCCESS = cl.status_code.SUCCESS


class OpenClExecutable:
    """OpenCL keeps arguments in the kernel object, so a launch sets them under a lock."""

    def __init__(
        self, device: DeviceContext, name: str, launches: Sequence[Launch], output_count: int
    ) -> None:
        self._device, self._name, self._output_count = device, name, output_count
        self._kernels = [_Kernel(device, name, launch) for launch in launches]
        self._refusal = next((kernel.refusal for kernel in self._kernels if kernel.refusal), "")
        self._zero_calls = [bytes(CallPacker(launch).size) for launch in launches]
        self._lock = threading.Lock()

    def launch(
        self,
        queue: cl.CommandQueue,
        operands: Sequence[Operand],
        workspaces: Sequence[Buffer],
        parameters: Sequence[float],
    ) -> None:
        device, kernels = self._device, self._kernels
        if self._refusal:
            raise LaunchError(f"{self._name} did not launch on {device.name}: {self._refusal}")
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
            calls = [kernel.pack_call(offsets, parameters) for kernel in kernels]
        needs_events, event, index = device.has_external_queue, None, 0
        dependencies = wait_for = events.get_pending_events(operands) if needs_events else None
        try:
            with self._lock:
                for kernel in kernels:
                    event = kernel.enqueue(queue, buffers, calls[index], wait_for)
                    if needs_events and event:
                        wait_for = [event]
                    index += 1
        except cl.MemoryError as error:
            raise device.handle_out_of_memory(f"the arrays of {self._name}") from error
        except cl.Error as error:
            output_slots = set(range(len(operands))[-self._output_count :])
            raise LaunchError(
                f"{self._name} did not launch on {device.name}: {error}",
                has_written_output=any(output_slots & {*k.slots} for k in self._kernels[:index]),
            ) from error
        if needs_events and event:
            events.record_write(event, operands, self._output_count, dependencies or [])
        elif next(device.queue_checkpoints):
            device.limit_queue_length(queue)


class _Kernel:
    def __init__(self, device: DeviceContext, name: str, launch: Launch) -> None:
        if math.prod(launch.cluster) > 1:
            raise BuildError(f"{name} needs thread-block clusters, which OpenCL cannot launch")
        self.slots, self.pack_call = launch.slots, CallPacker(launch).pack_call
        # `set_arg` finds an argument's kind by trial and error, which takes 10 µs a miss.
        self._kernel = cast(Any, programs.kernel(device, launch.source, ENTRY, name))
        self._kernel._set_arg_buf(0, launch.sizes)
        self._call, self._set_buffer = b"", self._kernel.set_arg
        scratch = () if launch.scratch_slot is None else (launch.scratch_slot,)
        self._bindings = tuple(enumerate(launch.slots + scratch, 2))
        self._block = launch.block
        self._global_size = tuple(g * b for g, b in zip(launch.groups, launch.block, strict=True))
        self.refusal = _check_work_group_size(self._kernel, math.prod(launch.block), device)
        self._eventless_queue, self._enqueue_eventless = None, None
        if device.target.sm and not device.has_external_queue:
            self._eventless_queue = device.queue
            self._enqueue_eventless = eventless.make_launcher(
                device.queue, self._kernel, self._global_size, launch.block
            )

    def enqueue(
        self,
        queue: cl.CommandQueue,
        buffers: Sequence[Buffer],
        call: bytes,
        wait_for: list[cl.Event] | None,
    ) -> cl.Event | None:
        kernel, set_buffer = self._kernel, self._set_buffer
        if call != self._call:  # Comparing is faster than setting it again.
            kernel._set_arg_buf(1, call)
            self._call = call
        for position, slot in self._bindings:
            buffer = buffers[slot]
            if type(buffer) is _HOST_POINTER:
                kernel._set_arg_svm(position, buffer)
            else:
                set_buffer(position, buffer)
        # After a failure, pyopencl's own attempt raises the fitting error.
        enqueue = self._enqueue_eventless
        if enqueue and queue is self._eventless_queue and enqueue() == _SUCCESS:
            return None
        return cl.enqueue_nd_range_kernel(
            queue, kernel, self._global_size, self._block, None, wait_for
        )


def _check_work_group_size(kernel: cl.Kernel, size: int, device: DeviceContext) -> str:
    """Why the built kernel cannot run work-groups of `size`; empty if it can."""
    if device.target.sm:  # NVIDIA reports 256 for nearly every kernel, yet launches larger groups.
        return ""
    limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.hardware)
    if size > limit:
        return f"its work-group size is {size}, and CL_KERNEL_WORK_GROUP_SIZE is {limit}"
    return ""
