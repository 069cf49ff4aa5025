"""Families reject invalid descriptors on subscription, and unsupported problems in `supports`."""

import re

import attrs
import pytest

from algorithms import ConvBuilder, ConvProblem, GemmBuilder, Portable, Problem, Reference, build
from algorithms.opencl.target import GENERIC_GPU, H100
from concepts import (
    FP32,
    GKCYX,
    NGCHW,
    NGKHW,
    ConstraintError,
    ConvSpecialization,
    GemmSignature,
    GemmSpecialization,
    PipelineScheduler,
    PipelineVersion,
)

from .samples import FORWARD, V3, changed, conv, first_row

LDS, EPILOGUE, C_CLUSTER = (
    "transfer.a.lds_transfer",
    "transfer.c.epilogue",
    "transfer.c.thread_cluster_dims",
)


@pytest.mark.parametrize(
    ("family", "path", "value", "objection"),
    [
        ("FwdXdlV3", "thread_block.block_size", 512, "expected 256 (2×2 waves of 64 lanes)"),
        ("FwdXdlV3", "thread_block.tile_size.m", 96, "96 is not a multiple of the wave tile"),
        ("FwdXdlV3", "thread_block.tile_size.k", 60, "60 is not a multiple of a's k1, 8"),
        ("FwdXdlV3", "gridwise_gemm.ak1", 0, "must be at least 1, not 0"),
        ("FwdXdlV3", "num_groups_to_merge", -1, "must be at least 1, not -1"),
        ("FwdXdlV3", "transfer.b.block_transfer.k0", 3, "3 does not divide the tile's length"),
        ("FwdXdlV3", "transfer.a.src_access_order.order", (0, 1, 1), "(0, 1, 1) is not a perm"),
        ("FwdXdlV3", f"{LDS}.src_vector_dim", 3, "expected one of 1, 2, found 3"),
        ("FwdXdlV3", f"{LDS}.src_scalar_per_vector", 16, "16 does not divide a work-item's"),
        ("FwdXdlV3", f"{LDS}.lds_dst_scalar_per_vector", 3, "3 does not divide a work-item's"),
        ("FwdXdlV3", "transfer.b.lds_transfer.is_direct_load", True, "must agree"),
        ("FwdXdlV3", f"{EPILOGUE}.n_per_wave_per_shuffle", 4, "4 does not divide a wave's"),
        ("FwdXdlV3", f"{EPILOGUE}.scalar_per_vector", 16, "16 does not divide a work-item's"),
        ("FwdXdlV3", f"{C_CLUSTER}.m_wave_per_xdl", 24, "24 does not divide the length of a pass"),
        ("FwdXdlV3", f"{C_CLUSTER}.n_block", 2, "expected 1, found 2"),
        ("FwdXdlV3", "block_gemm.scheduler", PipelineScheduler.INTERWAVE, "expected Intrawave"),
        (
            "FwdXdlV3",
            "block_gemm.pipeline_version",
            PipelineVersion.WEIGHT_ONLY,
            "expected one of v1",
        ),
        (
            "FwdXdl",
            "loop_scheduler",
            PipelineScheduler.INTRAWAVE,
            "expected one of Default, Interwave",
        ),
        ("FwdWmma", "thread_block.block_size", 256, "expected 128 (2×2 waves of 32 lanes)"),
        ("FwdWmma", "gridwise_gemm.pipeline_version", PipelineVersion.V3, "expected one of v1, v2"),
        ("FwdDl", "thread_block.block_size", 16, "expected 8 (8×1 work-items)"),
        ("FwdDl", "thread_block.tile_size.n", 8, "expected 4 (2 fragments of 2"),
        ("FwdDl", "transfer.a.src_vector_tensor_lengths", (4, 1, 1, 1), "(4, 1, 1, 1) does not"),
        ("FwdDl", "transfer.c.dst_scalar_per_vector", 4, "4 does not divide n1_per_thread, 2"),
        (
            "BwdDataXdl",
            "bwd_data_specialization",
            ConvSpecialization.ODD_C,
            "expected one of Default",
        ),
        ("BwdWeightXdl", "bwd_weight_specialization", ConvSpecialization.FILTER_3x3, "expected"),
        ("BwdWeightXdl", "transfer.a.block_transfer.k_batch_size", 2, "2 does not divide"),
        ("BwdWeightXdl", "transfer.a.src_access_order.order", (0, 1, 2), "(0, 1, 2) is not a"),
        (
            "GemmXdlSplitK",
            "block_gemm.pipeline_version",
            PipelineVersion.V4,
            "expected one of v1, v2",
        ),
        ("Tile", "thread_block.tile_size.k", 12, "12 is not a multiple of 1 warps × 8"),
    ],
)
def test_a_violated_limit_names_its_member_and_the_values(family, path, value, objection):
    signature, algorithm = first_row(family)
    with pytest.raises(ConstraintError, match=re.escape(f"{path}: {objection}")):
        build(signature, changed(algorithm, path, value))


def test_a_cluster_may_be_smaller_than_the_block_but_not_larger():
    assert ConvBuilder[FORWARD, changed(V3, "transfer.a.block_transfer.m_n", 32)].Instance
    with pytest.raises(ConstraintError, match="needs 512 work-items, and the block has 256"):
        ConvBuilder[FORWARD, changed(V3, "transfer.a.block_transfer.m_n", 128)]


