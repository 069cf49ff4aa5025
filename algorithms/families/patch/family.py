"""The patch family: 2D and 3D convolutions with few channels, on NVIDIA Hopper's tensor cores."""

from collections.abc import Iterable, Iterator

from algorithms.families.common.conv_family import ConvFamily
from algorithms.families.common.limits import (
    check_at_most,
    check_one_of,
    check_positive,
    check_stride_phases,
    check_tensor_core_types,
)
from algorithms.families.common.tensor_core.hopper import HOPPER_SM
from algorithms.families.patch.descriptor import Patch
from algorithms.families.patch.engine import PatchEngine
from algorithms.families.patch.forward_engine import PatchForwardEngine
from algorithms.families.patch.search_space import SHIPPED_DESCRIPTOR, enumerate_descriptors
from algorithms.families.patch.weight_gradient_engine import PatchWeightGradientEngine
from algorithms.opencl.target import Target
from algorithms.problems import AnyProblem, ConvProblem
from algorithms.typed.traits import ContractionTraits, Operation
from concepts import (
    BF16,
    FP16,
    AnySignature,
    ConvSignature,
    PatchAlgorithm,
)
from reflect import Spelling

_ENGINE_CLASSES: dict[Operation, type[PatchEngine]] = {
    Operation.FORWARD: PatchForwardEngine,
    Operation.BACKWARD_DATA: PatchForwardEngine,
    Operation.BACKWARD_WEIGHT: PatchWeightGradientEngine,
}


class PatchTraits(ContractionTraits):
    algorithm: Patch
    warpgroups: int
    stages: int
    merged_groups: int
    groups_per_unit: int
    merged_rows: int
    merged_columns: int

    @property
    def block_size(self) -> int:
        return self.algorithm.block_size


class PatchFamily(ConvFamily[PatchAlgorithm, PatchTraits]):
    name = "Patch"
    concept = PatchAlgorithm
    descriptor = Patch
    traits = PatchTraits
    shipped_descriptor = SHIPPED_DESCRIPTOR

    def spellings(self) -> Iterable[Spelling]:
        omitted = {"merged_rows": 1, "merged_columns": 1}
        return (spelling.with_omitted(omitted) for spelling in super().spellings())

    def signature_objections(self, signature: AnySignature) -> Iterator[str]:
        yield from super().signature_objections(signature)
        yield from check_tensor_core_types(signature, (FP16, BF16))
        if isinstance(signature, ConvSignature) and signature.spatial_dim == 1:
            yield "signature: spatial_dim must be 2 or 3, found 1"

    def limits(self, traits: PatchTraits) -> Iterator[str]:
        yield from check_positive(traits.algorithm)
        yield from check_at_most(
            "warpgroups × groups_per_unit", traits.warpgroups * traits.groups_per_unit, 8
        )
        is_backward_weight = traits.operation is Operation.BACKWARD_WEIGHT
        min_stages = 3 if is_backward_weight else 2
        yield from check_one_of("stages", traits.stages, tuple(range(min_stages, 9)))
        merged_pixels = traits.merged_rows * traits.merged_columns
        yield from check_at_most("merged_rows × merged_columns", merged_pixels, 8)
        if merged_pixels > 1 and (is_backward_weight or traits.merged_groups > 1):
            yield (
                "merged_rows and merged_columns must be 1 in backward weight, and if merged_groups "
                "exceeds 1"
            )

    def problem_objections(self, traits: PatchTraits, problem: AnyProblem) -> Iterator[str]:
        assert isinstance(problem, ConvProblem)
        if problem.groups % traits.merged_groups:
            yield f"merged_groups={traits.merged_groups} does not divide {problem.groups} groups"
        if traits.merged_rows > 1 and problem.geometry.dilation[-2] > 1:
            yield f"merged_rows={traits.merged_rows} needs a dilation of 1 along the rows"
        yield from check_stride_phases(problem)

    def engine(self, traits: PatchTraits) -> PatchEngine:
        return _ENGINE_CLASSES[traits.operation](traits.algorithm)

    def enumerate_descriptors(self, problem: ConvProblem, target: Target) -> Iterator[Patch]:
        if target.sm == HOPPER_SM:
            assert problem.signature
            engine_class = _ENGINE_CLASSES[Operation.of(problem.signature)]
            yield from enumerate_descriptors(engine_class, problem, target)


PatchBuilder = PatchFamily()
