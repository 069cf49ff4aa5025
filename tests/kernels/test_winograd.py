"""The Winograd kernels: their results, their error bound, and their non-finite values."""

import itertools
import math

import attrs
import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilewright as tw
from algorithms import Winograd, WinogradBuilder
from algorithms.families.winograd.search_space import STAGED_DESCRIPTORS
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import AVX2, AVX512, H100, NEON
from algorithms.runtime.plan import Plan
from concepts import Scale
from tests.kernel_cases import GUARD_VALUE, OperandLayout
from tests.kernels.nvidia_compiler import compile_for_hopper
from tilewright import oracle
from tilewright.problems.commands import parse_problem
from tilewright.verification.scratch import ScratchOperands

BOUND_CONSTANT = 64
NHWC, NCHW = OperandLayout((0, 2, 3, 1), 0, 3), OperandLayout((0, 1, 2, 3))

FUSED = Winograd(m_per_block=12, n_per_block=32, k_per_block=32)
FUSED_WEIGHTS = attrs.evolve(FUSED, fused_weights=True)
STAGED = attrs.evolve(STAGED_DESCRIPTORS[-2], m_per_block=16, n_per_block=16)
DESCRIPTORS = {
    "fused": FUSED,
    "fused_weights": FUSED_WEIGHTS,
    "staged": STAGED,
    "fused_2x2": attrs.evolve(FUSED, tile_height=2, tile_width=2),
    "staged_4x2": attrs.evolve(STAGED, tile_width=2),
    "avx512_2x4": attrs.evolve(FUSED_WEIGHTS, tile_height=2, width=16, rows=12),
    "neon": attrs.evolve(FUSED, width=4, vectors=4),
}


def parametrize_descriptors(*quick_names):
    return pytest.mark.parametrize(
        "descriptor",
        [
            pytest.param(value, id=name, marks=() if name in quick_names else pytest.mark.slow)
            for name, value in DESCRIPTORS.items()
        ],
    )


parametrize_engines = pytest.mark.parametrize(
    "descriptor", [FUSED, STAGED], ids=["fused", "staged"]
)


def run_winograd(descriptor, function, *arguments, **keywords):
    problem = function.get_problem(*arguments, **keywords, allow_winograd=True)
    if descriptor.fused and resolve().target.is_gpu:
        pytest.skip("a fused kernel is for CPUs")
    kernel = WinogradBuilder.build(problem.signature, descriptor).Instance
    return function(*arguments, **keywords, kernel=kernel)


def compute_bound(x, w, padding, expected, result_type=np.float32):
    """The manual's bound for a forward convolution, computed independently of the verifier's."""
    padded = np.pad(abs(x.astype(float)), [(0, 0), (0, 0), *((a + 3, b + 3) for a, b in padding)])
    maxima = sliding_window_view(padded, (9, 9), (2, 3)).max((4, 5))
    magnitude = np.einsum("nchw,kc->nkhw", maxima, abs(w.astype(float)).sum((2, 3)))
    epsilon = np.finfo(np.float64 if x.dtype == np.float64 else np.float32).eps
    rounding = float(ml_dtypes.finfo(result_type).eps) * abs(expected)
    return rounding + BOUND_CONSTANT * math.sqrt(w[0].size) * epsilon * magnitude


def convolve_exactly(x, w, padding=((1, 1), (1, 1))):
    return oracle.conv(x, w, Geometry.of(x.shape[2:], (3, 3), padding=padding), 1)


