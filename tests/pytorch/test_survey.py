"""The random cases of `benchmarks.survey`, their verification and its report."""

import itertools

import pytest

import tilewright as tw
from benchmarks.cases import ConvCase, GemmCase
from benchmarks.measuring import BenchmarkRun
from benchmarks.random_cases import generate_cases
from benchmarks.survey import format_report
from concepts import FP32, Scale
from tilewright.problems.commands import parse_problem


def draw_cases(is_gpu, seed, count):
    return [case for case, _ in itertools.islice(generate_cases(is_gpu, seed), count)]


@pytest.mark.parametrize("is_gpu", [False, True], ids=["cpu", "gpu"])
def test_a_draw_is_reproducible_and_covers_every_array_function(is_gpu):
    cases = draw_cases(is_gpu, 0, 300)
    assert [case.name for case in draw_cases(is_gpu, 0, 20)] == [case.name for case in cases[:20]]
    assert {case.function for case in cases} >= {
        *(tw.matmul, tw.conv, tw.conv_transpose, tw.conv_backward_data, tw.conv_backward_weight),
        *(tw.layer_norm, tw.rms_norm, tw.softmax, tw.reduce, tw.max_pool, tw.avg_pool),
        tw.elementwise,
    }
    assert {1, 2} <= {n for c in cases if isinstance(c, GemmCase) for n in (c.m, c.n, c.k)}


@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
def test_verification_accepts_the_result_and_rejects_a_scaled_one(layout):
    problem = parse_problem(f"conv c=4 k=4 size=6x6 filter=3 padding=1 layout={layout}")
    case = ConvCase.from_problem(problem)
    assert parse_problem(case.name) == problem
    run = BenchmarkRun(case, FP32, tw.devices()[0])
    assert run.verify(run.make_implementation())
    assert not run.verify(run.make_implementation(activation=Scale(1.001)))


def test_the_report_lists_the_worst_first_and_counts_only_long_cases():
    times = {"fast": (1e-3, 4e-3), "short": (4e-5, 1e-5), "slow": (1e-3, 5e-4)}
    shared = {"index": 0, "function": "conv", "dtype": "fp32", "kernel": "K"}
    rows = [
        shared | {"case": name, "ours": ours, "peer": peer, "ratio": peer / ours}
        for name, (ours, peer) in times.items()
    ]
    _, *lines = format_report(rows)
    assert [line.split()[5] for line in lines[:3]] == ["short", "slow", "fast"]
    assert lines[-1].split() == ["all", "3", "0.79", "1", "of", "2"]
