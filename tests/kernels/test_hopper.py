"""The wgmma and patch kernels' persistent loops, which only a Hopper GPU can run."""

import random
import re

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import PatchBuilder, Wgmma, WgmmaBuilder, build
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from concepts import BF16, FP16, I8, I32, U8
from tests.kernel_cases import (
    OperandLayout,
    get_channels_last_order,
    make_conv_case,
    make_matmul_case,
)
from tests.kernels.layers import DIRECTIONS, layers
from tilewright import oracle

HOPPER_NAME = re.compile(r"\bNVIDIA G?H\d+")
PATCH_LAYERS = "dense", "volume", "odd_channels", "stem", "speech", "patchify", "small_groups"
# With a channels-first addend, Patch cannot fold these layers' taps into their channels.
PATCH_ONLY_IF_UNFUSED = "stem-conv_backward_weight", "patchify-conv_backward_weight"


@pytest.fixture(autouse=True)
def two_multiprocessors(monkeypatch):
    """With two SMs, each work-group processes many tiles even in a small problem."""
    device = resolve()
    if device.target.sm != 90:
        assert not HOPPER_NAME.search(device.name), f"{device.name} has sm={device.target.sm}"
        pytest.skip("needs a Hopper GPU")
    monkeypatch.setattr(device, "target", attrs.evolve(device.target, compute_units=2))
    device.plans.clear()
    yield
    device.plans.clear()


def check_sampled_kernels(case, expects_patch, sample_size):
    """Runs the default kernel, and a sample of each Hopper family's supporting candidates."""
    case.check()
    problem = case.get_problem()
    for family, is_expected in (WgmmaBuilder, True), (PatchBuilder, expects_patch):
        kernels = [k for k in family.candidates(problem, resolve()) if k.supports(problem)]
        assert kernels or not is_expected, f"{family.name} offers no kernel for {problem}"
        generator = random.Random(str(case.shapes))
        for kernel in generator.sample(kernels, min(sample_size, len(kernels))):
            case.check(kernel)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("name", layers())
def test_layers_are_exact(name, fused):
    is_patch_layer = name.partition("-")[0] in PATCH_LAYERS
    expects_patch = is_patch_layer and not (fused and name in PATCH_ONLY_IF_UNFUSED)
    check_sampled_kernels(layers(fused=fused)[name], expects_patch, sample_size=2)


@pytest.mark.parametrize("layout", ["nnn", "ntn", "tnt", "ttn"])
@pytest.mark.parametrize("types", [(FP16, FP16), (BF16, BF16), (I8, I32), (U8, I32)], ids=str)
@pytest.mark.parametrize(
    ("sizes", "margin", "batches", "split_k"),
    [
        ((528, 400, 1040), 0, ((), ()), None),
        ((301, 267, 779), 5, ((2,), (2,)), 3),
        ((264, 520, 136), 8, ((3, 1), (2,)), None),
    ],
)
def test_gemms_are_exact(layout, types, sizes, margin, batches, split_k):
    ranks = len(batches[0]), len(batches[1]), max(map(len, batches))
    layouts = tuple(
        OperandLayout(
            (*range(rank), *((rank, rank + 1) if letter == "n" else (rank + 1, rank))), 0, margin
        )
        for rank, letter in zip(ranks, layout, strict=True)
    )
    fields = {"types": types, "fused": layout[0] == "t"}
    case = make_matmul_case(*sizes, layouts, batches, split_k, **fields)
    check_sampled_kernels(case, expects_patch=False, sample_size=2)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("groups", "c", "k", "geometry"),
    [
        (1, 128, 192, Geometry.of((15, 18), (3, 3), stride=2, padding=1)),
        (2, 80, 56, Geometry.of((14, 17), (5, 3), stride=(3, 2), padding=1)),
        (1, 64, 64, Geometry.of((16, 16), (1, 1), stride=2)),
        (1, 256, 128, Geometry.of((301,), (3,), stride=2, padding=1)),
        (1, 64, 128, Geometry.of((5, 8, 9), (3, 2, 3), padding=2, dilation=2)),
        (1, 3, 8, Geometry.of((5, 21, 30), (2, 3, 5), stride=(1, 2, 1), padding=1)),
        (1, 32, 2, Geometry.of((29, 20), (3, 3), padding=1)),
    ],
)
def test_convolutions_are_exact(direction, groups, c, k, geometry):
    layouts = (OperandLayout(get_channels_last_order(len(geometry.size))),) * 3
    fields = {"types": (FP16, FP16), "fused": c > 100}
    case = make_conv_case(direction, 3, groups, c, k, geometry, layouts, **fields)
    check_sampled_kernels(case, expects_patch=max(c, k) <= 64, sample_size=4)


@pytest.mark.parametrize("flipped", [(), (0,), (2,), (3,)], ids=str)
def test_strided_backward_data_with_negative_weight_strides(flipped):
    rng, geometry = np.random.default_rng(0), Geometry.of((24, 30), (3, 3), (1, 2), 1)
    dy = rng.integers(-2, 3, (4, 24, 15, 128)).astype(np.float16).transpose(0, 3, 1, 2)
    w = rng.integers(-2, 3, (128, 3, 3, 128)).astype(np.float16).transpose(0, 3, 1, 2)
    view = tuple(slice(None, None, -1 if axis in flipped else 1) for axis in range(4))
    arguments = tw.to_device(dy), tw.to_device(w)[view], (4, 128, 24, 30)
    signature = tw.conv_backward_data.get_problem(*arguments, stride=(1, 2), padding=1).signature
    kernel = build(signature, Wgmma(m_per_block=256, n_per_block=128)).Instance
    actual = tw.conv_backward_data(*arguments, stride=(1, 2), padding=1, kernel=kernel).numpy()
    expected = oracle.conv_backward_data(dy.astype(float), w[view].astype(float), geometry, 1)
    np.testing.assert_array_equal(actual, expected)