def test_the_portable_family_rejects_invalid_descriptors():
    with pytest.raises(ConstraintError, match="n_per_item: 3 does not divide n_per_block = 64"):
        ConvBuilder[FORWARD, Portable(64, 64, 16, 4, 3)]
    with pytest.raises(ConstraintError, match="k_waves: must be at least 1, not 0"):
        ConvBuilder[FORWARD, Portable(64, 64, 16, 4, 4, 0)]


def make_problem(channels=64, filters=128, filter_size=(3, 3), **fields):
    return ConvProblem.sized(2, channels, filters, (10, 10), filter_size, **fields)


def make_specialized(name):
    return attrs.evolve(V3, fwd_specialization=ConvSpecialization(name))


@pytest.mark.parametrize(
    ("algorithm", "problem", "objection"),
    [
        (V3, make_problem(channels=12), "the vector width of A, 8, does not divide C = 12"),
        (V3, make_problem(filters=12), "the vector width of the result, 8, does not divide K = 12"),
        (V3, make_problem(smem_budget=1024), "local memory: needs 32,768 bytes, has 1,024"),
        (V3, make_problem(k_batch=0), "k_batch must be at least 1, not 0"),
        (
            V3,
            make_problem(signature=conv(data_type=FP32)),
            "a_data_type: the kernel has fp16 and the",
        ),
        (V3, Problem(8, 8, 8), "takes a ConvProblem, not a Problem"),
        (V3, ConvProblem.sized(1, 8, 8, (9,), (3,)), "the kernel is 2D and the problem 1D"),
        (make_specialized("Filter1x1Pad0"), make_problem(), "needs a filter of 1 along every axis"),
        (
            make_specialized("Filter1x1Pad0"),
            make_problem(filter_size=(1, 1), padding=1),
            "needs no padding",
        ),
        (
            make_specialized("Filter1x1Stride1Pad0"),
            make_problem(filter_size=(1, 1), stride=2),
            "strides of 1",
        ),
        (make_specialized("Filter3x3"), make_problem(), "needs C = 1 in each group, not 64"),
        (changed(V3, "num_groups_to_merge", 4), make_problem(), "merging 4 groups needs C = 1"),
        (changed(V3, "num_groups_to_merge", 4), make_problem(6, 48, groups=6), "not divide G = 6"),
        (
            changed(V3, "gemm_specialization", GemmSpecialization.NK_PADDING),
            make_problem(padding=1),
            "GEMM M = 200 is not padded, so must be a multiple of 128",
        ),
        (
            changed(V3, "block_gemm.pipeline_version", PipelineVersion.V4),
            make_problem(128, filter_size=(1, 1)),
            "GEMM K = 128 makes 4 steps of 32, and this pipeline needs more than 4",
        ),
        (
            changed(first_row("FwdXdl")[1], "num_gemm_k_prefetch_stages", 2),
            make_problem(32),
            "9 steps of 32, and this pipeline needs an even number",
        ),
    ],
)
def test_an_unsupported_problem_has_an_objection(algorithm, problem, objection):
    kernel = ConvBuilder[FORWARD, algorithm].Instance
    assert objection in str(kernel.supports(problem, H100))
    with pytest.raises(ValueError, match=re.escape(objection)):
        kernel.source(problem, H100)


@pytest.mark.parametrize("name", ["Default", "OddC"])
def test_a_problem_within_the_constraints_is_supported(name):
    assert ConvBuilder[FORWARD, make_specialized(name)].Instance.supports(make_problem(), H100)


def test_only_forward_xdl_takes_channels_first():
    signature = conv(input=NGCHW, weight=GKCYX, output=NGKHW)
    assert ConvBuilder[signature, V3].Instance.supports(make_problem(), H100)
    wmma = ConvBuilder[signature, first_row("FwdWmma")[1]].Instance
    assert "the input layout NGCHW is not channels-last" in str(wmma.supports(make_problem(), H100))


def test_split_k_without_padding_needs_full_k_steps_in_every_slice():
    signature, algorithm = first_row("GemmXdlSplitK")
    unpadded = algorithm.with_specializations(GemmSpecialization.DEFAULT)
    kernel = GemmBuilder[signature, unpadded].Instance
    assert kernel.supports(Problem(128, 128, 96, k_batch=3), H100)
    assert "multiple of 2 parts × 32" in str(
        kernel.supports(Problem(128, 128, 96, k_batch=2), H100)
    )
    assert "width of B, 2, does not divide N = 127" in str(
        kernel.supports(Problem(128, 127, 96), H100)
    )


def test_device_limits_are_reported():
    kernel = GemmBuilder[GemmSignature(FP32), Portable(128, 128, 32, 4, 4)].Instance
    assert kernel.supports(Problem(8, 8, 8), GENERIC_GPU).objections == (
        "work-group size: needs 1024, has 256",
        "local memory: needs 67,584 bytes, has 32,768",
    )


def test_a_negative_size_is_unsupported():
    kernel = GemmBuilder[GemmSignature(FP32), Reference()].Instance
    assert "negative" in str(kernel.supports(Problem(-1, 2, 3), H100))
