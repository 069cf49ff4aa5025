"""An OpenCL device's context, queue and memory."""

import ctypes
import functools
import itertools
import os
import threading
import warnings
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, cast

import numpy as np
import pyopencl as cl
from pyopencl.tools import DeferredAllocator, MemoryPool

from algorithms import huge_pages
from algorithms.host_array import HostArray
from algorithms.opencl import discovery, drivers
from algorithms.runtime.backend import Backend, Buffer, Operand, get_live_devices
from algorithms.runtime.fifo_cache import FifoCache

_LARGE_BUFFER_BYTES = 2**20
_MAX_QUEUED_CALLS = 1024
_THREAD_LOCAL_EXECUTION: Any = 1 << 31  # CL_QUEUE_THREAD_LOCAL_EXEC_ENABLE_INTEL
_HostByte = ctypes.c_char * 1

_setup_lock = threading.RLock()
_is_forked = False


class _Connection(NamedTuple):
    context: cl.Context  # On Intel's runtime a queue does not keep its context alive.
    queue: cl.CommandQueue
    pool: MemoryPool | None
    calling_thread_queue: cl.CommandQueue | None = None


class DeviceContext(Backend):
    """The part of an OpenCL device that needs no compiler.

    The queue is its own and runs in order, unless the caller gives one. Then work is ordered by
    events, and there is no memory pool.
    """

    def __init__(self, hardware: cl.Device, queue: cl.CommandQueue | None = None) -> None:
        check_not_forked()
        self.hardware = hardware
        self.identity = discovery.read_identity(hardware)
        self.name = self.identity.device_name
        self.platform = self.identity.platform
        self.driver = self.identity.version
        self.target = discovery.read_target(hardware)
        self.memory_bytes = hardware.global_mem_size
        is_cpu = bool(hardware.type & cl.device_type.CPU)
        self.has_tested_driver = drivers.is_tested_driver(self.platform, is_cpu, self.target.sm)
        self.is_software_rasterizer = drivers.is_software_rasterizer(self.name)
        self.takes_host_pointers = discovery.takes_host_pointers(hardware)
        self.has_external_queue = queue is not None
        self.programs: FifoCache[Any] = FifoCache(256)
        self._connection = None if queue is None else _Connection(queue.context, queue, None)
        self.queue_checkpoints = itertools.cycle([False] * (_MAX_QUEUED_CALLS - 1) + [True])
        self._last_marker: cl.Event | None = None
        super().__init__()

    def __repr__(self) -> str:
        queue = f", queue {self.queue.int_ptr:#x}" if self.has_external_queue else ""
        return f"<{'GPU' if self.target.is_gpu else 'CPU'} {self.name} on {self.platform}{queue}>"

    @property
    def context(self) -> cl.Context:
        return (self._connection or self._connect()).context

    @property
    def queue(self) -> cl.CommandQueue:
        return (self._connection or self._connect()).queue

    @property
    def pool(self) -> MemoryPool | None:
        return (self._connection or self._connect()).pool

    @property
    def calling_thread_queue(self) -> cl.CommandQueue | None:
        """A queue whose kernels run on the enqueuing thread alone, before the enqueue returns.

        It is not ordered with `queue`. Only Intel's CPU runtime has one.
        """
        return (self._connection or self._connect()).calling_thread_queue

    @functools.cached_property
    def shares_host_memory(self) -> bool:
        """Whether kernels work in place on any host array. The standard permits a copy."""
        if self.target.is_gpu:
            return False
        host, readback = np.zeros(9, np.uint8)[1:], np.zeros(8, np.uint8)
        buffer = cl.Buffer(self.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)
        cl.enqueue_copy(self.queue, readback, buffer)
        host[:] = 1
        cl.enqueue_copy(self.queue, readback, buffer)
        return bool(readback.all())

    def allocate(self, size: int) -> Buffer:
        """The pool may reuse a dropped buffer at once, because our queue runs in order."""
        context, _, pool, _ = self._connection or self._connect()
        if size > _LARGE_BUFFER_BYTES:
            if size > (limit := self.target.max_buffer_bytes):
                raise ValueError(
                    f"an array of {size:,} bytes exceeds {self.name}'s largest buffer, {limit:,}"
                )
            if pool and pool.managed_bytes - pool.active_bytes > self.memory_bytes // 8:
                pool.free_held()
            if size > limit // 2:  # The pool would round it past the limit.
                pool = None
        try:
            if pool is None:
                return cl.Buffer(context, cl.mem_flags.READ_WRITE, size or 1)
            # Huge pages need a mapping of the buffer, which Mesa refuses.
            if (
                size >= huge_pages.MIN_ADVISED_BYTES
                and self.has_tested_driver
                and self.shares_host_memory
            ):
                return self._allocate_huge_pages(pool, size)
            return pool.allocate(size or 1)
        except cl.Error as error:
            raise self.handle_out_of_memory(f"{size:,} more bytes") from error

    def _allocate_huge_pages(self, pool: MemoryPool, size: int) -> Buffer:
        managed_bytes, buffer = pool.managed_bytes, pool.allocate(size)
        if pool.managed_bytes != managed_bytes:  # A reused buffer has been advised before.
            # pyopencl annotates the result without its event.
            flags = cl.map_flags.WRITE_INVALIDATE_REGION
            mapped, _ = cast(Any, cl).enqueue_map_buffer(
                self.queue, buffer, flags, 0, (size,), np.uint8, is_blocking=False
            )
            huge_pages.advise_range(mapped.ctypes.data, size)
            mapped.base.release(self.queue)
        return buffer

    def handle_out_of_memory(self, request: str) -> MemoryError:
        """Releases the pool's free buffers, and returns the error to raise."""
        if pool := self.pool:
            pool.free_held()
        return MemoryError(f"{self.name} has no room for {request}")

    def wrap_host_memory(self, memory: HostArray) -> tuple[Buffer, int] | None:
        if not (self.shares_host_memory and 0 < memory.nbytes <= self.target.max_buffer_bytes):
            return None
        is_writable = memory.flags.writeable
        if self.takes_host_pointers and is_writable:  # Far cheaper than a buffer.
            pointer = cl.SVM(memory)
            return pointer, pointer.svm_ptr
        access = cl.mem_flags.READ_WRITE if is_writable else cl.mem_flags.READ_ONLY
        buffer = cl.Buffer(self.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=memory)
        return buffer, memory.ctypes.data

    @staticmethod
    def wrap_host_address(address: int) -> Buffer:
        """A kernel argument for a device that `takes_host_pointers`. It owns no memory."""
        return cl.SVM(_HostByte.from_address(address))

    def locate_buffer(self, buffer: Buffer) -> tuple[int, int]:
        """The host's address space is allocation 0."""
        if hasattr(buffer, "svm_ptr"):
            return 0, buffer.svm_ptr
        if buffer.flags & cl.mem_flags.USE_HOST_PTR:
            return 0, buffer.get_host_array((1,), "u1").ctypes.data
        parent = buffer.associated_memobject
        return (buffer if parent is None else parent).int_ptr, buffer.offset

    def copy_to_device(self, buffer: Buffer, data: HostArray) -> None:
        try:
            cl.enqueue_copy(self.queue, buffer, data)
        except cl.MemoryError as error:
            raise self.handle_out_of_memory(f"{data.nbytes:,} more bytes") from error

    def copy_to_host(self, data: HostArray, source: Operand, byte_offset: int) -> None:
        buffer = source.buffer
        if not isinstance(buffer, cl.MemoryObjectHolder):  # An SVM copy takes no offset.
            buffer = buffer.as_buffer(self.context)
        cl.enqueue_copy(self.queue, data, buffer, src_offset=byte_offset, wait_for=source.events)

    def synchronize(self) -> None:
        if self._connection is not None:
            self._connection.queue.finish()

    def limit_queue_length(self, queue: cl.CommandQueue) -> None:
        """Waits for the previous checkpoint, because queued commands take host memory."""
        previous_marker, self._last_marker = self._last_marker, cl.enqueue_marker(queue)
        if previous_marker is not None:
            previous_marker.wait()

    def _connect(self) -> _Connection:
        check_not_forked()
        with _setup_lock:
            if self._connection is None:
                context = cl.Context([self.hardware])
                queue = cl.CommandQueue(context)
                # NVIDIA's driver can crash when the immediate allocator works on a busy queue.
                # Memory may thus run out only at a buffer's first use, which the pool warns of.
                with warnings.catch_warnings(action="ignore"):
                    pool = MemoryPool(DeferredAllocator(context))
                local_queue = None
                if "cl_intel_exec_by_local_thread" in self.hardware.extensions:
                    local_queue = cl.CommandQueue(context, properties=_THREAD_LOCAL_EXECUTION)
                self._connection = _Connection(context, queue, pool, local_queue)
            return self._connection


def get_setup_lock() -> AbstractContextManager[object]:
    """Guards the creation of devices and contexts. A forked child gets a new one."""
    return _setup_lock


def check_not_forked() -> None:
    if _is_forked:
        raise RuntimeError(
            "OpenCL does not survive a fork, and this process was forked after tilewright had "
            'opened a device. Fork before the first call, or use the start method "spawn"'
        )


def _disconnect_in_child() -> None:
    """The runtime's threads are gone, so any call into it could hang, even one that frees."""
    global _is_forked, _setup_lock
    _setup_lock = threading.RLock()
    for device in get_live_devices():
        if isinstance(device, DeviceContext):
            _is_forked = True
            # A leaked reference keeps these from being freed even at exit.
            inherited = device._connection, device.programs, device.plans
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
            device._connection, device.programs, device.plans = None, FifoCache(0), FifoCache(0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disconnect_in_child)
