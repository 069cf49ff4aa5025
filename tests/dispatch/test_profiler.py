import re
from types import SimpleNamespace

import attrs
import numpy as np
import pyopencl as cl
import pytest

import tilewright as tw
from algorithms import Reference, build
from algorithms.opencl.devices import Device
from concepts import FP32, BackwardData, BackwardWeight, Forward, GemmSignature, RowMajor
from tests.typed.exact import convolve
from tilewright.problems.jobs import with_strides
from tilewright.problems.settings import GEMM_SPLITS, Fill, Settings
from tilewright.profiling.profiler import get_profiled_kernels
from tilewright.profiling.trials import Failure
from tilewright.selection.ranking import rank_choices
from tilewright.selection.requests import resolve_problem
from tilewright.verification.scratch import ScratchOperands

GEMM = GemmSignature(FP32)
REFERENCE = build(GEMM, Reference()).Instance


def profile_gemm(sizes=(20, 12, 9), init_method=1, do_log=False, time_kernel=True, **keywords):
    flags = True, init_method, do_log, time_kernel
    return tw.profile_gemm_splitk(*[FP32] * 4, *[RowMajor] * 3, *flags, *sizes, **keywords)


def test_the_report_has_a_line_for_each_pair_and_names_the_best_last(capsys):
    result = profile_gemm(k_batch=0, kernels=[REFERENCE], stride_a=11, stride_b=12, stride_c=17)
    *lines, last = capsys.readouterr().out.splitlines()
    pattern = rf"Perf: \S+ ms, \S+ TFlops, \S+ GB/s, {REFERENCE.instance_string()}, KBatch (\d+)"
    assert tuple(int(re.fullmatch(pattern, line)[1]) for line in lines) == GEMM_SPLITS
    assert result
    assert result.best.seconds == min(trial.seconds for trial in result.trials)
    assert last == f"Best {lines[result.trials.index(result.best)]}"


@pytest.mark.parametrize("init_method", [1, 2])
def test_each_failure_kind_is_reported_and_not_timed(faulty_family, init_method):
    faults = "wrong", "lazy", "unbuildable", "unlaunchable", "none"
    result = profile_gemm(
        init_method=init_method, kernels=[faulty_family.kernel(GEMM, fault) for fault in faults]
    )
    wrong, lazy, unbuildable, unlaunchable, correct = result.trials
    assert not result
    assert wrong.failure is lazy.failure is Failure.WRONG
    assert "1 of 240 values are wrong; at (0, 5)" in wrong.reason
    assert lazy.reason == "it left 176 values unwritten"
    assert (unbuildable.failure, unlaunchable.failure) == (Failure.BUILD, Failure.LAUNCH)
    assert [trial for trial in result.trials if trial.seconds] == [correct] == [result.best]


def test_write_into_the_row_padding_is_detected():
    problem = with_strides(tw.Problem(20, 12, 9, GEMM), (-1, -1, 16))
    plan = REFERENCE.plan(problem)

    def write_out_of_bounds(operands, parameters):
        plan.run(operands, parameters)
        c = operands[-1]
        cl.enqueue_copy(c.device.queue, c.buffer, np.ones(1, "f"), dst_offset=4 * (c.offset + 12))

    scratch = ScratchOperands(problem)
    assert scratch.verify_plan(plan)
    faulty_plan = SimpleNamespace(run=write_out_of_bounds)
    assert str(scratch.verify_plan(faulty_plan)) == "it wrote 1 values outside its result"


def test_a_run_in_which_no_kernel_ran_is_a_failure():
    assert not profile_gemm(kernels=[])
    assert "instance_index is 1, but the last is 0" in str(
        profile_gemm(kernels=[REFERENCE], instance_index=1)
    )
    declined = tw.profile(resolve_problem("gemm 8x8x8 fp16"), [REFERENCE])
    assert not declined
    assert "the kernel has fp32 and the problem fp16" in str(declined)


def test_instance_index_counts_the_kernels_that_support_the_problem():
    problem = resolve_problem("gemm 20x12x9 split_k=1")
    supporting = [kernel for kernel in get_profiled_kernels(problem) if kernel.supports(problem)]
    (trial,) = profile_gemm(instance_index=1, time_kernel=False).trials
    assert (trial.choice.kernel, trial.seconds) == (supporting[1], None)


def test_do_log_prints_the_operands(capsys):
    assert profile_gemm((1, 2, 1), init_method=0, do_log=True, kernels=[REFERENCE])
    assert capsys.readouterr().err == "a: [[0.]]\nb: [[0. 0.]]\nc: [[0. 0.]]\n"


def test_a_stride_shorter_than_a_row_is_rejected():
    with pytest.raises(ValueError, match="StrideB is 9, but each row of B has 12 elements"):
        profile_gemm(stride_b=9)


