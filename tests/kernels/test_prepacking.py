"""Constant operands, which the vector engine packs in a schedule's `prepare` phase."""

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import Vector, build
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import AVX2
from tilewright.problems.commands import parse_problem
from tilewright.problems.store_keys import parse_problem_key
from tilewright.verification.scratch import ScratchOperands

pytestmark = pytest.mark.skipif(resolve().target.is_gpu, reason="the vector engine is for CPUs")

DESCRIPTOR = Vector(m_per_block=48, n_per_block=32, k_per_block=64)


def build_case(text, **changes):
    problem = parse_problem(text).with_default_signature()
    return problem, build(problem.signature, attrs.evolve(DESCRIPTOR, **changes)).Instance


def mark_slow(*texts):
    return [pytest.param(text, marks=pytest.mark.slow) for text in texts]


@pytest.mark.parametrize(
    "text",
    [
        "gemm m=53 n=77 k=150 layout=rc epilogue=add,relu constants=b",
        "conv n=2 c=24 k=40 size=7x9 filter=3 padding=1 constants=weight",
        *mark_slow(
            "gemm m=5 n=3 k=301 batch=3 split_k=3 constants=b",
            "gemm m=20 n=41 k=151 dtype=int8 constants=b",
            "gemm m=20 n=41 k=77 dtype=bf16 constants=b",
            "gemm m=53 n=21 k=150 layout=rrc epilogue=add,relu constants=b",
            "gemm m=9 n=20 k=33 dtype=fp64 layout=cc constants=a,b",
            "conv c=3 k=20 size=23x21 filter=7 stride=2 padding=3 constants=weight",
            "conv c=12 k=18 groups=3 size=9 filter=2 layout=channels_first constants=weight",
            "conv_backward_data c=20 k=16 size=9x8 filter=3 stride=2 padding=1 constants=weight",
            "conv_backward_data c=12 k=32 size=8x8 filter=2 stride=2 constants=weight",
            "conv_backward_data c=8 k=8 size=9 filter=1 stride=2 constants=weight",
        ),
    ],
)
def test_prepacked_kernel_matches_reference(text):
    problem, kernel = build_case(text)
    plan = kernel.plan(problem)
    assert plan.schedule.prepare
    assert "b_pack(" not in "".join(launch.source for launch in plan.schedule.launches)
    verdict = ScratchOperands(problem).verify_plan(plan)
    assert verdict, verdict.objections


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "launch_count"),
    [
        ("gemm m=2050 n=40 k=70", 2),
        ("gemm m=2050 n=40 k=71 dtype=int8", 2),
        ("gemm m=2000 n=40 k=70", 1),
        ("conv n=2 c=16 k=20 size=13x11 filter=3 padding=1 layout=channels_first", 3),
    ],
)
def test_many_rows_prepack_a_variable_operand_in_every_call(text, launch_count):
    problem, kernel = build_case(f"{text} split_k=1", repack=True)
    plan = kernel.plan(problem)
    assert (len(plan.schedule.prepare), len(plan.schedule.launches)) == (0, launch_count)
    verdict = ScratchOperands(problem).verify_plan(plan)
    assert verdict, verdict.objections


def test_launches_do_not_read_the_constant_operand():
    problem, kernel = build_case("gemm m=64 n=64 k=64 constants=b")
    (launch,) = kernel.schedule(problem).launches
    assert 1 not in launch.slots


def test_prepare_launch_is_independent_of_batch_size_and_cache_block():
    text = "conv n={} c=16 k=32 size=9x9 filter=3 padding=1 constants=weight"
    first, first_kernel = build_case(text.format(1))
    second, second_kernel = build_case(text.format(5), k_per_block=128)
    assert first_kernel.schedule(first).prepare == second_kernel.schedule(second).prepare


def test_infinite_weight_over_padding_gives_nan():
    x, w = np.ones((1, 4, 12, 16), np.float32), np.ones((40, 3, 3, 16), np.float32)
    w[35, 0, 1, 2] = np.inf
    x, w = (tw.to_device(array).transpose((0, 3, 1, 2)) for array in (x, w))
    expected = tw.conv(x, w, padding=1)
    actual = tw.to_device(np.zeros((1, 4, 12, 40), np.float32)).transpose((0, 3, 1, 2))
    problem = attrs.evolve(tw.conv.get_problem(x, w, padding=1, out=actual), constants={"weight"})
    build(problem.signature, DESCRIPTOR).Instance.plan(problem).run([x, w, actual])
    assert np.isnan(actual.numpy()[0, 35, 0]).all()
    np.testing.assert_array_equal(actual.numpy(), expected.numpy())


def test_operand_that_packing_would_expand_too_much_is_not_prepacked():
    problem, kernel = build_case("gemm m=8 n=1 k=1000000 constants=b")
    assert not kernel.schedule(problem.with_device(AVX2)).prepare


def test_constants_are_part_of_the_store_key_and_the_text():
    problem, _ = build_case("conv c=8 k=8 size=5x5 filter=3 constants=weight")
    assert problem.store_key != attrs.evolve(problem, constants=()).store_key
    assert parse_problem_key(problem.store_key).constants == {"weight"}
    assert parse_problem(problem.format_text()).constants == {"weight"}


def test_unknown_constant_role_is_rejected():
    with pytest.raises(ValueError, match=r"constants.*weight"):
        parse_problem("gemm m=8 n=8 k=8 constants=weight")
