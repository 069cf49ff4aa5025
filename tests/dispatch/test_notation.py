import re

import pytest

from algorithms.geometry import Geometry
from concepts import I32, BackwardData, BackwardWeight, Forward
from tests.dispatch.sample_commands import CONV_PROBLEM, MIOPEN_COMMAND, MIOPEN_FLAGS
from tilewright.problems.commands import parse, parse_problem
from tilewright.problems.settings import CONV_SPLITS, Fill, Settings


@pytest.mark.parametrize(
    "text",
    [
        CONV_PROBLEM,
        "gemm m=1 n=2 k=3 batch=4x5 split_k=2 dtype=fp8,fp16 out_dtype=fp32 layout=crc",
        "gemm m=1 n=2 k=3 dtype=s8 epilogue=add,relu layout=rrr",
        "conv_backward_data n=1 c=4 k=6 size=5x6x7 filter=1x2x3 stride=1x2x1 padding=1x0:2x3 "
        "dilation=2 groups=2 dtype=bf16 layout=GNDHWC,KZYXGC,NDHWGK",
        "conv_backward_weight n=1 c=4 k=6 size=5 filter=2 padding=0:1 dtype=fp32 "
        "layout=NWGC,GKXC,NWGK",
    ],
)
def test_key_value_format_round_trips(text):
    assert parse_problem(text).format_text() == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("matmul 4x5x6 float16 layout=rc", "gemm m=4 n=5 k=6 dtype=fp16 layout=rcr"),
        ("conv N=2 c=8 k=4 size=9x7 filter=3x2 fp16 layout=NCHW", CONV_PROBLEM),
        (f"convfp16 {MIOPEN_FLAGS}", CONV_PROBLEM),
        (f"{MIOPEN_COMMAND} -t", CONV_PROBLEM),
        (f"{MIOPEN_COMMAND} -t 1 -M 0 -S 85", CONV_PROBLEM),
        (
            f"{MIOPEN_COMMAND} --math_type 1 --tuning_policy 3 --init_output_nan 1",
            CONV_PROBLEM,
        ),
        (f"{MIOPEN_COMMAND} -& 3 -N 1 -~ 2 -J 1 -g 2", f"{CONV_PROBLEM} groups=2"),
        (
            f"{MIOPEN_COMMAND} `\r\n  -g 2 \\\n  -u 2 \\\n  | tee log",
            f"{CONV_PROBLEM} groups=2 stride=2x1",
        ),
        ("gemm 4×5×6", "gemm 4x5x6"),
        ("gemm 0 1 1 1 0 5 4 5 6 6 6 5", "gemm 4x5x6 layout=rcr"),
        ("ckProfiler gemm 4 2 1 1 0 1 4 5 6 -1 -1 -1 1 2", "gemm 4x5x6 fp8 layout=crr"),
        (
            "gemm_universal 7 1 1 1 0 1 4 5 6 -1 -1 -1 2 1 2 128 --instance 3 --raw-invocation",
            "gemm 4x5x6 fp8 out_dtype=bf16 layout=rcr split_k=2",
        ),
        ("gemm_universal 1 1 1 1 0 1 8 5 6 6 6 5 1", "gemm 5x8x6 fp16 layout=rcr split_k=1"),
        (f"{MIOPEN_COMMAND} -V 0 -s 1 -S Direct --pad_val 0 --in_d=1 -# 0 -n 2", CONV_PROBLEM),
        (f"{MIOPEN_COMMAND} -z valid -p 5", CONV_PROBLEM),
        (f"{MIOPEN_COMMAND} -z same", f"{CONV_PROBLEM} padding=1x0"),
        (f"{MIOPEN_COMMAND} -b 1", f"{CONV_PROBLEM} epilogue=add"),
        (
            f"{MIOPEN_COMMAND} -u 2 -v 3 -p 1 -q 4 -l 2 -j 1 -g 4",
            f"{CONV_PROBLEM} stride=2x3 padding=1x4 dilation=2x1 groups=4",
        ),
        (f"{MIOPEN_COMMAND} -O NHWC", CONV_PROBLEM.replace("NGKHW", "NHWGK")),
        (
            f"{MIOPEN_COMMAND} -_ 3 -! 5 -@ 2 -# 2 -$ 1 -^ 3 -I NDHWC -f NDHWC -O NDHWC",
            "conv n=2 c=8 k=4 size=5x9x7 filter=2x3x2 stride=2x1x1 padding=1x0x0 "
            "dilation=3x1x1 fp16",
        ),
        ("MIOpenDriver conv -F 1", "conv n=100 c=3 k=32 size=32x32 filter=3 layout=nchw"),
        (
            "ckProfiler grouped_conv_fwd 1 1 0 1 1 0 1 2 2 3 4 5 3 2 9 7 2 1 1 3 0 1 2 3",
            "conv n=3 c=10 k=8 groups=2 size=9x7 filter=3x2 stride=2x1 dilation=1x3 "
            "padding=0:2x1:3 fp16",
        ),
        (
            "grouped_conv_bwd_data 2 0 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0",
            "conv_backward_data n=3 c=5 k=4 size=9 filter=3 bf16 layout=GNWC,GKXC,GNWK split_k=1",
        ),
        (
            "ckProfiler grouped_conv_bwd_weight 2 3 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0 4",
            "conv_backward_weight n=3 c=5 k=4 size=9 filter=3 bf16 out_dtype=fp32 split_k=4 "
            "layout=NGCW,GKXC,NGKW",
        ),
    ],
)
def test_command_parses_to_expected_problem(text, expected):
    actual_problem, expected_problem = parse_problem(text), parse_problem(expected)
    assert actual_problem.format_text() == expected_problem.format_text()
    assert actual_problem.placements == expected_problem.placements


