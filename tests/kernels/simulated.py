"""Runs one shard of some tiny problems on a kernel of each family, under Oclgrind."""

import sys

import attrs

from algorithms import Vector, VectorBuilder, Winograd, WinogradBuilder
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from concepts import FP16, FP32
from tests.kernel_cases import (
    OperandLayout,
    find_supporting_kernels,
    get_channels_last_order,
    make_conv_case,
    make_matmul_case,
)
from tests.kernels.layers import DIRECTIONS
from tilewright.problems.commands import parse_problem
from tilewright.verification.scratch import ScratchOperands


def enumerate_cases():
    nhwc, nchw = OperandLayout(get_channels_last_order(2)), OperandLayout((0, 1, 2, 3), 1, 2)
    for direction in DIRECTIONS:
        strided = Geometry.of((5, 9), (3, 2), stride=(1, 2), padding=1)
        yield make_conv_case(direction, 1, 1, 8, 16, strided, (nhwc,) * 3, types=(FP16, FP16))
        yield make_conv_case(direction, 1, 2, 3, 5, strided, (nchw,) * 3, 3, types=(FP32, FP32))
        same = Geometry.of((5, 9), (3, 3), padding=1)
        yield make_conv_case(direction, 2, 12, 1, 1, same, (nhwc,) * 3, types=(FP16, FP16))
    for direction, geometry in *((d, same) for d in DIRECTIONS), ("conv", strided):
        yield make_conv_case(direction, 1, 2, 1, 1, geometry, (nchw,) * 3, types=(FP32, FP32))
    wide = Geometry.of((3, 13), (3, 3), padding=1)
    for direction in "conv", "conv_backward_weight":
        yield make_conv_case(direction, 1, 1, 16, 8, wide, (nhwc,) * 3, types=(FP32, FP32))
    for split_k, order in (None, (0, 1)), (3, (1, 0)):
        layouts = OperandLayout(order), OperandLayout((0, 1)), OperandLayout((0, 1), 0, 2)
        yield make_matmul_case(16, 24, 72, layouts, split_k=split_k, types=(FP16, FP16), fused=True)
    for order in (0, 1), (1, 0):
        layouts = OperandLayout((0, 1)), OperandLayout(order), OperandLayout((0, 1))
        yield make_matmul_case(3, 22, 27, layouts, types=(FP32, FP32), fused=True)


def check_winograd(device):
    """Every dimension has a tail."""
    text = "conv c=5 k=11 size=5x6 filter=3 padding=1 epilogue=add allow_winograd=1"
    problem = parse_problem(text).with_device(device)
    staged = Winograd(width=2, rows=2, m_per_block=4, n_per_block=8, k_per_block=4, fused=False)
    for descriptor in staged, Winograd(), Winograd(fused_weights=True):
        kernel = WinogradBuilder.build(problem.signature, descriptor).Instance
        assert ScratchOperands(problem).verify_plan(kernel.plan(problem))


def check_prepacking(device):
    """A stem with copied rows, a run of padded rows, and a result that is stored by columns."""
    for text in (
        "conv c=3 k=18 size=4x31 filter=3 stride=2 padding=1 constants=weight",
        "conv c=8 k=16 size=3x9 filter=3 padding=1 epilogue=add constants=weight",
        "gemm m=19 n=21 k=70 layout=rrc constants=b",
    ):
        problem = parse_problem(text).with_device(device)
        descriptor = Vector(m_per_block=24, n_per_block=16, k_per_block=32)
        kernel = VectorBuilder.build(problem.signature, descriptor).Instance
        assert ScratchOperands(problem).verify_plan(kernel.plan(problem))


def main(shard_index, shard_count):
    device = resolve()
    # Oclgrind reports every device type. As a CPU target it supports every OpenCL C engine.
    device.target = attrs.evolve(device.target, is_gpu=False, compute_units=2, cache_bytes=2**18)
    for case in list(enumerate_cases())[shard_index::shard_count]:
        problem = case.get_problem()
        kernels = sorted(find_supporting_kernels(problem), key=lambda k: -k.estimate(problem))
        for kernel in {(k.family, k.traits.block_size > 1): k for k in kernels}.values():
            case.check(kernel)
            print(kernel.family.name)
    if shard_index == shard_count - 1:
        check_winograd(device)
    if shard_index == 0:
        check_prepacking(device)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
