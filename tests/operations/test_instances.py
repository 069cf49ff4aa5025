"""The built-in templates as families: every instance, selection, tuning and instance strings."""

import subprocess
import sys

import numpy as np
import pytest

import tilewright as tw
from algorithms import from_string
from algorithms.kernel_templates import generation
from algorithms.kernel_templates.addressing import SizeFields
from algorithms.opencl.target import AVX2, GENERIC_GPU, H100
from algorithms.runtime.plan import Plan
from reflect import describe
from tilewright.verification.scratch import Fill, ScratchOperands

from .checks import (
    choose_kernel,
    find_supporting_kernels,
    make_problems,
    make_values,
    verify_kernel,
)

PROBLEMS, HALF_PROBLEMS = make_problems(), make_problems(np.float16)
each_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


@each_problem
def test_the_kernel_for_a_gpu_is_right_on_this_device(problem):
    verify_kernel(choose_kernel(problem, H100), problem)


@pytest.mark.exhaustive
@each_problem
def test_every_instance_is_right(problem):
    for kernel in find_supporting_kernels(problem):
        verify_kernel(kernel, problem)


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", [AVX2, H100], ids=["cpu", "gpu"])
@each_problem
def test_a_kernel_is_right_with_64_bit_indices(problem, target, monkeypatch):
    monkeypatch.setattr(generation._LaunchGenerator, "_choose_index_type", lambda *_: "long")
    verify_kernel(choose_kernel(problem, target), problem)


@pytest.mark.exhaustive
@pytest.mark.parametrize("problem", HALF_PROBLEMS.values(), ids=HALF_PROBLEMS)
def test_a_gpus_source_is_right_on_this_device(problem):
    """A GPU's loads and stores take another path, through aligned words."""
    kernel = choose_kernel(problem, GENERIC_GPU)
    plan = Plan(kernel.instance_string(), problem.device, kernel.schedule(problem, GENERIC_GPU))
    assert ScratchOperands(problem, Fill.REALS).verify_plan(plan)


def test_each_instance_supports_one_of_the_problems():
    kernels = {k for problem in PROBLEMS.values() for k in find_supporting_kernels(problem, H100)}
    assert {kernel.family.name for kernel in kernels} == {
        "DeviceElementwise",
        "DeviceNormalization",
        "DevicePool",
        "DeviceReduce",
        "DeviceSoftmax",
    }
    assert kernels == {k for each in kernels for k in each.family.instances(each.signature)}


@pytest.mark.parametrize("axis", [0, 1, None])
def test_a_large_reduction_fills_a_gpu_and_uses_vectors_on_a_cpu(axis):
    problem = tw.reduce.get_problem(np.empty((4096, 4096), np.float16), "sum", axis)
    on_gpu, on_cpu = (choose_kernel(problem, target) for target in (H100, AVX2))
    launch = on_gpu.schedule(problem, H100).launches[0]
    assert launch.groups[0] * launch.block[0] >= 128 * H100.compute_units
    assert on_gpu.traits.vector_width > 1
    assert (on_cpu.traits.block_size, on_cpu.traits.vector_width) == (1, 16)


@pytest.mark.parametrize("length", [40_000, 140_001])
def test_rows_that_exceed_the_cache_are_right(length):
    problem = tw.softmax.get_problem(np.empty((2, length), np.float32))
    for target in AVX2, H100:
        verify_kernel(choose_kernel(problem, target), problem)


def test_a_split_reduction_is_right_with_many_work_items():
    problem = tw.reduce.get_problem(np.empty((2**21, 2), np.float32), "mean")
    kernel = choose_kernel(problem, H100)
    assert len(kernel.schedule(problem, H100).launches) == 2
    verify_kernel(kernel, problem)


def test_tuning_stores_a_result_that_a_new_process_uses(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    tuning = tw.tune(tw.softmax, make_values(9, 40), seconds=0.5)
    assert not tuning.failures
    code = "import numpy, tilewright as tw; print(tw.explain(tw.softmax, numpy.ones((9, 40), 'f')))"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "tuned" in output
    assert tuning.best.choice.name("short") in output


@each_problem
def test_an_instance_string_parses_back(problem):
    kernel = choose_kernel(problem, H100)
    assert from_string(kernel.instance_string()) is kernel
    assert describe(kernel).as_dict()["family"] == kernel.family.name


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 49, 641, 2**16 + 1, 2**29, 2**30 - 1])
def test_division_by_multiplication_is_exact(divisor):
    sizes = SizeFields("int")
    sizes.add_divisor("x", divisor)
    multiplier, shift = sizes.fields["x_multiplier"][1], sizes.fields["x_shift"][1]
    assert multiplier < 2**32
    largest_multiple = (2**31 - 1) // divisor * divisor
    for dividend in 0, divisor - 1, divisor, largest_multiple - 1, largest_multiple, 2**31 - 1:
        assert dividend * multiplier >> shift == dividend // divisor
