"""Bounding the host memory of built programs, over all devices of the process.

A plan's kernels keep their programs alive, so evicting a program also evicts the plans that use it.
"""

import threading
import weakref
from collections import OrderedDict
from typing import Any

from algorithms.opencl.context import DeviceContext

MEMORY_LIMIT = 512 * 10**6
"""Bytes, by `estimate_bytes`."""

_lock = threading.Lock()
_sizes: OrderedDict[tuple[weakref.ref[DeviceContext], str], int] = OrderedDict()


def estimate_bytes(binary_size: int, is_gpu: bool, is_from_source: bool) -> int:
    """OpenCL does not report it. The CPU figures exceed what Intel's runtime and PoCL take."""
    if is_gpu:
        return 2**20 + 4 * binary_size
    return 2**21 + 40 * binary_size if is_from_source else 2**20 + 16 * binary_size


def insert_program(device: DeviceContext, source: str, program: Any, size: int) -> None:
    """Adds to `device.programs`, and evicts the programs that were least recently planned with."""
    with _lock:
        for key in list(_sizes):
            if (owner := key[0]()) is None or key[1] not in owner.programs:
                del _sizes[key]
        own_keys = [key for key in _sizes if key[0]() is device]
        if len(own_keys) >= device.programs.limit:
            _evict_program(*own_keys[0])
        while _sizes and sum(_sizes.values()) + size > MEMORY_LIMIT:
            _evict_program(*next(iter(_sizes)))
        _sizes[weakref.ref(device), source] = size
        device.programs.insert(source, program)


def mark_used(device: DeviceContext, source: str) -> None:
    with _lock:
        if (key := (weakref.ref(device), source)) in _sizes:
            _sizes.move_to_end(key)


def _evict_program(reference: weakref.ref[DeviceContext], source: str) -> None:
    del _sizes[reference, source]
    if device := reference():
        device.programs.remove_where(lambda key, _: key == source)
        device.plans.remove_where(lambda _, entry: source in entry.sources)
