"""The specialised kernels, on the kinds of layer that they were designed for."""

import attrs
import numpy as np
import pytest

from concepts import BF16, FP32
from tests.kernel_cases import KernelTestCase, find_supporting_kernels
from tests.kernels.layers import layers

LAYERS = layers()


@attrs.frozen
class WithInfinity(KernelTestCase):
    """One infinity in the centre of an image. No operand is zero, so few outputs are NaN."""

    def make_operands(self):
        a, b = (np.where(operand == 0, 1, operand) for operand in super().make_operands())
        a[tuple(extent // 2 for extent in a.shape)] = np.inf
        return a, b


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_an_infinity_affects_only_the_outputs_that_depend_on_it(name):
    case = WithInfinity(**attrs.asdict(LAYERS[name], recurse=False))
    with np.errstate(invalid="ignore"):
        case.check()


@attrs.frozen
class WithInfinityOverPadding(KernelTestCase):
    """One infinity in the first weight, or in the first pixel's gradient."""

    def make_operands(self):
        a, b = (np.where(operand == 0, 1, operand) for operand in super().make_operands())
        b[(0,) * b.ndim] = np.inf
        return a, b


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["conv", "conv_backward_weight"])
@pytest.mark.parametrize("name", ["dense", "stem", "depthwise", "depthwise_volume"])
def test_padding_is_multiplied_like_any_zero(name, direction):
    plain = layers((FP32, FP32))[f"{name}-{direction}"]
    case = WithInfinityOverPadding(**attrs.asdict(plain, recurse=False))
    with np.errstate(invalid="ignore"):
        assert np.isnan(case.reference(*case.make_operands())).any()
        case.check()


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_fp32_layers_which_a_cpu_reads_without_packing_match_the_oracle(name):
    layers((FP32, FP32), fused=True)[name].check()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in LAYERS if "-" in name])
def test_channels_first_layers_match_the_oracle(name):
    layers(channels_first=True)[name].check()


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", LAYERS)
def test_each_familys_best_kernel_matches_the_oracle_when_fused_and_with_an_infinity(name):
    fused = layers((BF16, BF16), fused=True, integer_valued=False)[name]
    for case in fused, WithInfinity(**attrs.asdict(LAYERS[name], recurse=False)):
        problem = case.get_problem()
        kernels = find_supporting_kernels(problem, other_targets=())
        kernels.sort(key=lambda kernel: -kernel.estimate(problem))
        for kernel in {kernel.family: kernel for kernel in kernels}.values():
            with np.errstate(invalid="ignore"):
                case.check(kernel)