def make_random(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


@parametrize_descriptors("fused")
def test_forward_with_tails_and_an_epilogue_writes_only_its_output(descriptor):
    padding = (2, 0), (1, 5)
    x, w, bias, residual = make_random((2, 43, 11, 9), (37, 43, 3, 3), 37, (2, 37, 11, 13))
    out, backing = NHWC.embed(np.full(residual.shape, np.nan, np.float32))
    arguments = NHWC.embed(x)[0], NHWC.embed(w)[0]
    addends = {"bias": tw.to_device(bias), "residual": tw.to_device(residual)}
    keywords = {"padding": padding, "activation": "relu", "out": out}
    result = run_winograd(descriptor, tw.conv, *arguments, **addends, **keywords).numpy()
    expected = convolve_exactly(x, w, padding) + bias[:, None, None] + residual
    np.testing.assert_allclose(result, np.maximum(expected, 0), rtol=0, atol=3e-4)
    assert np.count_nonzero(backing.numpy() != GUARD_VALUE) == result.size


@parametrize_descriptors("fused_weights")
def test_backward_data_in_channels_first(descriptor):
    geometry = Geometry.of((10, 7), (3, 3), padding=((0, 3), (1, 1)))
    dy, w = make_random((3, 48, *geometry.output_size), (48, 40, 3, 3))
    arguments = dy, w, (3, 40, 10, 7)
    result = run_winograd(descriptor, tw.conv_backward_data, *arguments, padding=geometry.padding)
    expected = oracle.conv_backward_data(dy, w, geometry, 1)
    np.testing.assert_allclose(result, expected, rtol=0, atol=3e-4)


@pytest.mark.slow
@parametrize_engines
def test_any_batch_and_image_size_runs_the_same_programs(descriptor):
    sources = set()
    for batch, height, width in (2, 2, 2), (3, 5, 18), (2, 17, 4), (7, 9, 10):
        text = f"conv n={batch} c=16 k=24 size={height}x{width} filter=3 padding=1"
        problem = parse_problem(f"{text} allow_winograd=1 constants=weight").with_device(resolve())
        kernel = WinogradBuilder.build(problem.signature, descriptor).Instance
        if not kernel.supports(problem):
            pytest.skip("a fused kernel is for CPUs")
        plan = kernel.plan(problem)
        assert ScratchOperands(problem).verify_plan(plan)
        sources.add(frozenset(plan.sources))
    assert len(sources) == 1


@pytest.mark.slow
@pytest.mark.skipif("resolve().target.is_gpu", reason="a fused kernel is for CPUs")
@pytest.mark.parametrize("core_count", [1, 3, 16, 96])
def test_the_grid_covers_the_output_for_any_core_count(core_count):
    text = "conv n=3 c=16 k=88 size=9x9 filter=3 padding=1 allow_winograd=1"
    problem = parse_problem(text).with_device(device := resolve())
    kernel = WinogradBuilder.build(problem.signature, FUSED).Instance
    schedule = kernel.schedule(problem, attrs.evolve(device.target, compute_units=core_count))
    assert schedule.launches[-1].groups[0] >= 0.75 * min(core_count, 27)  # of 27 tiles
    assert ScratchOperands(problem).verify_plan(Plan("Winograd", device, schedule))


@pytest.mark.parametrize(("descriptor", "target"), [(FUSED, AVX2), (STAGED, H100)])
def test_only_constant_weights_without_parameters_are_prepared(descriptor, target):
    problem = parse_problem("conv c=16 k=16 size=8x8 filter=3 allow_winograd=1")
    constant = attrs.evolve(problem, constants={"weight"})
    scaled = constant.with_signature(attrs.evolve(problem.signature, weight_operation=Scale))
    for each, is_prepared in (problem, False), (constant, True), (scaled, False):
        schedule = WinogradBuilder.build(each.signature, descriptor).Instance.schedule(each, target)
        assert len(schedule.prepare) == is_prepared
        assert any(1 in launch.slots for launch in schedule.launches) != is_prepared


@pytest.mark.slow
@pytest.mark.parametrize(
    "descriptor", [FUSED, FUSED_WEIGHTS, STAGED], ids=["fused", "fused_weights", "staged"]
)
def test_input_operations_leave_the_padding_zero(descriptor):
    x, w = make_random((1, 12, 6, 7), (16, 12, 3, 3))
    operations = "sigmoid", Scale(3)
    result = run_winograd(descriptor, tw.conv, x, w, padding=1, input_ops=operations)
    expected = convolve_exactly(1 / (1 + np.exp(-x.astype(float))), 3 * w)
    np.testing.assert_allclose(result, expected, rtol=0, atol=3e-4)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float64])
@parametrize_engines
def test_other_types_meet_the_bound(descriptor, dtype):
    x, w = make_random((1, 20, 9, 6), (18, 20, 3, 3), dtype=dtype)
    result = run_winograd(descriptor, tw.conv, x, w, padding=1)
    expected = convolve_exactly(x, w)
    bound = compute_bound(x, w, [(1, 1)] * 2, expected, dtype)
    assert (abs(result.astype(float) - expected) <= bound).all()


