"""A stored problem key parses back to the problem that it was made from."""

import contextlib

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from algorithms import Reference, build
from concepts import FP32, FP64, GemmSignature
from tilewright.problems.store_keys import parse_problem_key
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry
from tilewright.selection.requests import resolve_problem
from tilewright.selection.staleness import restore_problem

GEMM_KEY = "gemm m=4 n=5 k=6 dtype=fp32 strides=6,1/5,1/5,1"
CONV_KEY = (
    "conv n=2 c=8 k=4 size=9x7 filter=3x2 stride=2x1 padding=0:1x1 dilation=2 groups=2 "
    "dtype=bf16 strides=4,504,1,56,8/48,24,1,8,4/2,84,1,28,4"
)


def make_array(*shape, dtype=np.float32):
    return tw.to_device(np.ones(shape, dtype))


def make_problems():
    matrix, image, weight = make_array(8, 9), make_array(2, 4, 9, 7), make_array(6, 4, 3, 3)
    signal, half = make_array(1, 4, 6), make_array(8, 9, dtype=np.float16)
    yield resolve_problem("gemm 4x5x6 batch=2x3 layout=crc dtype=fp8,fp16 out_dtype=fp32 split_k=2")
    yield resolve_problem("gemm 1x1x1 int8 epilogue=add,relu split_k=1")
    yield resolve_problem(
        "conv n=2 c=8 k=4 groups=2 size=9x7 filter=3x2 padding=0:1x1 dilation=2x1"
    )
    yield resolve_problem("conv_backward_weight c=2 k=3 size=5 filter=2 layout=ncw int8")
    yield resolve_problem("conv_backward_data c=2 k=3 size=5x4x3 filter=2 stride=2 epilogue=add")
    signature = GemmSignature(FP32, accumulation_data_type=FP64)
    yield resolve_problem(tw.Problem(4, 5, 6, signature, smem_budget=4096))
    yield resolve_problem(tw.matmul, matrix[:, 1:], matrix, input_ops=("relu", None))
    yield resolve_problem(tw.matmul, matrix[::-1, :8:2], matrix[::2, ::-3])
    yield resolve_problem(tw.matmul, make_array(3, 2, 8), matrix, bias=make_array(9), alpha=2)
    yield resolve_problem(tw.matmul, half[:, 1:], half, bias=make_array(9), activation="leaky_relu")
    yield resolve_problem(tw.conv, image[:, :, 1::2, ::-1], weight, bias=make_array(6), padding=1)
    yield resolve_problem(
        tw.conv_transpose, signal, make_array(4, 3, 3), stride=2, output_padding=1
    )


def test_a_key_and_its_kernel_restore_the_exact_problem():
    for problem in make_problems():
        expected = attrs.evolve(problem, operands=problem.placements)
        choice = Choice(build(problem.signature, Reference()).Instance)
        entry = Entry("device", "driver", problem.store_key, choice.name(), "", 1, 1, "")
        assert restore_problem(entry, problem.device) == expected


def test_a_key_alone_gives_a_problem_with_the_same_source():
    for problem in make_problems():
        parsed = parse_problem_key(problem.store_key)
        assert parsed.placements == problem.placements
        choice = Choice(build(problem.signature, Reference()).Instance)
        entry = Entry.from_measurement(problem, choice, 1, 1)
        assert entry.resolve_choice(parsed).kernel.signature == parsed.signature


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("", "'' is unknown"),
        (GEMM_KEY.replace(" k=6", ""), "'k' is missing"),
        (GEMM_KEY.replace("m=4", "m=0"), "at least 1"),
        (GEMM_KEY.replace("fp32", "fp32 epilogue=unheard"), "no elementwise operation"),
        (GEMM_KEY.replace("fp32", "fp32 epilogue=add"), "takes 1 auxiliary"),
        (GEMM_KEY.replace("6,1/", "6/"), "expected 2 strides"),
        (GEMM_KEY + " alignments=3/16/16", "alignments must divide 16"),
        (GEMM_KEY + " future=1", "the canonical form is"),
        (CONV_KEY.replace("stride=2x1", "stride=0"), "stride must be at least 1"),
    ],
)
def test_an_invalid_key_is_a_value_error(key, message):
    with pytest.raises(ValueError, match=message):
        parse_problem_key(key)


@settings(max_examples=300)
@given(st.sampled_from([GEMM_KEY, CONV_KEY]), st.data(), st.text("019-x,/:= ", max_size=3))
def test_a_mutated_key_round_trips_or_is_a_value_error(key, data, replacement):
    start = data.draw(st.integers(0, len(key)))
    key = key[:start] + replacement + key[start + data.draw(st.integers(0, 3)) :]
    with contextlib.suppress(ValueError):
        assert parse_problem_key(key).store_key == key
