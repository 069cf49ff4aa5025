"""Device memory: the pool, out-of-memory errors, and arrays that are released while in use."""

import gc
import sys

import numpy as np
import pyopencl as cl
import pytest

import tilewright as tw
from algorithms.opencl import executable
from algorithms.opencl.devices import resolve
from algorithms.runtime.fifo_cache import FifoCache

from .support import assert_same, copy_to_device, make_integers, parametrize_location

A, B = make_integers(19, 37), make_integers(37, 41)


def raise_out_of_memory(*_):
    raise cl.MemoryError("MEM_OBJECT_ALLOCATION_FAILURE")


@pytest.mark.parametrize("stage", ["allocating", "launching"])
def test_out_of_memory_empties_the_pool_and_the_next_call_works(stage, monkeypatch):
    device, (a, b) = resolve(), copy_to_device(A, B)
    tw.matmul(a, b)
    device.allocate(2**16)
    assert device.pool.held_blocks
    with monkeypatch.context() as patch:
        if stage == "allocating":
            patch.setattr(type(device.pool), "allocate", raise_out_of_memory)
        else:
            patch.setattr(executable._Kernel, "enqueue", raise_out_of_memory)
        with pytest.raises(MemoryError, match="has no room for") as raised:
            tw.matmul(a, b)
    assert not device.pool.held_blocks
    assert isinstance(raised.value.__cause__, cl.MemoryError)
    assert_same(tw.matmul(a, b), A @ B)


def test_operands_may_be_released_while_their_kernel_is_queued():
    device = resolve()
    a, b, zeros = copy_to_device(A, B, 0 * B)
    square = tw.to_device(np.zeros((37, 37), np.float32))
    tw.matmul(a, b), tw.matmul(square, zeros)
    user_event = cl.UserEvent(device.context)
    cl.enqueue_barrier(device.queue, wait_for=[user_event])
    try:
        result, memory = tw.matmul(a, b), b.buffer.int_ptr
        del a, b
        others = [tw.matmul(square, zeros) for _ in range(8)]
    finally:
        user_event.set_status(cl.command_execution_status.COMPLETE)
    assert memory in [other.buffer.int_ptr for other in others]
    assert_same(result, A @ B)


@parametrize_location
def test_repeated_calls_do_not_leak_memory(to_location):
    a, b, pool = to_location(A), to_location(B), resolve().pool

    def measure_memory_after_calls():
        for n in range(3000):
            tw.matmul(a, b, alpha=n + 2, split_k=2)
        tw.synchronize()
        gc.collect()
        return pool.managed_bytes, sys.getallocatedblocks()

    (device_before, host_before), (device_after, host_after) = (
        measure_memory_after_calls() for _ in "12"
    )
    assert device_after == device_before
    assert host_after - host_before < 300


def test_queue_depth_is_bounded_without_synchronization():
    a, b = copy_to_device(make_integers(100, 300), make_integers(300, 100))
    tw.matmul(a, b)
    first = cl.enqueue_marker(resolve().queue)
    for _ in range(2048):
        tw.matmul(a, b)
    assert first.command_execution_status == cl.command_execution_status.COMPLETE
    tw.synchronize()


def test_fifo_cache_evicts_its_oldest_entry():
    cache = FifoCache(2)
    assert [cache.insert(key, key * 2) for key in "abc"] == ["aa", "bb", "cc"]
    assert cache == {"b": "bb", "c": "cc"}
