"""The reference engine: one work-item for each output, without tiling or local memory."""

import attrs

from algorithms.contraction import Contraction, DynamicInt
from algorithms.families.reference.cost import estimate_step_cycles
from algorithms.opencl.engine import Engine, Workload
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from algorithms.scheduling import split_k

_BLOCK_SIZE = 64


@attrs.frozen
class ReferenceParameters:
    """The variables of `reference.cl`."""

    block_length: DynamicInt  # terms in a block of the sum; all of k if it needs no blocking


@attrs.frozen
class ReferenceEngine(Engine):
    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return Workload(
            tiles=_count_work_groups(contraction),
            slots=target.compute_units,
            k_step=1,
            step_seconds=estimate_step_cycles(_BLOCK_SIZE, target) * target.cycle_seconds,
            block_length=split_k.get_block_length(contraction),
        )

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        length = split_k.get_block_length(contraction)
        return generate(
            "families/reference/reference.cl",
            contraction,
            ReferenceParameters(DynamicInt(length if length > 1 else contraction.extent("k"))),
            groups=(_count_work_groups(contraction) * contraction.parts,),
            block=(_BLOCK_SIZE,),
        )


def _count_work_groups(contraction: Contraction) -> int:
    """For one split-K part."""
    output_count = contraction.extent("g") * contraction.extent("m") * contraction.extent("n")
    return ceil_div(output_count, _BLOCK_SIZE)
