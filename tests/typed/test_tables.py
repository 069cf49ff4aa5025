"""Every shipped row builds, and is correct on the default device or has a reason to reject it."""

import pytest

from algorithms import ConvProblem, Operation, Problem, build, instances, tables
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import H100
from concepts import (
    FP16,
    FP32,
    GKCYX,
    GNWC,
    KXGC,
    MATRIX_LAYOUTS,
    NGCHW,
    NGKHW,
    NWGK,
    GemmSignature,
    GemmSpecialization,
    PipelineVersion,
)

from .exact import assert_exact
from .samples import FORWARD, V3, changed, conv, first_row, signatures_of

ROWS = [
    pytest.param(
        table,
        signature,
        row,
        id=f"{name}-{Operation.of(signature)}-{signature.a.data_type.name}-{row}",
        marks=[pytest.mark.exhaustive] * (row + variant > 0),
    )
    for name, table in tables().items()
    for variant, signature in enumerate(signatures_of(table))
    for row in range(len(table.rows))
]
# Several tiles, partial ones at the edges, and enough K steps for the deepest pipeline.
CONV_PROBLEM = ConvProblem.sized(
    3,
    2 * 56,
    2 * 72,
    (23, 10),
    (3, 2),
    stride=(2, 1),
    padding=((1, 2), 0),
    dilation=(1, 2),
    groups=2,
)


def make_problem(kernel):
    if kernel.operation is not Operation.GEMM:
        return CONV_PROBLEM
    is_padded = kernel.traits.gemm_specialization is GemmSpecialization.MNK_PADDING
    return Problem(264, 200, 104) if is_padded else Problem(256, 256, 192)


def test_all_of_cks_rows_are_shipped():
    assert sum(len(t.rows) for name, t in tables().items() if name.startswith("device_")) == 92


@pytest.mark.slow
@pytest.mark.parametrize(("table", "signature", "row"), ROWS)
def test_a_row_computes_the_correct_result(table, signature, row):
    kernel = table.instances(signature)[row]
    problem = make_problem(kernel)
    assert kernel.supports(problem, H100)
    if not (verdict := kernel.supports(problem)):
        assert all(
            objection.startswith(("local memory", "work-group")) for objection in verdict.objections
        )
        pytest.skip(f"{resolve()}: {verdict}")
    assert_exact(kernel, problem, split_k=1 + row % 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("FwdXdl", {"num_gemm_k_prefetch_stages": 3}),
        ("FwdXdlV3", {f"transfer.{x}.lds_transfer.is_direct_load": True for x in "ab"}),
        ("FwdWmma", {"gridwise_gemm.pipeline_version": PipelineVersion.V4}),
        ("FwdDl", {"thread_config.k_per_thread": 2}),
    ],
)
def test_pipelines_absent_from_the_tables_are_correct(family, changes):
    signature, algorithm = first_row(family)
    for path, value in changes.items():
        algorithm = changed(algorithm, path, value)
    assert_exact(build(signature, algorithm).Instance, CONV_PROBLEM)


def test_a_loop_that_intels_vectoriser_would_miscompile_is_correct():
    wide = changed(V3, "gridwise_gemm.xdl_params.n_xdl_per_wave", 4)
    assert_exact(
        build(FORWARD, changed(wide, "thread_block.tile_size.n", 256)).Instance, CONV_PROBLEM
    )


def test_load_width_is_reduced_for_channels_first_layouts():
    signature = conv(input=NGCHW, weight=GKCYX, output=NGKHW)
    assert_exact(build(signature, V3).Instance, CONV_PROBLEM)


def test_merged_groups_are_correct():
    merged = changed(first_row("FwdXdl")[1], "num_groups_to_merge", 2)
    assert_exact(
        build(FORWARD, merged).Instance, ConvProblem.sized(2, 4, 4, (5, 6), (3, 3), groups=4)
    )


@pytest.mark.parametrize("data_type", [FP16, FP32])
@pytest.mark.parametrize("a", MATRIX_LAYOUTS)
@pytest.mark.parametrize("b", MATRIX_LAYOUTS)
def test_some_split_k_rows_take_any_size(data_type, a, b):
    problem = Problem(127, 61, 437, k_batch=5)
    kernels = [
        k for k in instances(GemmSignature(data_type, a, b)) if k.family.name == "GemmXdlSplitK"
    ]
    assert_exact(next(kernel for kernel in kernels if kernel.supports(problem)), problem, split_k=5)


def test_a_table_covers_every_rank_and_layout_that_its_family_admits():
    def get_family_names(signature):
        return {kernel.family.name for kernel in instances(signature)}

    forward_families = {"FwdXdlV3", "FwdXdl", "FwdWmma", "FwdDl", "Tile"}
    assert forward_families < get_family_names(
        conv(spatial_dim=1, input=GNWC, weight=KXGC, output=NWGK)
    )
    assert forward_families & get_family_names(conv(input=NGCHW, output=NGKHW)) == {
        "FwdXdlV3",
        "FwdXdl",
    }
    with pytest.raises(TypeError, match="is for Forward in fp16"):
        tables()["device_grouped_conv_fwd_xdl_f16_instances"].instances(conv(data_type=FP32))
