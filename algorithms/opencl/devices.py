"""OpenCL devices as backends, and how one is chosen."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence

import pyopencl as cl

from algorithms.opencl import discovery, probes
from algorithms.opencl.context import DeviceContext, check_not_forked, get_setup_lock
from algorithms.opencl.executable import OpenClExecutable
from algorithms.opencl.generation import Launch
from algorithms.opencl.parallel_builds import prebuild_programs
from algorithms.runtime.backend import DeviceLike, ProbeData
from algorithms.scheduling.schedule import Schedule

_QUEUE_ATTRIBUTE = "_tilewright_device"


class Device(DeviceContext):
    """An OpenCL device with one queue, on which all work for its arrays runs."""

    def __reduce__(self) -> tuple[Callable[[str], "Device"], tuple[str]]:
        return resolve, (f"{self.platform}: {self.name}",)

    @property
    def default_queue_device(self) -> "Device":
        with get_setup_lock():
            return _get_default_queue_device(self.hardware) if self.has_external_queue else self

    def compile(self, name: str, launches: Sequence[Launch], output_count: int) -> OpenClExecutable:
        return OpenClExecutable(self, name, launches, output_count)

    def prebuild_programs(self, sources: Iterable[str], process_limit: int) -> None:
        prebuild_programs(self, sources, process_limit)

    def run_probe(
        self,
        schedules: Sequence[Schedule],
        make_data: Callable[[], ProbeData],
        is_size_specific: bool = False,
    ) -> str:
        return probes.find_failure(self.identity, schedules, make_data, is_size_specific)

    def create_caller_queue(self) -> cl.CommandQueue:
        """A new handle on the queue, which `get_queue_device` maps back to this device."""
        handle = cl.CommandQueue.from_int_ptr(self.queue.int_ptr)
        setattr(handle, _QUEUE_ATTRIBUTE, self)
        return handle


def devices() -> tuple[Device, ...]:
    """Every device, best first: GPUs by size, then CPUs, then software rasterizers."""
    with get_setup_lock():
        return _discover_devices()


def resolve(choice: DeviceLike = None) -> Device:
    """A device, given as an index into `devices()`, "cpu", "gpu" or a part of its name.

    None means `TILEWRIGHT_DEVICE`, or else the best device.
    """
    if choice is None:
        return _get_default_device()
    if isinstance(choice, Device):
        return choice
    if isinstance(choice, bool) or not isinstance(choice, str | int):
        raise TypeError(f"device must be a Device, an index or a name, got {choice!r}")
    return _select_device(str(choice))


def get_queue_device(queue: cl.CommandQueue) -> Device:
    """The device on a caller's queue. The queue object owns it, so the two are freed together."""
    with get_setup_lock():
        device: Device | None = getattr(queue, _QUEUE_ATTRIBUTE, None)
        if device is None:
            device = Device(queue.device, cl.CommandQueue.from_int_ptr(queue.int_ptr))
            setattr(queue, _QUEUE_ATTRIBUTE, device)
        return device


@functools.cache
def _get_default_queue_device(hardware: cl.Device) -> Device:
    return Device(hardware)


@functools.cache
def _discover_devices() -> tuple[Device, ...]:
    check_not_forked()
    return tuple(map(_get_default_queue_device, discovery.find_hardware()))


@functools.cache
def _get_default_device() -> Device:
    return _select_device(os.environ.get("TILEWRIGHT_DEVICE") or "0")


@functools.lru_cache(maxsize=64)
def _select_device(choice: str) -> Device:
    available, query = devices(), choice.lower()
    for index, device in enumerate(available):
        if query.isdecimal():
            matches = int(query) == index
        elif query in ("cpu", "gpu"):
            matches = device.target.is_gpu == (query == "gpu")
        else:
            name = f"{device.platform}: {device.name}".lower()
            matches = query.replace("pocl", "portable computing language") in name
        if matches:
            return device
    listing = "".join(f"\n  {index}: {device}" for index, device in enumerate(available))
    raise ValueError(f"no device matches {choice!r}; there are:{listing}")


discovery.register_intel_runtime()
