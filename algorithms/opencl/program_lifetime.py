"""Keeps the creation and the destruction of programs from overlapping.

Intel's CPU runtime locks only part of a build. With other threads creating and releasing programs
meanwhile, its compiler has crashed, and has looped forever in one of LLVM's hash tables.
"""

import collections
import contextlib
import ctypes
import os
import threading
from collections.abc import Iterator
from typing import Any

from algorithms.opencl import drivers
from algorithms.opencl.context import DeviceContext

_lock = threading.Lock()
_unused_programs = collections.deque[Any]()


class ProgramOwner:
    """Any thread may drop the last reference to it. The program lasts until the next build ends."""

    def __init__(self, program: Any) -> None:
        self.program, self._defer_release = program, _unused_programs.append

    def __del__(self) -> None:
        self._defer_release(self.program)


@contextlib.contextmanager
def lock_compiler(device: DeviceContext) -> Iterator[None]:
    """Other drivers build in parallel."""
    is_exclusive = device.platform == drivers.INTEL_CPU
    with _lock if is_exclusive else contextlib.nullcontext():
        yield


def release_unused_programs() -> None:
    with _lock:
        _unused_programs.clear()


def _leak_in_child() -> None:
    """The runtime's threads are gone, so a release could hang, even at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(tuple(_unused_programs)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_in_child)
