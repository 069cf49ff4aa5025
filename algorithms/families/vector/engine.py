"""The vector engine: a BLIS-style GEMM for CPUs, with packed panels and a SIMD microkernel."""

from collections.abc import Iterator

import attrs

from algorithms.contraction import Contraction
from algorithms.families.vector.blocking import Blocking
from algorithms.families.vector.cost import choose_tiling
from algorithms.families.vector.descriptor import Vector
from algorithms.families.vector.parameters import make_parameters
from algorithms.families.vector.prepacking import make_prepacking
from algorithms.families.vector.repacking import get_repacked_placements
from algorithms.opencl.engine import Engine, Prepacking, Workload, check_private_memory
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.problems import AnyProblem


@attrs.frozen
class VectorEngine(Engine):
    descriptor: Vector

    def get_repacked_placements(self, problem: AnyProblem) -> dict[int, Placement]:
        return get_repacked_placements(problem) if self.descriptor.repack else {}

    def prepare(self, contraction: Contraction) -> Contraction:
        simplified = contraction.simplify()
        return simplified.transpose() if self.descriptor.transposed else simplified

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        if target.is_gpu:
            yield "the vector engine is for CPUs"
        blocking = Blocking(contraction, self.descriptor, target)
        yield from check_private_memory(blocking.private_bytes)

    def prepack(self, contraction: Contraction, target: Target, slot: int) -> Prepacking | None:
        blocking = Blocking(contraction, self.descriptor, target)
        return make_prepacking(blocking, slot) if blocking.is_b_prepacked else None

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        blocking = Blocking(contraction, self.descriptor, target)
        return choose_tiling(blocking, part_count=None).workload

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        blocking = Blocking(contraction, self.descriptor, target)
        tiling = choose_tiling(blocking, contraction.parts)
        parameters = make_parameters(blocking, tiling.tile_rows, tiling.tile_columns)
        group_count = tiling.workload.tiles * contraction.parts
        scratch_bytes = parameters.scratch_length * contraction.a.data_type.size
        return generate(
            "families/vector/vector.cl",
            contraction,
            parameters,
            groups=(group_count,),
            block=(1,),
            k_step=tiling.workload.k_step,
            scratch_bytes=int(group_count * scratch_bytes),
        )
