"""The mma engine, for NVIDIA GPUs from sm_80 on: a multistage mainloop of cp.async and mma.sync."""

from collections.abc import Iterator

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.tensor_core.engine import TensorCoreEngine
from algorithms.families.common.tensor_core.epilogue_store import EpilogueStore
from algorithms.families.common.tensor_core.hardware import (
    format_operand_types,
    get_accumulator_constraint,
)
from algorithms.families.common.tensor_core.mainloop import Mainloop
from algorithms.families.common.tensor_core.tile_scheduler import TileScheduler
from algorithms.families.mma.cost import estimate_workload
from algorithms.families.mma.descriptor import Mma
from algorithms.families.mma.pipeline import MmaPipeline
from algorithms.opencl.engine import Workload
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target

MIN_SM = 80


@attrs.frozen(kw_only=True)
class MmaParameters:
    """The variables of mma.cl. `pending_copy_groups` stay in flight while a stage is multiplied."""

    descriptor: Mma
    mainloop: Mainloop
    scheduler: TileScheduler
    store: EpilogueStore
    opcode: str
    accumulator_constraint: str
    pending_copy_groups: int
    resident: int
    ptx: bool = True


class MmaEngine(TensorCoreEngine[Mma]):
    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        if target.sm < MIN_SM:
            yield f"mma needs an NVIDIA GPU of compute capability 8.0 or more, not {target.name}"

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        return MmaPipeline(self.descriptor, contraction).mainloop.local_bytes

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return estimate_workload(MmaPipeline(self.descriptor, contraction), target)

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        pipeline = MmaPipeline(self.descriptor, contraction)
        parameters = MmaParameters(
            descriptor=self.descriptor,
            mainloop=pipeline.mainloop,
            scheduler=pipeline.scheduler,
            store=pipeline.epilogue,
            opcode=_format_opcode(contraction),
            accumulator_constraint=get_accumulator_constraint(contraction),
            pending_copy_groups=self.descriptor.stages - 2,
            resident=pipeline.occupancy,
        )
        return generate(
            "families/mma/mma.cl",
            contraction,
            parameters,
            groups=(pipeline.scheduler.tile_count * contraction.parts,),
            block=(self.descriptor.block_size,),
            k_step=pipeline.mainloop.k_step,
        )


def _format_opcode(contraction: Contraction) -> str:
    k, accumulator = (32, "s32") if contraction.accumulation.is_integer else (16, "f32")
    types = format_operand_types(contraction)
    return f"mma.sync.aligned.m16n8k{k}.row.col.{accumulator}.{types}.{accumulator}"
