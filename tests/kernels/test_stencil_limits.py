"""The direct, planar and rolling families decline huge filters without enumerating their taps."""

import cProfile
import itertools
import tracemalloc

import attrs
import pytest

from algorithms import Direct, DirectBuilder, PlanarBuilder, RollingBuilder, build
from algorithms.families.common.stencil import Stencil
from algorithms.families.direct.footprint import count_axis_positions, get_inside_fraction
from algorithms.lowering import lower, lower_to_single_contraction
from algorithms.opencl.target import AVX2, AVX512, TARGETS
from tests.kernels.layers import DIRECTIONS
from tilewright.problems.commands import parse_problem

DEPTHWISE = "c=32 k=32 groups=32 fp32"
TAP_COUNT = 300_000


def find_supporting_kernels(problem, target, family):
    kernels = *family.candidates(problem, target), *family.instances(problem.signature)
    return [kernel for kernel in kernels if kernel.supports(problem, target)]


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("layout", ["channels_last", "channels_first"])
@pytest.mark.parametrize(
    "sizes",
    [
        f"size={2 * TAP_COUNT} filter={TAP_COUNT}",
        f"size={2 * TAP_COUNT} filter={TAP_COUNT} stride=2",
        f"size={2 * TAP_COUNT}x16 filter={TAP_COUNT}x1",
        f"size={2 * TAP_COUNT} filter=3 stride={TAP_COUNT}",
        f"size={3 * TAP_COUNT} filter=3 dilation={TAP_COUNT}",
    ],
)
def test_planning_work_is_far_below_the_tap_and_phase_counts(direction, layout, sizes):
    problem = parse_problem(f"{direction} {DEPTHWISE} {sizes} layout={layout}")
    families = DirectBuilder, PlanarBuilder, RollingBuilder
    pairs = list(itertools.product(TARGETS.values(), families))
    for target, family in pairs:
        list(family.candidates(problem, target))  # Creates the kernel classes, which is costly.
    tracemalloc.start()
    try:
        with cProfile.Profile() as profile:
            for target, family in pairs:
                for kernel in find_supporting_kernels(problem, target, family):
                    kernel.estimate(problem, target)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # A generator shows in the calls, and a list in the memory.
    assert sum(entry.callcount for entry in profile.getstats()) < TAP_COUNT
    assert peak_bytes < 8 * TAP_COUNT


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("target", [AVX2, AVX512], ids=lambda target: target.name)
@pytest.mark.parametrize(("tap_count", "is_offered"), [(63, True), (400, False)])
def test_direct_is_not_offered_for_a_filter_row_that_is_slow_to_build(
    direction, target, tap_count, is_offered
):
    problem = parse_problem(f"{direction} {DEPTHWISE} size=8x1000 filter=1x{tap_count}")
    target = attrs.evolve(target, local_bytes=256 * 1024)  # as Intel's runtime reports
    kernels = DirectBuilder.candidates(problem, target)
    assert any(kernel.supports(problem, target) for kernel in kernels) == is_offered


def test_direct_reports_the_unrolled_loads():
    problem = parse_problem(f"conv {DEPTHWISE} size=8x1000 filter=1x400")
    algorithm = Direct(width=8, vectors=4, pixels=4, block_size=1, groups_per_unit=1)
    verdict = build(problem.signature, algorithm).Instance.supports(problem, AVX2)
    # 11 weights fit beside 4 accumulators and an input, so 37 blocks each load 403 pixels.
    assert "a tile unrolls 14,911 input loads, and the limit is 3,072" in verdict.objections


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 3), (4, 6), (5, 2)])
def test_the_closed_form_input_count_equals_an_enumeration(stride, dilation):
    problem = parse_problem(f"conv {DEPTHWISE} size=99 filter=7 {stride=} {dilation=}")
    stencil = Stencil(lower_to_single_contraction(problem))
    for pixels, taps in itertools.product(range(1, 9), range(1, 8)):
        positions = {p * stride + t * dilation for p in range(pixels) for t in range(taps)}
        assert count_axis_positions(stencil, -1, pixels, taps) == len(positions)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ("size=7x7 filter=7 padding=3", (37 / 49) ** 2),
        ("size=8 filter=3 padding=1 stride=2", 11 / 12),
        ("size=2 filter=5 padding=4 dilation=2", 1 / 5),
        ("size=7x7 filter=3", 1),
    ],
)
def test_the_inside_fraction_leaves_out_the_taps_over_padding(sizes, expected):
    (contraction,) = lower(parse_problem(f"conv c=8 k=8 {sizes}"))
    assert get_inside_fraction(Stencil(contraction)) == pytest.approx(expected)


def test_each_tap_belongs_to_exactly_one_stride_phase():
    for taps, stride, padding in itertools.product(range(1, 8), range(1, 6), range(4)):
        sizes = f"size=23 filter={taps} {stride=} {padding=}"
        problem = parse_problem(f"conv_backward_data {DEPTHWISE} {sizes}")
        stencil = Stencil(lower_to_single_contraction(problem))
        counts = [len(stencil.get_phase_taps(0, stencil.tap_count, p)) for p in stencil.phases]
        assert counts == [len(range((p + padding) % stride, taps, stride)) for p in range(stride)]


@pytest.mark.parametrize("direction", ["conv", "conv_backward_weight"])
def test_direct_code_does_not_grow_with_the_broadcast_input_channels(direction):
    def count_products(channel_count):
        problem = parse_problem(f"{direction} c={channel_count} k=64 size=224x224 filter=7x7")
        algorithm = Direct(width=8, vectors=2, pixels=8, block_size=1)
        schedule = build(problem.signature, algorithm).Instance.schedule(problem, AVX2)
        return schedule.launches[0].source.count("+= input0 *")

    assert count_products(48) == count_products(3) >= 8 * 7
