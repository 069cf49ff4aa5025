"""Convolutions in every direction and layout, and the float64 oracle that verifies them."""

import itertools

import numpy as np
import pytest
import torch

import tilewright as tw
from algorithms import ConvProblem, Tensor
from algorithms.geometry import Geometry
from algorithms.problems.conv import to_gemm_order
from algorithms.runtime.transfers import to_device
from concepts import (
    BIAS_LAYOUTS,
    DIRECTIONS,
    FP32,
    Add,
    Auxiliary,
    BackwardData,
    BackwardWeight,
    ConvSignature,
    Forward,
    G_K_strided,
    conv_layouts,
)
from tilewright import oracle

from .support import (
    assert_same,
    copy_to_device,
    get_default_kernel,
    make_integers,
    parametrize_location,
)

ROLES = "input", "weight", "output"
GEOMETRIES = {
    1: Geometry.of((11,), (3,), 2, [(2, 1)], 2),
    2: Geometry.of((9, 8), (3, 2), (1, 2), [(1, 0), (2, 1)], (2, 1)),
    3: Geometry.of((5, 6, 7), (2, 1, 3), (1, 1, 2), [(0, 1), (0, 0), (1, 2)], (2, 1, 1)),
}


def make_operands(geometry, groups=2, c=3, k=5, batch=4):
    """Return an input, a weight and an output gradient."""
    x, w = (
        make_integers(batch, groups * c, *geometry.size),
        make_integers(groups * k, c, *geometry.filter),
    )
    return x, w, make_integers(batch, groups * k, *geometry.output_size)


def compute_references(x, w, dy, geometry, groups):
    """Return the oracle's input gradient, weight gradient and output."""
    return (
        oracle.conv_backward_data(dy, w, geometry, groups),
        oracle.conv_backward_weight(x, dy, geometry, groups),
        oracle.conv(x, w, geometry, groups),
    )


def get_keywords(geometry):
    return {"stride": geometry.stride, "padding": geometry.padding, "dilation": geometry.dilation}


def assert_every_direction(geometry, groups, c, k, batch=4):
    x, w, dy = make_operands(geometry, groups, c, k, batch)
    keywords = get_keywords(geometry) | {"groups": groups}
    dx, dw, y = compute_references(x, w, dy, geometry, groups)
    assert_same(tw.conv(x, w, out=dy * np.nan, **keywords), y)
    assert_same(tw.conv_backward_data(dy, w, x.shape, out=x * np.nan, **keywords), dx)
    assert_same(tw.conv_backward_weight(x, dy, w.shape, out=w * np.nan, **keywords), dw)


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("rank", GEOMETRIES)
def test_the_oracle_agrees_with_pytorch(rank, groups):
    geometry = GEOMETRIES[rank]
    arrays = make_operands(geometry, groups, c=2)
    x, w, dy = (torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays)
    padded = torch.nn.functional.pad(x, [n for pair in geometry.padding[::-1] for n in pair])
    y = getattr(torch, f"conv{rank}d")(
        padded, w, None, geometry.stride, 0, geometry.dilation, groups
    )
    y.backward(dy)
    for actual, expected in zip(
        compute_references(*arrays, geometry, groups), (x.grad, w.grad, y), strict=True
    ):
        assert_same(actual, expected.detach())


def to_layout(array, layout, groups):
    """Permute `array` from PyTorch's axis order to that of `layout`."""
    target_axes, rank = layout.axes, array.ndim - 2
    if "N" in target_axes:
        source_axes = "NG" + ("C" if "C" in target_axes else "K") + "DHW"[-rank:]
        split = array.reshape(len(array), groups, -1, *array.shape[2:])
    else:
        source_axes, split = "GKC" + "ZYX"[-rank:], array.reshape(groups, -1, *array.shape[1:])
    return np.einsum(f"{source_axes}->{target_axes}", split)


def make_tensor(array, layout):
    tensor_class = Tensor.of(FP32, layout)
    if not layout.strided:
        return tensor_class.from_numpy(array)
    return tensor_class(to_device(np.repeat(array, 2, axis=-1)).T[::2].T)


def enumerate_layout_cases():
    """Yield every layout in every direction. All but one direction per layout are exhaustive."""
    for rank, index, rotation in itertools.product((1, 2, 3), range(5), range(3)):
        role_layouts = [conv_layouts(role, rank) for role in ROLES]
        layouts = [choices[min(index, len(choices) - 1)] for choices in role_layouts]
        direction = DIRECTIONS[(rank + index + rotation) % 3]
        name = "-".join(tag.__name__ for tag in (direction, *layouts))
        marks = [pytest.mark.exhaustive] if rotation else []
        yield pytest.param(rank, direction, layouts, id=name, marks=marks)


