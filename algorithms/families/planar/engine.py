"""The planar engines, for CPUs: vectors run along the rows of channels-first images."""

from abc import abstractmethod
from collections.abc import Iterator

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.conv_axes import ConvAxes, insert_unit_row_axis
from algorithms.families.common.stencil import Stencil, check_unrolled_fmas
from algorithms.families.common.whole_image import WholeImageEngine
from algorithms.families.planar import cost
from algorithms.families.planar.descriptor import Planar
from algorithms.families.planar.parameters import (
    make_forward_parameters,
    make_weight_gradient_parameters,
)
from algorithms.families.planar.tiling import ForwardTiling, PlanarTiling, WeightGradientTiling
from algorithms.opencl.engine import Workload, check_private_memory
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target

_GROUPS_PER_CORE = 4  # for load balancing, if a thread starts late

_MAX_WEIGHT_GRADIENT_TAPS = 256
"""Bounds the build time. An unrolled tap costs as much as eight multiply-adds of a forward tile."""


@attrs.frozen
class PlanarEngine[T: PlanarTiling](WholeImageEngine):
    """The checks that both planar kernels share."""

    descriptor: Planar

    def prepare(self, contraction: Contraction) -> Contraction:
        is_1d = len(ConvAxes(contraction).pixels) == 1
        return insert_unit_row_axis(contraction) if is_1d else contraction

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        tiling = self._make_tiling(contraction)
        if target.is_gpu:
            yield "the planar engine is for CPUs"
        image, axis = tiling.stencil.image, tiling.horizontal
        yield from _check_pixel_stride(
            image.role, image.address.get_step(axis.pixel) // axis.stride
        )
        yield from self._check_tiling(tiling)
        element_count = tiling.staging_size + self._count_private_elements(contraction)
        yield from check_private_memory(element_count * contraction.accumulation.size)

    @abstractmethod
    def _make_tiling(self, contraction: Contraction) -> T: ...

    @abstractmethod
    def _check_tiling(self, tiling: T) -> Iterator[str]: ...

    @abstractmethod
    def _count_private_elements(self, contraction: Contraction) -> int:
        """Returns the size of the kernel's arrays other than the staging buffer."""


class PlanarForwardEngine(PlanarEngine[ForwardTiling]):
    """The forward direction and backward data."""

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return cost.get_forward_workload(self._make_tiling(contraction), target)

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        tiling = self._make_tiling(contraction)
        block_count = contraction.extent("g") * tiling.block_count
        return generate(
            "families/planar/planar.cl",
            contraction,
            make_forward_parameters(tiling),
            groups=(min(block_count, _GROUPS_PER_CORE * target.compute_units),),
            block=(1,),
        )

    def _make_tiling(self, contraction: Contraction) -> ForwardTiling:
        return ForwardTiling(self.descriptor, Stencil(contraction))

    def _check_tiling(self, tiling: ForwardTiling) -> Iterator[str]:
        return check_unrolled_fmas(tiling.fma_count)

    def _count_private_elements(self, contraction: Contraction) -> int:
        return (contraction.extent("n") + self.descriptor.filters) * contraction.extent("k")


class PlanarWeightGradientEngine(PlanarEngine[WeightGradientTiling]):
    """Backward weight. Split-K partitions each group's blocks among work-groups."""

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        return cost.get_weight_gradient_workload(self._make_tiling(contraction), target)

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        return generate(
            "families/planar/planar_weight_gradient.cl",
            contraction,
            make_weight_gradient_parameters(self._make_tiling(contraction), target),
            groups=(contraction.extent("g") * contraction.parts,),
            block=(1,),
        )

    def _make_tiling(self, contraction: Contraction) -> WeightGradientTiling:
        return WeightGradientTiling(self.descriptor, Stencil(contraction))

    def _check_tiling(self, tiling: WeightGradientTiling) -> Iterator[str]:
        gradient, pixel = tiling.stencil.contraction.a, tiling.horizontal.pixel
        yield from _check_pixel_stride(gradient.role, gradient.address.get_step(pixel))
        if (count := tiling.unrolled_tap_count) > _MAX_WEIGHT_GRADIENT_TAPS:
            yield f"a tile unrolls {count:,} taps, and the limit is {_MAX_WEIGHT_GRADIENT_TAPS}"

    def _count_private_elements(self, contraction: Contraction) -> int:
        block = self.descriptor
        accumulator_count = contraction.extent("m") * contraction.extent("n") * block.width
        return accumulator_count + block.block_rows * (block.block_columns + block.width)


def _check_pixel_stride(role: str, stride: int) -> Iterator[str]:
    if stride != 1:
        yield f"{role}: expected stride 1 along the last spatial axis, found {stride}"
