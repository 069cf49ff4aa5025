"""The wgmma family: fp16, bf16 and 8-bit integers on the tensor cores of NVIDIA Hopper."""

from collections.abc import Iterator

from algorithms.families.common.limits import (
    check_at_most,
    check_multiple,
    check_one_of,
    check_positive,
    check_tensor_core_types,
)
from algorithms.families.common.tensor_core.hopper import HOPPER_SM, WGMMA_M
from algorithms.families.common.tensor_core.search_space import enumerate_variants
from algorithms.families.wgmma.descriptor import K_STEP_BYTES, Wgmma
from algorithms.families.wgmma.engine import WgmmaEngine
from algorithms.families.wgmma.search_space import get_n_multiple, get_tiles
from algorithms.problems import AnyProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.kernel import get_problem_target
from algorithms.typed.traits import ContractionTraits
from concepts import BF16, FP16, I8, U8, AnySignature, WgmmaAlgorithm

_MAX_WARPGROUPS = 4


class WgmmaTraits(ContractionTraits):
    algorithm: Wgmma
    consumers: int
    producers: int
    stages: int
    transposed: bool
    repack: bool

    @property
    def block_size(self) -> int:
        return self.algorithm.block_size

    @property
    def k_per_block(self) -> int:
        return K_STEP_BYTES // self.signature.a.data_type.size


class WgmmaFamily(ContractionFamily[WgmmaAlgorithm, WgmmaTraits]):
    name = "Wgmma"
    concept = WgmmaAlgorithm
    descriptor = Wgmma
    traits = WgmmaTraits

    def signature_objections(self, signature: AnySignature) -> Iterator[str]:
        return check_tensor_core_types(signature, (FP16, BF16, I8, U8))

    def limits(self, traits: WgmmaTraits) -> Iterator[str]:
        tile = traits.algorithm
        if objections := check_positive(tile):
            yield from objections
            return
        m_multiple, n_multiple = WGMMA_M * tile.consumers, get_n_multiple(traits.signature)
        max_n, max_accumulators = 256, 192
        if tile.warpgroup_count >= _MAX_WARPGROUPS:  # Each thread has fewer registers.
            max_n, max_accumulators = 192, 128 if tile.consumers < 3 else 96
        yield from check_multiple("m_per_block", tile.m_per_block, "64 × consumers", m_multiple)
        yield from check_multiple("n_per_block", tile.n_per_block, "wgmma's n step", n_multiple)
        yield from check_at_most("n_per_block", tile.n_per_block, max_n)
        yield from check_one_of("producers", tile.producers, (1, 2))
        yield from check_at_most("consumers + producers", tile.warpgroup_count, _MAX_WARPGROUPS)
        yield from check_one_of("stages", tile.stages, tuple(range(2, 17)))
        yield from check_at_most(
            "accumulators per work-item", tile.accumulator_count, max_accumulators
        )

    def engine(self, traits: WgmmaTraits) -> WgmmaEngine:
        return WgmmaEngine(traits.algorithm)

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        return (self.build(signature, tile).Instance for tile in get_tiles(signature))

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        signature = problem.signature
        if signature is None or get_problem_target(problem, device).sm != HOPPER_SM:
            return
        if self.admits_signature(signature):
            for tile in enumerate_variants(get_tiles(signature), problem):
                yield self.build(signature, tile).Instance


WgmmaBuilder = WgmmaFamily()
