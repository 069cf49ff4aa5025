"""The reference family: one work-item for each output. It takes every signature and problem."""

from collections.abc import Iterator

import attrs

from algorithms.families.reference.descriptor import Reference
from algorithms.families.reference.engine import ReferenceEngine
from algorithms.problems import AnyProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed import signature_fields
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.traits import ContractionTraits, Operation
from concepts import AnySignature, ReferenceAlgorithm
from reflect import Spelling


class ReferenceTraits(ContractionTraits):
    algorithm: Reference

    @property
    def rank(self) -> str:
        return f"{self.spatial_dim}D"


class ReferenceFamily(ContractionFamily[ReferenceAlgorithm, ReferenceTraits]):
    name = "Reference"
    concept = ReferenceAlgorithm
    descriptor = Reference
    traits = ReferenceTraits

    def limits(self, traits: ReferenceTraits) -> Iterator[str]:
        if traits.algorithm != Reference():
            yield f"specialization: expected Reference, found {traits.algorithm.specialization}"

    def engine(self, traits: ReferenceTraits) -> ReferenceEngine:
        return ReferenceEngine()

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        yield self.build(signature, Reference()).Instance

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> tuple[AnyKernel, ...]:
        """Empty: this family runs only on request, or as the fallback on an untested driver."""
        return ()

    # CK gives this family one spelling, which is used for every style.

    def spellings(self) -> Iterator[Spelling]:
        for operation in Operation:
            rank = () if operation is Operation.GEMM else ("rank",)
            layouts = signature_fields.to_tensor_order(signature_fields.LAYOUTS, operation)
            yield Spelling(
                f"GPU_Reference_{operation}",
                "underscore",
                (*rank, "a_data_type", *layouts),
                fixed={"operation": operation, **attrs.asdict(Reference())},
                omitted=signature_fields.DEFAULTS,
            )

    def short_string(self, traits: ReferenceTraits) -> str:
        return traits.instance_string()


ReferenceBuilder = ReferenceFamily()
