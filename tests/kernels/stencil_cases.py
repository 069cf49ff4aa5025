"""Test cases that the planar and rolling families' tests share."""

import attrs
import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from algorithms.geometry import Geometry
from tests.kernel_cases import KernelTestCase


@st.composite
def geometries(draw, sizes):
    rank = draw(st.sampled_from([2, 2, 1, 3]))

    def draw_per_axis(*values):
        return draw(st.tuples(*[st.sampled_from(values)] * rank))

    size, filter = draw_per_axis(*sizes), draw_per_axis(3, 3, 1, 2, 5 if rank < 3 else 2)
    left, right = (draw_per_axis(1, 1, 0, 2, 4) for _ in range(2))
    padding = tuple(zip(left, right, strict=True))
    stride, dilation = zip(*draw_per_axis((1, 1), (1, 1), (2, 1), (3, 1), (1, 2)), strict=True)
    axes = zip(size, padding, filter, dilation, strict=True)
    assume(all(extent + sum(pair) > step * (taps - 1) for extent, pair, taps, step in axes))
    return Geometry.of(size, filter, stride, padding, dilation)


@attrs.frozen
class WithInfiniteCorners(KernelTestCase):
    """The first operand has two infinite corner pixels, and neither operand has a zero."""

    def make_operands(self):
        a, b = (np.where(operand == 0, 1, operand) for operand in super().make_operands())
        a[0, 0, 0, 0] = a[-1, 1, -1, -1] = np.inf
        return a, b
