"""Offsets past 32 bits, the buffer size limit, and the number of builds that new sizes cause."""

import numpy as np
import pytest

import tilewright as tw
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from algorithms.placement import get_packed_strides
from algorithms.runtime.arrays import DeviceArray, copy_array, empty
from concepts import FP16, FP32, I8
from tilewright import oracle
from tilewright.selection.ranking import rank_choices

from .support import assert_same, make_integers, parametrize_api

LARGE_ELEMENT_COUNT = 2**31 + 2**20


def copy_with_large_pitch(values, buffer, offset):
    """Copy `values` to a view of `buffer` whose first axis spans more than 2³¹ elements."""
    packed = tw.to_device(values)
    pitch = (2**31 // (len(values) - 1) + 64) // 64 * 64
    return copy_array(packed, buffer.view(values.shape, (pitch, *packed.strides[1:]), offset))


def allocate_large_buffer(tag):
    """Only the pages that are touched take memory."""
    if resolve().target.max_buffer_bytes < LARGE_ELEMENT_COUNT * tag.size:
        pytest.skip("the device has no buffer that large")
    return empty([LARGE_ELEMENT_COUNT], tag, resolve())


@parametrize_api
@pytest.mark.parametrize("tag", [I8, FP16])
def test_matmul_addresses_exceed_32_bits(matmul, tag):
    dtype, inputs, result = tag.numpy_name, allocate_large_buffer(tag), allocate_large_buffer(tag)
    a, b = make_integers(5, 9, dtype=dtype), make_integers(9, 24, dtype=dtype)
    out = copy_with_large_pitch(np.zeros((5, 24), dtype), result, 0)
    matmul(copy_with_large_pitch(a, inputs, 0), copy_with_large_pitch(b, inputs, 4096), out=out)
    assert_same(out, a @ b)


def test_a_view_may_start_past_32_bits():
    buffer, a = allocate_large_buffer(I8)[2**31 + 1 :], make_integers(8, 8, dtype=np.int8)
    left, out = (
        copy_array(tw.to_device(a), buffer.view((8, 8), (8, 1), offset)) for offset in (0, 64)
    )
    assert_same(tw.matmul(left, left, out=out), a @ a)


@pytest.mark.slow
@pytest.mark.parametrize(("groups", "c"), [(1, 8), (8, 1)])
def test_convolution_addresses_exceed_32_bits(groups, c):
    geometry = Geometry.of([6], [3], padding=1)
    host_arrays = [
        make_integers(*shape, dtype=np.int8) // 3 for shape in [(3, 6, 8), (8, 3, c), (3, 6, 8)]
    ]
    inputs, result = allocate_large_buffer(I8), allocate_large_buffer(I8)
    x, w, dy = (copy_with_large_pitch(host, inputs, 4096 * i) for i, host in enumerate(host_arrays))
    keywords = {"padding": 1, "groups": groups, "channels_last": True}
    for name, arguments, roles in [
        ("conv", (x, w), (0, 1, 2)),
        ("conv_backward_data", (dy, w, x.shape), (2, 1, 0)),
        ("conv_backward_weight", (x, dy, w.shape), (0, 2, 1)),
    ]:
        first, second, last = (host_arrays[role].swapaxes(1, 2) for role in roles)
        out = copy_with_large_pitch(np.full_like(last.swapaxes(1, 2), 99, order="C"), result, 0)
        getattr(tw, name)(*arguments, out=out, **keywords)
        expected = getattr(oracle, name)(first, second, geometry, groups)
        assert_same(out, expected.swapaxes(1, 2))


def test_result_above_the_buffer_size_limit_is_rejected():
    extent = int(resolve().target.max_buffer_bytes ** 0.5)
    column = np.zeros((extent, 1), np.float32)
    with pytest.raises(ValueError, match=r"of [\d,]+ bytes exceeds .*'s largest buffer, [\d,]+"):
        tw.matmul(column, column.T)


def make_unallocated_array(tag, *shape):
    """Return an array without a buffer, which is sufficient for `get_problem`."""
    return DeviceArray(resolve(), None, tag, shape, get_packed_strides(shape, range(len(shape))))


def make_conv_factory(function, batch, size, groups):
    x, w = (batch, size, size, 64), (64, 3, 3, 64 // groups)
    keywords = {"padding": 1, "groups": groups, "channels_last": True}
    shapes, shape_arguments = {
        tw.conv: ((x, w), ()),
        tw.conv_backward_data: ((x, w), (x,)),
        tw.conv_backward_weight: ((x, x), (w,)),
    }[function]
    return lambda tag: function.get_problem(
        *(make_unallocated_array(tag, *s) for s in shapes), *shape_arguments, **keywords
    )


def make_gemm_factory(*left):
    return lambda tag: tw.matmul.get_problem(
        make_unallocated_array(tag, *left), make_unallocated_array(tag, *left[:-2], 512, 384)
    )


SERIES = {
    "M": lambda n: make_gemm_factory(n, 512),
    "large M": lambda n: make_gemm_factory(37 * n, 512),
    "matrices": lambda n: make_gemm_factory(n, 96, 512),
}
for function in tw.conv, tw.conv_backward_data, tw.conv_backward_weight:
    for kind, groups in ("dense", 1), ("depthwise", 64):
        name = f"{kind} {function.__name__}"
        SERIES[f"{name} batches"] = lambda n, f=function, g=groups: make_conv_factory(f, n, 28, g)
        SERIES[f"{name} images"] = lambda n, f=function, g=groups: make_conv_factory(f, 4, n + 7, g)
QUICK_SERIES = "M", "dense conv images", "depthwise conv batches"


@pytest.mark.slow
@pytest.mark.parametrize(
    "series",
    [pytest.param(s, marks=() if s in QUICK_SERIES else pytest.mark.exhaustive) for s in SERIES],
)
def test_two_hundred_sizes_need_at_most_ten_programs(series):
    device, sources = resolve(), set()
    for n in range(1, 201):
        problem = SERIES[series](n)(FP16 if device.target.is_gpu else FP32).with_device(device)
        kernel = next(rank_choices(problem)).kernel
        launches = kernel.schedule(problem).launches
        sources |= {launch.source for launch in launches}
    assert len(sources) <= 10
