"""Timing and verification of one case. tilewright and its baselines share the timing code."""

import ctypes
import functools
import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import torch

import tilewright as tw
from algorithms.host_array import HostArray
from algorithms.runtime.backend import Backend
from algorithms.runtime.numpy_types import NUMPY_TYPES
from benchmarks.cases import Case
from concepts import FP32, FP64, I32, DataType, Verdict
from tilewright.accuracy import check_accuracy
from tilewright.selection.ranking import rank_choices

_INTEGER_TYPES_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.
_GPU_BURST_SECONDS = 0.004
_PAUSE_SECONDS = 0.01
_MAX_PAUSE_COUNT = 25


def configure_baselines() -> None:
    """Lets cuDNN search for its best algorithm, and forbids TF32."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def keep_freed_memory() -> None:
    """Lets PyTorch reuse memory as our pool does. Page faults would triple its streaming cases."""
    if sys.platform == "linux":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


@attrs.define
class Implementation:
    """A function, and the sets of operands through which its calls rotate."""

    function: Callable[..., Any]
    operand_sets: Sequence[Sequence[Any]]
    wait: Callable[[], None]

    def measure_seconds(self, call_count: int) -> float:
        """Return the mean wall time of `call_count` back-to-back calls, with one final `wait`."""
        function, start = self.function, time.perf_counter()
        for operands in itertools.islice(itertools.cycle(self.operand_sets), call_count):
            function(*operands)
        self.wait()
        return (time.perf_counter() - start) / call_count


def measure_interleaved(
    implementations: Sequence[Implementation],
    on_gpu: bool,
    rounds: int = 5,
    cpu_burst_seconds: float = 0.05,
) -> list[float]:
    """Return each implementation's median seconds per call over `rounds` interleaved bursts."""
    burst_seconds = _GPU_BURST_SECONDS if on_gpu else cpu_burst_seconds
    times: list[list[float]] = [[] for _ in implementations]
    for implementation in implementations:
        implementation.measure_seconds(len(implementation.operand_sets))
    for _ in range(rounds):
        for implementation, samples in zip(implementations, times, strict=True):
            if samples and samples[0] > 1:
                continue
            _wait_until_idle()
            seconds = implementation.measure_seconds(10 if on_gpu else 1)
            if seconds < burst_seconds:
                # The first call after a pause also wakes threads, so it understates the count.
                call_count = math.ceil(burst_seconds / min([seconds, *samples]))
                seconds = implementation.measure_seconds(call_count)
            samples.append(seconds)
    return list(map(statistics.median, times))


def _wait_until_idle() -> None:
    """Lets a CPU library's threads stop spin-waiting, and avoids a GPU's thermal throttling."""
    for _ in range(_MAX_PAUSE_COUNT):
        start = time.process_time()
        time.sleep(_PAUSE_SECONDS)
        if time.process_time() - start < _PAUSE_SECONDS / 4:
            return


@attrs.frozen(slots=False)
class BenchmarkRun:
    """One case's random operands, on the tilewright device and as PyTorch tensors."""

    case: Case
    data_type: type[DataType]
    device: Backend

    @functools.cached_property
    def operands(self) -> Sequence[torch.Tensor]:
        torch_device = "cuda" if self.device.target.is_gpu else "cpu"
        dtype = getattr(torch, self.data_type.numpy_name)
        scale = 30 if self.data_type.is_integer else 1
        return self.case.make_operands(
            lambda *shape: (scale * torch.randn(shape, device=torch_device)).to(dtype)
        )

    @functools.cached_property
    def operand_set_count(self) -> int:
        """The number of operand sets whose total size is twice a GPU's L2 cache."""
        size = sum(tensor.nbytes for tensor in self.operands)
        return math.ceil(min(100 * 2**20 / size, 64)) if self.device.target.is_gpu else 1

    @functools.cached_property
    def device_operands(self) -> list[list[tw.DeviceArray]]:
        bits, dtype = _INTEGER_TYPES_BY_SIZE[self.data_type.size], NUMPY_TYPES[self.data_type]
        host_arrays = [
            self.case.to_tilewright_order(tensor).cpu().view(bits).numpy().view(dtype)
            for tensor in self.operands
        ]
        return [
            [tw.to_device(host, self.device) for host in host_arrays]
            for _ in range(self.operand_set_count)
        ]

    def make_implementation(self, **keywords: Any) -> Implementation:
        function = functools.partial(self.case.call, **keywords)
        return Implementation(function, self.device_operands, self.device.synchronize)

    def make_baselines(self) -> list[Implementation]:
        wait = torch.cuda.synchronize if self.device.target.is_gpu else lambda: None
        return [
            Implementation(
                function,
                [
                    operands,
                    *([x.clone() for x in operands] for _ in range(self.operand_set_count - 1)),
                ],
                wait,
            )
            for function, *operands in self.case.make_baselines(*self.operands)
        ]

    def tune(self, seconds: float) -> Any:
        function, arguments, keywords = self._unpack_call()
        return tw.tune(function, *arguments, **keywords, seconds=seconds)

    def get_kernel_name(self) -> str:
        function, arguments, keywords = self._unpack_call()
        return next(rank_choices(function.get_problem(*arguments, **keywords))).name("short")

    def _unpack_call(self) -> tuple[Any, Sequence[Any], dict[str, Any]]:
        call = functools.partial(self.case.call, *self.device_operands[0])  # Partials merge.
        return call.func, call.args, call.keywords

    @functools.cached_property
    def _reference(self) -> Sequence[torch.Tensor]:
        with torch.backends.cudnn.flags(enabled=True, benchmark=False):
            return self.case.compute_reference(*(tensor.double() for tensor in self.operands))

    def verify(
        self, implementation: Implementation, relu_addends: Sequence[HostArray] = ()
    ) -> Verdict:
        """Compare the result with PyTorch's in float64, after any `relu_addends` and a ReLU."""
        expected, magnitude = self._reference
        for addend in relu_addends:
            values = (
                torch.from_numpy(addend)
                .to(expected)
                .expand(self.case.to_tilewright_order(expected).shape)
            )
            values = self.case.to_torch_order(values)
            expected, magnitude = expected + values, magnitude + values.abs()
        expected = expected.relu() if relu_addends else expected
        result = implementation.function(*implementation.operand_sets[0])
        bits = torch.from_numpy(result.numpy().view(f"i{result.data_type.size}"))
        return check_accuracy(
            self.case.to_torch_order(bits)
            .to(expected.device)
            .view(getattr(torch, result.data_type.numpy_name))
            .double(),
            expected,
            magnitude,
            depth=self.case.reduction_length,
            data_type=result.data_type,
            accumulation=result.data_type if result.data_type in (FP64, I32) else FP32,
            xp=torch,
        )
