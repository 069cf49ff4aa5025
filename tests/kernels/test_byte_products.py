"""The vector engine's four-way products. A CPU without `vpdpbusd` runs an emulation of it."""

from importlib import resources
from pathlib import Path

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import Vector, build
from algorithms.opencl import dot_products, programs
from algorithms.opencl.devices import resolve
from algorithms.runtime.fifo_cache import FifoCache
from concepts import I8, I32
from tests.kernels.layers import layers

pytestmark = pytest.mark.skipif(resolve().target.is_gpu, reason="the vector engine is for CPUs")

DESCRIPTOR = Vector(width=16, rows=3, vectors=2, m_per_block=24, n_per_block=64, k_per_block=128)

DOT_SOURCE = (resources.files("algorithms.opencl") / "templates" / "byte_dot.cl").read_text()
EMULATED_DOT_SOURCE = """
INLINE int16 dot_bytes(const int16 accumulators, const int16 u, const int16 s) {
    uint16 total = as_uint16(accumulators);
    for (int shift = 0; shift < 32; shift += 8)
        total += as_uint16((u >> shift & 0xFF) * (as_int16(as_uint16(s) << 24 - shift) >> 24));
    return as_int16(total);
}
"""


@pytest.fixture(autouse=True)
def enable_dot_product(monkeypatch):
    device, build_kernel = resolve(), programs.kernel

    def build_emulated(device, source, *arguments):
        return build_kernel(
            device, source.replace(DOT_SOURCE.strip(), EMULATED_DOT_SOURCE), *arguments
        )

    if not device.target.has_byte_dot:
        monkeypatch.setattr(programs, "kernel", build_emulated)
    target = attrs.evolve(device.target, vector_bytes=64, has_byte_dot=True)
    monkeypatch.setattr(device, "target", target)
    monkeypatch.setattr(device, "plans", FifoCache(16))


def build_kernel(problem, **changes):
    kernel = build(problem.signature, attrs.evolve(DESCRIPTOR, **changes)).Instance
    assert "dot_bytes" in kernel.source(problem)
    return kernel


def make_matrix(shape, dtype, order):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape, dtype)
    return np.asarray(values, order=order)


@pytest.mark.parametrize(
    ("a_type", "b_type", "orders", "wrap_b"),
    [
        (np.int8, np.int8, "CF", np.asarray),
        pytest.param(np.int8, np.int8, "FC", np.asarray, marks=pytest.mark.slow),
        pytest.param(np.int8, np.int8, "CC", tw.prepack, marks=pytest.mark.slow),
        pytest.param(np.uint8, np.int8, "CC", np.asarray, marks=pytest.mark.slow),
        pytest.param(np.int8, np.uint8, "FF", tw.prepack, marks=pytest.mark.slow),
    ],
)
def test_products_are_exact_for_every_remainder_of_k(a_type, b_type, orders, wrap_b):
    for k in 61, 130, 259, 384:
        a, b = make_matrix((29, k), a_type, orders[0]), make_matrix((k, 83), b_type, orders[1])
        kernel = build_kernel(tw.matmul.get_problem(a, b))
        result = tw.matmul(a, wrap_b(b), kernel=kernel)
        np.testing.assert_array_equal(result, a.astype(np.int64) @ b)


@pytest.mark.slow
@pytest.mark.parametrize("a_value", [-128, 127])
def test_the_offset_of_a_cancels_where_the_accumulators_wrap(a_value):
    a, b = np.full((3, 131_000), a_value, np.int8), np.full((131_000, 32), -128, np.int8)
    result = tw.matmul(a, b, kernel=build_kernel(tw.matmul.get_problem(a, b)))
    np.testing.assert_array_equal(result, a.astype(np.int64) @ b)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["dense-conv", "stem-conv", "strided-conv_backward_data", "dense-conv_backward_weight"]
)
def test_padded_layer_matches_reference(name):
    layer = layers((I8, I32))[name]
    layer.check(build_kernel(layer.get_problem()))


def test_two_unsigned_operands_are_multiplied_in_pairs():
    problem = tw.matmul.get_problem(np.ones((8, 64), np.uint8), np.ones((64, 32), np.uint8))
    assert "dot_pairs" in build(problem.signature, DESCRIPTOR).Instance.source(problem)


@pytest.mark.slow
def test_probe_passes_only_if_cpu_has_vpdpbusd():
    has_instruction = "avx512_vnni" in Path("/proc/cpuinfo").read_text()
    assert dot_products.probe_byte_dot(resolve().identity) == has_instruction
