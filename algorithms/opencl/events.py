"""Ordering work on a caller's queue by the events of its arrays, as pyopencl does."""

import functools
from collections.abc import Sequence
from concurrent import futures

import pyopencl as cl

from algorithms.runtime.backend import Buffer, Operand


def get_pending_events(operands: Sequence[Operand]) -> list[cl.Event]:
    return [event for operand in operands for event in operand.events]


def record_write(
    event: cl.Event, operands: Sequence[Operand], output_count: int, dependencies: list[cl.Event]
) -> None:
    """Records `event`, which follows `dependencies`, on the last `output_count` operands."""
    for output in operands[-output_count:]:
        # Dropping a transfer's event would wait for the transfer.
        pending = [
            e for e in output.events if isinstance(e, cl.NannyEvent) or e not in dependencies
        ]
        output.events[:] = [*pending, event]
    if reusable := [x.buffer for x in operands if not _is_retained_by_runtime(x.buffer)]:
        _get_retainer_thread().submit(_retain_until, reusable, event)


def _is_retained_by_runtime(buffer: Buffer) -> bool:
    """A plain buffer outlives its commands. Pooled and host memory is reused once it is dropped."""
    return type(buffer) is cl.Buffer and not buffer.flags & cl.mem_flags.USE_HOST_PTR


@functools.cache
def _get_retainer_thread() -> futures.Executor:
    return futures.ThreadPoolExecutor(1, "tilewright")


def _retain_until(buffers: list[Buffer], event: cl.Event) -> None:
    event.wait()
