"""Measures the overhead of the interfaces: calls, copies, start-up, builds and memory."""

import functools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import typer

import tilewright as tw
from algorithms.opencl.devices import Device, resolve
from benchmarks.measuring import Implementation, measure_interleaved
from tilewright.selection.ranking import rank_choices
from tilewright.selection.requests import resolve_problem

_FIRST_CALL = "import numpy, tilewright; a = numpy.ones((16, 16), 'f4'); tilewright.matmul(a, a)"
_TORCH_FIRST_CALL = "import torch; a = torch.ones(16, 16, device='{}'); (a @ a).cpu()"
_CONV_KEYWORDS: dict[str, Any] = {"padding": 1, "channels_last": True}


class Row(NamedTuple):
    """A measured `value`, its upper limit `target`, and PyTorch's or NumPy's value, if any."""

    name: str
    unit: str
    value: float
    target: float
    baseline: float | None = None


def _make_random(*shape: int) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _get_torch_device(device: Device) -> str:
    return "cuda" if device.target.is_gpu else "cpu"


def _measure_host_seconds(call: Callable[[], object], wait: Callable[[], None]) -> float:
    """Return the median host time per call, in bursts too short to block on the device."""
    times = []
    for _ in range(101):
        start_time = time.perf_counter()
        for _ in range(100):
            call()
        times.append((time.perf_counter() - start_time) / 100)
        wait()
    return statistics.median(times)


def measure_calls(device: Device) -> Iterator[Row]:
    host, wait = _make_random(16, 16), device.synchronize
    device_array = tw.to_device(host, device)
    tensor = torch.tensor(host, device=_get_torch_device(device))
    torch_wait = torch.cuda.synchronize if device.target.is_gpu else wait
    yield Row(
        "16×16 matmul on device arrays, host time",
        "µs",
        1e6 * _measure_host_seconds(lambda: tw.matmul(device_array, device_array), wait),
        15,
        1e6 * _measure_host_seconds(lambda: torch.matmul(tensor, tensor), torch_wait),
    )
    yield Row(
        "16×16 matmul on NumPy arrays",
        "µs",
        1e6 * _measure_host_seconds(lambda: tw.matmul(host, host, device=device), wait),
        50,
        1e6 * _measure_host_seconds(lambda: np.matmul(host, host), wait),
    )


def measure_copies(device: Device) -> Iterator[Row]:
    if device.target.is_gpu:  # A GPU always needs a host-to-device copy.
        return
    cases: list[tuple[Callable[..., Any], list[Any], dict[str, Any]]] = [
        (tw.matmul, [_make_random(1024, 1024), _make_random(1024, 1024)], {}),
        (tw.conv, [_make_random(8, 56, 56, 64), _make_random(64, 3, 3, 64)], _CONV_KEYWORDS),
    ]
    for function, host_arrays, keywords in cases:
        call = functools.partial(function, device=device, **keywords)
        operand_sets = host_arrays, [tw.to_device(host, device) for host in host_arrays]
        implementations = [
            Implementation(call, [operands], device.synchronize) for operands in operand_sets
        ]
        on_host, on_device = measure_interleaved(implementations, on_gpu=False)
        yield Row(f"{function.__name__}, NumPy ÷ device arrays", "×", on_host / on_device, 1.1)


