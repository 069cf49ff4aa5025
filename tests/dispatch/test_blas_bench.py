import re

import numpy as np
import pytest

import tilewright as tw
from tilewright.problems.commands import parse, parse_problem
from tilewright.selection.requests import resolve_problem

HIPBLASLT = "hipblaslt-bench -m 5 -n 4 -k 6"
ROCBLAS = "./rocblas-bench -m 5 -n 4 -k 6 --lda 0 --ldb 0 --ldc 0 --ldd 0"
LOGGED_LINEAR = (
    "hipblaslt-bench --api_method c -m 5 -n 4 -k 6 --lda 6 --ldb 6 --ldc 5 --ldd 5  --stride_a 0 "
    "--stride_b 0 --stride_c 0 --stride_d 0  --alpha 1.000000 --alphai 0 --beta 0.000000 --betai 0 "
    "--transA T --transB N --batch_count 1 --batch_mode 0 --scaleA 0 --scaleB 0  --bias_vector "
    "--bias_source d --bias_stride 0 --a_type f16_r --b_type f16_r --c_type f16_r --d_type f16_r "
    "--scale_type f32_r --bias_type f16_r --compute_type f32_r --algo_method index "
    "--solution_index 7 --activation_type relu --any_stride --rotating 0 --cold_iters 0 --iters 0"
)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (HIPBLASLT, "fp16"),
        (f"{HIPBLASLT} --transB T -r bf16_r -v --print_kernel_info", "bf16 layout=crr"),
        (f"{HIPBLASLT} --batch_count=3 --alpha -.5", "fp16 batch=3 epilogue=scale"),
        (f"{HIPBLASLT} --activation_type swish --splitk 2", "fp16 epilogue=silu split_k=2"),
        (
            f"{HIPBLASLT} --a_type f8_r --b_type bf8_fnuz_r --scaleA 1 --scaleB",
            "dtype=bf8,fp8 out_dtype=fp16 epilogue=scale",
        ),
        (f"{ROCBLAS} -f gemm --transposeA T --batch_count 3", "layout=rcr"),
        (f"{ROCBLAS} -f gemm_batched -r d --batch 3 --atomics_allowed", "fp64 batch=3"),
        (f"{ROCBLAS} -f gemm_ex -r i8_r --d_type i32_r --compute_type i32_r --flags 0", "s8"),
    ],
)
def test_command_parses_to_row_major_problem(command, expected):
    actual_problem, expected_problem = (
        parse_problem(command),
        parse_problem(f"gemm 4x5x6 {expected}"),
    )
    assert actual_problem.format_text() == expected_problem.format_text()
    assert actual_problem.placements == expected_problem.placements


def test_logged_linear_layer_has_the_store_key_of_the_matmul_call():
    inputs, weight, bias = (np.ones(shape, np.float16) for shape in ((4, 6), (5, 6), 5))
    expected = resolve_problem(tw.matmul, inputs, weight.T, bias=bias, activation="relu")
    assert parse_problem(LOGGED_LINEAR).store_key == expected.store_key


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rocblas-bench -f gemm -m 5 -n 4 -k 6 --ldc 7 --ldd 9", [(128, 1), (128, 1), (7, 1)]),
        (
            f"{ROCBLAS} -f gemm_strided_batched_ex --batch_count 2 --transposeB T --ldb 8 "
            "--stride_a 0 --stride_b 50 --beta 1 --ldc 7 --stride_c 1 --stride_d 30",
            [(50, 1, 8), (0, 5, 1), (28, 7, 1), (30, 5, 1)],
        ),
        (f"{HIPBLASLT} --batch_count 2 --lda 8", [(24, 6, 1), (48, 8, 1), (20, 5, 1)]),
        (
            f"{HIPBLASLT} --batch_count 2 --bias_vector --bias_stride 8",
            [(24, 6, 1), (30, 5, 1), (8, 0, 1), (20, 5, 1)],
        ),
        (f"{HIPBLASLT} --batch_count 2 --any_stride", [(0, 6, 1), (0, 5, 1), (20, 5, 1)]),
    ],
)
def test_strides_follow_each_programs_rules(command, expected):
    assert [placement.strides for placement in parse_problem(command).placements] == expected


def test_iteration_counts_are_applied():
    (job,) = parse(f"{HIPBLASLT} -i 7 -j 3")
    assert (job.settings.warmup, job.settings.iterations) == (3, 7)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{HIPBLASLT} --gradient", "--gradient 1 is not supported"),
        (f"{HIPBLASLT} --scaleA 2", "--scaleA must be one of"),
        (f"{HIPBLASLT} --bias_vector --bias_source a", "--bias_source must be one of"),
        (f"{HIPBLASLT} --transa T", "unknown flag --transa; did you mean --trans"),
        (f"{HIPBLASLT} --beta x", "--beta must be a number, got 'x'"),
        (f"{HIPBLASLT} --alphai 2", "--alphai 2 is not supported"),
        (f"{ROCBLAS} -f gemm -r f32_c", "--precision (-r) must be one of"),
        (ROCBLAS, "--function (-f) must be one of gemm, gemm_ex"),
        ("rocblas-bench --yaml problems.yaml", "--yaml problems.yaml is not supported"),
    ],
)
def test_invalid_command_error_names_the_flag(command, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse(command)


def test_profile_verifies_a_strided_batch_with_an_epilogue(cli):
    command = (
        f"{HIPBLASLT} --batch_count 2 --lda 8 --ldc 9 --beta 1 --bias_vector --bias_type f32_r"
    )
    (result,) = cli("profile", command, "--top", 1, "--json").document["results"]
    assert "epilogue=bilinear,add" in result["problem"]
    assert [trial["failure"] for trial in result["trials"]] == [None]
