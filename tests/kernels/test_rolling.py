"""The rolling engine, with tiles that the dispatcher would offer only on NVIDIA's GPUs."""

import math
import re

import attrs
import numpy as np
import pytest
from hypothesis import Phase, given, reject, seed, settings
from hypothesis import strategies as st

from algorithms import Rolling, RollingBuilder, build
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import H100
from concepts import BF16, FP16, FP32
from tests.kernel_cases import (
    OperandLayout,
    case_options,
    get_channels_last_order,
    make_conv_case,
    row_margins,
)
from tests.kernels.layers import DIRECTIONS
from tests.kernels.stencil_cases import WithInfiniteCorners, geometries
from tilewright.problems.commands import parse_problem

RESOURCE_LIMIT = re.compile("live values|multiply-adds|local memory")


@st.composite
def depthwise_cases(draw, direction):
    geometry = draw(geometries([8, 12, 16, 5, 7, 1]))
    rank = len(geometry.size)
    is_planar = draw(st.booleans())
    order = tuple(range(rank + 2)) if is_planar else get_channels_last_order(rank)
    groups = draw(st.sampled_from([12, 8, 20, 5]))
    operand_margins = [draw(row_margins()) for _ in range(3)]
    case = make_conv_case(
        direction,
        draw(st.sampled_from([3, 1, 7])),
        groups,
        1,
        1,
        geometry,
        tuple(OperandLayout(order, *pair) for pair in operand_margins),
        draw(st.sampled_from([None, None, 1, 3, 10000])),
        **draw(case_options()),
    )
    advance, rows, pixels = (draw(st.sampled_from([1, 2, 4, 3])) for _ in range(3))
    alignment = 1 if is_planar else math.gcd(groups, *operand_margins[0], *operand_margins[1])
    width = math.gcd(draw(st.sampled_from([2, 4, 1])), alignment)
    vectors = draw(st.integers(1, 5))
    algorithm = Rolling(
        width=width,
        vectors=vectors,
        advance=advance,
        rows=rows,
        pixels=pixels,
        block_size=vectors * draw(st.sampled_from([8, 3])),
    )
    return case, algorithm


def is_within_resource_limits(kernel, problem, target):
    """Fails if the kernel is declined for any reason other than its size."""
    objections = kernel.supports(problem, target).objections
    assert all(map(RESOURCE_LIMIT.search, objections)), objections
    return not objections


def check_with_and_without_stages(case, algorithm):
    problem, target = case.get_problem(), resolve().target
    plain, pipelined = (
        build(problem.signature, attrs.evolve(algorithm, stages=n)).Instance for n in (1, 3)
    )
    if not is_within_resource_limits(plain, problem, target):
        reject()
    case.check(plain)
    # With a width of 1, the size of a load also depends on the alignment of the rows.
    has_copyable_loads = algorithm.width * case.types[0].size in (4, 8, 16)
    if has_copyable_loads and is_within_resource_limits(pipelined, problem, H100):
        assert "cp.async" in pipelined.source(problem, H100)
    should_run = (has_copyable_loads and target.sm >= 80) or pipelined.supports(problem)
    if should_run and is_within_resource_limits(pipelined, problem, target):
        case.check(pipelined)


@pytest.mark.slow
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("seed_value", "example_count"), [(0, 8), pytest.param(1, 40, marks=pytest.mark.exhaustive)]
)
def test_random_tiles_match_the_oracle(direction, seed_value, example_count):
    @seed(seed_value)
    @settings(max_examples=example_count, phases=[Phase.generate])
    @given(depthwise_cases(direction))
    def check_example(example):
        check_with_and_without_stages(*example)

    check_example()


def make_typical_layer(direction, rank, is_channels_first):
    geometry = Geometry.of((6, 8, 16)[-rank:], (3,) * rank, padding=1)
    order = tuple(range(rank + 2)) if is_channels_first else get_channels_last_order(rank)
    layouts = (OperandLayout(order),) * 3
    return make_conv_case(direction, 2, 16, 1, 1, geometry, layouts, types=(FP16, FP16))


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("is_channels_first", [False, True])
def test_an_h100_is_offered_kernels_with_and_without_stages(direction, rank, is_channels_first):
    problem = make_typical_layer(direction, rank, is_channels_first).get_problem()
    kernels = list(RollingBuilder.candidates(problem, H100))
    assert {kernel.traits.stages > 1 for kernel in kernels} == {False, True}
    assert [kernel for kernel in kernels if not kernel.supports(problem, H100)] == []


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("is_channels_first", [False, True])
@pytest.mark.parametrize("stages", [1, 3])
def test_each_variant_matches_the_oracle(direction, is_channels_first, stages):
    case = make_typical_layer(direction, 2, is_channels_first)
    problem = case.get_problem()
    width = 1 if is_channels_first else 2
    algorithm = Rolling(width=width, vectors=4, pixels=4, stages=stages, block_size=32)
    kernel = build(problem.signature, algorithm).Instance
    assert kernel.supports(problem, H100)
    if stages > 1 and resolve().target.sm < 80:
        assert "cp.async" in str(kernel.supports(problem))
        pytest.skip("running more than one stage needs an NVIDIA GPU from sm_80 on")
    case.check(kernel)


def test_an_infinite_corner_pixel_affects_only_the_taps_that_read_it():
    geometry, layouts = (
        Geometry.of((9, 7), (3, 3), padding=1),
        (OperandLayout(get_channels_last_order(2)),) * 3,
    )
    plain = make_conv_case(
        "conv_backward_weight", 2, 4, 1, 1, geometry, layouts, types=(FP32, FP32)
    )
    case = WithInfiniteCorners(**attrs.asdict(plain, recurse=False))
    algorithm = Rolling(width=2, vectors=2, pixels=4, block_size=8)
    with np.errstate(invalid="ignore"):
        case.check(build(plain.get_problem().signature, algorithm).Instance)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("width", [1, 2, 4])
def test_bf16_matches_the_oracle_in_both_layouts(direction, width):
    geometry = Geometry.of((9, 16), (3, 3), padding=1)
    layouts = (OperandLayout(get_channels_last_order(2) if width > 1 else (0, 1, 2, 3)),) * 3
    fields = {"types": (BF16, BF16), "integer_valued": False}
    case = make_conv_case(direction, 2, 8, 1, 1, geometry, layouts, **fields)
    algorithm = Rolling(width=width, vectors=2, pixels=8, block_size=8)
    case.check(build(case.get_problem().signature, algorithm).Instance)


@pytest.mark.parametrize("direction", ["conv", "conv_backward_data"])
def test_channels_first_outputs_use_vector_stores(direction):
    geometry, layouts = Geometry.of((9, 16), (3, 3), padding=1), (OperandLayout((0, 1, 2, 3)),) * 3
    problem = make_conv_case(
        direction, 2, 8, 1, 1, geometry, layouts, types=(BF16, BF16)
    ).get_problem()
    source = build(problem.signature, Rolling(pixels=8)).Instance.source(problem, H100)
    assert "*(global ushort8 *)(job->e + p.at) = result;" in source


def test_a_layer_that_is_not_depthwise_is_declined():
    problem = parse_problem("conv c=8 k=16 groups=8 size=9x9 filter=3x3 fp16")
    kernel = build(problem.signature, Rolling()).Instance
    assert "one input and one output channel per group" in str(kernel.supports(problem, H100))