@pytest.mark.parametrize(
    ("profiler", "direction"),
    [
        (tw.profile_grouped_conv_fwd, Forward),
        (tw.profile_grouped_conv_bwd_data, BackwardData),
        (tw.profile_grouped_conv_bwd_weight, BackwardWeight),
    ],
)
def test_each_convolution_direction_has_a_profiler_that_can_fail(
    profiler, direction, faulty_family
):
    problem = tw.ConvProblem.sized(5, 6, 4, (9, 7), (3, 2), stride=(2, 1), padding=1, groups=2)
    result = profiler(problem, init_method=2, split_k=2, instance_index=0)
    assert result.best.choice.kernel.signature.direction is direction
    assert result
    assert not profiler(problem, kernels=[faulty_family.kernel(result.problem.signature, "wrong")])
    with pytest.raises(ValueError, match="direction is Forward, not BackwardData"):
        tw.profile_grouped_conv_bwd_data(resolve_problem(problem))


@pytest.mark.parametrize(
    "text",
    [
        "gemm 33x20x17 batch=2x3 layout=crc bf16 epilogue=add,gelu",
        "gemm 33x20x700 int8 out_dtype=int8",
        "gemm 33x20x17 uint8 out_dtype=fp32 epilogue=sigmoid",
        "conv c=5 k=7 size=11 filter=3 fp16 epilogue=biasnormalizeininferclamp",
        "conv_backward_data c=4 k=2 size=5x4x6 filter=2 stride=2 layout=nchw epilogue=add",
    ],
)
def test_types_layouts_and_epilogues_verify(text):
    problem = resolve_problem(text)
    result = tw.profile(
        problem, [next(rank_choices(problem))], Settings(fill=Fill.REALS, time=False)
    )
    assert result, result


def test_problem_from_strided_unaligned_arrays_verifies():
    a, b = np.zeros((9, 41), "f")[::-1, 1::2].T, np.zeros((9, 13), "f")[:, 1:]
    problem = resolve_problem(tw.matmul, a, b, input_ops=("sigmoid", None), bias=b[0])
    assert tw.profile(problem, [next(rank_choices(problem))])
    arrays = ScratchOperands(problem, max_outputs=0).arrays
    assert [array.alignment for array in arrays] == [p.alignment for p in problem.placements]


@pytest.mark.parametrize(
    "operation", ["conv", "conv_backward_data", "conv_backward_weight", "gemm"]
)
@pytest.mark.parametrize("max_outputs", [10**6, 300])
def test_sampled_outputs_match_the_oracle_and_include_both_corners(operation, max_outputs):
    sizes = "n=5 c=30 k=24 groups=3 size=9x8 filter=3x2 stride=2x1 padding=1:2x0 dilation=1x3"
    problem = resolve_problem(
        "gemm 70x50x9 batch=2x3" if operation == "gemm" else f"{operation} {sizes}"
    )
    a, b = (np.random.default_rng(0).integers(-9, 9, shape) for shape in problem.shapes[:2])
    problem.adjust_test_inputs([a, b])
    full = a @ b if operation == "gemm" else convolve(problem, a, b)
    (sample,) = problem.compute_reference([a, b], max_outputs)
    index, values = sample.index, sample.values
    np.testing.assert_array_equal(values, full[index])
    assert values.size == full.size if max_outputs > full.size else 8 <= values.size <= max_outputs
    assert {0, full.size - 1} <= set(np.arange(full.size).reshape(full.shape)[index].flat)


def test_a_problem_too_large_is_rejected_before_anything_is_allocated(monkeypatch):
    monkeypatch.setattr(Device, "allocate", None)
    problem = tw.Problem(10**7, 10**7, 8)
    for function in tw.profile, tw.tune:
        with pytest.raises(ValueError, match=r"too large .* takes 400,000,000,\d+,\d+ bytes"):
            function(problem)
    with pytest.raises(ValueError, match="every size must be at least 1"):
        tw.profile(attrs.evolve(problem, m=0))


def test_on_a_gpu_timed_calls_rotate_through_copies_of_the_operands(monkeypatch):
    scratch, recorded = ScratchOperands(tw.Problem(20, 12, 9, GEMM)), []
    monkeypatch.setattr(scratch.device, "target", attrs.evolve(scratch.device.target, is_gpu=True))
    plan = SimpleNamespace(
        device=scratch.device,
        allocate_workspaces=list,
        prepare=lambda *_: None,
        launch=lambda queue, operands, *_: recorded.append(operands[0]),
    )
    scratch.time_plan(plan, 65)
    assert len({a.buffer.int_ptr for a in recorded}) == 64
    assert recorded[64] is recorded[0]
    np.testing.assert_array_equal(recorded[63].numpy(), recorded[0].numpy())
