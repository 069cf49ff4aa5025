"""What a CPU runtime cannot check: inline PTX, data races and out-of-bounds accesses."""

import os
import subprocess
import sys

import pytest

from algorithms import ContractionFamily
from algorithms.opencl.target import H100
from reflect import families
from tests.kernels.layers import layers
from tests.kernels.nvidia_compiler import compile_for_hopper

pytestmark = pytest.mark.toolchain

LAYERS = layers(fused=True)


@pytest.mark.parametrize("name", LAYERS)
def test_the_best_h100_kernel_of_each_family_compiles(name, tmp_path):
    problem = LAYERS[name].get_problem()
    compiled_families = set()
    for family in families(ContractionFamily):
        kernels = [k for k in family.candidates(problem, H100) if k.supports(problem, H100)]
        if kernels:
            best = min(kernels, key=lambda kernel: kernel.estimate(problem, H100))
            launches = best.schedule(problem, H100).launches
            for source in {launch.source for launch in launches}:
                report = compile_for_hopper(source, tmp_path)
                assert "wgmma.mma_async instructions are serialized" not in report
            compiled_families.add(family.name)
    assert "Wgmma" in compiled_families


@pytest.mark.parametrize("shard", range(4))
def test_oclgrind_finds_no_data_race_or_invalid_access(shard, tmp_path):
    log = tmp_path / "oclgrind.log"
    command = sys.executable, "-m", "tests.kernels.simulated", str(shard), "4"
    # Inlining and prefetching emit LLVM intrinsics that Oclgrind does not implement.
    build_options = "-cl-opt-disable -Dalways_inline=unused -D__builtin_prefetch=(void)"
    options = "--data-races", "--build-options", build_options
    process = subprocess.run(
        ["oclgrind", *options, "--log", log, *command],
        env=os.environ | {"TILEWRIGHT_DEVICE": "oclgrind"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert {"Reference", "Portable", "Vector", "Planar"} <= set(process.stdout.split())
    assert log.read_text() == ""