@pytest.mark.slow
@pytest.mark.parametrize(("rank", "direction", "layouts"), list(enumerate_layout_cases()))
def test_every_layout_runs_in_the_typed_layer(rank, direction, layouts):
    geometry, layouts_by_role = GEOMETRIES[rank], dict(zip(ROLES, layouts, strict=True))
    signature = ConvSignature(
        spatial_dim=rank, direction=direction, data_type=FP32, **layouts_by_role
    )
    op = get_default_kernel(ConvProblem(4, 6, 10, geometry, signature, groups=2))()
    arrays = make_operands(geometry)
    x, w, dy = tensors = [
        make_tensor(to_layout(array, layout, 2), layout)
        for array, layout in zip(arrays, layouts, strict=True)
    ]
    arguments = {
        Forward: (x, w),
        BackwardData: (dy, w, geometry.size),
        BackwardWeight: (x, dy, geometry.filter),
    }[direction]
    *_, role = to_gemm_order(direction, 0, 1, 2)
    result = op.run(*arguments, **get_keywords(geometry), out=tensors[role])
    expected = compute_references(*arrays, geometry, 2)[role]
    assert_same(result.numpy(), to_layout(expected, layouts[role], 2))


@pytest.mark.parametrize("layout", BIAS_LAYOUTS)
def test_every_bias_layout_runs_in_the_typed_layer(layout):
    geometry = GEOMETRIES[1]
    layouts = {role: conv_layouts(role, 1)[0] for role in ROLES}
    direction = Forward if layout is G_K_strided else BackwardData
    role = direction.roles[2]
    signature = ConvSignature(
        spatial_dim=1,
        direction=direction,
        data_type=FP32,
        auxiliaries=(Auxiliary(layout, FP32),),
        **layouts,
        **{f"{role}_operation": Add},
    )
    op = get_default_kernel(ConvProblem(4, 6, 10, geometry, signature, groups=2))()
    arrays = make_operands(geometry)
    x, w, dy = (
        make_tensor(to_layout(array, tag, 2), tag)
        for array, tag in zip(arrays, layouts.values(), strict=True)
    )
    unbiased = compute_references(*arrays, geometry, 2)[ROLES.index(role)]
    bias = make_integers(unbiased.shape[1], 1)
    arguments = (x, w) if direction is Forward else (dy, w, geometry.size)
    result = op.run(*arguments, make_tensor(bias.reshape(2, -1), layout), **get_keywords(geometry))
    assert_same(result.numpy(), to_layout(unbiased + bias, layouts[role], 2))


@pytest.mark.parametrize(("groups", "c", "k"), [(1, 5, 7), (6, 1, 1), (6, 1, 3)])
def test_dense_and_depthwise_convolutions_with_channel_multipliers(groups, c, k):
    assert_every_direction(GEOMETRIES[2], groups, c, k)


@pytest.mark.parametrize(
    ("size", "filter_size", "stride", "dilation"),
    [(13, 1, 3, 1), (14, 2, 5, 1), (12, 3, 2, 2), (2, 2, 7, 1)],
)
def test_inputs_outside_every_filter_window_get_a_zero_gradient(
    size, filter_size, stride, dilation
):
    geometry = Geometry.of([size], [filter_size], stride, 0, dilation)
    x, w, dy = make_operands(geometry, groups=1)
    dx = tw.conv_backward_data(dy, w, x.shape, out=x * np.nan, **get_keywords(geometry))
    assert_same(dx, oracle.conv_backward_data(dy, w, geometry, 1))


@parametrize_location
def test_backward_data_accumulates_into_out(to_location):
    """This problem writes some elements twice, so its epilogue must read a copy of `out`."""
    geometry = Geometry.of([14], [2], 5)
    x, w, dy = make_operands(geometry, groups=1)
    out = to_location(x)
    tw.conv_backward_data(
        to_location(dy), to_location(w), x.shape, stride=5, epilogue=(Add, out), out=out
    )
    assert_same(out, x + oracle.conv_backward_data(dy, w, geometry, 1))


@pytest.mark.parametrize(("batch", "c", "k"), [(0, 3, 5), (4, 0, 5), (4, 3, 0)])
def test_empty_batches_and_channels_give_empty_or_zero_results(batch, c, k):
    assert_every_direction(Geometry.of([6], [3], padding=1), 1, c, k, batch)


def test_an_empty_image_is_all_padding():
    assert_every_direction(Geometry.of([0], [3], padding=2), 1, 3, 5)


