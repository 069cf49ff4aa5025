"""The mma family: 16-bit floats and 8-bit integers on NVIDIA's tensor cores, from sm_80 on."""

from collections.abc import Iterator

from algorithms.families.common.limits import (
    check_at_most,
    check_multiple,
    check_one_of,
    check_positive,
    check_tensor_core_types,
)
from algorithms.families.common.tensor_core.search_space import enumerate_variants
from algorithms.families.mma.descriptor import K_STEP_BYTES, Mma
from algorithms.families.mma.engine import MIN_SM, MmaEngine
from algorithms.families.mma.search_space import TILES
from algorithms.problems import AnyProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.kernel import get_problem_target
from algorithms.typed.traits import ContractionTraits
from concepts import BF16, FP16, I8, U8, AnySignature, MmaAlgorithm


class MmaTraits(ContractionTraits):
    algorithm: Mma
    m_warps: int
    n_warps: int
    stages: int
    transposed: bool
    repack: bool

    @property
    def k_per_block(self) -> int:
        return K_STEP_BYTES // self.signature.a.data_type.size


class MmaFamily(ContractionFamily[MmaAlgorithm, MmaTraits]):
    name = "Mma"
    concept = MmaAlgorithm
    descriptor = Mma
    traits = MmaTraits

    def signature_objections(self, signature: AnySignature) -> Iterator[str]:
        return check_tensor_core_types(signature, (FP16, BF16, I8, U8))

    def limits(self, traits: MmaTraits) -> Iterator[str]:
        tile = traits.algorithm
        if objections := check_positive(tile):
            yield from objections
            return
        yield from check_one_of("m_warps × n_warps", tile.warp_count, (2, 4, 8))
        yield from check_multiple(
            "m_per_block", tile.m_per_block, "16 × m_warps", 16 * tile.m_warps
        )
        yield from check_multiple(
            "n_per_block", tile.n_per_block, "16 × n_warps", 16 * tile.n_warps
        )
        yield from check_one_of("stages", tile.stages, tuple(range(2, 9)))
        yield from check_at_most("accumulators per work-item", tile.accumulator_count, 128)

    def engine(self, traits: MmaTraits) -> MmaEngine:
        return MmaEngine(traits.algorithm)

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        return (self.build(signature, tile).Instance for tile in TILES)

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        signature = problem.signature
        if signature is None or get_problem_target(problem, device).sm < MIN_SM:
            return
        if self.admits_signature(signature):
            for tile in enumerate_variants(TILES, problem):
                yield self.build(signature, tile).Instance


MmaBuilder = MmaFamily()
