"""A mock of the CUDA driver whose device memory is host memory, and whose GPU is the CPU device."""

import ctypes
import re
import threading

import attrs
import numpy as np
import pyopencl as cl
from cuda.bindings import driver as api

import tilewright as tw
from algorithms.opencl import programs
from algorithms.opencl.generation import ENTRY

SUCCESS = api.CUresult.CUDA_SUCCESS
FIRST_CONTEXT = 0x1000
CAPTURE_STREAM = 0x2000
SIZE_QUERY = """
kernel void get_struct_sizes(global int *sizes) {
    sizes[0] = sizeof(Sizes);
    sizes[1] = sizeof(Call);
}"""


@attrs.frozen
class RecordedLaunch:
    function: int
    grid: tuple
    block: tuple
    stream: int
    context: int
    structs: list
    addresses: list


@attrs.frozen
class MockFunction:
    kernel: cl.Kernel
    struct_sizes: list
    context: int


class MockDriver:
    """Its `cu...` methods replace those of cuda-bindings. `calls` names each one that ran.

    While `is_capturing`, launches are recorded but not executed. `launch_statuses` are returned by
    the next launches.
    """

    def __init__(self):
        self.device = next(device for device in tw.devices() if not device.target.is_gpu)
        self.sources, self.functions, self.launches, self.calls = [], [], [], []
        self.current_streams, self.launch_statuses = {}, []
        self.is_capturing, self.load_error = False, b""
        self._thread_state, self._lock = threading.local(), threading.Lock()

    def install(self, monkeypatch):
        for name in dir(self):
            if re.match("cu[A-Z]", name):
                monkeypatch.setattr(api, name, self._record_calls(name))
        monkeypatch.setattr("algorithms.cuda.context.find_compiler_device", lambda *_: self.device)
        monkeypatch.setattr(programs, "get_binary", self._compile_source)

    @property
    def context_stack(self):
        return vars(self._thread_state).setdefault("contexts", [0])

    def get_current_stream(self, ordinal):
        return self.current_streams.get(ordinal, 0)

    def execute_launch(self, launch):
        kernel, queue = self.functions[launch.function].kernel, self.device.queue
        with self._lock:
            for index, struct in enumerate(launch.structs):
                kernel._set_arg_buf(index, struct)
            for index, address in enumerate(launch.addresses, 2):
                first_byte = (ctypes.c_char * 1).from_address(address or 1)
                kernel._set_arg_svm(index, cl.SVM(first_byte))
            global_size = np.multiply(launch.grid, launch.block).tolist()
            cl.enqueue_nd_range_kernel(queue, kernel, global_size, launch.block).wait()

    def _record_calls(self, name):
        def call_method(*arguments):
            self.calls.append(name)
            return getattr(self, name)(*arguments)

        return call_method

    def _compile_source(self, device, source, name):
        self.sources.append(source)
        return f".address_size 64\n// source {len(self.sources) - 1}\n\0".encode()

    def cuInit(self, flags):
        return (SUCCESS,)

    def cuDeviceGet(self, ordinal):
        return SUCCESS, api.CUdevice(ordinal)

    def cuDeviceGetAttribute(self, attribute, device):
        return SUCCESS, 0

    def cuDevicePrimaryCtxRetain(self, device):
        return SUCCESS, api.CUcontext(FIRST_CONTEXT + int(device))

    def cuCtxGetCurrent(self):
        return SUCCESS, api.CUcontext(self.context_stack[-1])

    def cuCtxPushCurrent(self, context):
        self.context_stack.append(int(context))
        return (SUCCESS,)

    def cuCtxPopCurrent(self):
        return SUCCESS, api.CUcontext(self.context_stack.pop())

    def cuCtxSynchronize(self):
        return (SUCCESS,)

    def cuStreamSynchronize(self, stream):
        return (SUCCESS,)

    def cuStreamCreate(self, flags):
        return SUCCESS, CAPTURE_STREAM

    def cuStreamDestroy(self, stream):
        return (SUCCESS,)

    def cuStreamIsCapturing(self, stream):
        return SUCCESS, int(self.is_capturing)

    def cuStreamBeginCapture(self, stream, mode):
        self.is_capturing, self._capture_start = True, len(self.launches)
        return (SUCCESS,)

    def cuStreamEndCapture(self, stream):
        self.is_capturing, graph = False, self.launches[self._capture_start :]
        assert {launch.stream for launch in graph} <= {stream}
        return SUCCESS, graph

    def cuGraphInstantiate(self, graph, flags):
        return SUCCESS, [*graph]

    def cuGraphDestroy(self, graph):
        graph.clear()
        return (SUCCESS,)

    cuGraphExecDestroy = cuGraphDestroy

    def cuGraphLaunch(self, executable, stream):
        for launch in executable:
            self.execute_launch(launch)
        return (SUCCESS,)

    def cuThreadExchangeStreamCaptureMode(self, mode):
        return SUCCESS, api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL

    def cuMemcpyHtoDAsync(self, destination, source, size, stream):
        ctypes.memmove(destination, source, size)
        return (SUCCESS,)

    cuMemcpyDtoHAsync = cuMemcpyHtoDAsync

    def cuModuleLoadDataEx(self, image, option_count, options, values):
        if self.load_error:
            values[0][: len(self.load_error)] = self.load_error
            return api.CUresult.CUDA_ERROR_INVALID_PTX, None
        return SUCCESS, int(re.search(rb"// source (\d+)", ctypes.string_at(image))[1])

    def cuModuleGetFunction(self, module, name):
        assert name == ENTRY.encode()
        source, device = self.sources[module] + SIZE_QUERY, self.device
        sizes, query = np.zeros(2, np.int32), programs.kernel(device, source, "get_struct_sizes")
        query._set_arg_svm(0, cl.SVM(sizes))
        cl.enqueue_nd_range_kernel(device.queue, query, (1,), None).wait()
        kernel = programs.kernel(device, source, ENTRY)
        self.functions.append(MockFunction(kernel, sizes.tolist(), self.context_stack[-1]))
        return SUCCESS, len(self.functions) - 1

    def cuLaunchKernel(self, function, *arguments):
        *dimensions, _, stream, parameters, _ = arguments
        if self.launch_statuses and (status := self.launch_statuses.pop(0)):
            return (status,)
        loaded, context = self.functions[function], self.context_stack[-1]
        if context != loaded.context or not context:
            return (api.CUresult.CUDA_ERROR_INVALID_CONTEXT,)
        pointers = (ctypes.c_void_p * loaded.kernel.num_args).from_address(parameters)
        structs = list(map(ctypes.string_at, pointers, loaded.struct_sizes))
        addresses = [ctypes.c_uint64.from_address(pointer).value for pointer in pointers[2:]]
        grid, block = tuple(dimensions[:3]), tuple(dimensions[3:])
        launch = RecordedLaunch(function, grid, block, stream, context, structs, addresses)
        self.launches.append(launch)
        if not self.is_capturing:
            self.execute_launch(launch)
        return (SUCCESS,)
