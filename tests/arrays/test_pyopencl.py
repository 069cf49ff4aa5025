"""A caller's pyopencl arrays: their context, their queues and their events."""

import gc
import weakref

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from pyopencl.tools import ImmediateAllocator, MemoryPool

import tilewright as tw
from algorithms import GemmBuilder, Reference, Tensor
from algorithms.geometry import Geometry
from algorithms.opencl.devices import get_queue_device, resolve
from concepts import FP32, GemmSignature, RowMajor
from tilewright import oracle

from .support import assert_same, make_integers

A, B = make_integers(40, 37), make_integers(37, 40)
COMPLETE = cl.command_execution_status.COMPLETE
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


@pytest.fixture(scope="module")
def context():
    return cl.Context([resolve().hardware])


@pytest.fixture(scope="module", params=[0, OUT_OF_ORDER], ids=["in order", "out of order"])
def queue(context, request):
    return cl.CommandQueue(context, properties=request.param)


@pytest.fixture
def user_event(context):
    """An event that blocks dependent commands. Teardown completes it if the test did not."""
    event = cl.UserEvent(context)
    yield event
    if event.command_execution_status != COMPLETE:
        complete_event(event)


def complete_event(user_event):
    user_event.set_status(COMPLETE)


def to_pyopencl(queue, *host_arrays):
    return [cl_array.to_device(queue, host) for host in host_arrays]


def make_pending_array(user_event, queue, host):
    """Return an array that holds NaN until `user_event` completes, and then `host`."""
    array, source = to_pyopencl(queue, host * np.nan, host)
    array.add_event(cl.enqueue_copy(queue, array.data, source.data, wait_for=[user_event]))
    return array


def test_pyopencl_arrays_give_a_pyopencl_array_on_their_queue(queue):
    a, b, bias = to_pyopencl(queue, A, B, B[0])
    result = tw.matmul(a, b, bias=bias)
    assert result.queue is queue
    assert [event.command_queue for event in result.events] == [queue]
    assert_same(result.get(), A @ B + B[0])


def test_a_convolution_takes_pyopencl_arrays(queue):
    x, w = make_integers(2, 3, 9), make_integers(4, 3, 2)
    y = tw.conv(*to_pyopencl(queue, x, w), padding=1)
    assert_same(y.get(), oracle.conv(x, w, Geometry.of([9], [2], padding=1), 1))


@pytest.mark.parametrize("split_k", [1, 2])
def test_kernel_waits_for_input_events_without_blocking_the_host(queue, user_event, split_k):
    (b,) = to_pyopencl(queue, B)
    a = make_pending_array(user_event, queue, A)
    result = tw.matmul(tw.matmul(a, b, split_k=split_k), a)
    assert result.events[-1].command_execution_status != COMPLETE
    complete_event(user_event)
    assert_same(result.get(), A @ B @ A)


def test_kernel_waits_for_the_events_of_out_on_another_queue(context, queue, user_event):
    a, b = to_pyopencl(queue, A, B)
    out = make_pending_array(user_event, cl.CommandQueue(context), make_integers(40, 40))
    assert tw.matmul(a, b, out=out) is out
    complete_event(user_event)
    assert_same(out.get(), A @ B)


def test_a_typed_kernel_runs_on_pyopencl_arrays(queue, user_event):
    matrix, op = Tensor[FP32, RowMajor], GemmBuilder[GemmSignature(FP32), Reference()].Instance()
    b = matrix(*to_pyopencl(queue, B))
    a = matrix(make_pending_array(user_event, queue, A))
    product = op.run(a, b).to_pyopencl()
    again = op.run(matrix(product), a)
    complete_event(user_event)
    assert product.queue == queue
    assert_same(again.numpy(), A @ B @ A)
    assert_same(product.get(), A @ B)


def test_views_and_empty_arrays_work(queue):
    a, b = to_pyopencl(queue, A, B)
    assert_same(tw.matmul(a[3:, 1:].T, b[::-1]).get(), A[3:, 1:].T @ B[::-1])
    assert_same(tw.matmul(*to_pyopencl(queue, A[:, :0], B[:0])).get(), np.zeros((40, 40)))
    assert tw.matmul(*to_pyopencl(queue, A[:0], B)).get().shape == (0, 40)
    assert_same(tw.to_device(a[1:, 2:]), A[1:, 2:])


def test_aliasing_is_detected_through_a_sub_buffer(queue):
    expected = make_integers(256, 256)
    (x,) = to_pyopencl(queue, expected)
    half = x.base_data.get_sub_region(x.nbytes // 2, x.nbytes // 2)
    lower = cl_array.Array(queue, (128, 256), np.float32, data=half, events=x.events)
    tw.matmul(x[:128], x, out=lower)
    expected[128:] = expected[:128] @ expected
    assert_same(x.get(), expected)


def test_event_list_of_out_is_bounded(queue):
    a, b, out = to_pyopencl(queue, A, B, make_integers(40, 40))
    for _ in range(50):
        tw.matmul(a, b, beta=1, out=out)
    assert len(out.events) <= 2
    assert_same(out.get(), 50 * A @ B + make_integers(40, 40))


def test_released_pool_operand_is_not_reused_before_it_is_read(context, queue, user_event):
    other = cl.CommandQueue(context)
    pool = MemoryPool(ImmediateAllocator(other))
    b = cl_array.to_device(other, B, allocator=pool)
    result = tw.matmul(make_pending_array(user_event, queue, A), b)
    del b
    cl_array.to_device(other, B * np.nan, allocator=pool)
    complete_event(user_event)
    assert_same(result.get(), A @ B)


def test_arrays_must_share_a_context_and_have_a_queue(queue):
    a, b = to_pyopencl(queue, A, B)
    other_context = cl.Context([resolve().hardware])
    with pytest.raises(ValueError, match="b belongs to another context"):
        tw.matmul(a, *to_pyopencl(cl.CommandQueue(other_context), B))
    with pytest.raises(ValueError, match=r"a on .*, b on the host"):
        tw.matmul(a, B)
    with pytest.raises(ValueError, match="no queue for a, b"):
        tw.matmul(a.with_queue(None), b.with_queue(None))
    assert_same(tw.matmul(a.with_queue(None), b).get(), A @ B)


def test_released_context_is_garbage_collected():
    for _ in range(3):
        context = cl.Context([resolve().hardware])
        queue = cl.CommandQueue(context)
        assert_same(tw.matmul(*to_pyopencl(queue, A, B), split_k=2).get(), A @ B)
        queue_device = weakref.ref(get_queue_device(queue))
        queue.finish()
        del queue
        gc.collect()
        assert queue_device() is None
