"""A CUDA device as a backend, on an array library's allocator and current stream."""

import functools
from collections.abc import Callable, Mapping, Sequence

from algorithms.cuda.context import get_primary_context
from algorithms.cuda.driver import call_driver
from algorithms.cuda.executable import CudaExecutable
from algorithms.cuda.graphs import GraphCache
from algorithms.host_array import HostArray
from algorithms.opencl.generation import Launch
from algorithms.placement import get_alignment
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import Backend, Buffer, DeviceLike, Operand, ProbeData
from algorithms.runtime.binding import check_device_argument, create_location_error
from algorithms.scheduling.schedule import Schedule
from concepts import DataType


class CudaDevice(Backend):
    """A subclass gives `queue`, which is its library's current stream, and `allocate`.

    The library's allocator reuses memory only on the stream that allocated it, so workspaces are
    never shared between streams. Plans keep no state, so all streams share them.
    """

    has_external_queue = True
    library_name: str

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._context = get_primary_context(ordinal)
        # With the same name and driver, tuned kernels apply to both backends.
        compiler_device = self._context.compiler_device
        self.name, self.driver = compiler_device.name, compiler_device.driver
        self.hardware, self.target = compiler_device.hardware, compiler_device.target
        self.memory_bytes = compiler_device.memory_bytes
        self.has_tested_driver = compiler_device.has_tested_driver
        super().__init__()

    def __repr__(self) -> str:
        return f"<GPU {self.name} as {self.library_name}'s cuda:{self.ordinal}>"

    @classmethod
    @functools.cache
    def from_ordinal(cls, ordinal: int) -> "CudaDevice":
        return cls(ordinal)

    @classmethod
    def from_ordinals(cls, ordinals: Mapping[str, int], device: DeviceLike) -> "CudaDevice":
        """The one device of the arrays that `ordinals` names, checked against `device`."""
        if len(distinct := set(ordinals.values())) > 1:
            raise create_location_error({name: f"cuda:{i}" for name, i in ordinals.items()})
        location = cls.from_ordinal(distinct.pop())
        check_device_argument(ordinals, location, device)
        return location

    @property
    def default_queue_device(self) -> Backend:
        return self._context.compiler_device

    def wrap_buffer(
        self,
        name: str,
        buffer: Buffer,
        data_type: type[DataType],
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> DeviceArray:
        """The array whose first element is at `buffer.data_ptr()`. Errors refer to `name`."""
        address = buffer.data_ptr()
        if address % data_type.size:
            raise ValueError(
                f"{name} is misaligned: its address {address:#x} is no multiple of its element "
                f"size, {data_type.size}"
            )
        if not address and 0 not in shape:
            raise ValueError(f"{name} has no memory: its data pointer is null")
        return DeviceArray(self, buffer, data_type, shape, strides, 0, get_alignment(address))

    def locate_buffer(self, buffer: Buffer) -> tuple[int, int]:
        return 0, buffer.data_ptr()

    def copy_to_device(self, buffer: Buffer, data: HostArray) -> None:
        self._copy_memory("cuMemcpyHtoDAsync", buffer.data_ptr(), data.ctypes.data, data.nbytes)

    def copy_to_host(self, data: HostArray, source: Operand, byte_offset: int) -> None:
        address = source.buffer.data_ptr() + byte_offset
        self._copy_memory("cuMemcpyDtoHAsync", data.ctypes.data, address, data.nbytes)

    def compile(self, name: str, launches: Sequence[Launch], output_count: int) -> CudaExecutable:
        return CudaExecutable(self._context, name, launches, output_count)

    def create_graph_cache(self) -> GraphCache:
        return GraphCache(self._context)

    def is_capturing(self) -> bool:
        """Whether the current stream records its work in a CUDA graph."""
        if not (stream := self.queue):  # The default stream cannot be captured.
            return False
        with self._context.make_current():
            return bool(call_driver("cuStreamIsCapturing", stream))

    def synchronize(self) -> None:
        with self._context.make_current():
            call_driver("cuCtxSynchronize")

    def run_probe(
        self,
        schedules: Sequence[Schedule],
        make_data: Callable[[], ProbeData],
        is_size_specific: bool = False,
    ) -> str:
        return self._context.compiler_device.run_probe(schedules, make_data, is_size_specific)

    def _copy_memory(self, function_name: str, destination: int, source: int, size: int) -> None:
        with self._context.make_current():
            call_driver(function_name, destination, source, size, self.queue)
            call_driver("cuStreamSynchronize", self.queue)
