"""The direct engines: convolutions with few channels per group, where a GEMM tile is mostly empty.

Vectors run across the output channels of adjacent groups. A work-item slides the filter over a
small tile of pixels, so that each loaded value is reused for several taps.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import attrs

from algorithms.contraction import Contraction, View
from algorithms.families.common.repacking import repack_images_channels_last
from algorithms.families.common.stencil import Stencil, check_unrolled_fmas
from algorithms.families.direct import cost
from algorithms.families.direct.descriptor import Direct
from algorithms.families.direct.gradient_tiling import (
    SharedGradientStencil,
    SharedGradientTiling,
    WeightGradientTiling,
)
from algorithms.families.direct.parameters import (
    DirectParameters,
    make_forward_parameters,
    make_weight_gradient_parameters,
)
from algorithms.families.direct.tiling import (
    ChannelReductionStencil,
    ChannelReductionTiling,
    DirectTiling,
    ForwardTiling,
)
from algorithms.lowering import lower, lower_to_single_contraction
from algorithms.opencl.engine import Engine, Workload, check_block_size
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import Placement
from algorithms.problems import AnyProblem, ConvProblem
from concepts import BackwardData

_MAX_PHASES_PER_LAUNCH = 8

_MAX_UNROLLED_LOADS = 3072
"""Bounds the build time, which is 5 ms or more for each load on Intel's CPU runtime."""


@attrs.frozen
class DirectEngine[T: DirectTiling](Engine):
    """The checks and the operand layout that all direct kernels share."""

    descriptor: Direct

    contiguous = "g"

    def get_repacked_placements(self, problem: AnyProblem) -> dict[int, Placement]:
        return repack_images_channels_last(problem)

    def prepare(self, contraction: Contraction) -> Contraction:
        return contraction

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        tiling, descriptor = self._make_tiling(contraction, target), self.descriptor
        yield from self._check_channels(tiling.stencil)
        if descriptor.pixels > (width := tiling.stencil.pixels[-1].extent):
            yield f"pixels: {descriptor.pixels} exceeds the output width {width}"
        if descriptor.rows > 1 and len(tiling.stencil.pixels) == 1:
            yield f"rows: must be 1 in a 1D convolution, found {descriptor.rows}"
        elif descriptor.rows > 1 and (objections := [*self._check_rows(tiling.stencil)]):
            yield from objections
        else:
            yield from self._check_tile(tiling)
        yield from check_block_size(descriptor.block_size, target)

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        return self._make_tiling(contraction, target).local_bytes

    @abstractmethod
    def _make_tiling(self, contraction: Contraction, target: Target) -> T: ...

    @abstractmethod
    def _get_output_views(self, contraction: Contraction) -> tuple[View, ...]:
        """Returns the views that are accessed in vectors of output channels."""

    @abstractmethod
    def _check_rows(self, stencil: Stencil) -> Iterator[str]:
        """Checks a `rows` above 1 against a convolution with at least two spatial axes."""

    def _check_channels(self, stencil: Stencil) -> Iterator[str]:
        width, channel_count = self.descriptor.width, stencil.channel_count
        per_group = stencil.output_channels_per_group
        is_grouped = stencil.group_axis.extent > 1
        if width > channel_count or (is_grouped and width % per_group and per_group % width):
            groups = f"{stencil.group_axis.extent} groups of {per_group} channels"
            yield f"width: vectors of {width} do not fit {groups}"
        if self.descriptor.block_size > 1 and channel_count % width:
            yield f"width: {width} does not divide the {channel_count} channels"
        channel = stencil.output_channel_axis
        for view in self._get_output_views(stencil.contraction):
            if stencil.get_channel_stride(view, channel) is None:
                stride, found = map(view.address.get_step, (channel, stencil.group_axis))
                yield (
                    f"{view.role}: expected group stride {per_group * stride} "
                    f"(channels per group × channel stride), found {found}"
                )

    def _check_tile(self, tiling: T) -> Iterator[str]:
        block_size, required = self.descriptor.block_size, tiling.work_items_per_tile
        if objections := [*check_unrolled_fmas(tiling.stencil.phase_count * tiling.fma_count)]:
            yield from objections
        elif (count := tiling.unrolled_load_count) > _MAX_UNROLLED_LOADS:
            yield f"a tile unrolls {count:,} input loads, and the limit is {_MAX_UNROLLED_LOADS:,}"
        elif 1 < block_size < required:
            yield f"block_size: a tile needs {required} work-items, found {block_size}"


