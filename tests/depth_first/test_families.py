"""The depth-first templates as families: instances, targets, schedules, names and tuning."""

import itertools
import os
import pickle
import subprocess
import sys

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import from_string
from algorithms.families.inverted_residual.family import (
    DeviceExpandDepthwise,
    DeviceInvertedResidual,
)
from algorithms.families.mlp.family import DeviceMlp
from algorithms.kernel_templates import generation
from algorithms.opencl.target import AVX2, AVX512, H100, NEON
from concepts import Scale
from tilewright.selection.ranking import rank_by_estimate, rank_choices
from tilewright.selection.requests import resolve_problem
from tilewright.verification.scratch import Fill, ScratchOperands

from .checks import choose_kernel, make_problems, make_values, verify_for_target

PROBLEMS = make_problems()
each_problem = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)


def make_block_problem(batch, size, channel_count=96):
    shapes = (6 * channel_count, 1, 1, channel_count), (6 * channel_count, 3, 3, 1)
    shapes = (batch, size, size, channel_count), *shapes, (channel_count, 1, 1, 6 * channel_count)
    arrays = (np.empty(shape, np.float32) for shape in shapes)
    return tw.inverted_residual.get_problem(*arrays, padding="same", stride=1, channels_last=True)


@pytest.mark.exhaustive
def test_every_instance_is_right():
    operands = ScratchOperands(problem := PROBLEMS["block"], Fill.REALS)
    choices = rank_by_estimate(problem)
    assert len(choices) >= 12
    for choice in choices:
        assert operands.verify_plan(choice.kernel.plan(problem)), choice.name("short")


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        attrs.evolve(AVX512, compute_units=64),
        attrs.evolve(NEON, cache_bytes=2**14, compute_units=3),
    ],
    ids=["avx512", "neon"],
)
@each_problem
def test_another_cpus_schedule_is_right_on_this_device(problem, target):
    verify_for_target(problem, target)


@pytest.mark.exhaustive
@each_problem
def test_a_kernel_is_right_with_64_bit_indices(problem, monkeypatch):
    monkeypatch.setattr(generation._LaunchGenerator, "_choose_index_type", lambda *_: "long")
    verify_for_target(problem, AVX2)


@pytest.mark.toolchain
def test_oclgrind_finds_no_data_race_or_invalid_access(tmp_path):
    log = tmp_path / "oclgrind.log"
    # Inlining and prefetching emit LLVM intrinsics that Oclgrind does not implement.
    build_options = "-cl-opt-disable -Dalways_inline=unused -D__builtin_prefetch=(void)"
    options = "--data-races", "--uniform-writes", "--build-options", build_options, "--log", log
    process = subprocess.run(
        ["oclgrind", *options, sys.executable, "-m", "tests.depth_first.simulated"],
        env=os.environ | {"TILEWRIGHT_DEVICE": "oclgrind"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.split() == [*PROBLEMS]
    assert log.read_text() == ""


@pytest.mark.parametrize("target", [AVX2, AVX512], ids=["avx2", "avx512"])
def test_a_new_batch_or_image_size_needs_no_new_program(target):
    problems = itertools.starmap(make_block_problem, [(1, 7), (1, 14), (8, 14), (3, 57), (1, 200)])
    sources = {frozenset(choose_kernel(p, target).schedule(p, target).sources) for p in problems}
    assert len(sources) == 1


@pytest.mark.parametrize("compute_units", [2, 8])
@pytest.mark.parametrize("size", [7, 14])
def test_one_small_image_gives_every_core_work(size, compute_units):
    problem, target = (
        make_block_problem(1, size, 160),
        attrs.evolve(AVX2, compute_units=compute_units),
    )
    problem = attrs.evolve(problem, constants=problem.roles[1:4])
    launch = choose_kernel(problem, target).schedule(problem, target).launches[0]
    assert launch.groups == (compute_units,)


def test_a_weight_is_prepared_only_if_it_is_constant():
    problem = PROBLEMS["mlp"]
    kernel, estimates = choose_kernel(problem, AVX2), []
    launch_count = len(kernel.schedule(problem, AVX2).launches)
    for constants, count in (("x", "b1"), 0), (("w1",), 1), (("w1", "w2"), 2):
        constant_problem = attrs.evolve(problem, constants=constants)
        schedule = kernel.schedule(constant_problem, AVX2)
        assert (len(schedule.prepare), len(schedule.launches)) == (count, launch_count - count)
        estimates.append(kernel.estimate(constant_problem, AVX2))
    assert estimates[0] > estimates[1] > estimates[2]


def test_a_weight_whose_operation_has_parameters_is_not_prepared():
    function = tw.make_array_function(DeviceMlp)
    arrays = make_values(4, 5), make_values(5, 6), make_values(6, 7)
    problem = function.get_problem(*arrays, input_ops=(None, Scale(2), "relu", None, None))
    problem = attrs.evolve(problem, constants=("w1", "w2"))
    assert len(choose_kernel(problem, AVX2).schedule(problem, AVX2).prepare) == 1


def test_prepacked_weights_serve_any_number_of_rows():
    weights = make_values(10, 45), make_values(45, 7)
    packed = [*map(tw.prepack, weights)]
    for row_count in 4, 300:
        x = make_values(row_count, 10)
        np.testing.assert_array_equal(tw.mlp(x, *packed), tw.mlp(x, *weights))
    assert [len(each.operand.packed_workspaces) for each in packed] == [1, 0]


@each_problem
def test_names_and_problems_parse_back(problem):
    kernel = choose_kernel(problem, AVX2)
    assert kernel.family.template in (DeviceExpandDepthwise, DeviceInvertedResidual, DeviceMlp)
    assert from_string(kernel.instance_string()) is kernel
    assert pickle.loads(pickle.dumps(kernel)) is kernel
    parsed = resolve_problem(problem.store_key)
    assert (parsed.signature, parsed.store_key) == (problem.signature, problem.store_key)


def test_a_gpu_is_declined_with_the_alternative():
    with pytest.raises(ValueError, match="only on CPUs; on a GPU, call conv or matmul"):
        rank_choices(PROBLEMS["mlp"].with_device(H100))


@pytest.mark.slow
def test_tuning_stores_a_result_for_one_activation(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    arrays = make_values(9, 10), make_values(10, 45), make_values(45, 7)
    assert not tw.tune(tw.mlp, *arrays, activation="silu", seconds=0.5).failures
    assert tw.explain(tw.mlp, *arrays, activation="silu").reason.startswith("tuned")
    assert not tw.explain(tw.mlp, *arrays, activation="relu").reason.startswith("tuned")
