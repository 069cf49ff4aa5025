"""Running launches in a child process, where a driver that crashes or hangs does no harm.

The outcome is stored for each device, driver and generated code, so a probe runs once.
"""

import hashlib
import logging
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from algorithms.opencl.drivers import DriverIdentity
from algorithms.opencl.workers import run_worker
from algorithms.runtime import binary_cache
from algorithms.runtime.backend import ProbeData
from algorithms.scheduling.schedule import Schedule

TIMEOUT_SECONDS = 120

_WORKER_MODULE = "algorithms.opencl.probe_worker"
_QUOTED_CHARACTERS = 1000

_log = logging.getLogger("tilewright.programs")
_failures: dict[str, str] = {}


class _InconclusiveError(Exception):
    """The child process did not reach the device, so the outcome says nothing about the code."""


def find_failure(
    driver: DriverIdentity,
    schedules: Sequence[Schedule],
    make_data: Callable[[], ProbeData],
    is_size_specific: bool = False,
) -> str:
    """Why one of `schedules` does not give the expected result; empty if each does.

    `make_data` is called only if no outcome is stored. An outcome holds for every launch of the
    same sources, unless it `is_size_specific`.
    """
    sources = sorted({source for schedule in schedules for source in schedule.sources})
    code = repr(schedules if is_size_specific else sources)
    key = f"probe {driver} {hashlib.sha256(code.encode()).hexdigest()}"
    if key in _failures:
        return _failures[key]
    if (stored := binary_cache.read_entry(key)) is not None:
        return _failures.setdefault(key, stored.decode())
    try:
        failure = _run_probe(driver, schedules, make_data())
    except (_InconclusiveError, OSError) as error:
        failure = f"the child process could not run: {error}"
    else:
        binary_cache.write_entry(key, failure.encode())
    _log.info("probed %s: %s", driver.device_name, failure or "passed")
    return _failures.setdefault(key, failure)


def _run_probe(driver: DriverIdentity, schedules: Sequence[Schedule], data: ProbeData) -> str:
    request = driver, schedules, [buffer.tobytes() for buffer in data.buffers], data.parameters
    with tempfile.TemporaryDirectory(prefix="tilewright-probe-") as directory:
        result_path = Path(directory, "results")
        try:
            child = run_worker(
                _WORKER_MODULE, request, str(result_path), timeout_seconds=TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            failure = f"it did not finish within {TIMEOUT_SECONDS} s"
        else:
            output = child.stdout.decode(errors="replace").strip()[-_QUOTED_CHARACTERS:]
            failure = f"the process ended with status {child.returncode}: {output}"
        if not result_path.exists():
            raise _InconclusiveError(failure)
        results = result_path.read_bytes()
    # The exit status is always 0 in a process that ignores SIGCHLD, so only the results count.
    if len(results) != len(schedules) * data.expected.nbytes:
        return failure
    actual = np.frombuffer(results, data.expected.dtype).reshape(len(schedules), -1)
    actual, expected = actual.astype(np.float64), data.expected.astype(np.float64)
    is_close = np.isclose(actual, expected, rtol=0, atol=data.tolerance, equal_nan=True)
    mismatch_count = np.count_nonzero(~is_close)
    if mismatch_count:
        return f"{mismatch_count:,} of {actual.size:,} results differ from NumPy's"
    return ""
