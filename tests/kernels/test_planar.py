"""The planar engine, with blocks small enough that every image has several."""

import attrs
import numpy as np
import pytest
from hypothesis import Phase, assume, given, seed, settings
from hypothesis import strategies as st

import tilewright as tw
from algorithms import Planar, build
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import AVX2
from concepts import FP32
from tests.kernel_cases import (
    OperandLayout,
    case_options,
    get_channels_last_order,
    make_conv_case,
    row_margins,
)
from tests.kernels.layers import DIRECTIONS
from tests.kernels.stencil_cases import WithInfiniteCorners, geometries

pytestmark = pytest.mark.skipif(resolve().target.is_gpu, reason="the engine is for CPUs")

CHANNELS_FIRST = (OperandLayout((0, 1, 2, 3)),) * 3


@st.composite
def planar_cases(draw, direction):
    geometry = draw(geometries([19, 8, 12, 35, 5, 7, 3, 1]))
    order = tuple(range(len(geometry.size) + 2))
    case = make_conv_case(
        direction,
        draw(st.sampled_from([2, 1, 3])),
        *draw(st.sampled_from([(5, 1, 1), (1, 3, 7), (2, 1, 2), (3, 4, 4), (1, 2, 1)])),
        geometry,
        tuple(OperandLayout(order, *draw(row_margins())) for _ in range(3)),
        draw(st.sampled_from([None, None, 1, 3, 10000])),
        **draw(case_options()),
    )
    rows, vectors, filters, tile_rows, tile_columns = (
        draw(st.sampled_from([2, 1, 3])) for _ in range(5)
    )
    width = draw(st.sampled_from([8, 4, 16, 2]))
    return case, Planar(
        width=width,
        rows=rows,
        vectors=vectors,
        filters=filters,
        block_rows=rows * tile_rows,
        block_columns=vectors * width * tile_columns,
    )


@pytest.mark.slow
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("seed_value", "example_count"), [(0, 8), pytest.param(1, 40, marks=pytest.mark.exhaustive)]
)
def test_random_tiles_match_the_oracle(direction, seed_value, example_count):
    @seed(seed_value)
    @settings(max_examples=example_count, phases=[Phase.generate])
    @given(planar_cases(direction))
    def check_example(example):
        case, algorithm = example
        problem = case.get_problem()
        kernel = build(problem.signature, algorithm).Instance
        assume(kernel.supports(problem))
        case.check(kernel)

    check_example()


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_an_infinite_corner_pixel_affects_only_the_outputs_that_depend_on_it(direction):
    geometry = Geometry.of((9, 11), (3, 3), padding=1)
    plain = make_conv_case(direction, 2, 4, 1, 1, geometry, CHANNELS_FIRST, types=(FP32, FP32))
    case = WithInfiniteCorners(**attrs.asdict(plain, recurse=False))
    with np.errstate(invalid="ignore"):
        case.check(build(plain.get_problem().signature, Planar()).Instance)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_large_filter_is_unrolled_one_row_at_a_time(direction):
    geometry = Geometry.of((21, 19), (15, 13), padding=7, dilation=(2, 1))
    case = make_conv_case(direction, 2, 3, 1, 1, geometry, CHANNELS_FIRST, types=(FP32, FP32))
    case.check(build(case.get_problem().signature, Planar()).Instance)


def test_backward_data_into_an_image_that_is_only_padding():
    dy, w = np.ones((1, 2, 4, 13), np.float32), np.ones((2, 1, 3, 3), np.float32)
    assert tw.conv_backward_data(dy, w, (1, 2, 0, 9), padding=3, groups=2).shape == (1, 2, 0, 9)


@pytest.mark.parametrize(("dilation", "is_selected"), [(1, True), (30_000, False)])
def test_planar_is_selected_unless_a_large_dilation_inflates_the_staging_buffer(
    dilation, is_selected
):
    x, w = np.empty((1, 64, 2**16), np.float32), np.empty((64, 1, 3), np.float32)
    explanation = tw.explain(tw.conv, x, w, padding=dilation, dilation=dilation, groups=64)
    assert explanation.winner.identifier.startswith("Planar") == is_selected


def test_a_channels_last_image_is_declined():
    geometry, layouts = (
        Geometry.of((9, 11), (3, 3)),
        (OperandLayout(get_channels_last_order(2)),) * 3,
    )
    problem = make_conv_case(
        "conv", 1, 4, 1, 1, geometry, layouts, types=(FP32, FP32)
    ).get_problem()
    kernel = build(problem.signature, Planar()).Instance
    assert "input: expected stride 1 along the last spatial axis, found 4" in str(
        kernel.supports(problem, AVX2)
    )
