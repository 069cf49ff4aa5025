"""The portable family: correct on irregular problems, and a candidate for all of them."""

import itertools

import pytest

from algorithms import ConvProblem, Portable, PortableBuilder, Problem
from algorithms.opencl.target import GENERIC_GPU, H100
from concepts import (
    DATA_TYPES,
    DIRECTIONS,
    FP16,
    FP32,
    FP64,
    I8,
    MATRIX_LAYOUTS,
    ColMajor,
    GemmSignature,
    conv_layouts,
)

from .exact import assert_exact
from .samples import conv

SHIPPED = [k.traits.algorithm for k in PortableBuilder.instances(GemmSignature(FP32))]
ODD_TILE = Portable(15, 18, 6, 5, 3, k_waves=2)


def make_conv_case(direction, data_type, rank, layout):
    layouts = {role: conv_layouts(role, rank)[layout] for role in ("input", "weight", "output")}
    signature = conv(direction, data_type, spatial_dim=rank, **layouts)
    geometry = {
        "stride": (2, 1, 3)[:rank],
        "padding": (1, 0, 2)[:rank],
        "dilation": (1, 2, 1)[:rank],
    }
    return ConvProblem.sized(
        3, 24, 10, (9, 8, 5)[:rank], (3, 2, 1)[:rank], groups=2, signature=signature, **geometry
    )


def assert_correct(algorithm, problem, split_k=None):
    kernel = PortableBuilder[problem.signature, algorithm].Instance
    if "local memory" in str(verdict := kernel.supports(problem)):
        pytest.skip(str(verdict))
    assert_exact(kernel, problem, split_k)


@pytest.mark.slow
@pytest.mark.parametrize("index", range(len(SHIPPED)))
def test_every_shipped_tile_is_correct(index):
    layouts = list(itertools.product(MATRIX_LAYOUTS, repeat=3))[index % 8]
    assert_correct(
        SHIPPED[index], Problem(268, 140, 76, GemmSignature(FP32, *layouts)), 1 + index % 3
    )


@pytest.mark.parametrize("sizes", [(1, 1, 1), (37, 1, 5), (1, 41, 3), (35, 19, 1), (5, 4, 0)])
def test_any_size_is_correct(sizes):
    assert_correct(ODD_TILE, Problem(*sizes, GemmSignature(FP32), batch=(2,)))


@pytest.mark.parametrize("data_type", DATA_TYPES)
def test_every_type_is_correct(data_type):
    assert_correct(Portable(32, 32, 8, 4, 4), Problem(36, 44, 20, GemmSignature(data_type)))


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("rank", "layout"),
    [
        pytest.param(rank, layout, marks=[pytest.mark.exhaustive] * (layout != (0, 2, 3)[rank - 1]))
        for rank in (1, 2, 3)
        for layout in range(4)
    ],
)
def test_every_rank_and_layout_is_correct(direction, rank, layout):
    assert_correct(Portable(32, 32, 8, 4, 4), make_conv_case(direction, FP32, rank, layout))


@pytest.mark.parametrize("target", [H100, GENERIC_GPU], ids=["h100", "generic"])
def test_every_problem_has_candidates_on_any_gpu(target):
    cases = itertools.product(DIRECTIONS, (FP64, FP16, I8), (1, 2, 3), range(4))
    problems = [make_conv_case(*case) for case in cases]
    for sizes in itertools.product((0, 1, 37, 4096), repeat=3):
        problems += [Problem(*sizes, GemmSignature(FP64, ColMajor, c_layout=ColMajor))]
    for problem in problems:
        kernels = list(PortableBuilder.candidates(problem, target))
        assert len(kernels) <= 7
        assert any(kernel.supports(problem, target) for kernel in kernels)


def test_the_cost_model_matches_the_tile_to_the_problem_shape():
    def select_traits(*sizes):
        problem = Problem(*sizes, GemmSignature(FP32))
        kernels = PortableBuilder.candidates(problem, H100)
        return min(kernels, key=lambda kernel: kernel.estimate(problem, H100)).traits

    assert select_traits(4096, 4096, 4096).m_per_block >= 128
    assert select_traits(1, 4096, 4096).m_per_block <= 8


def test_aligned_operands_use_vector_loads_and_others_scalar_loads():
    kernel = PortableBuilder[GemmSignature(FP32), Portable(128, 128, 16, 8, 8)].Instance
    vector_load = "*(global const float4 *)(job->a + p.at)"
    assert vector_load in kernel.source(Problem(512, 512, 512), H100)
    assert vector_load not in kernel.source(Problem(512, 512, 511), H100)
