"""The rolling engines: depthwise convolutions on GPUs.

A work-item keeps the filter in registers and slides it down a strip of the image. It loads each
input row once, some steps before it is used, so that arithmetic and memory accesses overlap.
"""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import attrs

from algorithms.contraction import Contraction, View
from algorithms.families.common.conv_axes import insert_unit_row_axis
from algorithms.families.common.repacking import has_planar_images, repack_images_channels_last
from algorithms.families.common.stencil import Stencil, check_unrolled_fmas
from algorithms.families.common.whole_image import WholeImageEngine
from algorithms.families.rolling import cost
from algorithms.families.rolling.descriptor import Rolling
from algorithms.families.rolling.parameters import (
    RollingParameters,
    make_forward_parameters,
    make_weight_gradient_parameters,
)
from algorithms.families.rolling.strips import ForwardStrips, Strips, WeightGradientStrips
from algorithms.families.rolling.tiling import MAX_LIVE_VALUES, RollingTiling
from algorithms.opencl.engine import Workload, check_block_size
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.problems import AnyProblem
from algorithms.typed.traits import Operation


@attrs.frozen
class RollingEngine[S: Strips](WholeImageEngine):
    """The checks and the operand layout that both rolling kernels share."""

    descriptor: Rolling

    contiguous = "g"

    def get_repacked_placements(self, problem: AnyProblem) -> dict[int, Placement]:
        if self.descriptor.width == 1 and has_planar_images(problem):
            return {}
        return repack_images_channels_last(problem)

    def prepare(self, contraction: Contraction) -> Contraction:
        strips = self.make_tiling(contraction).strips
        if strips.is_channels_first and len(strips.pixels) == 1:
            strips = self.make_tiling(insert_unit_row_axis(contraction)).strips
        return strips.guard_edges()

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        tiling = self.make_tiling(contraction)
        yield from self._check_width(tiling.strips)
        if (count := tiling.live_value_count) > MAX_LIVE_VALUES:
            yield f"a work-item keeps {count:,} live values, and the limit is {MAX_LIVE_VALUES}"
        elif objections := [*check_unrolled_fmas(tiling.fma_count)]:
            yield from objections
        elif self.descriptor.stages > 1 and not tiling.supports_async_copies(target):
            yield "stages: more than 1 needs cp.async (NVIDIA sm_80) and loads of 4, 8 or 16 bytes"
        yield from check_block_size(self.descriptor.block_size, target)

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        tiling = self.make_tiling(contraction)
        if tiling.live_value_count > MAX_LIVE_VALUES:
            return 0  # `objections` declines it, and its loads may be too many to enumerate.
        return max(tiling.pipeline_bytes, self._get_filter_bytes(tiling))

    def make_tiling(self, contraction: Contraction) -> RollingTiling[S]:
        descriptor, stencil = self.descriptor, Stencil(contraction)
        tile = {
            1: (descriptor.advance,),
            2: (descriptor.advance, descriptor.pixels),
            3: (descriptor.advance, descriptor.rows, descriptor.pixels),
        }[len(stencil.pixels)]
        channel_stride = stencil.get_channel_stride(stencil.image, stencil.input_channel_axis)
        is_channels_first = descriptor.width == 1 and channel_stride != 1
        return RollingTiling(descriptor, self._make_strips(contraction, tile, is_channels_first))

    @staticmethod
    @abstractmethod
    def _make_strips(contraction: Contraction, tile: tuple[int, ...], is_channels_first: bool) -> S:
        """Cached, because `Strips` caches its loads."""

    @abstractmethod
    def _get_loaded_views(self, contraction: Contraction) -> tuple[View, ...]: ...

    @abstractmethod
    def _get_filter_bytes(self, tiling: RollingTiling[S]) -> int:
        """Returns the local memory for the filter or its gradient, which the pipeline reuses."""

    def _check_width(self, strips: Strips) -> Iterator[str]:
        width = self.descriptor.width
        if strips.channel_count % width:
            yield f"width: {width} does not divide the {strips.channel_count} channels"
            return
        for view in self._get_loaded_views(strips.contraction):
            if (found := strips.get_pixel_alignment(view, strips.input_channel_axis)) % width:
                yield f"{view.role}: expected pixels aligned to {width} elements, found {found}"

    def _generate_launch(
        self, template: str, parameters: RollingParameters, group_count: int
    ) -> Launch:
        return generate(
            f"families/rolling/{template}",
            parameters.strips.contraction,
            parameters,
            groups=(parameters.blocking.block_count * group_count,),
            block=(self.descriptor.block_size,),
        )


class RollingForwardEngine(RollingEngine[ForwardStrips]):
    """The forward direction and backward data."""

    _make_strips = staticmethod(functools.lru_cache(maxsize=64)(ForwardStrips))

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return cost.get_forward_workload(self.make_tiling(contraction), target)

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        tiling = self.make_tiling(contraction)
        group_count = tiling.count_groups(target)
        local_bytes = self.get_local_bytes(contraction, target)
        parameters = make_forward_parameters(tiling, group_count, local_bytes, target)
        return self._generate_launch("rolling.cl", parameters, group_count)

    def _get_loaded_views(self, contraction: Contraction) -> tuple[View, ...]:
        return (contraction.a,)

    def _get_filter_bytes(self, tiling: RollingTiling[ForwardStrips]) -> int:
        return tiling.channel_blocking.filter_bytes


class RollingWeightGradientEngine(RollingEngine[WeightGradientStrips]):
    """Backward weight. Each split-K part is one work-group for every channel block."""

    _make_strips = staticmethod(functools.lru_cache(maxsize=64)(WeightGradientStrips))

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return cost.get_weight_gradient_workload(self.make_tiling(contraction), target)

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        tiling, group_count = self.make_tiling(contraction), contraction.parts
        local_bytes = self.get_local_bytes(contraction, target)
        parameters = make_weight_gradient_parameters(tiling, group_count, local_bytes, target)
        return self._generate_launch("rolling_weight_gradient.cl", parameters, group_count)

    def _get_loaded_views(self, contraction: Contraction) -> tuple[View, ...]:
        return contraction.a, contraction.b

    def _get_filter_bytes(self, tiling: RollingTiling[WeightGradientStrips]) -> int:
        return tiling.taps_per_reduction * tiling.reduction_bytes_per_tap


def make_engine(descriptor: Rolling, operation: Operation) -> RollingEngine[Any]:
    if operation is Operation.BACKWARD_WEIGHT:
        return RollingWeightGradientEngine(descriptor)
    return RollingForwardEngine(descriptor)
