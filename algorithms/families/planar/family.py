"""The planar family: channels-first convolutions with few channels per group, on CPUs."""

from collections.abc import Iterator

from algorithms.families.common.conv_family import ConvFamily
from algorithms.families.common.limits import (
    check_at_most,
    check_multiple,
    check_one_of,
    check_positive,
    check_stride_phases,
)
from algorithms.families.planar.descriptor import Planar
from algorithms.families.planar.engine import PlanarForwardEngine, PlanarWeightGradientEngine
from algorithms.families.planar.search_space import SHIPPED_DESCRIPTOR, enumerate_candidates
from algorithms.opencl.engine import Engine
from algorithms.opencl.target import Target
from algorithms.problems import AnyProblem, ConvProblem
from algorithms.typed.traits import ContractionTraits, Operation
from concepts import PlanarAlgorithm

_MAX_STRIDE = 4


class PlanarTraits(ContractionTraits):
    algorithm: Planar
    width: int
    rows: int
    vectors: int
    filters: int
    block_rows: int
    block_columns: int

    @property
    def block_size(self) -> int:
        return 1


class PlanarFamily(ConvFamily[PlanarAlgorithm, PlanarTraits]):
    name = "Planar"
    concept = PlanarAlgorithm
    descriptor = Planar
    traits = PlanarTraits
    shipped_descriptor = SHIPPED_DESCRIPTOR

    def limits(self, traits: PlanarTraits) -> Iterator[str]:
        planar = traits.algorithm
        if objections := check_positive(planar):
            yield from objections
            return
        columns = planar.vectors * planar.width
        accumulator_count = planar.rows * planar.vectors * planar.filters
        yield from check_one_of("width", planar.width, (2, 4, 8, 16))
        yield from check_at_most("rows × vectors × filters", accumulator_count, 64)
        yield from check_multiple("block_rows", planar.block_rows, "rows", planar.rows)
        yield from check_multiple("block_columns", planar.block_columns, "vectors × width", columns)

    def inert(self, traits: PlanarTraits) -> dict[str, str]:
        if traits.operation is not Operation.BACKWARD_WEIGHT:
            return {}
        reason = "the registers hold one accumulator for each tap"
        return dict.fromkeys(("rows", "vectors", "filters"), reason)

    def problem_objections(self, traits: PlanarTraits, problem: AnyProblem) -> Iterator[str]:
        assert isinstance(problem, ConvProblem)
        yield from check_at_most("stride", max(problem.geometry.stride), _MAX_STRIDE)
        yield from check_stride_phases(problem)

    def engine(self, traits: PlanarTraits) -> Engine:
        if traits.operation is Operation.BACKWARD_WEIGHT:
            return PlanarWeightGradientEngine(traits.algorithm)
        return PlanarForwardEngine(traits.algorithm)

    def enumerate_descriptors(self, problem: ConvProblem, target: Target) -> Iterator[Planar]:
        return enumerate_candidates(problem, target)


PlanarBuilder = PlanarFamily()