def measure_start(device: Device) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:

        def time_process(*arguments: str, is_cold: bool = False) -> float:
            times = []
            for _ in range(6):
                cache = tempfile.mkdtemp(dir=directory) if is_cold else directory
                environment = os.environ | {
                    "PYTHONDONTWRITEBYTECODE": "",  # An installed package is compiled.
                    "TILEWRIGHT_DEVICE": f"{device.platform}: {device.name}",
                    **dict.fromkeys(("TILEWRIGHT_CACHE_DIR", "XDG_CACHE_HOME"), cache),
                    "CUDA_CACHE_PATH": cache,
                }
                start_time = time.perf_counter()
                command = sys.executable, *arguments
                subprocess.run(command, env=environment, check=True, capture_output=True)
                times.append(time.perf_counter() - start_time)
            return statistics.median(times[1:])

        imports = (time_process("-c", f"import {name}") for name in ("tilewright", "torch"))
        yield Row("import tilewright", "s", next(imports), 0.3, next(imports))
        yield Row("tilewright --help", "s", time_process("-m", "tilewright", "--help"), 0.3)
        baseline = time_process("-c", _TORCH_FIRST_CALL.format(_get_torch_device(device)))
        cold = time_process("-c", _FIRST_CALL, is_cold=True)
        yield Row("first result, empty caches", "s", cold, 1.5, baseline)
        yield Row("first result, warm caches", "s", time_process("-c", _FIRST_CALL), 0.6, baseline)


def measure_builds(device: Device) -> Iterator[Row]:
    matrix, weight = _make_random(512, 384), _make_random(64, 3, 3, 64)
    series: dict[str, Callable[[int, Device], object]] = {
        "values of M": lambda n, on: tw.matmul(_make_random(n, 512), matrix, device=on),
        "batch sizes": lambda n, on: tw.conv(
            _make_random(n, 14, 14, 64), weight, device=on, **_CONV_KEYWORDS
        ),
        "image sizes": lambda n, on: tw.conv(
            _make_random(1, n, n, 64), weight, device=on, **_CONV_KEYWORDS
        ),
    }
    for name, run in series.items():
        fresh_device = Device(device.hardware)
        for n in range(1, 201):
            run(n, fresh_device)
        yield Row(f"200 {name}", "builds", len(fresh_device.programs), 10)


def measure_memory(device: Device) -> Iterator[Row]:
    x, w = (
        tw.to_device(_make_random(32, 56, 56, 64), device),
        tw.to_device(_make_random(64, 3, 3, 64), device),
    )
    cases: list[tuple[Callable[..., Any], tuple[object, ...]]] = [
        (tw.conv, (x, w)),
        (tw.conv_backward_data, (x, w, x.shape)),
        (tw.conv_backward_weight, (x, x, w.shape)),
    ]
    for function, arguments in cases:
        problem = resolve_problem(function, *arguments, **_CONV_KEYWORDS)
        kernel = next(rank_choices(problem)).kernel
        workspace, limit = sum(kernel.schedule(problem).workspaces), max(problem.num_bytes(), 2**26)
        yield Row(f"workspace of {function.__name__}", "MB", workspace / 2**20, limit / 2**20)

    host = _make_random(16, 16)
    for name, a in ("device", tw.to_device(host, device)), ("NumPy", host):
        sizes = []
        for count in 10_000, 100_000:
            for _ in range(count):
                tw.matmul(a, a, device=device)
            device.synchronize()
            sizes.append(_get_resident_megabytes())
        yield Row(f"growth over 100,000 calls on {name} arrays", "MB", sizes[1] - sizes[0], 1)


def _get_resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def main(
    device: str | None = None,
    only: Annotated[str, typer.Option(help="calls, copies, start, builds or memory.")] = "",
) -> None:
    all_groups = measure_calls, measure_copies, measure_start, measure_builds, measure_memory
    groups = [group for group in all_groups if only in group.__name__.removeprefix("measure_")]
    if not groups:
        raise typer.BadParameter(f"no measurement is called {only!r}")
    selected_device = resolve(device)
    print(f"{selected_device}, against PyTorch {torch.__version__} and NumPy {np.__version__}")
    print(f"{'':52}{'ours':>9}{'target':>9}{'peer':>9}{'peer ÷ ours':>13}")
    for group in groups:
        for name, unit, value, target, baseline in group(selected_device):
            comparison = (
                f"{'':22}" if baseline is None else f"{baseline:9.3g}{baseline / value:13.2f}"
            )
            verdict = "" if value <= target else "  missed"
            label = f"{name} ({unit})"
            print(f"{label:52}{value:9.3g}{target:9.3g}{comparison}{verdict}", flush=True)


if __name__ == "__main__":
    typer.run(main)
