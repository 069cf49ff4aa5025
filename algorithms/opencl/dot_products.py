"""Whether a driver runs AVX-512's dot products. A compiler that lacks one aborts the process."""

import functools
import itertools
from importlib import resources
from pathlib import Path

import numpy as np

from algorithms.host_array import HostArray
from algorithms.opencl.drivers import DriverIdentity
from algorithms.opencl.generation import ENTRY, Launch
from algorithms.opencl.probes import find_failure
from algorithms.runtime.backend import ProbeData
from algorithms.scheduling.schedule import Schedule


def is_bf16_dot_fast_on_host() -> bool:
    """Of the CPUs with the bf16 dot product, only AMD's are known to run it fast."""
    return {"AuthenticAMD", "avx512_bf16"} <= _read_host_facts()


def is_byte_dot_on_host() -> bool:
    return "avx512_vnni" in _read_host_facts()


@functools.cache
def probe_bf16_dot(driver: DriverIdentity) -> bool:
    lanes = np.full(16, 3, np.float32)  # The float 3 is the bf16 pair (0, 3).
    return _probe_function(driver, "dot.cl", "dot_pairs", "float16", lanes, lanes + lanes * lanes)


@functools.cache
def probe_byte_dot(driver: DriverIdentity) -> bool:
    lanes = np.full(16, 0x01_02_03_FF, np.int32)  # The last byte is 255 in u, and -1 in s.
    expected = lanes + (1 + 4 + 9 - 255)
    return _probe_function(driver, "byte_dot.cl", "dot_bytes", "int16", lanes, expected)


def _read_host_facts() -> set[str]:
    try:
        with Path("/proc/cpuinfo").open() as file:
            return {*"".join(itertools.takewhile(str.strip, file)).split()}
    except OSError:
        return set()


def _probe_function(
    driver: DriverIdentity,
    file_name: str,
    function: str,
    vector_type: str,
    lanes: HostArray,
    expected: HostArray,
) -> bool:
    source = (
        (resources.files(__package__) / "templates" / file_name).read_text()
        + f"""
kernel void {ENTRY}(const int sizes, const long offset, global {vector_type} *lanes) {{
    *lanes = {function}(*lanes, *lanes, *lanes);
}}
"""
    )
    launch = Launch(
        source=source, groups=(1,), block=(1,), sizes=bytes(4), slots=(0,), parameters=()
    )
    data = ProbeData([lanes], expected)
    return not find_failure(driver, [Schedule(launches=(launch,))], lambda: data)
