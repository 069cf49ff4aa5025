"""One function for each row of the table of mistakes in docs/typed-layer.md."""

# Checkers differ in which line of a call they report, so each mistake must be on one line.
# ruff: noqa: E501

import attrs

from algorithms import (
    MNK,
    ConvBuilder,
    ConvForward,
    FwdXdlV3,
    FwdXdlV3Builder,
    Gemm,
    GemmBuilder,
    GemmXdlSplitK,
    Portable,
    PortableBuilder,
    Reference,
    Tensor,
)
from concepts import (
    FP16,
    FP32,
    GKYXC,
    GKZYXC,
    GNHWC,
    NDHWGC,
    NHWGC,
    NHWGK,
    BackwardWeight,
    Clamp,
    ColumnMajor,
    ConvSignature,
    Forward,
    GemmSignature,
    RowMajor,
    ThreadBlockDescriptor,
    static_assert,
)
from reflect import InstanceTraits

FORWARD = ConvSignature(
    spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK
)
BACKWARD_WEIGHT = ConvSignature(
    spatial_dim=2, direction=BackwardWeight, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK
)
PORTABLE = Portable(64, 32, 16, 4, 2)


@attrs.frozen
class IncompleteTile:
    m_per_block: int
    n_per_block: int
    k_per_block: int
    m_per_item: int
    k_waves: int
    double_buffer: bool


@attrs.frozen
class CompleteTile(IncompleteTile):
    n_per_item: int


@attrs.frozen
class MistypedTile(IncompleteTile):
    n_per_item: str


@attrs.frozen
class SizeWithoutM:
    n: int
    k: int


@attrs.frozen
class MistypedSize(SizeWithoutM):
    m: float


@attrs.frozen
class Block[Size]:
    block_size: int
    tile_size: Size


@attrs.frozen
class BlockWithoutM:
    block_size: int
    tile_size: SizeWithoutM


def check_members(
    complete: CompleteTile,
    incomplete: IncompleteTile,
    mistyped: MistypedTile,
    valid_block: Block[MNK],
    incomplete_block: Block[SizeWithoutM],
    mistyped_block: Block[MistypedSize],
) -> None:
    """a missing or mistyped member, at any depth"""
    print(ConvBuilder[FORWARD, complete])
    print(ConvBuilder[FORWARD, incomplete])  # error
    print(ConvBuilder[FORWARD, mistyped])  # error
    print(GemmBuilder[GemmSignature(FP32), complete])
    print(GemmBuilder[GemmSignature(FP32), incomplete])  # error
    print(PortableBuilder[FORWARD, complete])
    print(PortableBuilder[FORWARD, mistyped])  # error
    static_assert(ThreadBlockDescriptor[valid_block])
    static_assert(ThreadBlockDescriptor[incomplete_block])  # error
    static_assert(ThreadBlockDescriptor[mistyped_block])  # error
    static_assert(ThreadBlockDescriptor[BlockWithoutM])  # error


def check_layouts() -> None:
    """a layout of the wrong rank or role"""
    # fmt: off
    ConvSignature(spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK)
    ConvSignature(spatial_dim=2, direction=Forward, data_type=FP16, input=NDHWGC, weight=GKYXC, output=NHWGK)  # error
    ConvSignature(spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGC, weight=GKZYXC, output=NHWGK)  # error
    ConvSignature(spatial_dim=3, direction=Forward, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK)  # error
    ConvSignature(spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGK, weight=GKYXC, output=NHWGK)  # error
    # fmt: on
    GemmSignature(FP16, a_layout=NHWGC)  # error


