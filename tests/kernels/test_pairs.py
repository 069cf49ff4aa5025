"""The vector engine's paired products. A CPU without `vdpbf16ps` runs an emulation of it."""

from importlib import resources
from pathlib import Path

import attrs
import numpy as np
import pyopencl as cl
import pytest
from hypothesis import Phase, given, seed, settings
from ml_dtypes import bfloat16

import tilewright as tw
from algorithms import Vector, build
from algorithms.opencl import dot_products, programs
from algorithms.opencl.devices import Device, resolve
from algorithms.runtime.fifo_cache import FifoCache
from concepts import BF16, FP32, I8, I32, U8
from tests.kernel_cases import conv_cases, matmul_cases
from tests.kernels.layers import layers
from tests.kernels.test_layers import WithInfinity, WithInfinityOverPadding

pytestmark = pytest.mark.skipif(resolve().target.is_gpu, reason="the vector engine is for CPUs")

DESCRIPTOR = Vector(width=16, rows=6, vectors=4, m_per_block=96, n_per_block=128, k_per_block=96)
LAYERS = layers((BF16, FP32))
DENSE_LAYER_NAMES = [
    name for name in LAYERS if not name.startswith(("depthwise", "sequence", "small"))
]

DOT_SOURCE = (resources.files("algorithms.opencl") / "templates" / "dot.cl").read_text().strip()
# Like the instruction, it flushes denormal inputs and results to zero.
EMULATED_DOT_SOURCE = """
INLINE float16 flush(const float16 x) {
    return as_float16(as_int16(x) & ((as_int16(x) & 0x7F800000) != 0));
}
INLINE float16 dot_pairs(const float16 accumulators, const float16 a, const float16 b) {
    const uint16 x = as_uint16(a), y = as_uint16(b);
    const float16 high = flush(as_float16(x & 0xFFFF0000u)) * flush(as_float16(y & 0xFFFF0000u));
    const float16 low = flush(as_float16(x << 16)) * flush(as_float16(y << 16));
    return flush(flush(flush(accumulators) + high) + low);
}
"""


@pytest.fixture(autouse=True)
def enable_dot_product(monkeypatch):
    device, build_kernel = resolve(), programs.kernel

    def build_emulated(device, source, *arguments):
        return build_kernel(device, source.replace(DOT_SOURCE, EMULATED_DOT_SOURCE), *arguments)

    if not device.target.has_bf16_dot:
        monkeypatch.setattr(programs, "kernel", build_emulated)
    monkeypatch.setattr(
        device,
        "target",
        attrs.evolve(device.target, vector_bytes=64, has_bf16_dot=True, has_byte_dot=False),
    )
    monkeypatch.setattr(device, "plans", FifoCache(16))


def build_paired_kernel(problem, **changes):
    kernel = build(problem.signature, attrs.evolve(DESCRIPTOR, **changes)).Instance
    assert "dot_pairs" in kernel.source(problem) or not problem.num_ops()
    return kernel


def multiply_bf16(a, b, wrap_b=np.asarray):
    a, b = a.astype(bfloat16), wrap_b(b.astype(bfloat16))
    kernel = build_paired_kernel(tw.matmul.get_problem(a, b, out_dtype=np.float32))
    return tw.matmul(a, b, out_dtype=np.float32, kernel=kernel)


