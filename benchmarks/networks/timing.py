"""The steady-state time of each contestant on one network and batch size."""

import contextlib
import copy
import math
import statistics
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from benchmarks.measuring import Implementation
from benchmarks.networks.contestants import PEERS, Runner, Settings
from benchmarks.networks.models import create_model, get_image_shape
from benchmarks.networks.verification import compute_reference

_BURST_SECONDS = 0.1
_PAUSE_SECONDS = 0.1
"""Long enough for the previous contestant's thread pool to stop spin-waiting."""
_SLOW_PEER_FACTOR = 1.5
"""A peer that is this much slower than the best one is timed in only two rounds."""


def measure_case(
    name: str, batch_size: int, contestants: Sequence[str], settings: Settings, round_count: int
) -> dict[str, Any]:
    """Return a row of the table. A contestant that raises or is wrong has a failure and no time."""
    torch.compiler.reset()
    model = create_model(name)
    images = torch.randn(batch_size, *get_image_shape(model))
    reference = compute_reference(model, images, settings)
    runners, errors, failures = {}, {}, {}

    @contextlib.contextmanager
    def record_failure(contestant: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # One contestant's failure must not lose the whole table.
            traceback.print_exc()
            failures[contestant] = f"{type(error).__name__}: {error}".splitlines()[0]

    for contestant in contestants:
        with record_failure(contestant):
            runner = Runner(contestant, copy.deepcopy(model), settings)
            runner.load_images(images)
            runner.make_first_call()
            runners[contestant] = runner
    times = _time_interleaved(runners, round_count)
    for contestant, runner in runners.items():
        with record_failure(contestant):
            errors[contestant] = reference.check_results(runner.compute_results())
    seconds = {contestant: times[contestant] for contestant in errors}
    peer_times = [seconds[peer] for peer in PEERS if peer in seconds]
    return {
        "model": name,
        "batch_size": batch_size,
        "seconds": seconds,
        "ratios": {
            c: min(peer_times) / t for c, t in seconds.items() if peer_times and c not in PEERS
        },
        "errors": errors,
        "tolerances": reference.tolerances,
        "failures": failures,
    }


def _time_interleaved(runners: Mapping[str, Runner], round_count: int) -> dict[str, float]:
    """Return the median seconds per call over `round_count` bursts."""
    samples: dict[str, list[float]] = {contestant: [] for contestant in runners}
    for round_index in range(round_count):
        best_peer = min((min(samples[p]) for p in PEERS if samples.get(p)), default=math.inf)
        for contestant, runner in runners.items():
            fastest = min(samples[contestant], default=0)
            if round_index >= 2 and contestant in PEERS and fastest > _SLOW_PEER_FACTOR * best_peer:
                continue
            implementation = Implementation(runner.run, [()], runner.wait)
            time.sleep(_PAUSE_SECONDS)
            if fastest < _BURST_SECONDS:  # Refill the caches and wake the threads.
                fastest = implementation.measure_seconds(1)
            call_count = math.ceil(_BURST_SECONDS / fastest)
            samples[contestant].append(implementation.measure_seconds(call_count))
    return {contestant: statistics.median(times) for contestant, times in samples.items()}
