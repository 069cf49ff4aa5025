"""Blocking of PyTorch's idle OpenMP threads while a kernel runs.

After each parallel operator they busy-wait for milliseconds, on the cores that the kernel needs.
"""

import ctypes
import os
from collections.abc import Callable

import torch

_OMP_PAUSE_SOFT = 1  # Terminates the worker threads and keeps the runtime's settings.
_LOCK_WORD_COUNT = 32  # An upper bound on the size of pthread_rwlock_t, in 64-bit words.

# Symbol lookup through PyTorch's extension module finds the OpenMP runtime that it is linked to.
_library = ctypes.CDLL(torch._C.__file__)
_has_openmp = all(hasattr(_library, n) for n in ("GOMP_parallel_start", "omp_pause_resource_all"))
_should_block = _has_openmp and "OMP_WAIT_POLICY" not in os.environ
if _should_block:
    # A forked process would deadlock on the worker threads that our parallel regions start.
    os.register_at_fork(before=lambda: _library.omp_pause_resource_all(_OMP_PAUSE_SOFT))


def run_with_openmp_threads_blocked(function: Callable[[], object]) -> None:
    """Calls `function` in a parallel region whose other threads wait on a lock until it returns.

    Terminating those threads would be simpler, but their replacements often start on a busy core.
    """
    if not _should_block:
        function()
        return
    begin_region, end_region = _library.GOMP_parallel_start, _library.GOMP_parallel_end
    acquire_read_lock, release_lock = _library.pthread_rwlock_rdlock, _library.pthread_rwlock_unlock
    lock, thread_count = (ctypes.c_uint64 * _LOCK_WORD_COUNT)(), torch.get_num_threads()
    _library.pthread_rwlock_init(lock, None)
    _library.pthread_rwlock_wrlock(lock)
    try:
        begin_region(acquire_read_lock, lock, thread_count)
        function()
    finally:
        try:
            release_lock(lock)
        finally:  # KeyboardInterrupt can be raised after any call.
            end_region()