class DirectForwardEngine(DirectEngine[ForwardTiling]):
    """The forward direction and backward data, whose stride phases are forward convolutions."""

    def lower(self, problem: AnyProblem) -> Sequence[Contraction]:
        assert isinstance(problem, ConvProblem)
        phase_count, dilation = math.prod(problem.geometry.stride), problem.geometry.dilation
        has_phases = problem.direction is BackwardData and 1 < phase_count <= _MAX_PHASES_PER_LAUNCH
        if has_phases and max(dilation) == 1 and problem.num_ops():
            return (lower_to_single_contraction(problem),)
        return lower(problem)

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return cost.get_forward_workload(self._make_tiling(contraction, target))

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        tiling = self._make_tiling(contraction, target)
        parameters = make_forward_parameters(tiling, tiling.accumulation_block_length)
        return _generate_launch("direct.cl", tiling, parameters, tiling.partition_count)

    def _make_tiling(self, contraction: Contraction, target: Target) -> ForwardTiling:
        return ForwardTiling(self.descriptor, Stencil(contraction), target)

    def _get_output_views(self, contraction: Contraction) -> tuple[View, ...]:
        return (*contraction.ds, contraction.e)

    def _check_rows(self, stencil: Stencil) -> Iterator[str]:
        if self.descriptor.rows > (height := stencil.pixels[-2].extent):
            yield f"rows: {self.descriptor.rows} exceeds the output height {height}"


class DirectChannelReductionEngine(DirectForwardEngine):
    """For many input channels and few output channels, as in a stem's backward data.

    Vectors run along the input channels, as if the layer were depthwise. Each output is the
    horizontal sum of one vector.
    """

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        tiling = self._make_tiling(contraction, target)
        parameters = make_forward_parameters(tiling, block_length=1)
        template = "direct_channel_reduction.cl"
        return _generate_launch(template, tiling, parameters, tiling.partition_count)

    def _make_tiling(self, contraction: Contraction, target: Target) -> ForwardTiling:
        return ChannelReductionTiling(self.descriptor, ChannelReductionStencil(contraction), target)

    def _get_output_views(self, contraction: Contraction) -> tuple[View, ...]:
        return ()

    def _check_channels(self, stencil: Stencil) -> Iterator[str]:
        expected, found = stencil.channel_count, self.descriptor.vectors * self.descriptor.width
        if found != expected:
            yield f"vectors × width: expected the {expected} input channels, found {found}"


class DirectWeightGradientEngine(DirectEngine[WeightGradientTiling]):
    """Backward weight. Split-K partitions the pixels among work-groups."""

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return cost.get_weight_gradient_workload(self._make_tiling(contraction, target))

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        tiling = self._make_tiling(contraction, target)
        parameters = make_weight_gradient_parameters(tiling)
        template = f"direct_{'serial_' * tiling.is_single_work_item}weight_gradient.cl"
        return _generate_launch(template, tiling, parameters, contraction.parts)

    def _make_tiling(self, contraction: Contraction, target: Target) -> WeightGradientTiling:
        return WeightGradientTiling(self.descriptor, Stencil(contraction), target)

    def _get_output_views(self, contraction: Contraction) -> tuple[View, ...]:
        return (contraction.a,)

    def _check_rows(self, stencil: Stencil) -> Iterator[str]:
        if (height := stencil.taps[-2].extent) % self.descriptor.rows:
            yield f"rows: {self.descriptor.rows} does not divide the filter height {height}"


class DirectSharedGradientEngine(DirectWeightGradientEngine):
    """Backward weight for one group of many input channels and few output channels.

    Vectors run along the input channels, as if the layer were depthwise.
    """

    def prepare(self, contraction: Contraction) -> Contraction:
        *taps, channel = contraction.n
        unit_channel = attrs.evolve(channel, name="unit_channel", extent=1)
        return attrs.evolve(contraction, g=(channel,), n=(*taps, unit_channel))

    def _make_tiling(self, contraction: Contraction, target: Target) -> WeightGradientTiling:
        return SharedGradientTiling(self.descriptor, SharedGradientStencil(contraction), target)

    def _get_output_views(self, contraction: Contraction) -> tuple[View, ...]:
        return ()


def _generate_launch(
    template: str, tiling: DirectTiling, parameters: DirectParameters, partition_count: int
) -> Launch:
    return generate(
        f"families/direct/{template}",
        tiling.stencil.contraction,
        parameters,
        groups=(tiling.channel_block_count * partition_count,),
        block=(tiling.channel_blocking.block_size,),
    )
