"""Loads a backend on its first use, and resolves the `device` argument through it."""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from algorithms.opencl.target import Target
from algorithms.runtime.arrays import DeviceArray, allocate_like
from algorithms.runtime.backend import Backend, DeviceLike, get_live_devices

type DeviceOrTarget = DeviceLike | Target
"""A `Target` describes a device that need not be present."""

CUDA_OPT_IN = "TILEWRIGHT_EXPERIMENTAL_CUDA"

_BACKEND_MODULES = {
    "opencl": "algorithms.opencl.entry_points",
    "PyTorch's CUDA device": "algorithms.cuda.torch_arrays",
    "CuPy's CUDA device": "algorithms.cuda.cupy_arrays",
}


@attrs.frozen
class EntryPoints:
    """What the module for an array library provides, under the name `ENTRY_POINTS`.

    `import_arrays` wraps the library's arrays without a copy, and checks them against a `device`
    argument. `export_array` converts a result of `allocate_output` to such an array, on the queue
    of some others.
    """

    import_arrays: Callable[[Mapping[str, Any], DeviceLike], list[DeviceArray]]
    export_array: Callable[[DeviceArray, Mapping[str, Any]], Any]
    allocate_output: Callable[[DeviceArray], DeviceArray] = allocate_like


@functools.cache
def load_backend(name: str) -> EntryPoints:
    entry_points: EntryPoints = importlib.import_module(_BACKEND_MODULES[name]).ENTRY_POINTS
    return entry_points


def is_cuda_enabled() -> bool:
    return os.environ.get(CUDA_OPT_IN) == "1"


def find_array_backend(array: object) -> str | None:
    """The name of the backend whose array library `array` belongs to. It imports nothing."""
    if isinstance(array, getattr(sys.modules.get("pyopencl.array"), "Array", ())):
        return "opencl"
    if isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())):
        is_cuda = getattr(array, "is_cuda", False)
        return "PyTorch's CUDA device" if is_cuda and is_cuda_enabled() else None
    if isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())) and is_cuda_enabled():
        return "CuPy's CUDA device"
    return None


def resolve_device(device: DeviceLike = None) -> Backend:
    """A name or an index selects an OpenCL device. Only arrays select a CUDA device."""
    if device is not None and isinstance(device, Backend):  # The first test is the faster.
        return device
    return _load_device_resolver()(device)


@functools.cache
def _load_device_resolver() -> Callable[[str | int | None], Backend]:
    resolve: Callable[..., Backend] = importlib.import_module("algorithms.opencl.devices").resolve
    return resolve


def get_target(device: DeviceOrTarget) -> Target:
    return device if isinstance(device, Target) else resolve_device(device).target


def synchronize(device: DeviceLike = None) -> None:
    """Waits for all queued work, on one device or on every one."""
    for each in get_live_devices() if device is None else (resolve_device(device),):
        each.synchronize()
