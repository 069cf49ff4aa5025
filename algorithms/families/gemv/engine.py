"""The matrix-vector engines: one work-item for each core, or work-groups that reduce along k."""

from collections.abc import Iterator

import attrs

from algorithms.contraction import Contraction, DynamicInt
from algorithms.families.gemv.blocking import CpuBlocking, GroupBlocking, orient_contraction
from algorithms.families.gemv.cost import choose_partition, make_group_workload
from algorithms.families.gemv.descriptor import Gemv
from algorithms.opencl.engine import Engine, Workload, check_block_size, check_private_memory
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div


@attrs.frozen
class GemvEngine(Engine):
    algorithm: Gemv

    def prepare(self, contraction: Contraction) -> Contraction:
        return orient_contraction(contraction, self.algorithm.transposed)

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        if contraction.a.windows or contraction.b.windows:
            yield "a matrix-vector kernel reads no padding"
        if len(contraction.k) > 1:
            yield "the reduction's axes do not have a single stride in both operands"


@attrs.frozen
class SingleItemEngine(GemvEngine):
    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        yield from super().objections(contraction, target)
        if target.is_gpu:
            yield "work-groups of one work-item are for CPUs"
        blocking = CpuBlocking.create(contraction, self.algorithm)
        yield from check_private_memory(blocking.private_bytes)

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        blocking = CpuBlocking.create(contraction, self.algorithm)
        return choose_partition(contraction, blocking, target, part_count=None).workload

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        c, blocking = contraction, CpuBlocking.create(contraction, self.algorithm)
        workload, tile_columns = choose_partition(c, blocking, target, c.parts)
        return generate(
            "families/gemv/single_item.cl",
            c,
            blocking,
            groups=(workload.tiles * c.parts,),
            block=(1,),
            k_step=workload.k_step,
            tile_columns=DynamicInt(tile_columns),
            m_tile_count=DynamicInt(ceil_div(c.extent("m"), self.algorithm.m_per_block)),
            n_tile_count=DynamicInt(ceil_div(c.extent("n"), tile_columns)),
        )


@attrs.frozen
class WorkGroupEngine(GemvEngine):
    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        yield from super().objections(contraction, target)
        yield from check_block_size(self.algorithm.block_size, target)

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        return GroupBlocking.create(contraction, self.algorithm).local_bytes

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        blocking = GroupBlocking.create(contraction, self.algorithm)
        return make_group_workload(contraction, blocking, target)

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        c, algorithm = contraction, self.algorithm
        blocking = GroupBlocking.create(c, algorithm)
        return generate(
            "families/gemv/work_group.cl",
            c,
            blocking,
            groups=(self.workload(c, target).tiles * c.parts,),
            block=(algorithm.block_size,),
            k_step=blocking.step_depth,
            tree_strides=[
                algorithm.k_threads >> i for i in range(1, algorithm.k_threads.bit_length())
            ],
            m_tile_count=DynamicInt(ceil_div(c.extent("m"), algorithm.rows)),
            n_tile_count=DynamicInt(ceil_div(c.extent("n"), blocking.group_columns)),
        )
