"""Keeping OpenCL runtimes compatible with the process's start method and CPU mask."""

import contextlib
import multiprocessing.forkserver
import os
import threading
from pathlib import Path
from typing import Any, cast


def disable_main_preload() -> None:
    """Makes each forkserver worker import `__main__` itself, after the fork.

    By default the server imports it. A module-level device query would then start the runtime in
    the server, and no runtime survives a fork.
    """
    # `set_forkserver_preload` has no getter, and would reset the caller's `on_error`.
    server = cast(Any, multiprocessing.forkserver)._forkserver
    server._preload_modules = [name for name in server._preload_modules if name != "__main__"]


def list_unnamed_threads() -> set[int]:
    """The native threads that have inherited the calling thread's name, as PoCL's workers do."""
    threads = set()
    for path in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread may have ended.
            if path.read_bytes() == Path("/proc/thread-self/comm").read_bytes():
                threads.add(int(path.parent.name))
    return threads - {thread.native_id for thread in threading.enumerate()}


def pin_threads(threads: set[int]) -> None:
    """Gives each thread one CPU of the process's mask, if their counts are equal.

    `POCL_AFFINITY` would pin thread i to CPU i whatever the mask, here and in every child process.
    """
    if threads and len(threads) == len(cpus := os.sched_getaffinity(0)):
        for thread, cpu in zip(sorted(threads), sorted(cpus), strict=True):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(thread, {cpu})
