"""The direct engines on a single work-item, which branch around padding."""

import attrs
import numpy as np
import pytest
from hypothesis import Phase, assume, given, seed, settings
from hypothesis import strategies as st

from algorithms import Direct, build
from algorithms.geometry import Geometry
from concepts import FP32
from tests.kernel_cases import (
    KernelTestCase,
    OperandLayout,
    case_options,
    get_channels_last_order,
    make_conv_case,
)
from tests.kernels.layers import DIRECTIONS
from tests.kernels.stencil_cases import geometries

CHANNELS_LAST = (OperandLayout(get_channels_last_order(2)),) * 3


@attrs.frozen
class WithInfiniteFactors(KernelTestCase):
    """The first and the last weight, or gradient, are infinite, and no operand is zero."""

    def make_operands(self):
        a, b = (np.where(operand == 0, 1, operand) for operand in super().make_operands())
        b.flat[[0, -1]] = np.inf
        return a, b


@st.composite
def direct_cases(draw, direction):
    geometry = draw(geometries([9, 8, 13, 5, 7, 3]))
    case = make_conv_case(
        direction,
        draw(st.sampled_from([2, 1, 3])),
        *draw(
            st.sampled_from([(21, 1, 1), (32, 1, 1), (1, 3, 19), (9, 1, 2), (5, 4, 4), (2, 12, 8)])
        ),
        geometry,
        (OperandLayout(get_channels_last_order(len(geometry.size))),) * 3,
        draw(st.sampled_from([None, None, 1, 3])),
        **draw(case_options()),
    )
    return case, Direct(
        width=draw(st.sampled_from([8, 4, 16, 1])),
        vectors=draw(st.sampled_from([2, 1, 4])),
        pixels=draw(st.sampled_from([3, 2, 1, 5])),
        rows=draw(st.sampled_from([1, 1, 1, 2, 3])),
        block_size=1,
    )


@pytest.mark.slow
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_random_tiles_match_the_oracle(direction):
    @seed(0)
    @settings(max_examples=10, phases=[Phase.generate])
    @given(direct_cases(direction))
    def check_example(example):
        case, algorithm = example
        problem = case.get_problem()
        kernel = build(problem.signature, algorithm).Instance
        assume(kernel.supports(problem))
        case.check(kernel)

    check_example()


@pytest.mark.parametrize(
    ("direction", "channels", "padding", "fields"),
    [
        ("conv", (12, 1, 1), 1, {"rows": 2}),
        ("conv", (3, 4, 4), 1, {}),
        ("conv", (1, 16, 3), 1, {"sums_lanes": True}),
        ("conv_backward_weight", (12, 1, 1), 1, {}),
        ("conv_backward_weight", (1, 12, 3), 1, {"sums_lanes": True}),
        ("conv_backward_weight", (1, 6, 12), 1, {}),
        # Every tap of a corner pixel is padding, so no product in the image is infinite.
        ("conv_backward_weight", (12, 1, 1), 3, {}),
    ],
)
def test_an_infinite_factor_of_padding_gives_nan(direction, channels, padding, fields):
    geometry = Geometry.of((5, 7), (3, 3), padding=padding)
    plain = make_conv_case(direction, 2, *channels, geometry, CHANNELS_LAST, types=(FP32, FP32))
    case = WithInfiniteFactors(**attrs.asdict(plain, recurse=False))
    algorithm = Direct(width=8, vectors=2, pixels=3, block_size=1, **fields)
    with np.errstate(invalid="ignore"):
        assert np.isnan(case.reference(*case.make_operands())).any()
        case.check(build(plain.get_problem().signature, algorithm).Instance)


@attrs.frozen
class WithEqualTerms(KernelTestCase):
    """All products are equal, so their rounding errors do not cancel."""

    def make_operands(self):
        a, b = super().make_operands()
        return np.full_like(a, 0.7), np.full_like(b, 0.3)


@pytest.mark.parametrize(
    ("direction", "channels", "size"),
    [("conv", 2048, (1, 8)), ("conv_backward_weight", 1, (300, 302))],
)
def test_a_long_sum_of_equal_terms_meets_the_error_bound(direction, channels, size):
    geometry = Geometry.of(size, (1, 3), padding=(0, 1))
    fields = {"types": (FP32, FP32), "integer_valued": False}
    plain = make_conv_case(direction, 1, 1, channels, 4, geometry, CHANNELS_LAST, **fields)
    algorithm = Direct(width=4, vectors=1, pixels=4, block_size=1)
    kernel = build(plain.get_problem().signature, algorithm).Instance
    WithEqualTerms(**attrs.asdict(plain, recurse=False)).check(kernel)
