"""Large device buffers on a CPU are marked for transparent huge pages."""

import re
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import tilewright as tw
from algorithms.opencl.devices import resolve


def read_mapping_flags(address):
    pattern = r"^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags:([^\n]*)"
    mappings = re.findall(pattern, Path("/proc/self/smaps").read_text(), re.MULTILINE | re.DOTALL)
    return next(
        flags.split() for start, end, flags in mappings if int(start, 16) <= address < int(end, 16)
    )


@pytest.mark.skipif(
    not (Path("/sys/kernel/mm/transparent_hugepage").exists() and resolve().shares_host_memory),
    reason="it needs transparent huge pages, and buffers in host memory",
)
def test_a_large_buffer_is_advised_and_keeps_its_values():
    values = np.arange(2**22, dtype=np.float32)
    array = tw.to_device(values)
    mapped, _ = cl.enqueue_map_buffer(
        resolve().queue, array.buffer, cl.map_flags.READ, 0, values.shape, values.dtype
    )
    with mapped.base:
        assert "hg" in read_mapping_flags(mapped.ctypes.data + values.nbytes // 2)
        np.testing.assert_array_equal(mapped, values)