@pytest.mark.parametrize(
    ("descriptor", "channel_count"),
    [
        (Winograd(k_per_block=256), 256),
        *(
            pytest.param(*pair, marks=pytest.mark.slow)
            for pair in itertools.product([Winograd(m_per_block=12), STAGED], [1, 128, 1024])
        ),
    ],
)
def test_the_bound_holds_where_errors_never_cancel(descriptor, channel_count):
    """All channels are equal, signs vary between pixels, and each filter has a single tap."""
    random = np.random.default_rng(0)
    image = random.uniform(1, 1.1, (1, 1, 24, 24)) * random.choice([-1, 1], (24, 24))
    image[..., 12:] *= 1e6  # The bound is local, so large values must not loosen it elsewhere.
    filters = np.tile(np.eye(9), (2, 1)).reshape(18, 1, 3, 3) * random.random((18, 1, 1, 1))
    x, w = (np.repeat(v, channel_count, 1).astype(np.float32) for v in (image, filters))
    result = run_winograd(descriptor, tw.conv, x, w, padding=1)
    expected = channel_count * convolve_exactly(x[:, :1], w[:, :1])
    assert (abs(result - expected) <= compute_bound(x, w, [(1, 1)] * 2, expected)).all()


@pytest.mark.parametrize(
    ("tile_size", "max_error"), [(4, 1.2e-6), pytest.param(2, 4e-7, marks=pytest.mark.slow)]
)
def test_the_typical_error_on_normal_values(tile_size, max_error):
    x, w = make_random((1, 256, 24, 24), (18, 256, 3, 3))
    descriptor = Winograd(tile_height=tile_size, tile_width=tile_size)
    result, expected = run_winograd(descriptor, tw.conv, x, w, padding=1), convolve_exactly(x, w)
    assert (result - expected).std() <= max_error * expected.std()


@pytest.mark.slow
@pytest.mark.parametrize("value", [np.nan, np.inf])
@parametrize_engines
def test_a_non_finite_value_is_never_lost_and_spreads_at_most_three_pixels(descriptor, value):
    x, w = make_random((16, 8, 16, 16), (16, 8, 3, 3))
    for image, (row, column) in enumerate(itertools.product(range(6, 10), repeat=2)):
        x[image, 3, row, column] = value
    w[5, 2, 0, 1] = value
    is_finite = np.isfinite(run_winograd(descriptor, tw.conv, x, w, padding=1))
    with np.errstate(invalid="ignore"):
        assert not (is_finite & ~np.isfinite(convolve_exactly(x, w))).any()
        is_distant = np.isfinite(compute_bound(x, w, [(1, 1)] * 2, 0))
    assert is_distant.any()
    assert is_finite[is_distant].all()


@pytest.mark.parametrize("name", ["conv", "conv_backward_data"])
def test_the_verifier_uses_the_documented_bound(name):
    text = f"{name} n=2 c=3 k=4 size=13x6 filter=3 padding=0:2x2:1 allow_winograd=1"
    problem = parse_problem(text)
    source, w = make_random(*problem.shapes[:2])
    source *= 10.0 ** np.random.default_rng(1).integers(-3, 4, source.shape)
    (sample,) = problem.compute_reference([source, w], 10**6)
    padding, w = problem.geometry.padding, w[0]
    if name == "conv_backward_data":
        padding, w = [(2 - left, 2 - right) for left, right in padding], w.swapaxes(0, 1)
    expected = compute_bound(source[0], w, padding, 0)[None][sample.index]
    factor = 2 * math.sqrt(sample.term_count) * np.finfo(np.float32).eps
    np.testing.assert_allclose(factor * sample.compute_magnitudes(), expected, rtol=1e-6)


@pytest.mark.parametrize("target", [AVX2, AVX512, NEON], ids=lambda target: target.name)
@pytest.mark.parametrize("channel_count", [64, 512, 2048])
def test_each_cpu_has_a_candidate_within_its_private_memory(target, channel_count):
    text = f"conv c={channel_count} k=512 size=28x28 filter=3 allow_winograd=1"
    problem = parse_problem(text).with_device(target)
    supporting = [k for k in WinogradBuilder.candidates(problem, None) if k.supports(problem)]
    assert {kernel.traits.tile_height for kernel in supporting} == {2, 4}


@pytest.mark.toolchain
@pytest.mark.parametrize("name", ["conv", "conv_backward_data"])
def test_the_staged_kernel_compiles_for_nvidia_without_spills(name, tmp_path):
    text = f"{name} n=32 c=128 k=128 size=28x28 filter=3 padding=1 epilogue=add,relu"
    problem = parse_problem(f"{text} allow_winograd=1").with_device(H100)
    kernels = WinogradBuilder.tuning_candidates(problem, None)
    best = min(kernels, key=lambda kernel: kernel.estimate(problem))
    for launch in best.schedule(problem).launches:
        assert " 0 bytes spill stores" in compile_for_hopper(launch.source, tmp_path)
