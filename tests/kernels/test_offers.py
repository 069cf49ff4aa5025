"""The candidates and objections of the families, for targets that need not be present."""

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import ContractionFamily, ConvBuilder, GemmBuilder, Problem, Rolling, Vector, Wgmma
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import AVX2, H100, TARGETS
from concepts import FP64, ColumnMajor, GemmSignature
from reflect import describe, families
from tilewright.problems.commands import parse_problem

AMPERE = attrs.evolve(H100, name="sm_80", sm=80, local_bytes=48 * 1024)


@pytest.mark.parametrize("target", [*TARGETS.values(), AMPERE], ids=lambda target: target.name)
@pytest.mark.parametrize("operation", ["conv", "conv_backward_data", "conv_backward_weight"])
@pytest.mark.parametrize("filter", ["31x31", "21x1", "300x1"])
def test_some_candidate_supports_a_large_depthwise_filter(target, operation, filter):
    sizes = f"c=8 k=8 groups=8 size=40x30 filter={filter} padding=same fp16"
    problem = parse_problem(f"{operation} {sizes}")
    candidates = [k for f in families(ContractionFamily) for k in f.candidates(problem, target)]
    assert [kernel for kernel in candidates if kernel.supports(problem, target)]


def test_the_weight_gradient_of_a_tall_depthwise_filter():
    x = np.arange(8 * 24 * 16, dtype=np.float32).reshape(1, 8, 24, 16) % 5
    dy = np.ones((1, 8, 4, 16), np.float32)
    expected = [[x[0, c, row : row + 4].sum() for row in range(21)] for c in range(8)]
    assert tw.conv_backward_weight(x, dy, (8, 1, 21, 1), groups=8).squeeze().tolist() == expected


def test_a_depthwise_filter_of_a_thousand_taps():
    x, w = np.ones((2, 32, 4000), np.float32), np.ones((32, 1, 999), np.float32)
    y = tw.conv(x, w, padding=499, groups=32)
    assert (y == np.convolve(x[0, 0], w[0, 0], "same")).all()


@pytest.mark.parametrize(
    "algorithm",
    [
        Vector(rows=63, vectors=1, m_per_block=63, n_per_block=8, k_per_block=2048),
        Vector(width=2, rows=1, vectors=1, m_per_block=190_000, n_per_block=2, k_per_block=16),
    ],
)
def test_vector_blocks_that_would_overflow_the_stack_are_declined(algorithm):
    kernel = GemmBuilder[GemmSignature(FP64, a_layout=ColumnMajor), algorithm].Instance
    assert "private memory" in str(kernel.supports(Problem(64, 9, 64), AVX2))


@pytest.mark.skipif(resolve().target.is_gpu, reason="only a CPU reads a host array in place")
def test_a_broadcast_image_is_not_repacked_beyond_the_largest_buffer():
    x = np.broadcast_to(np.float32(1), (1, 16, 2**20, 2**20))
    problem = tw.conv.get_problem(x, np.ones((16, 16, 3, 3), np.float32), stride=2**18)
    repacking = ConvBuilder[problem.signature, Vector(repack=True)].Instance
    assert "a repacked copy of" in str(repacking.supports(problem))


def test_repacking_is_inert_in_a_vector_gemm():
    plain, repacking = (
        GemmBuilder[GemmSignature(FP64), Vector(repack=repack)].Instance for repack in (False, True)
    )
    sources = {k.source(Problem(9, 9, 9), AVX2).partition("\n")[2] for k in (plain, repacking)}
    assert len(sources) == 1
    assert list(describe(repacking).as_dict()["inert"]) == ["repack"]


@pytest.mark.parametrize(("flip", "uses_tma"), [(1, True), (-1, False)])
def test_flipped_weights_are_not_loaded_with_tma(flip, uses_tma):
    dy = np.zeros((32, 56, 28, 128), np.float16)
    w = tw.to_device(np.zeros((128, 3, 3, 128), np.float16))[:, ::flip]
    keywords = {"stride": (1, 2), "padding": 1, "channels_last": True}
    problem = tw.conv_backward_data.get_problem(tw.to_device(dy), w, (32, 56, 56, 128), **keywords)
    kernel = ConvBuilder[problem.signature, Wgmma(m_per_block=256, n_per_block=128)].Instance
    assert ("b_load_tma" in kernel.source(problem, H100)) == uses_tma


def test_a_filter_that_exceeds_the_registers_is_declined():
    problem = parse_problem("conv c=8 k=8 groups=8 size=200000 filter=65536 fp16")
    kernel = ConvBuilder[problem.signature, Rolling(width=2, stages=3)].Instance
    assert "live values" in str(kernel.supports(problem, H100))
