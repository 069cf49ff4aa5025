"""The fused Winograd engine, for CPUs: a block's transformed tiles never leave the cache."""

from collections.abc import Callable, Iterator, Sequence

import attrs

from algorithms.contraction import Contraction
from algorithms.families.winograd import cost
from algorithms.families.winograd.engine import WinogradEngine
from algorithms.families.winograd.parameters import make_block_parameters, make_fused_parameters
from algorithms.families.winograd.tiling import Tiling, make_blocking
from algorithms.opencl.engine import check_private_memory
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target


class FusedEngine(WinogradEngine):
    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        if target.is_gpu:
            yield "a fused Winograd kernel is for CPUs"
        tiling = Tiling(self.descriptor, contraction)
        blocking = make_blocking(tiling)
        private_size = blocking.input_size + blocking.product_size
        if self.descriptor.fused_weights:
            private_size += blocking.weight_block_size
        elif (size := self._count_weight_bytes(tiling)) > target.max_buffer_bytes:
            yield f"weight workspace: needs {size:,} bytes, has {target.max_buffer_bytes:,}"
        yield from check_private_memory(private_size * tiling.element_bytes)

    def make_launches(
        self, contraction: Contraction, target: Target, add_workspace: Callable[[int], int]
    ) -> Sequence[Launch]:
        if self.descriptor.fused_weights:
            return (self.launch(contraction, target),)
        launches, slot = self._transform_weights(contraction, target, add_workspace)
        weights = Tiling(self.descriptor, contraction).make_workspace_view(slot)
        return *launches, self.launch(attrs.evolve(contraction, b=weights), target)

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        """Unless the descriptor has `fused_weights`, b must be the transformed weights."""
        tiling = Tiling(self.descriptor, contraction)
        grid = cost.choose_grid(tiling, make_blocking(tiling), target)
        return generate(
            "families/winograd/fused.cl",
            contraction,
            make_fused_parameters(tiling, grid, target),
            groups=(grid.m_block_count * grid.partition_count,),
            block=(1,),
        )

    def _make_weight_transform(self, tiling: Tiling, target: Target, slot: int) -> Launch:
        parameters = make_block_parameters(tiling)
        return generate(
            "families/winograd/weight_blocks.cl",
            tiling.make_weight_contraction(slot),
            parameters,
            groups=(parameters.blocking.n_block_count * parameters.blocking.k_block_count,),
            block=(1,),
        )

    def _count_weight_bytes(self, tiling: Tiling) -> int:
        return make_blocking(tiling).weight_size * tiling.element_bytes

    def _estimate_seconds(self, tiling: Tiling, target: Target) -> float:
        return cost.estimate_fused_seconds(tiling, make_blocking(tiling), target)
