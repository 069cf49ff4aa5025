"""The staged Winograd engine, for GPUs: transform launches around the portable engine's GEMM."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import attrs

from algorithms.contraction import Contraction
from algorithms.families.portable import Portable, PortableBuilder
from algorithms.families.winograd.engine import WinogradEngine
from algorithms.families.winograd.tiling import Tiling
from algorithms.opencl.engine import Engine
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from algorithms.problems import Problem
from algorithms.scheduling import scheduler
from concepts import GemmSignature

_TRANSFORM_BLOCK_SIZE = 128
_MAX_DOUBLE_BUFFERED_ACCUMULATORS = 32  # With more, the portable engine is faster without.


class StagedEngine(WinogradEngine):
    """The workspaces are the operands of a batched GEMM, with one matrix for each position."""

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        yield from scheduler.find_objections(*self._make_gemm(contraction), target)

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        engine, problem = self._make_gemm(contraction)
        (gemm,) = scheduler.get_contractions(engine, problem)
        return engine.get_local_bytes(gemm, target)

    def make_launches(
        self, contraction: Contraction, target: Target, add_workspace: Callable[[int], int]
    ) -> Sequence[Launch]:
        tiling = Tiling(self.descriptor, contraction)
        weight_launches, weight_slot = self._transform_weights(contraction, target, add_workspace)
        input_slot, product_slot = map(add_workspace, _count_tile_bytes(tiling))
        input_transform = attrs.evolve(
            contraction, b=contraction.a, ds=(), e=tiling.make_workspace_view(input_slot)
        )
        (gemm,) = scheduler.make_schedule(*self._make_gemm(contraction), target).launches
        gemm_slots = input_slot, weight_slot, product_slot
        products = tiling.make_workspace_view(product_slot)
        return (
            *weight_launches,
            self._generate_stage("input", input_transform, target),
            attrs.evolve(gemm, slots=tuple(gemm_slots[slot] for slot in gemm.slots)),
            self.launch(attrs.evolve(contraction, a=products, b=products), target),
        )

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        """The output transform and the epilogue. a must be the products."""
        return self._generate_stage("output", contraction, target)

    def _make_weight_transform(self, tiling: Tiling, target: Target, slot: int) -> Launch:
        return self._generate_stage("weights", tiling.make_weight_contraction(slot), target)

    def _count_weight_bytes(self, tiling: Tiling) -> int:
        filter_count = tiling.input_channels * tiling.output_channels
        return tiling.position_count * filter_count * tiling.element_bytes

    def _estimate_seconds(self, tiling: Tiling, target: Target) -> float:
        """Each transform is bound by memory: it accesses its workspace and one operand."""
        tile_pixels = self.descriptor.tile_height * self.descriptor.tile_width
        sizes = [x * (1 + tile_pixels / tiling.position_count) for x in _count_tile_bytes(tiling)]
        if not tiling.has_prepacked_weights:
            sizes.append(self._count_weight_bytes(tiling) * (1 + 9 / tiling.position_count))
        gemm_seconds = scheduler.estimate_seconds(*self._make_gemm(tiling.contraction), target)
        seconds = gemm_seconds + sum(sizes) / target.bytes_per_second
        launch_count = len(sizes) + 1
        return max(
            seconds + len(sizes) * target.launch_seconds, target.estimate_host_seconds(launch_count)
        )

    def _make_gemm(self, contraction: Contraction) -> tuple[Engine, Problem]:
        descriptor, tiling = self.descriptor, Tiling(self.descriptor, contraction)
        rows, columns = descriptor.rows, descriptor.columns
        algorithm = Portable(
            *(descriptor.m_per_block, descriptor.n_per_block, descriptor.k_per_block),
            m_per_item=rows,
            n_per_item=columns,
            double_buffer=rows * columns <= _MAX_DOUBLE_BUFFERED_ACCUMULATORS,
        )
        signature: Any = GemmSignature(contraction.accumulation)
        sizes = int(tiling.tile_count), tiling.output_channels, tiling.input_channels
        problem = Problem(*sizes, signature, batch=(tiling.position_count,)).with_split(1)
        return PortableBuilder.build(signature, algorithm).Instance.engine(), problem

    def _generate_stage(
        self, stage: Literal["input", "weights", "output"], contraction: Contraction, target: Target
    ) -> Launch:
        tiling = Tiling(self.descriptor, contraction)
        rows = tiling.input_channels if stage == "weights" else tiling.tile_count
        columns = tiling.input_channels if stage == "input" else tiling.output_channels
        block_size = min(_TRANSFORM_BLOCK_SIZE, target.max_work_group)
        return generate(
            "families/winograd/stage.cl",
            contraction,
            tiling.make_parameters(),
            groups=(ceil_div(rows * columns, block_size),),
            block=(block_size,),
            stage=stage,
        )


def _count_tile_bytes(tiling: Tiling) -> tuple[int, int]:
    """The sizes of the transformed inputs and of the products."""
    channel_bytes = tiling.position_count * int(tiling.tile_count) * tiling.element_bytes
    return channel_bytes * tiling.input_channels, channel_bytes * tiling.output_channels
