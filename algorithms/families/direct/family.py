"""The direct family: depthwise convolutions, small groups and few channels, on any device."""

import math
from collections.abc import Iterator

from algorithms.families.common.conv_family import ConvFamily
from algorithms.families.common.limits import check_at_most, check_one_of, check_positive
from algorithms.families.direct.descriptor import MAX_TILE_PIXELS, Direct
from algorithms.families.direct.engine import (
    DirectChannelReductionEngine,
    DirectForwardEngine,
    DirectSharedGradientEngine,
    DirectWeightGradientEngine,
)
from algorithms.families.direct.search_space import SHIPPED_DESCRIPTOR, enumerate_candidates
from algorithms.opencl.engine import Engine
from algorithms.opencl.target import Target
from algorithms.problems import AnyProblem, ConvProblem
from algorithms.typed.traits import ContractionTraits, Operation
from concepts import BackwardData, BackwardWeight, DirectAlgorithm

_MAX_PHASES = 256


class DirectTraits(ContractionTraits):
    algorithm: Direct
    width: int
    vectors: int
    pixels: int
    rows: int
    groups_per_unit: int
    sums_lanes: bool


class DirectFamily(ConvFamily[DirectAlgorithm, DirectTraits]):
    name = "Direct"
    concept = DirectAlgorithm
    descriptor = Direct
    traits = DirectTraits
    shipped_descriptor = SHIPPED_DESCRIPTOR

    def limits(self, traits: DirectTraits) -> Iterator[str]:
        direct = traits.algorithm
        yield from check_positive(direct)
        yield from check_one_of("width", direct.width, (1, 2, 4, 8, 16))
        yield from check_at_most("groups_per_unit", direct.groups_per_unit, 32)
        yield from check_at_most("rows × pixels", direct.rows * direct.pixels, MAX_TILE_PIXELS)
        if direct.sums_lanes and direct.block_size > 1:
            yield f"sums_lanes: needs a block size of 1, found {direct.block_size}"

    def problem_objections(self, traits: DirectTraits, problem: AnyProblem) -> Iterator[str]:
        assert isinstance(problem, ConvProblem)
        phase_count = math.prod(problem.geometry.stride)
        if problem.direction is BackwardData and phase_count > _MAX_PHASES:
            yield f"stride: makes {phase_count:,} phases, and the limit is {_MAX_PHASES}"
        if traits.sums_lanes and problem.direction is BackwardWeight and problem.groups > 1:
            yield f"sums_lanes: backward weight needs 1 group, found {problem.groups}"

    def engine(self, traits: DirectTraits) -> Engine:
        if traits.operation is Operation.BACKWARD_WEIGHT:
            if traits.sums_lanes:
                return DirectSharedGradientEngine(traits.algorithm)
            return DirectWeightGradientEngine(traits.algorithm)
        if traits.sums_lanes:
            return DirectChannelReductionEngine(traits.algorithm)
        return DirectForwardEngine(traits.algorithm)

    def enumerate_descriptors(self, problem: ConvProblem, target: Target) -> Iterator[Direct]:
        return enumerate_candidates(problem, target)


DirectBuilder = DirectFamily()