def test_forw_selects_directions_and_trans_swaps_them():
    def parse_directions(flags):
        return [job.problem.direction for job in parse(f"{MIOPEN_COMMAND} {flags}")]

    assert parse_directions("-F 0") == [Forward, BackwardData, BackwardWeight]
    assert parse_directions("-F 6") == [BackwardData, BackwardWeight]
    assert parse_directions("-F 3 -m trans") == [BackwardData, Forward]
    problem = parse_problem(f"{MIOPEN_COMMAND} -m trans -u 2 -p 1 -Y 1 -I NHWC")
    assert (problem.in_channels, problem.out_channels) == (4, 8)
    assert problem.geometry == Geometry((18, 8), (3, 2), (2, 1), ((1, 0), (0, 0)), (1, 1))
    assert [t.layout.name for t in problem.signature.tensors] == ["NGCHW", "GKCYX", "NHWGK"]
    assert parse_problem(f"MIOpenDriver convint8 {MIOPEN_FLAGS}").signature.e.data_type is I32


def test_ck_profiler_strides_and_settings_are_applied():
    (job,) = parse("./bin/ckProfiler gemm_splitk 4 2 0 2 1 0 4 5 6 9 -1 7 3 2 20")
    assert job.problem.format_text() == "gemm m=4 n=5 k=6 dtype=fp8,fp16 out_dtype=fp16 layout=crr"
    assert [p.strides for p in job.problem.placements] == [(1, 9), (5, 1), (7, 1)]
    assert job.settings == Settings(
        splits=(3,), verify=False, fill=Fill.REALS, log=True, time=False, warmup=2, iterations=20
    )
    (job,) = parse("grouped_conv_bwd_weight 0 2 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0 0")
    assert job.settings.splits == CONV_SPLITS
    assert job.problem_to_tune.auto_split


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{MIOPEN_COMMAND} --pad_hh 1", "unknown flag --pad_hh; did you mean --pad_h?"),
        (f"{MIOPEN_COMMAND} -Q 1", "unknown flag -Q"),
        (f"{MIOPEN_COMMAND} -M 2", "--math_type (-M) must be one of -1, 0, 1; got '2'"),
        (f"{MIOPEN_COMMAND} \\", "ends in a line continuation"),
        (f"{MIOPEN_COMMAND} `\n", "ends in a line continuation"),
        ("gemm_universal 8 0 1 1 0 1 8 8 8 -1 -1 -1 1", "type 8 has packed int4 operands"),
        ("gemm 0 0 1 1 0 1 8 8 8 -1 -1 -1 --verbose", "unknown flag --verbose"),
        ("grouped_conv_bwd_data 0 1 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0 all", "split-K (argument 18)"),
        (f"{MIOPEN_COMMAND} -r 1", "--pad_val (-r) 1 is not supported"),
        (f"{MIOPEN_COMMAND} --in_cast_type fp8", "--in_cast_type (-U) fp8 is not supported"),
        (f"{MIOPEN_COMMAND} -d input.bin", "--in_data (-d) input.bin is not supported"),
        (f"{MIOPEN_COMMAND} -F 0 -b 1", "--bias (-b) is supported only for the forward pass"),
        (f"{MIOPEN_COMMAND} -z same -l 2", "--pad_mode (-z) same is not supported with dilation"),
        (f"{MIOPEN_COMMAND} -Y 1", "--trans_output_pad needs -m trans"),
        (f"{MIOPEN_COMMAND} -I CHWN", "--in_layout (-I) must be one of NCHW, NHWC; got 'CHWN'"),
        (f"{MIOPEN_COMMAND} -g 3", "groups=3 does not divide in_channels=8"),
        (f"{MIOPEN_COMMAND} -n -1", "--batchsize (-n) must be at least 1, got -1"),
        (f"{MIOPEN_COMMAND} -n 1.5", "--batchsize (-n) must be an integer"),
        (f"{MIOPEN_COMMAND} -n {'9' * 5000}", "of up to 18 digits"),
        (f"{MIOPEN_COMMAND} -n", "-n needs a value"),
        (f"{MIOPEN_COMMAND} -n 2 3", "expected a flag such as -n, found '3'"),
        (f"{MIOPEN_COMMAND} -y 11", "the filter spans 11"),
        (f"{MIOPEN_COMMAND} -i 9999999", "iterations must be at most"),
        (MIOPEN_COMMAND + " -n 2" * 5000, "the limit is 10,000"),
        (
            f"MIOpenDriver convfp8 {MIOPEN_FLAGS}",
            "must be one of conv, convfp16, convbfp16, convint8",
        ),
        ("ckProfiler gemm_splitk 6 0 1 1 0 1 8 8 8 -1 -1 -1 1", "type 6 rounds its operands"),
        ("ckProfiler gemm_splitk 1 0 1 1 0 1 8 8", "lacks argument 9, K"),
        ("ckProfiler gemm_splitk 1 0 1 1 0 1 8 8 8 -1 -1 -1 1 1 1 7", "extra arguments: 7"),
        ("ckProfiler softmax 1", "must be one of gemm, gemm_splitk"),
        ("gemm m=1 n=2", "gemm needs k="),
        ("gemm 1x2x3 m=4", "m is specified twice"),
        ("gemm 1x2x3 dtpye=fp16", "no setting 'dtpye'; did you mean dtype?"),
        ("gemm 1x2x3 layout=nn", "an r or a c for each matrix"),
        ("conv c=1 k=1 size=5x5 filter=1x1x1", "filter must have 2 entries"),
        ("conv c=1 k=1 size=5x5 filter=1 layout=NHWGK,GKYXC,NHWGC", "input: expected one of"),
        ("hello", "cannot parse 'hello' as a problem"),
    ],
    ids=lambda text: text[-30:],
)
def test_invalid_command_error_names_the_cause(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse(text)


@pytest.mark.parametrize(
    ("prefix", "suffix", "operation", "weight_layout"),
    [
        ("fwd 8 3 0", "", "conv", "GKCX"),
        ("bwd_data 3 2", "0", "conv_backward_data", "GKXC"),
        ("bwd_data 0 3", "0", "conv_backward_data", "GKCX"),
        ("bwd_weight 6 4", "-1", "conv_backward_weight", "GKCX"),
    ],
)
def test_ck_profiler_channels_first_layout_codes(prefix, suffix, operation, weight_layout):
    command = f"ckProfiler grouped_conv_{prefix} 1 1 0 1 1 2 3 4 5 3 9 1 1 0 0 {suffix}"
    expected = f"{operation} n=3 c=10 k=8 groups=2 size=9 filter=3 layout=NGCW,{weight_layout},NGKW"
    assert parse_problem(command) == parse_problem(expected)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("grouped_conv_bwd_weight 0 2 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0 all", (None, *CONV_SPLITS)),
        ("grouped_conv_bwd_weight 0 2 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0 -1", (None,)),
        ("grouped_conv_bwd_data 0 1 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0 -1", CONV_SPLITS),
        ("grouped_conv_bwd_data 0 1 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0 0", (None,)),
        ("gemm_universal 1 0 1 1 0 1 8 8 8 -1 -1 -1 0", (1, 2, 4, 8, 16, 19, 32, 38)),
    ],
)
def test_ck_profiler_split_k_argument(command, expected):
    (job,) = parse(command)
    assert job.settings.splits == expected
