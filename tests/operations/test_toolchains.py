"""The built-in templates under Oclgrind, and through NVIDIA's assembler."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import tilewright as tw
from algorithms.opencl.target import H100
from tests.kernels.nvidia_compiler import compile_for_hopper

from .checks import choose_kernel, make_problems

pytestmark = pytest.mark.toolchain

PROBLEMS = make_problems(np.float16)


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_the_h100_kernel_compiles_with_everything_in_registers(problem, tmp_path):
    for launch in choose_kernel(problem, H100).schedule(problem, H100).launches:
        assert " 0 bytes stack frame" in compile_for_hopper(launch.source, tmp_path)


def test_an_h100_loads_and_stores_16_bytes_at_a_time(tmp_path):
    problem = tw.softmax.get_problem(np.empty((4096, 4096), np.float32))
    (launch,) = choose_kernel(problem, H100).schedule(problem, H100).launches
    compile_for_hopper(launch.source, tmp_path)
    accesses = re.findall(r"\b(?:ld|st)\.global\S*", (tmp_path / "kernel.ptx").read_text())
    assert accesses
    assert all(".v4." in access for access in accesses)


def test_oclgrind_finds_no_data_race_or_invalid_access(tmp_path):
    log = tmp_path / "oclgrind.log"
    # Inlining and prefetching emit LLVM intrinsics that Oclgrind does not implement.
    build_options = "-cl-opt-disable -Dalways_inline=unused -D__builtin_prefetch=(void)"
    options = "--data-races", "--uniform-writes", "--build-options", build_options, "--log", log
    process = subprocess.run(
        ["oclgrind", *options, sys.executable, "-m", "tests.operations.simulated"],
        env=os.environ | {"TILEWRIGHT_DEVICE": "oclgrind"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert set(process.stdout.split()) == {
        "DeviceElementwise",
        "DeviceNormalization",
        "DevicePool",
        "DeviceReduce",
        "DeviceSoftmax",
    }
    assert log.read_text() == ""
