"""Signatures and algorithms that several tests share."""

from typing import Any

import attrs

from algorithms import (
    MNK,
    AccessOrder,
    BlockGemm,
    BlockTransfer,
    Epilogue,
    FwdXdlV3,
    GridwiseFwdXdlGemm,
    InputTransfer,
    LdsTransfer,
    Operation,
    OutputTransfer,
    ThreadBlock,
    ThreadCluster,
    Transfer,
    XdlParams,
    tables,
)
from algorithms.ck.tables import Table
from concepts import (
    DATA_TYPES,
    FP16,
    GKYXC,
    MATRIX_LAYOUTS,
    NHWGC,
    NHWGK,
    AnyConvSignature,
    AnySignature,
    ConvSignature,
    Forward,
    GemmSignature,
    PipelineScheduler,
    PipelineVersion,
)

FORWARD = ConvSignature(
    spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK
)

_INPUT_TRANSFER = InputTransfer(
    block_transfer=BlockTransfer(k0=4, m_n=64, k1=1),
    lds_transfer=LdsTransfer(2, 8, 8, is_direct_load=False, lds_padding=False),
    block_transfer_access_order=AccessOrder((1, 0, 2)),
    src_access_order=AccessOrder((1, 0, 2)),
)
V3 = FwdXdlV3(
    thread_block=ThreadBlock(256, MNK(128, 128, 32)),
    gridwise_gemm=GridwiseFwdXdlGemm(8, 8, XdlParams(32, 32, 2, 2)),
    transfer=Transfer(
        _INPUT_TRANSFER,
        _INPUT_TRANSFER,
        OutputTransfer(ThreadCluster(1, 32, 1, 8), Epilogue(1, 1, 8)),
    ),
    block_gemm=BlockGemm(PipelineVersion.V1, PipelineScheduler.INTRAWAVE),
)


def conv(direction: Any = Forward, data_type: Any = FP16, **changes: Any) -> AnyConvSignature:
    fields: dict[str, Any] = {"spatial_dim": 2, "input": NHWGC, "weight": GKYXC, "output": NHWGK}
    return ConvSignature(direction=direction, data_type=data_type, **fields | changes)


def changed(record: Any, path: str, value: object) -> Any:
    """A copy with the member at a dotted path replaced."""
    name, _, subpath = path.partition(".")
    return attrs.evolve(
        record, **{name: changed(getattr(record, name), subpath, value) if subpath else value}
    )


def signatures_of(table: Table) -> list[AnySignature]:
    """A signature for each of the table's data types and operations."""
    types: list[Any] = [tag for tag in DATA_TYPES if tag.name in table.data_types]
    if table.family.operations != (Operation.GEMM,):
        return [conv(op.direction, tag) for tag in types for op in table.family.operations]
    by_name = {layout.name: layout for layout in MATRIX_LAYOUTS}
    a, b, c = (by_name[name] for name in table.layouts or ())
    return [GemmSignature(tag, a, b, c) for tag in types]


def first_row(family: str) -> tuple[AnySignature, Any]:
    """A valid signature and algorithm for the family of that name."""
    table = next(table for table in tables().values() if table.family.name == family)
    return signatures_of(table)[0], table.algorithms[0]


CK_FAMILIES = (
    "FwdXdlV3",
    "FwdXdl",
    "FwdWmma",
    "FwdDl",
    "BwdDataXdl",
    "BwdWeightXdl",
    "GemmXdlSplitK",
    "Tile",
)
