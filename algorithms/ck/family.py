"""The base of CK's families. All of them run on the portable engine."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

from algorithms.ck import limits, rules, spellings
from algorithms.ck.tables import tables
from algorithms.ck.traits import CkTraits
from algorithms.families.portable.engine import PortableEngine
from algorithms.families.portable.tiling import Tiling
from algorithms.problems import AnyProblem, ConvProblem
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.contraction_family import Alg, ContractionFamily, Serves_contra
from algorithms.typed.contraction_kernel import AnyKernel
from concepts import AnySignature
from reflect import Spelling, format_value

Tr = TypeVar("Tr", bound=CkTraits)

_COMPILER_SCHEDULES = "the OpenCL compiler orders the instructions"
_NO_TRANSPOSE = "operands of any layout are read without a transpose"
_NO_INTERMEDIATE_TYPE = "values stay in the accumulation type until they are stored"
_INERT_REASONS = {
    "conv_specialization": "it only restricts the problems; indexing is always simplified",
    "num_groups_to_merge": "it only restricts the problems; each group is a separate GEMM",
    "pipeline_scheduler": _COMPILER_SCHEDULES,
    "loop_scheduler": _COMPILER_SCHEDULES,
    "max_transpose_transfer_src_scalar_per_vector": _NO_TRANSPOSE,
    "max_transpose_transfer_dst_scalar_per_vector": _NO_TRANSPOSE,
    "a_compute_data_type": _NO_INTERMEDIATE_TYPE,
    "b_compute_data_type": _NO_INTERMEDIATE_TYPE,
    "c_shuffle_data_type": _NO_INTERMEDIATE_TYPE,
}


class CkFamily(ContractionFamily[Alg, Tr, Serves_contra]):
    ck_name: ClassVar[str]
    fields: ClassVar[str]  # the traits in the full instance string
    short_fields: ClassVar[str]  # the traits in the short instance string
    accepts_channels_first: ClassVar[bool] = (
        False  # whether CK also takes NGC... tensors, by transposing
    )

    def check_descriptor(self, traits: Tr) -> Iterable[str]:
        """The family's objections to a descriptor whose integers are all positive."""
        raise NotImplementedError

    def make_tiling(self, traits: Tr) -> Tiling:
        """The portable engine's configuration for the descriptor."""
        raise NotImplementedError

    def check_problem_sizes(self, traits: Tr, problem: AnyProblem) -> Iterable[str]:
        """The family's objections to a problem's sizes: vector widths and K step counts."""
        raise NotImplementedError

    def limits(self, traits: Tr) -> Iterable[str]:
        objections = [*limits.check_positive_members(self.concept, traits.algorithm)]
        return objections or self.check_descriptor(traits)

    def engine(self, traits: Tr) -> PortableEngine:
        return PortableEngine(self.make_tiling(traits))

    def problem_objections(self, traits: Tr, problem: AnyProblem) -> Iterator[str]:
        yield from rules.check_layouts(traits.signature, self.accepts_channels_first)
        if isinstance(problem, ConvProblem):
            specialization = getattr(traits, "conv_specialization", "")
            yield from rules.check_specialization(specialization, problem)
            yield from rules.check_merged_groups(getattr(traits, "num_groups_to_merge", 1), problem)
        yield from self.check_problem_sizes(traits, problem)

    def instances(self, signature: AnySignature) -> Iterator[AnyKernel]:
        if not any(rules.check_layouts(signature, self.accepts_channels_first)):
            for table in tables().values():
                if table.family is self and table.admits_signature(signature):
                    yield from table.instances(signature)

    def candidates(self, problem: AnyProblem, device: DeviceOrTarget) -> tuple[AnyKernel, ...]:
        """Empty: these tables are tuned for AMD's matrix instructions, which the engine lacks."""
        return ()

    @property
    def parameters(self) -> Mapping[str, Any]:
        return {**self.signature_parameters, **self.algorithm_parameters}

    def spellings(self) -> Iterable[Spelling]:
        return spellings.make_spellings(
            self.ck_name, self.operations[0], self.parameters, self.fields
        )

    def short_string(self, traits: Tr) -> str:
        return f"{self.ck_name}<{self.format_short_fields(traits)}>"

    def format_short_fields(self, traits: Tr) -> str:
        return ", ".join(format_value(getattr(traits, name)) for name in self.short_fields.split())

    def inert(self, traits: Tr) -> dict[str, str]:
        return {name: reason for name, reason in _INERT_REASONS.items() if name in self.trait_types}