def check_directions(forward: FwdXdlV3, gemm: GemmXdlSplitK) -> None:
    """an algorithm for another direction"""
    print(ConvBuilder[FORWARD, forward], FwdXdlV3Builder[FORWARD, forward])
    print(GemmBuilder[GemmSignature(FP16), gemm])
    print(ConvBuilder[BACKWARD_WEIGHT, forward])  # error
    print(FwdXdlV3Builder[BACKWARD_WEIGHT, forward])  # error
    print(FwdXdlV3Builder[GemmSignature(FP16), forward])  # error
    print(ConvBuilder[FORWARD, gemm])  # error
    print(GemmBuilder[FORWARD, PORTABLE])  # error


def check_tensors(
    x: Tensor[FP16, NHWGC],
    w: Tensor[FP16, GKYXC],
    fp32_x: Tensor[FP32, NHWGC],
    grouped_x: Tensor[FP16, GNHWC],
    a: Tensor[FP32, RowMajor],
    fp16_a: Tensor[FP16, RowMajor],
    column_major: Tensor[FP32, ColumnMajor],
) -> None:
    """a tensor of the wrong type or layout"""
    conv = ConvBuilder[FORWARD, Reference()].Instance()
    conv.run(x, w)
    conv.run(fp32_x, w)  # error
    conv.run(grouped_x, w)  # error
    conv.run(w, x)  # error
    conv.run(x, w, out=x)  # error
    gemm = GemmBuilder[GemmSignature(FP32), PORTABLE].Instance()
    gemm.run(a, a)
    gemm.run(fp16_a, a)  # error
    gemm.run(a, column_major)  # error
    portable = PortableBuilder[GemmSignature(FP32), PORTABLE].Instance()
    portable.run(a, a)
    portable.run(fp16_a, a)  # error
    portable.run(a, column_major)  # error
    signature = GemmSignature(FP32, b_layout=ColumnMajor, a_data_type=FP16)
    mixed = GemmBuilder[signature, PORTABLE].Instance()
    mixed.run(fp16_a, column_major)
    mixed.run(a, column_major)  # error
    mixed.run(fp16_a, a)  # error


def check_operations(a: Tensor[FP32, RowMajor]) -> None:
    """an operation that the signature does not have"""
    gemm = GemmBuilder[GemmSignature(FP32, c_operation=Clamp), PORTABLE].Instance()
    gemm.run(a, a, c_operation=Clamp(0, 6))
    gemm.run(a, a, a_operation=Clamp(0, 6))  # error


def check_interfaces() -> None:
    """an interface with the wrong arguments"""
    conv = ConvBuilder[FORWARD, Reference()].Instance
    gemm = PortableBuilder[GemmSignature(FP32), PORTABLE].Instance
    _valid_conv: ConvForward[FP16, NHWGC, GKYXC, NHWGK] = conv()
    _fp32_conv: ConvForward[FP32, NHWGC, GKYXC, NHWGK] = conv()  # error
    _grouped_conv: ConvForward[FP16, GNHWC, GKYXC, NHWGK] = conv()  # error
    _valid_gemm: Gemm[FP32] = gemm()
    _fp16_gemm: Gemm[FP16] = gemm()  # error
    _column_major_gemm: Gemm[FP32, ColumnMajor] = gemm()  # error


def check_trait_names() -> None:
    """a misspelled trait"""
    print(InstanceTraits[ConvBuilder[FORWARD, PORTABLE].Instance].blok_size)  # error
    own = InstanceTraits[PortableBuilder[FORWARD, PORTABLE].Instance]
    _count: int = own.m_per_item
    _text: str = own.m_per_item  # error
    print(own.m_per_xdl)  # error


def check_trait_tags() -> None:
    """the wrong tag for a trait"""
    common = InstanceTraits[ConvBuilder[FORWARD, PORTABLE].Instance]
    _fp32: type[FP32] = common.a_data_type  # error
    own = InstanceTraits[PortableBuilder[BACKWARD_WEIGHT, PORTABLE].Instance]
    _valid_type: type[FP16] = own.a_data_type
    _wrong_type: type[FP32] = own.a_data_type  # error
    _valid_layout: type[GKYXC] = own.e_layout
    _wrong_layout: type[NHWGK] = own.e_layout  # error
