"""A GPU's primary CUDA context, which PyTorch and CuPy use too, and the kernels loaded in it."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any

import attrs

from algorithms.cuda.compiler import find_compiler_device
from algorithms.cuda.driver import CudaError, api, call_driver
from algorithms.cuda.ptx import CudaPtx, translate_ptx
from algorithms.opencl import programs
from algorithms.opencl.generation import ENTRY
from algorithms.runtime.backend import BuildError

_ERROR_LOG_BYTES = 4096

_setup_lock = threading.Lock()


@attrs.frozen
class LoadedKernel:
    function: Any
    dynamic_shared_bytes: int


class PrimaryContext:
    """`compiler_device` is the same GPU as an OpenCL device.

    Modules are never unloaded, because a CUDA graph that captured a launch may be replayed at any
    later time.
    """

    def __init__(self, ordinal: int) -> None:
        call_driver("cuInit", 0)
        device, attributes = call_driver("cuDeviceGet", ordinal), api.CUdevice_attribute
        major, minor, pci_bus = (
            call_driver("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                attributes.CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
            )
        )
        self.compiler_device = find_compiler_device(10 * major + minor, pci_bus)
        self.handle = call_driver("cuDevicePrimaryCtxRetain", device)
        self.address = int(self.handle)
        self._kernels: dict[str, LoadedKernel] = {}

    @contextlib.contextmanager
    def make_current(self) -> Iterator[None]:
        call_driver("cuCtxPushCurrent", self.handle)
        try:
            yield
        finally:
            call_driver("cuCtxPopCurrent")

    def get_kernel(self, source: str, name: str) -> LoadedKernel:
        """Builds and loads the OpenCL C `source` if needed. Raises `BuildError`."""
        if kernel := self._kernels.get(source):
            return kernel
        with programs.get_build_lock(source), _relax_stream_capture():
            if source not in self._kernels:
                binary = programs.get_binary(self.compiler_device, source, name)
                try:
                    with self.make_current():
                        self._kernels[source] = _load_kernel(translate_ptx(binary))
                except (ValueError, CudaError) as error:
                    device_name = self.compiler_device.name
                    raise BuildError(f"{name} did not load on {device_name}: {error}") from error
        return self._kernels[source]


def get_primary_context(ordinal: int) -> PrimaryContext:
    with _setup_lock:
        return _create_primary_context(ordinal)


_create_primary_context = functools.cache(PrimaryContext)


@contextlib.contextmanager
def _relax_stream_capture() -> Iterator[None]:
    """Lets this thread make calls that would otherwise invalidate a capture in progress."""
    relaxed = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    previous_mode = call_driver("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        call_driver("cuThreadExchangeStreamCaptureMode", previous_mode)


def _load_kernel(ptx: CudaPtx) -> LoadedKernel:
    log = bytearray(_ERROR_LOG_BYTES)
    options = (
        api.CUjit_option.CU_JIT_ERROR_LOG_BUFFER,
        api.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
    )
    image = ctypes.create_string_buffer(ptx.text.encode())
    try:
        module = call_driver(
            "cuModuleLoadDataEx", ctypes.addressof(image), len(options), options, (log, len(log))
        )
    except CudaError as error:
        message = log.partition(b"\0")[0].decode(errors="replace")
        raise CudaError(f"{error}\n{message}".strip()) from None
    function = call_driver("cuModuleGetFunction", module, ENTRY.encode())
    if ptx.dynamic_shared_bytes:
        attribute = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call_driver("cuFuncSetAttribute", function, attribute, ptx.dynamic_shared_bytes)
    return LoadedKernel(function, ptx.dynamic_shared_bytes)
