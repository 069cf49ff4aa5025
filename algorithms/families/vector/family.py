"""The vector family, for CPUs. It accepts every signature."""

from collections.abc import Iterator

from algorithms.families.common.limits import (
    check_at_most,
    check_multiple,
    check_one_of,
    check_positive,
)
from algorithms.families.vector import search_space
from algorithms.families.vector.descriptor import K_STEP, MAX_K_PER_BLOCK, Vector
from algorithms.families.vector.engine import VectorEngine
from algorithms.problems import AnyProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.kernel import get_problem_target
from algorithms.typed.traits import ContractionTraits
from concepts import AnySignature, VectorAlgorithm

_MAX_ACCUMULATOR_VECTORS = 64


class VectorTraits(ContractionTraits):
    algorithm: Vector
    width: int
    rows: int
    vectors: int
    transposed: bool
    repack: bool

    @property
    def block_size(self) -> int:
        return 1


class VectorFamily(ContractionFamily[VectorAlgorithm, VectorTraits]):
    name = "Vector"
    concept = VectorAlgorithm
    descriptor = Vector
    traits = VectorTraits

    def limits(self, traits: VectorTraits) -> Iterator[str]:
        descriptor = traits.algorithm
        if objections := check_positive(descriptor):
            yield from objections
            return
        rows, columns = descriptor.rows, descriptor.columns
        accumulator_count = rows * descriptor.vectors
        yield from check_one_of("width", descriptor.width, (2, 4, 8, 16))
        yield from check_at_most("rows × vectors", accumulator_count, _MAX_ACCUMULATOR_VECTORS)
        yield from check_multiple("m_per_block", descriptor.m_per_block, "rows", rows)
        yield from check_multiple("n_per_block", descriptor.n_per_block, "vectors × width", columns)
        yield from check_multiple(
            "k_per_block", descriptor.k_per_block, "the widest vector", K_STEP
        )
        yield from check_at_most("k_per_block", descriptor.k_per_block, MAX_K_PER_BLOCK)

    def inert(self, traits: VectorTraits) -> dict[str, str]:
        return {} if traits.operation.direction else {"repack": "a GEMM has no images to repack"}

    def engine(self, traits: VectorTraits) -> VectorEngine:
        return VectorEngine(traits.algorithm)

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        for descriptor in search_space.enumerate_instances(signature):
            yield self.build(signature, descriptor).Instance

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        target, signature = get_problem_target(problem, device), problem.signature
        if target.is_gpu or signature is None:
            return
        for descriptor in search_space.enumerate_candidates(problem, signature, target):
            yield self.build(signature, descriptor).Instance


VectorBuilder = VectorFamily()
