"""The matrix-vector family: both forms and mappings, their edges, and when it is selected."""

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import Gemv, GemvBuilder, Problem, build
from algorithms.geometry import Geometry
from algorithms.opencl.target import AVX2, AVX512, H100, NEON
from algorithms.runtime.loader import resolve_device
from concepts import FP16, FP32, I32, GemmSignature, Relu, Scale
from tests.kernel_cases import TYPE_PAIRS, OperandLayout, make_conv_case, make_matmul_case
from tests.kernels.nvidia_compiler import compile_for_hopper
from tilewright.accuracy import check_accuracy
from tilewright.selection.ranking import rank_by_estimate, rank_tuning_candidates

pytestmark = pytest.mark.skipif(resolve_device().target.is_gpu, reason="some kernels need a CPU")

SINGLE_ITEM = Gemv(rows=2, streams=3, vectors=2, m_per_block=4)
WORK_GROUP = Gemv(width=4, rows=2, streams=2, vectors=2, m_per_block=2, n_threads=2, k_threads=4)
each_mapping = pytest.mark.parametrize(
    "algorithm", [SINGLE_ITEM, WORK_GROUP], ids=["single_item", "work_group"]
)
each_form = pytest.mark.parametrize("order", "CF", ids=["axpy", "dot_product"])


def make_case(m, n, k, orders, batch=(), margin=0, types=(FP32, FP32), **fields):
    rank = len(batch)
    axes = {"C": (rank, rank + 1), "F": (rank + 1, rank)}
    layouts = tuple(OperandLayout((*range(rank), *axes[order]), 0, margin) for order in orders)
    return make_matmul_case(m, n, k, layouts, (batch, batch), types=types, **fields)


def check_case(case, algorithm):
    case.check(build(case.get_problem().signature, algorithm).Instance)


def make_kernel(algorithm, *arguments, **keywords):
    return build(tw.matmul.get_problem(*arguments, **keywords).signature, algorithm).Instance


@each_mapping
@each_form
def test_tails_along_every_dimension(algorithm, order):
    for m, n, k in (5, 61, 43), (3, 3, 5), (2, 4203, 7), (2, 5, 4203):
        check_case(make_case(m, n, k, f"C{order}C", fused=True), algorithm)


@pytest.mark.parametrize("width", [4, 16])
def test_four_streams_share_one_lane_sum(width):
    algorithm = Gemv(width=width, rows=2, streams=4, vectors=2, m_per_block=4)
    check_case(make_case(5, 61, 75, "CFF"), algorithm)


@pytest.mark.slow
@each_mapping
@each_form
@pytest.mark.parametrize("is_transposed", [False, True])
def test_batches_strides_and_split_k(algorithm, order, is_transposed):
    algorithm = attrs.evolve(algorithm, transposed=is_transposed)
    check_case(make_case(12, 20, 136, f"{order}{order}F", (3,), margin=4, split_k=3), algorithm)


@pytest.mark.exhaustive
@each_mapping
@each_form
@pytest.mark.parametrize("types", [*dict.fromkeys(TYPE_PAIRS), (I32, FP32)], ids=str)
def test_every_data_type(algorithm, order, types):
    check_case(make_case(3, 28, 44, f"C{order}C", types=types), algorithm)


@pytest.mark.slow
@each_mapping
def test_input_operations_on_strided_operands(algorithm):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((3, 74), (74, 42)))
    a, b = tw.to_device(a)[:, ::-2], tw.to_device(b)[::2, ::2]
    keywords = {"input_ops": (Scale(2), Relu())}
    result = tw.matmul(a, b, **keywords, kernel=make_kernel(algorithm, a, b, **keywords))
    np.testing.assert_array_equal(result.numpy(), 2 * a.numpy() @ np.maximum(b.numpy(), 0))


