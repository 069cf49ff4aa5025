"""The public API, and the mistakes that both mypy and the run-time checks detect.

These tests run, and `test_mypy.py` also checks this file. Unused ignores are errors there, so each
ignore comment asserts that mypy rejects its line.
"""

import dataclasses
from typing import assert_type

import numpy as np
import pytest

from algorithms import (
    MNK,
    ConvBackwardWeight,
    ConvBuilder,
    ConvForward,
    FwdXdlV3Builder,
    Gemm,
    GemmBuilder,
    Reference,
    Tensor,
    ThreadBlock,
    from_string,
    instances,
)
from concepts import (
    FP16,
    FP32,
    GKYXC,
    GNHWC,
    NDHWGC,
    NHWGC,
    NHWGK,
    BackwardData,
    BackwardWeight,
    Clamp,
    ColMajor,
    ColumnMajor,
    ConstraintError,
    ConvSignature,
    Forward,
    GemmSignature,
    Relu,
    RowMajor,
    ThreadBlockDescriptor,
    diagnose,
    static_assert,
)
from reflect import InstanceTraits, describe

from .samples import FORWARD, V3

BACKWARD_WEIGHT = ConvSignature(
    spatial_dim=2, direction=BackwardWeight, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK
)
IMAGES, FILTERS = np.ones((1, 4, 5, 1, 2), np.float16), np.ones((1, 3, 3, 3, 2), np.float16)


class SizeWithoutM:
    n, k = 128, 32


class BlockWithoutM:
    block_size, tile_size = 256, SizeWithoutM()


class BlockWithStrSize:
    block_size, tile_size = "256", MNK(128, 128, 32)


class WithoutBlock:
    gridwise_gemm, transfer, block_gemm = V3.gridwise_gemm, V3.transfer, V3.block_gemm
    fwd_specialization, gemm_specialization = V3.fwd_specialization, V3.gemm_specialization


class WithoutM(WithoutBlock):
    thread_block = BlockWithoutM()


class WithStrSize(WithoutBlock):
    thread_block = BlockWithStrSize()


@dataclasses.dataclass
class Complete(WithoutBlock):
    thread_block: ThreadBlock


def test_a_kernel_is_declared_reflected_on_and_run() -> None:
    kernel = ConvBuilder[FORWARD, Reference()].Instance
    traits = InstanceTraits[kernel]
    assert traits.a_data_type is FP16
    assert from_string(traits.instance_string()) is kernel
    op: ConvForward[FP16, NHWGC, GKYXC, NHWGK] = kernel()
    x, w = Tensor[FP16, NHWGC].from_numpy(IMAGES), Tensor[FP16, GKYXC].from_numpy(FILTERS)
    y = assert_type(op.run(x, w, stride=1, padding=1), Tensor[FP16, NHWGK])
    assert type(y) is Tensor[FP16, NHWGK]
    assert y.numpy()[0, :, 0, 0, 0].tolist() == [8, 12, 12, 8]
    static_assert(ThreadBlockDescriptor[ThreadBlock])
    assert "block_size" in diagnose(ThreadBlockDescriptor, object)
    assert describe(kernel).brief() == "2D Forward convolution"
    assert kernel in instances(FORWARD)


def test_traits_keep_their_exact_types() -> None:
    signature = ConvSignature(
        spatial_dim=2,
        direction=BackwardData,
        data_type=FP16,
        input=NHWGC,
        weight=GKYXC,
        output=NHWGK,
        input_data_type=FP32,
        input_operation=Relu,
    )
    traits = InstanceTraits[ConvBuilder[signature, Reference()].Instance]
    assert assert_type(traits.a_data_type, type[FP16]) is FP16
    assert assert_type(traits.e_data_type, type[FP32]) is FP32
    assert assert_type(traits.a_layout, type[NHWGK]) is NHWGK
    assert assert_type(traits.in_layout, type[NHWGC]) is NHWGC
    assert assert_type(traits.direction, type[BackwardData]) is BackwardData
    assert assert_type(traits.cde_elementwise_operation, type[Relu]) is Relu
    assert assert_type(traits.block_size, int) == 0


def test_a_gemm_mirrors_a_convolution() -> None:
    kernel = GemmBuilder[GemmSignature(FP32, b_layout=ColMajor), Reference()].Instance
    op: Gemm[FP32, RowMajor, ColumnMajor] = kernel()
    assert Gemm[FP32, RowMajor, ColumnMajor].holds(op)
    assert assert_type(InstanceTraits[kernel].b_layout, type[ColumnMajor]) is ColumnMajor