@pytest.mark.slow
@pytest.mark.parametrize("transposed", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", DENSE_LAYER_NAMES)
def test_dense_layer_matches_reference_with_and_without_infinities(name, transposed):
    layer = LAYERS[name]
    kernel = build_paired_kernel(layer.get_problem(), transposed=transposed)
    layer.check(kernel)
    for case_class in WithInfinity, *[WithInfinityOverPadding] * ("backward_data" not in name):
        with np.errstate(invalid="ignore"):
            case_class(**attrs.asdict(layer, recurse=False)).check(kernel)


@pytest.mark.exhaustive
@pytest.mark.parametrize("operation", ["conv", "conv_backward_data", "conv_backward_weight", None])
@pytest.mark.parametrize("types", [(BF16, BF16), (I8, I32)], ids=["bf16", "int8"])
def test_random_shapes_and_layouts_match_reference(operation, types):
    @seed(0)
    @settings(max_examples=6, phases=[Phase.generate])
    @given(conv_cases(operation) if operation else matmul_cases())
    def check_case(case):
        case = attrs.evolve(case, types=types)
        for transposed in False, True:
            case.check(build_paired_kernel(case.get_problem(), transposed=transposed))

    check_case()


@pytest.mark.slow
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("k", [5, 18, 61, 200])
@pytest.mark.parametrize(
    ("a_value", "b_value"),
    [(2.0**-130, 2.0**100), (2.0**100, 2.0**-130), (2.0**-70, 2.0**-70), (2.0**-126, 0.5)],
    ids=["denormal in a", "denormal in b", "denormal product", "half the minimum normal"],
)
def test_denormal_inputs_and_products_are_not_flushed(a_value, b_value, k, order):
    for index in {0, 1, k // 2, k - 2, k - 1}:
        a, b = np.zeros((20, k), order=order), np.zeros((k, 100), order=order)
        a[11, index], b[index, 99] = a_value, b_value
        np.testing.assert_array_equal(multiply_bf16(a, b), a @ b)


@pytest.mark.parametrize(
    ("a_value", "b_value"), [(2.0**100, 2.0**-130), (2.0**-70, 2.0**-70), (3, 5)]
)
def test_prepacked_pairs_keep_denormal_numbers(a_value, b_value):
    for index in 0, 33, 60:
        a, b = np.zeros((20, 61)), np.zeros((61, 100))
        a[11, index], b[index, 99] = a_value, b_value
        np.testing.assert_array_equal(multiply_bf16(a, b, tw.prepack), a @ b)


def test_denormal_sum_of_normal_products_is_not_flushed():
    a = np.array([[1 + 2.0**-7, -1 - 2.0**-6]]) * 2.0**-57
    b = np.array([[1 + 2.0**-7], [1]]) * 2.0**-57
    assert multiply_bf16(a, b) == 2.0**-128


@pytest.mark.parametrize("order", "CF")
def test_infinity_at_last_index_of_odd_k_does_not_become_nan(order):
    a, b = np.ones((7, 35), order=order), np.ones((35, 20), order=order)
    a[2, -1] = b[-1, 3] = np.inf
    np.testing.assert_array_equal(multiply_bf16(a, b), a @ b)


@pytest.mark.slow
@pytest.mark.parametrize("width", [8, 16])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_8_bit_products_are_exact_at_range_limits(dtype, order, width, monkeypatch):
    device, limits = resolve(), np.iinfo(dtype)
    monkeypatch.setattr(device, "target", attrs.evolve(device.target, vector_bytes=4 * width))
    choose = np.random.default_rng(0).choice
    values = np.array([limits.min, limits.max, limits.min + 1, 0, 1, 100], dtype)
    a, b = (np.asarray(choose(values, shape), order=order) for shape in ((23, 211), (211, 77)))
    kernel = build_paired_kernel(tw.matmul.get_problem(a, b), width=width)
    np.testing.assert_array_equal(tw.matmul(a, b, kernel=kernel), a.astype(int) @ b)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["odd_channels-conv", "stem-conv", "stem-conv_backward_weight"])
@pytest.mark.parametrize("data_type", [I8, U8])
def test_padded_8_bit_layer_matches_reference(data_type, name):
    layer = layers((data_type, I32))[name]
    layer.check(build_paired_kernel(layer.get_problem()))


def test_probe_passes_only_if_cpu_has_vdpbf16ps():
    has_instruction = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    assert dot_products.probe_bf16_dot(resolve().identity) == has_instruction


def test_probe_runs_only_for_bf16_and_failure_disables_paired_products(monkeypatch):
    probe_calls = []
    monkeypatch.setattr(dot_products, "is_bf16_dot_fast_on_host", lambda: True)
    monkeypatch.setattr(
        dot_products, "probe_bf16_dot", lambda driver: bool(probe_calls.append(driver))
    )
    monkeypatch.setattr(cl.Device, "native_vector_width_float", 16)
    device = Device(resolve().hardware)
    a, b = np.arange(7 * 40).reshape(7, 40) % 5, np.arange(40 * 70).reshape(40, 70) % 3
    tw.explain(tw.matmul, a.astype(np.float32), b.astype(np.float32), device=device)
    assert not probe_calls

    operands = a.astype(bfloat16), b.astype(bfloat16)
    problem = tw.matmul.get_problem(*operands, out_dtype=np.float32, device=device)
    kernel = build(problem.signature, DESCRIPTOR).Instance
    assert "dot_pairs" not in kernel.source(problem)
    assert probe_calls
    result = tw.matmul(*operands, out_dtype=np.float32, kernel=kernel, device=device)
    np.testing.assert_array_equal(result, a @ b)
