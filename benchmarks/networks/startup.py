"""First-call times and peak memory, each measured in a new process."""

import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import attrs
import torch

from benchmarks.networks.contestants import Runner, Settings
from benchmarks.networks.models import create_model, get_image_shape

_CACHE_VARIABLES = (
    "TILEWRIGHT_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "POCL_CACHE_DIR",
)


def measure_startup(
    name: str, batch_size: int, contestant: str, settings: Settings
) -> dict[str, float]:
    """Run one process with empty disk caches, then one with the caches that it left."""
    arguments = name, contestant, attrs.evolve(settings, dynamic=None, uses_cuda_graphs=False)
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ, {v: f"{directory}/{v.lower()}" for v in _CACHE_VARIABLES}),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        [(cold_seconds, _)] = pool.submit(_measure_first_calls, [batch_size], *arguments).result()
        (warm_seconds, peak_bytes), (new_batch_seconds, _) = pool.submit(
            _measure_first_calls, [batch_size, batch_size + 2], *arguments
        ).result()
    return {
        "cold_seconds": cold_seconds,
        "warm_seconds": warm_seconds,
        "new_batch_seconds": new_batch_seconds,
        "peak_megabytes": peak_bytes / 1e6,
    }


def _measure_first_calls(
    batch_sizes: list[int], name: str, contestant: str, settings: Settings
) -> list[tuple[float, int]]:
    """Return each batch size's first-call seconds, and the peak bytes after two more calls."""
    model = create_model(name)
    runner, measurements = Runner(contestant, model, settings), []
    for batch_size in batch_sizes:
        runner.load_images(torch.randn(batch_size, *get_image_shape(model)))
        start = time.perf_counter()
        runner.make_first_call()
        seconds = time.perf_counter() - start
        for _ in range(2):
            runner.run()
        measurements.append((seconds, _get_peak_bytes(settings.device)))
    return measurements


def _get_peak_bytes(device: str) -> int:
    if device == "cpu":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux reports KiB.
    return torch.cuda.max_memory_allocated(device)