def test_a_subscripted_interface_has_the_traits_that_its_arguments_determine() -> None:
    traits = InstanceTraits[ConvBackwardWeight[FP16, NHWGC, GKYXC, NHWGK]]
    assert assert_type(traits.e_layout, type[GKYXC]) is GKYXC
    assert (traits.spatial_dim, traits.b_data_type) == (2, FP16)
    assert not hasattr(traits, "block_size")


def test_a_familys_builder_gives_that_familys_traits() -> None:
    kernel = FwdXdlV3Builder[FORWARD, V3].Instance
    op: ConvForward[FP16, NHWGC, GKYXC, NHWGK] = kernel()
    assert isinstance(op, ConvBuilder[FORWARD, V3].Instance)
    assert assert_type(InstanceTraits[kernel].m_per_xdl, int) == 32
    with pytest.raises(AttributeError, match="no trait 'm_per_wmma'"):
        print(InstanceTraits[kernel].m_per_wmma)  # type: ignore[union-attr]


def test_any_class_with_the_members_gives_the_same_kernel() -> None:
    kernel = ConvBuilder[FORWARD, Complete(V3.thread_block)].Instance
    assert kernel is ConvBuilder[FORWARD, V3].Instance


def test_a_missing_member() -> None:
    with pytest.raises(ConstraintError, match=r"\.thread_block: expected ThreadBlockDescriptor"):
        ConvBuilder[FORWARD, WithoutBlock()]  # type: ignore[index]


def test_a_nested_missing_member() -> None:
    with pytest.raises(ConstraintError, match=r"tile_size\.m: expected int, found nothing"):
        ConvBuilder[FORWARD, WithoutM()]  # type: ignore[index]
    static_assert(not ThreadBlockDescriptor[BlockWithoutM])  # type: ignore[index]


def test_a_wrong_member_type() -> None:
    with pytest.raises(ConstraintError, match=r"block_size: expected int, found '256' \(str\)"):
        FwdXdlV3Builder[FORWARD, WithStrSize()]  # type: ignore[index]


def test_a_3d_layout_in_a_2d_signature() -> None:
    with pytest.raises(ConstraintError, match=r"input: expected one of .*, found NDHWGC"):
        ConvSignature(  # type: ignore[misc]
            spatial_dim=2,
            direction=Forward,
            data_type=FP16,
            input=NDHWGC,
            weight=GKYXC,
            output=NHWGK,
        )


def test_a_forward_algorithm_with_a_backward_signature() -> None:
    with pytest.raises(ConstraintError, match="bwd_weight_specialization"):
        ConvBuilder[BACKWARD_WEIGHT, V3]  # type: ignore[index]
    with pytest.raises(ConstraintError, match="FwdXdlV3 computes Forward, not BackwardWeight"):
        FwdXdlV3Builder[BACKWARD_WEIGHT, V3]  # type: ignore[index]


def test_a_tensor_of_the_wrong_type_or_layout_or_in_the_wrong_position() -> None:
    op = ConvBuilder[FORWARD, Reference()].Instance()
    x, w = Tensor[FP16, NHWGC].from_numpy(IMAGES), Tensor[FP16, GKYXC].from_numpy(FILTERS)
    fp32_x = Tensor[FP32, NHWGC].from_numpy(IMAGES.astype(np.float32))
    with pytest.raises(TypeError, match=r"x: expected Tensor\[FP16, NHWGC\], found Tensor\[FP32"):
        op.run(fp32_x, w)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match=r"found Tensor\[FP16, GNHWC\]"):
        op.run(Tensor[FP16, GNHWC].from_numpy(IMAGES), w)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match=r"found Tensor\[FP16, GKYXC\]"):
        op.run(w, x)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="operation is PassThrough"):
        op.run(x, w, output_operation=Clamp(0, 6))  # type: ignore[arg-type]


def test_a_base_interface_with_the_wrong_type() -> None:
    kernel = ConvBuilder[FORWARD, Reference()].Instance
    op: ConvForward[FP32, NHWGC, GKYXC, NHWGK] = kernel()  # type: ignore[assignment]
    assert not ConvForward[FP32, NHWGC, GKYXC, NHWGK].holds(op)


def test_limits_are_checked_on_subscription_only() -> None:
    algorithm = V3.with_thread_block(ThreadBlock(128, MNK(128, 128, 32)))
    with pytest.raises(ConstraintError, match=r"expected 256 \(2×2 waves of 64 lanes\), found 128"):
        ConvBuilder[FORWARD, algorithm]
