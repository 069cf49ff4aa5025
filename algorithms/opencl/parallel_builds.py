"""Fills the binary cache from child processes, since Intel's runtime builds one program at a time.

It is only an optimization: whatever a child does not deliver, the caller builds as usual.
"""

import logging
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from algorithms.opencl import drivers, programs
from algorithms.opencl.context import DeviceContext
from algorithms.opencl.workers import run_worker

_MIN_SOURCES_PER_PROCESS = 4  # A process takes about as long to start as two builds.
_TIMEOUT_SECONDS_PER_SOURCE = 30

_log = logging.getLogger("tilewright.programs")


def prebuild_programs(device: DeviceContext, sources: Iterable[str], process_limit: int) -> None:
    if device.platform != drivers.INTEL_CPU:
        return
    missing = sorted((x for x in sources if not programs.is_built(device, x)), key=len)
    process_count = min(process_limit, len(missing) // _MIN_SOURCES_PER_PROCESS)
    if process_count < 2:
        return

    def build_share(index: int) -> None:
        share = missing[index::process_count]
        try:
            run_worker(
                "algorithms.opencl.build_worker",
                (device.identity, share),
                timeout_seconds=_TIMEOUT_SECONDS_PER_SOURCE * len(share),
            ).check_returncode()
        except (OSError, subprocess.SubprocessError) as error:
            _log.info("a build process failed: %s", error)

    _log.info("building %d programs in %d processes", len(missing), process_count)
    with ThreadPoolExecutor(process_count) as pool:
        list(pool.map(build_share, range(process_count)))
