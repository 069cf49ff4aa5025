"""The wgmma engine, for NVIDIA Hopper: a persistent, warp-specialised GEMM."""

import functools
from collections.abc import Iterator, Sequence

from algorithms.contraction import Contraction
from algorithms.families.common.limits import check_stride_phases
from algorithms.families.common.tensor_core.engine import TensorCoreEngine
from algorithms.families.common.tensor_core.hopper import check_hopper
from algorithms.families.wgmma.cost import estimate_workload
from algorithms.families.wgmma.descriptor import Wgmma
from algorithms.families.wgmma.parameters import make_parameters
from algorithms.families.wgmma.pipeline import WgmmaPipeline, get_k_step
from algorithms.families.wgmma.stride_phases import can_skip_taps
from algorithms.lowering import lower, lower_to_single_contraction
from algorithms.opencl.engine import Workload
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import round_up
from algorithms.problems import AnyProblem, ConvProblem

_MAX_K_PADDING_FACTOR = 4 / 3

# Planning asks for a contraction's local memory, and then for its workload.
_get_pipeline = functools.lru_cache(maxsize=8)(WgmmaPipeline)


class WgmmaEngine(TensorCoreEngine[Wgmma]):
    def lower(self, problem: AnyProblem) -> Sequence[Contraction]:
        """Strided backward data takes one launch if its tiles can skip the missing taps."""
        phases = lower(problem)
        if len(phases) < 2 or not problem.num_ops():
            return phases
        assert isinstance(problem, ConvProblem)
        if any(check_stride_phases(problem)):
            return phases
        fused = lower_to_single_contraction(problem)
        channel_count, k_step = fused.k[-1].extent, get_k_step(fused)
        if round_up(channel_count, k_step) > _MAX_K_PADDING_FACTOR * channel_count:
            return phases
        tile_n = self.descriptor.n_per_block
        fused = fused.pad_dimension("n", tile_n).pad_dimension("k", k_step)
        return (fused,) if can_skip_taps(self.prepare(fused), tile_n, k_step) else phases

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        return check_hopper(target)

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        return _get_pipeline(self.descriptor, contraction, target).local_bytes

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return estimate_workload(_get_pipeline(self.descriptor, contraction, target))

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        parameters = make_parameters(_get_pipeline(self.descriptor, contraction, target))
        tensor_maps_bytes = parameters.tensor_maps_bytes if parameters.tma_loads else 0
        return generate(
            "families/wgmma/wgmma.cl",
            contraction,
            parameters,
            groups=(min(parameters.tile_count, target.compute_units),),
            block=(self.descriptor.block_size,),
            k_step=parameters.mainloop.k_step,
            scratch_bytes=tensor_maps_bytes * target.compute_units,
        )