@pytest.mark.parametrize("split_k", [2, 5, 10**6])
def test_backward_weight_accepts_any_split_k(split_k):
    geometry = Geometry.of([70], [3], padding=1)
    x, w, dy = make_operands(geometry, groups=1, c=20)
    dw = tw.conv_backward_weight(x, dy, w.shape, padding=1, split_k=split_k)
    assert_same(dw, oracle.conv_backward_weight(x, dy, geometry, 1))


@pytest.mark.parametrize(
    ("size", "filter_size", "keywords"),
    [
        ((7,), (4,), {"stride": 2, "padding": 1}),
        ((7,), (2,), {"stride": 3, "output_padding": 2}),
        ((7,), (3,), {"dilation": 3, "output_padding": 2, "padding": 1}),
        ((5, 6), (3, 2), {"stride": (2, 1), "output_padding": (1, 0), "groups": 2}),
        ((3, 4, 5), (2, 1, 3), {"padding": (0, 0, 1)}),
    ],
)
def test_conv_transpose_matches_pytorch(size, filter_size, keywords):
    x, w, bias = (
        make_integers(2, 4, *size),
        make_integers(4, 3, *filter_size),
        make_integers(3 * keywords.get("groups", 1)),
    )
    torch_function = getattr(torch, f"conv_transpose{len(size)}d")
    expected = torch_function(*map(torch.tensor, (x, w, bias)), **keywords)
    assert_same(tw.conv_transpose(x, w, bias=bias, **keywords), expected)


@pytest.mark.parametrize(("filter_size", "stride"), [(4, 1), (3, 2), (1, 3)])
def test_same_padding_divides_or_multiplies_the_size_by_the_stride(filter_size, stride):
    x, w = make_integers(2, 3, 6 * stride), make_integers(3, 3, filter_size)
    y = tw.conv(x, w, stride=stride, padding="same")
    transposed = tw.conv_transpose(y, w, stride=stride, padding="same")
    total = max(filter_size - stride, 0)
    geometry = Geometry.of([6 * stride], [filter_size], stride, [(total // 2, total - total // 2)])
    assert y.shape == (2, 3, 6)
    assert_same(y, oracle.conv(x, w, geometry, 1))
    assert_same(transposed, oracle.conv_backward_data(y, w, geometry, 1))


def test_channels_last_moves_the_channels_of_every_argument():
    geometry = Geometry.of((6, 7), (3, 2), padding=1)
    arrays = make_operands(geometry)
    x, w, dy = (np.ascontiguousarray(np.moveaxis(array, 1, -1)) for array in arrays)
    dx, dw, y = (np.moveaxis(array, 1, -1) for array in compute_references(*arrays, geometry, 2))
    keywords, bias = {"padding": 1, "groups": 2, "channels_last": True}, make_integers(10)
    fused = tw.conv(x, w, bias=bias, residual=dy, activation="relu", **keywords)
    assert fused.flags.c_contiguous
    assert_same(fused, np.maximum(y + bias + dy, 0))
    assert_same(tw.conv_backward_data(dy, w, x.shape, **keywords), dx)
    assert_same(tw.conv_transpose(dy, w, **keywords), dx)
    assert_same(tw.conv_backward_weight(x, dy, w.shape, **keywords), dw)


def test_a_result_keeps_the_memory_order_of_the_image():
    x, w = make_integers(2, 5, 6, 3), make_integers(4, 3, 1, 1)
    y = tw.conv(x.transpose(0, 3, 1, 2), w)
    assert y.transpose(0, 2, 3, 1).flags.c_contiguous
    assert_same(y, np.einsum("nhwc,kc->nkhw", x, w[..., 0, 0]))


def test_a_convolution_may_overwrite_its_input():
    geometry = Geometry.of([50], [3], padding=1)
    host_arrays = make_integers(2, 4, 50), make_integers(4, 4, 3)
    x, w = copy_to_device(*host_arrays)
    tw.conv(x, w, padding=1, residual=x, out=x)
    assert_same(x, oracle.conv(*host_arrays, geometry, 1) + host_arrays[0])


def test_padding_zeros_are_multiplied_by_the_weights():
    y = tw.conv(np.ones((1, 1, 3), np.float32), np.float32([[[np.inf, 1, 1]]]), padding=1)
    assert_same(y, [[[np.nan, np.inf, np.inf]]])


def test_geometry_arguments_may_be_mutated_between_calls():
    x, w = make_integers(2, 4, 50), make_integers(4, 4, 3)
    for padding in [1], np.array([1]):
        for padding[0] in 1, 2:
            expected = oracle.conv(x, w, Geometry.of([50], [3], padding=int(padding[0])), 1)
            assert_same(tw.conv(x, w, padding=padding), expected)
