"""Enqueuing a kernel without creating an event, which pyopencl cannot do.

On NVIDIA's driver an event stalls the GPU for 2 µs after each kernel.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl


def make_launcher(
    queue: cl.CommandQueue, kernel: cl.Kernel, global_size: Sequence[int], block: Sequence[int]
) -> Callable[[], int] | None:
    """Return a function that enqueues `kernel` and returns the status, or None if unavailable."""
    if (enqueue := _get_entry_point()) is None:
        return None
    sizes = ctypes.c_size_t * len(global_size)
    handles = ctypes.c_void_p(queue.int_ptr), ctypes.c_void_p(kernel.int_ptr)
    grid = len(global_size), None, sizes(*global_size), sizes(*block)
    return functools.partial(enqueue, *handles, *grid, 0, None, None)


@functools.cache
def _get_entry_point() -> Any:
    # A lookup in pyopencl's extension also searches the OpenCL loader that it is linked to.
    return getattr(ctypes.PyDLL(cl._cl.__file__), "clEnqueueNDRangeKernel", None)
