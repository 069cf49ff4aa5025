"""The base of every family of GEMM and convolution kernels."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Generic, overload

from typing_extensions import TypeVar

from algorithms.opencl.engine import Engine
from algorithms.typed import signature_fields
from algorithms.typed.interfaces import (
    INTERFACES,
    ConvBackwardData,
    ConvBackwardWeight,
    ConvForward,
    Gemm,
)
from algorithms.typed.kernel_family import KernelFamily
from algorithms.typed.traits import ContractionTraits, Operation, SignatureTags
from concepts import (
    AnyGemmSignature,
    AnySignature,
    BackwardData,
    BackwardWeight,
    ConvSignature,
    Forward,
    GemmSignature,
    Signature,
)
from concepts.signatures import L1, L2, L3, M1, M2, M3, T1, T2, T3, Op1, Op2, Op3, T
from reflect import Built, Outline, format_value, specialize

Alg = TypeVar("Alg")
Tr = TypeVar("Tr", bound=ContractionTraits)
Serves_contra = TypeVar("Serves_contra", contravariant=True, default=object)


class ContractionFamily(KernelFamily[Any, Alg, Any], Generic[Alg, Tr, Serves_contra]):
    """A family whose kernels implement `Gemm` or a convolution interface.

    It is generic in its concept and its traits. One that supports only some operations lists them
    in `operations`, and for type checkers as a third type argument: a direction, `Direction` for
    all three, or `AnyGemmSignature`.
    """

    signature_type = Signature
    operations: ClassVar[tuple[Operation, ...]] = tuple(Operation)
    omitted_parameters: ClassVar[Mapping[str, Any]] = {"allow_winograd": False}

    def engine(self, traits: Tr) -> Engine:
        """The code generator for the kernel with these traits."""
        raise NotImplementedError(f"{type(self).__name__} must define engine(traits)")

    def signature_objections(self, signature: AnySignature) -> Iterator[str]:
        if (operation := Operation.of(signature)) not in self.operations:
            yield f"signature: {self.name} computes {', '.join(self.operations)}, not {operation}"

    @overload
    def __getitem__(
        self: "ContractionFamily[Alg, Tr, Forward]",
        key: tuple[ConvSignature[Any, Forward, T, L1, L2, L3, T1, T2, T3, Op1, Op2, Op3], Alg],
    ) -> Built[ConvForward[
        T1, L1, L2, L3, T2, T3, Op1, Op2, Op3,
        Tr | SignatureTags[T1, T2, T3, L1, L2, L3, Op1, Op2, Op3, L1, L2, L3, Forward],
    ]]: ...  # fmt: skip
    @overload
    def __getitem__(
        self: "ContractionFamily[Alg, Tr, BackwardData]",
        key: tuple[ConvSignature[Any, BackwardData, T, L1, L2, L3, T1, T2, T3, Op1, Op2, Op3], Alg],
    ) -> Built[ConvBackwardData[
        T1, L1, L2, L3, T2, T3, Op1, Op2, Op3,
        Tr | SignatureTags[T3, T2, T1, L3, L2, L1, Op3, Op2, Op1, L1, L2, L3, BackwardData],
    ]]: ...  # fmt: skip
    @overload
    def __getitem__(
        self: "ContractionFamily[Alg, Tr, BackwardWeight]",
        key: tuple[
            ConvSignature[Any, BackwardWeight, T, L1, L2, L3, T1, T2, T3, Op1, Op2, Op3], Alg
        ],
    ) -> Built[ConvBackwardWeight[
        T1, L1, L2, L3, T2, T3, Op1, Op2, Op3,
        Tr | SignatureTags[T3, T1, T2, L3, L1, L2, Op3, Op1, Op2, L1, L2, L3, BackwardWeight],
    ]]: ...  # fmt: skip
    @overload
    def __getitem__(
        self: "ContractionFamily[Alg, Tr, AnyGemmSignature]",
        key: tuple[GemmSignature[T, M1, M2, M3, T1, T2, T3, Op1, Op2, Op3], Alg],
    ) -> Built[Gemm[
        T1, M1, M2, M3, T2, T3, Op1, Op2, Op3,
        Tr | SignatureTags[T1, T2, T3, M1, M2, M3, Op1, Op2, Op3],
    ]]: ...  # fmt: skip
    def __getitem__(self, key: Any) -> Built[Any]:
        return super().__getitem__(key)

    def interface(self, signature: AnySignature) -> type:
        first, second, third = signature.tensors
        return specialize(
            INTERFACES[Operation.of(signature)],
            *(first.data_type, first.layout, second.layout, third.layout),
            *(second.data_type, third.data_type),
            *(first.operation, second.operation, third.operation),
        )

    @cached_property
    def signature_parameters(self) -> Mapping[str, Any]:
        return signature_fields.PARAMETERS

    def make_signature(self, parameters: Mapping[str, Any]) -> AnySignature:
        return signature_fields.make_signature(parameters)

    def brief(self, traits: Tr) -> str:
        if traits.operation is Operation.GEMM:
            return "GEMM"
        direction = traits.operation.name.replace("_", " ").title()
        return f"{traits.spatial_dim}D {direction} convolution"

    def title(self, traits: Tr) -> str:
        return f"{self.brief(traits).replace('convolution', 'Convolution')} Kernel"

    def outline(self, traits: Tr) -> Outline:
        parameters = {
            name: format_value(getattr(traits, name)) for name in self.algorithm_parameters
        }
        return {
            "Signature": signature_fields.make_outline(traits.signature),
            "Algorithm": {"Family": self.name, **parameters},
        }