@each_form
def test_values_beyond_a_partial_vector_do_not_reach_the_result(order):
    a, b = np.full((2, 20), np.nan, np.float32), np.full((20, 20), np.inf, np.float32, order=order)
    a[:, :11], b[:11, :11] = 1, 2
    a, b = tw.to_device(a)[:, :11], tw.to_device(b)[:11, :11]
    assert (tw.matmul(a, b, kernel=make_kernel(SINGLE_ITEM, a, b)).numpy() == 22).all()


@pytest.mark.slow
@each_mapping
@each_form
@pytest.mark.parametrize("k", [4096, 300_000])
def test_a_long_sum_of_equal_terms_keeps_the_error_bound(algorithm, order, k):
    a, b = np.full((2, k), 0.7, np.float32), np.ones((k, 8), np.float32, order=order)
    result = tw.matmul(a, b, split_k=1, kernel=make_kernel(algorithm, a, b))
    expected = np.full((2, 8), k * float(a[0, 0]))
    assert check_accuracy(result, expected, expected, depth=k, data_type=FP32, accumulation=FP32)


def make_pointwise_case(direction, batch, channels, filters, size):
    layouts = (OperandLayout((0, 1, 2, 3)),) * 3
    geometry = Geometry.of((size, size), (1, 1), 1, 0, 1)
    return make_conv_case(
        direction, batch, 1, channels, filters, geometry, layouts, types=(FP32, FP32), fused=True
    )


@pytest.mark.parametrize("direction", ["conv", "conv_backward_data"])
def test_it_is_the_default_for_a_convolution_on_one_pixel(direction):
    case = make_pointwise_case(direction, 1, 1152, 48, 1)
    assert rank_by_estimate(case.get_problem())[0].kernel.family is GemvBuilder
    case.check()


@each_mapping
def test_outer_pixel_axes_become_a_batch(algorithm):
    check_case(make_pointwise_case("conv", 3, 9, 2, 6), attrs.evolve(algorithm, transposed=True))


@pytest.mark.parametrize("target", [AVX2, AVX512, NEON], ids=lambda target: target.name)
@pytest.mark.parametrize(("m", "n"), [(1, 3072), (3072, 1), (2, 512)])
def test_it_is_the_default_on_a_cpu(target, m, n):
    problem = Problem(m, n, 768, GemmSignature(FP32), target)
    assert rank_by_estimate(problem)[0].kernel.family is GemvBuilder


@pytest.mark.parametrize(("m", "n"), [(1, 3072), (3072, 4)])
def test_on_a_gpu_it_is_offered_only_to_the_tuner(m, n):
    problem = Problem(m, n, 768, GemmSignature(FP16), H100)
    assert GemvBuilder not in {choice.kernel.family for choice in rank_by_estimate(problem)}
    assert {choice.kernel.family for choice in rank_tuning_candidates(problem)} == {GemvBuilder}


@pytest.mark.slow
@each_form
def test_the_gpu_candidates_are_correct_on_a_cpu(order):
    case = make_case(3, 264, 1304, f"C{order}C", types=(FP16, FP16), fused=True)
    kernels = list(GemvBuilder.tuning_candidates(case.get_problem(), H100))
    assert kernels
    for kernel in kernels:
        case.check(kernel)


@pytest.mark.toolchain
@each_form
def test_the_gpu_candidates_compile_for_hopper_without_spills(order, tmp_path):
    problem = make_case(8, 3072, 768, f"C{order}C", types=(FP16, FP16), fused=True).get_problem()
    for kernel in GemvBuilder.tuning_candidates(problem, H100):
        source = kernel.schedule(problem, H100).launches[0].source
        assert " 0 bytes spill stores" in compile_for_hopper(source, tmp_path)


def test_padding_is_declined():
    x, w = np.ones((1, 4, 3, 3), np.float32), np.ones((2, 4, 3, 3), np.float32)
    problem = tw.conv.get_problem(x, w, padding=1)
    verdict = build(problem.signature, Gemv()).Instance.supports(problem)
    assert "a matrix-vector kernel reads no padding" in verdict.objections
