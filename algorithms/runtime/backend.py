"""The backend protocol: what the runtime needs from a device."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import attrs

from algorithms.host_array import HostArray
from algorithms.opencl.generation import Launch
from algorithms.opencl.target import Target
from algorithms.runtime.fifo_cache import FifoCache
from algorithms.scheduling.schedule import Schedule

# The backend's own handles, which the runtime only passes back to it.
type Buffer = Any
type Queue = Any

_live_devices: weakref.WeakValueDictionary[int, "Backend"] = weakref.WeakValueDictionary()


class BuildError(RuntimeError):
    """The driver refused a program. The message names the kernel and holds the build log."""


class VerificationError(BuildError):
    """A kernel crashed, hung or gave a wrong result on an untested driver."""


class LaunchError(RuntimeError):
    """The driver refused to launch a kernel that it had built."""

    def __init__(self, message: str, has_written_output: bool = False) -> None:
        super().__init__(message)
        self.has_written_output = has_written_output


class Operand(Protocol):
    """An array as a launch sees it. `offset` counts elements, and `events` are pending writes."""

    buffer: Buffer
    offset: int
    events: list[Any]


class BufferOperand:
    """An `Operand` without a shape, for callers that already hold the plan."""

    __slots__ = ("buffer", "events", "offset")

    def __init__(self, buffer: Buffer = None, offset: int = 0) -> None:
        self.buffer, self.offset = buffer, offset
        self.events: list[Any] = []


class Executable(Protocol):
    """A compiled sequence of launches."""

    def launch(
        self,
        queue: Queue,
        operands: Sequence[Operand],
        workspaces: Sequence[Buffer],
        parameters: Sequence[float],
    ) -> None:
        """Enqueues the launches. The result depends on nothing but these arguments."""


@attrs.frozen(eq=False)
class ProbeData:
    """The initial contents of each operand's buffer, and what the last one must finally hold.

    `tolerance` is absolute, and `parameters` are those of the launches.
    """

    buffers: Sequence[HostArray]
    expected: HostArray
    tolerance: float = 0
    parameters: Sequence[float] = ()


class Backend(ABC):
    """One device with one queue. Its plans are cached on it, and so are freed with it."""

    name: str
    driver: str
    hardware: Any  # the backend's handle, which devices on other queues share
    target: Target
    memory_bytes: int
    has_tested_driver: bool
    is_software_rasterizer = False

    has_external_queue = False
    """Whether the queue or stream, and so the buffers, are a caller's."""

    def __init__(self) -> None:
        self.plans: FifoCache[Any] = FifoCache(1024)
        _live_devices[id(self)] = self

    @property
    @abstractmethod
    def queue(self) -> Queue: ...

    @property
    def default_queue_device(self) -> "Backend":
        """The same hardware on a queue of our own. Only this may go into a lasting cache."""
        return self

    @abstractmethod
    def allocate(self, size: int) -> Buffer:
        """`size` bytes, which are released when the buffer is dropped."""

    def wrap_host_memory(self, memory: HostArray) -> tuple[Buffer, int] | None:
        """Contiguous host memory as a buffer, with its address; None if that would be a copy."""
        return None

    @abstractmethod
    def locate_buffer(self, buffer: Buffer) -> tuple[int, int]:
        """An identifier of the allocation that holds `buffer`, and its byte offset there."""

    @abstractmethod
    def copy_to_device(self, buffer: Buffer, data: HostArray) -> None:
        """Writes the bytes `data` to the start of `buffer`, and waits for the copy."""

    @abstractmethod
    def copy_to_host(self, data: HostArray, source: Operand, byte_offset: int) -> None:
        """Reads the bytes `data` from `source.buffer`, after the pending writes to it."""

    @abstractmethod
    def compile(self, name: str, launches: Sequence[Launch], output_count: int) -> Executable:
        """Raises `BuildError`. The outputs are the last `output_count` operands of a launch."""

    def prebuild_programs(self, sources: Iterable[str], process_limit: int) -> None:
        """Announces what will be compiled next, which a backend may then build in parallel."""
        return

    @abstractmethod
    def synchronize(self) -> None:
        """Waits for all enqueued work."""

    @abstractmethod
    def run_probe(
        self,
        schedules: Sequence[Schedule],
        make_data: Callable[[], ProbeData],
        is_size_specific: bool = False,
    ) -> str:
        """Runs `schedules` in a child process. Returns why one failed, or "" if none did.

        The outcome is stored for the same sources, or if it `is_size_specific` the same launches.
        """


type DeviceLike = Backend | str | int | None


def get_live_devices() -> list[Backend]:
    """Every device object that exists, including those on callers' queues."""
    return [device for ref in _live_devices.valuerefs() if (device := ref()) is not None]
