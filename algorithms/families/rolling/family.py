"""The rolling family: depthwise convolutions on GPUs, with the filter in registers."""

from collections.abc import Iterator

from algorithms.families.common.conv_family import ConvFamily
from algorithms.families.common.limits import (
    check_at_most,
    check_multiple,
    check_one_of,
    check_positive,
    check_stride_phases,
)
from algorithms.families.rolling.descriptor import Rolling
from algorithms.families.rolling.engine import make_engine
from algorithms.families.rolling.search_space import SHIPPED_DESCRIPTOR, enumerate_candidates
from algorithms.opencl.engine import Engine
from algorithms.opencl.target import Target
from algorithms.problems import AnyProblem, ConvProblem
from algorithms.typed.traits import ContractionTraits, Operation
from concepts import AnySignature, PassThrough, RollingAlgorithm


class RollingTraits(ContractionTraits):
    algorithm: Rolling
    width: int
    vectors: int
    advance: int
    rows: int
    pixels: int
    stages: int
    groups_per_unit: int


class RollingFamily(ConvFamily[RollingAlgorithm, RollingTraits]):
    name = "Rolling"
    concept = RollingAlgorithm
    descriptor = Rolling
    traits = RollingTraits
    shipped_descriptor = SHIPPED_DESCRIPTOR

    def signature_objections(self, signature: AnySignature) -> Iterator[str]:
        yield from super().signature_objections(signature)
        if signature.a.operation is not PassThrough or signature.b.operation is not PassThrough:
            yield "signature: padding is read as stored zeros, so operands take no operation"

    def limits(self, traits: RollingTraits) -> Iterator[str]:
        rolling = traits.algorithm
        if objections := check_positive(rolling):
            yield from objections
            return
        tile_pixel_count = rolling.advance * rolling.rows * rolling.pixels
        yield from check_one_of("width", rolling.width, (1, 2, 4, 8))
        yield from check_multiple("block_size", rolling.block_size, "vectors", rolling.vectors)
        yield from check_at_most("advance × rows × pixels", tile_pixel_count, 256)
        yield from check_at_most("stages", rolling.stages, 8)
        yield from check_at_most("groups_per_unit", rolling.groups_per_unit, 32)

    def problem_objections(self, traits: RollingTraits, problem: AnyProblem) -> Iterator[str]:
        assert isinstance(problem, ConvProblem)
        return _check_problem(problem)

    def engine(self, traits: RollingTraits) -> Engine:
        return make_engine(traits.algorithm, traits.operation)

    def enumerate_descriptors(self, problem: ConvProblem, target: Target) -> Iterator[Rolling]:
        if target.sm >= 80 and not any(_check_problem(problem)):
            assert problem.signature
            yield from enumerate_candidates(problem, Operation.of(problem.signature), target)


def _check_problem(problem: ConvProblem) -> Iterator[str]:
    if not problem.in_channels == problem.out_channels == problem.groups:
        yield (
            "expected a depthwise convolution, with one input and one output channel per group; "
            f"found {problem.in_channels // problem.groups} and "
            f"{problem.out_channels // problem.groups}"
        )
    yield from check_stride_phases(problem)


RollingBuilder = RollingFamily()
