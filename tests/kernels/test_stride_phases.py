"""Backward data with many stride phases, which lowering groups into a few contractions."""

import numpy as np
import pytest

import tilewright as tw
from algorithms import Portable, Reference, build
from algorithms.geometry import Geometry
from algorithms.lowering import lower
from concepts import Add
from tilewright import oracle
from tilewright.selection.requests import resolve_problem

GEOMETRIES = {
    "two tap counts": Geometry.of((19, 23), (9, 13), (6, 5), (2, 3)),
    "unreached positions": Geometry.of((30, 17), (6, 5), (8, 7), ((0, 3), (4, 1))),
    "dilated": Geometry.of((40, 29), (8, 7), (7, 10), 3, (3, 4)),
    "image below the stride": Geometry.of((40,), (70,), 64, 20),
}


@pytest.mark.slow
@pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)
@pytest.mark.parametrize("algorithm", [None, Reference(), Portable(16, 16, 16, 4, 4)])
def test_grouped_phases_give_the_exact_gradient(geometry, algorithm):
    random = np.random.default_rng(0)
    dy = random.integers(-3, 4, (2, 6, *geometry.output_size)).astype(np.float32)
    w = random.integers(-3, 4, (6, 2, *geometry.filter)).astype(np.float32)
    w[(0,) * w.ndim] = np.inf  # Only the taps of a position's own phase may multiply it.
    addend = random.integers(-3, 4, (2, 4, *geometry.size)).astype(np.float32)
    keywords = {"stride": geometry.stride, "padding": geometry.padding, "groups": 2}
    keywords |= {"dilation": geometry.dilation, "epilogue": (Add, addend)}
    guarded = np.full((2, 4, *(extent + 2 for extent in geometry.size)), 77, np.float32)
    interior = (..., *[slice(1, -1)] * len(geometry.size))
    keywords["out"] = guarded[interior]
    problem = tw.conv_backward_data.get_problem(dy, w, addend.shape, **keywords)
    assert lower(problem)[-1].has_masked_result
    kernel = algorithm and build(problem.signature, algorithm).Instance
    out = tw.conv_backward_data(dy, w, addend.shape, **keywords, kernel=kernel)

    with np.errstate(invalid="ignore"):
        expected = oracle.conv_backward_data(dy, w, geometry, 2) + addend
    # Within its phase, the infinite weight also multiplies the padding.
    phase = [
        (np.arange(extent) + left) % stride == 0
        for extent, (left, _), stride in zip(
            geometry.size, geometry.padding, geometry.stride, strict=True
        )
    ]
    is_compared = np.ones(out.shape, bool)
    is_compared[:, 0][(slice(None), *np.ix_(*phase))] = False
    np.testing.assert_array_equal(out[is_compared], expected[is_compared])
    guarded[interior] = 77
    assert (guarded == 77).all()


def test_a_stride_of_32_takes_one_contraction():
    text = "conv_backward_data c=21 k=21 size=224x224 filter=64 stride=32 padding=16"
    assert len(lower(resolve_problem(text))) == 1
