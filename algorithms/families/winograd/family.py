"""The Winograd family: dense 3 × 3 convolutions of stride 1, where the signature permits it."""

from collections.abc import Iterator

from algorithms.families.common.limits import (
    check_at_most,
    check_multiple,
    check_one_of,
    check_positive,
)
from algorithms.families.winograd import search_space
from algorithms.families.winograd.descriptor import TILE_SIZES, Winograd
from algorithms.families.winograd.fused_engine import FusedEngine
from algorithms.families.winograd.staged_engine import StagedEngine
from algorithms.opencl.engine import Engine
from algorithms.problems import AnyProblem, ConvProblem, winograd
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.kernel import get_problem_target
from algorithms.typed.traits import ContractionTraits, Operation
from concepts import FP32, AnySignature, BackwardData, Forward, WinogradAlgorithm

_MAX_ROWS = 16  # A fused kernel has a microkernel for each smaller count too.
_MAX_K_PER_BLOCK = 256  # The error bound depends on it.


class WinogradTraits(ContractionTraits):
    algorithm: Winograd
    tile_height: int
    tile_width: int
    width: int
    rows: int
    vectors: int
    fused: bool
    fused_weights: bool

    @property
    def block_size(self) -> int:
        if self.fused:
            return 1
        return self.m_per_block // self.rows * self.n_per_block // self.algorithm.columns


class WinogradFamily(ContractionFamily[WinogradAlgorithm, WinogradTraits, Forward | BackwardData]):
    name = "Winograd"
    concept = WinogradAlgorithm
    descriptor = Winograd
    traits = WinogradTraits
    operations = Operation.FORWARD, Operation.BACKWARD_DATA

    def signature_objections(self, signature: AnySignature) -> Iterator[str]:
        yield from [*super().signature_objections(signature)] or winograd.check_signature(signature)

    def limits(self, traits: WinogradTraits) -> Iterator[str]:
        descriptor = traits.algorithm
        if objections := check_positive(descriptor):
            yield from objections
            return
        rows, columns = descriptor.rows, descriptor.columns
        yield from check_one_of("tile_height", descriptor.tile_height, TILE_SIZES)
        yield from check_one_of("tile_width", descriptor.tile_width, TILE_SIZES)
        yield from check_one_of("width", descriptor.width, (2, 4, 8, 16))
        yield from check_at_most("rows", rows, _MAX_ROWS)
        yield from check_at_most("rows × vectors", rows * descriptor.vectors, 64)
        yield from check_multiple("m_per_block", descriptor.m_per_block, "rows", rows)
        yield from check_multiple("n_per_block", descriptor.n_per_block, "vectors × width", columns)
        yield from check_at_most("k_per_block", descriptor.k_per_block, _MAX_K_PER_BLOCK)
        if descriptor.fused_weights and not descriptor.fused:
            yield "fused_weights: expected False, because fused is False"

    def problem_objections(self, traits: WinogradTraits, problem: AnyProblem) -> Iterator[str]:
        assert isinstance(problem, ConvProblem)
        yield from winograd.check_geometry(problem.geometry, problem.groups)
        if not problem.num_ops():
            yield "the convolution has no products"

    def engine(self, traits: WinogradTraits) -> Engine:
        return (FusedEngine if traits.fused else StagedEngine)(traits.algorithm)

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        return (self.build(signature, x).Instance for x in search_space.SHIPPED_DESCRIPTORS)

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        if isinstance(problem, ConvProblem) and problem.may_use_winograd:
            target = get_problem_target(problem, device)
            if not target.is_gpu:
                for descriptor in search_space.enumerate_fused_candidates(problem, target):
                    yield self.build(problem.signature, descriptor).Instance

    def tuning_candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        """The staged kernels, whose estimates have not been compared with a GPU's timings."""
        if not (isinstance(problem, ConvProblem) and problem.may_use_winograd):
            return
        if get_problem_target(problem, device).is_gpu and problem.specs[0].data_type is FP32:
            for descriptor in search_space.STAGED_DESCRIPTORS:
                yield self.build(problem.signature, descriptor).Instance


WinogradBuilder = WinogradFamily()
