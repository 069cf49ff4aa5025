"""The portable engine's own family. Unlike CK's, its kernels take every signature and problem."""

import math
from collections.abc import Iterator

import attrs

from algorithms.families.common.limits import check_positive
from algorithms.families.portable import search_space
from algorithms.families.portable.descriptor import Portable
from algorithms.families.portable.engine import PortableEngine
from algorithms.families.portable.tiling import ThreadLayout, Tiling
from algorithms.lowering import lower
from algorithms.opencl.target import WARP_SIZE
from algorithms.problems import AnyProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.traits import ContractionTraits
from concepts import AnySignature, PortableAlgorithm

_N_LANES = 8  # A warp of 4 × 8 lanes reads local memory without bank conflicts.
_VECTOR_WIDTH = 4
_MAX_UNROLL_FACTOR = 16


class PortableTraits(ContractionTraits):
    algorithm: Portable
    m_per_item: int
    n_per_item: int
    k_waves: int
    double_buffer: bool

    @property
    def block_size(self) -> int:
        accumulator_count = self.m_per_block * self.n_per_block * self.k_waves
        return accumulator_count // (self.m_per_item * self.n_per_item)


class PortableFamily(ContractionFamily[PortableAlgorithm, PortableTraits]):
    name = "Portable"
    concept = PortableAlgorithm
    descriptor = Portable
    traits = PortableTraits

    def limits(self, traits: PortableTraits) -> Iterator[str]:
        if objections := check_positive(traits.algorithm):
            yield from objections
            return
        fields = attrs.asdict(traits.algorithm)
        for name, axis in ("m_per_item", "m"), ("n_per_item", "n"), ("k_waves", "k"):
            if (tile_size := fields[f"{axis}_per_block"]) % fields[name]:
                yield f"{name}: {fields[name]} does not divide {axis}_per_block = {tile_size}"

    def engine(self, traits: PortableTraits) -> PortableEngine:
        n = _make_thread_layout(traits.n_per_block, traits.n_per_item, _N_LANES)
        m = _make_thread_layout(traits.m_per_block, traits.m_per_item, WARP_SIZE // n.lane_count)
        tiling = Tiling(
            m=m,
            n=n,
            tile_k=traits.k_per_block,
            a=_VECTOR_WIDTH,
            b=_VECTOR_WIDTH,
            store_width=_VECTOR_WIDTH,
            k_waves=traits.k_waves,
            buffer_count=1 + traits.double_buffer,
            unroll_factor=min(traits.k_per_block // traits.k_waves, _MAX_UNROLL_FACTOR),
        )
        return PortableEngine(tiling, may_transpose=True)

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        return (self.build(signature, algorithm).Instance for algorithm in search_space.SHIPPED)

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> Iterator[AnyKernel]:
        if problem.signature is None:
            return
        m = n = 1
        if contractions := lower(problem):
            # Whether M and N are swapped does not depend on the tile.
            engine = self.build(problem.signature, search_space.SMALLEST).Instance.engine()
            prepared = engine.prepare(contractions[-1])
            m, n = prepared.extent("m"), prepared.extent("n")
        for algorithm in search_space.enumerate_candidates(m, n):
            yield self.build(problem.signature, algorithm).Instance


def _make_thread_layout(tile_size: int, accumulator_count: int, max_lanes: int) -> ThreadLayout:
    thread_count = tile_size // accumulator_count
    fragment_size = math.gcd(accumulator_count, _VECTOR_WIDTH)
    lane_count = math.gcd(thread_count, max_lanes)
    return ThreadLayout(
        accumulator_count // fragment_size, thread_count // lane_count, lane_count, fragment_size
    )


PortableBuilder = PortableFamily()
