"""What GEMM and convolution problems share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self

import attrs

from algorithms.geometry import parse_integer
from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.placement import Placement, Strided
from algorithms.problems.base import BaseProblem, ReferenceSample, join_values
from algorithms.problems.sampling import Index
from concepts import (
    AnySignature,
    DataType,
    ElementwiseOperation,
    PassThrough,
    TensorSpec,
    get_accumulation_type,
    get_operation,
    get_result_type,
)


@attrs.frozen(kw_only=True, slots=False)
class ContractionProblem(BaseProblem):
    """Its operands are a, b, each auxiliary tensor and the result.

    `k_batch` is the split-K count. While it is 1 and `auto_split` holds, the kernel picks the
    count. `smem_budget` limits a kernel's local memory in bytes, unless it is 0.
    """

    k_batch: int = 1
    auto_split: bool = True
    smem_budget: int = 0
    prefer_persistent: bool = False
    enable_validation: bool = False

    @property
    @abstractmethod
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shapes of a, b and the result, in canonical axis order."""

    @property
    @abstractmethod
    def term_count(self) -> int:
        """The most terms in one sum."""

    @property
    @abstractmethod
    def _gemm_roles(self) -> Sequence[str]:
        """The roles of a, b and the result."""

    @abstractmethod
    def _format_sizes(self) -> Iterator[str]: ...

    @abstractmethod
    def _sample_products(
        self, a: HostArray, b: HostArray, max_outputs: int
    ) -> tuple[Index, HostArray]:
        """An index into the result, and the float64 sums there."""

    @property
    def specs(self) -> tuple[TensorSpec, ...]:
        signature = self._require_signature()
        return (signature.a, signature.b, *signature.ds, signature.e)

    @property
    def roles(self) -> tuple[str, ...]:
        a, b, result = self._gemm_roles
        return (a, b, *(f"d{index}" for index in range(self.auxiliary_count)), result)

    @property
    def operand_shapes(self) -> tuple[tuple[int, ...], ...]:
        a, b, result = self.shapes
        return (a, b, *[result] * (len(self.specs) - 2))

    @property
    def accumulation_data_type(self) -> type[DataType]:
        return self._require_signature().accumulation_data_type

    @property
    def is_multilinear(self) -> bool:
        return True

    def find_objections(self, signature: Any) -> Iterator[str]:
        if self.k_batch < 1:
            yield f"k_batch must be at least 1, not {self.k_batch}"

    @property
    def can_split(self) -> bool:
        return self.auto_split and self.k_batch == 1

    @property
    def fixed_split(self) -> int | None:
        return None if self.can_split else self.k_batch

    def with_split(self, split_k: int | None) -> Self:
        return self if split_k is None else attrs.evolve(self, k_batch=split_k, auto_split=False)

    def format_settings(self) -> Iterator[str]:
        yield from self._format_sizes()
        if self.fixed_split is not None:
            yield f"split_k={self.fixed_split}"
        if self.smem_budget:
            yield f"smem_budget={self.smem_budget}"
        if self.signature:
            yield from _format_signature(self.signature)
            if constants := [role for role in self._gemm_roles[:2] if role in self.constants]:
                yield f"constants={join_values(constants, ',')}"

    def compute_reference(
        self, inputs: Sequence[HostArray], max_outputs: int
    ) -> Sequence[ReferenceSample]:
        def compute_magnitudes() -> HostArray:
            a, b = (abs(x.astype(np.int64) if x.dtype.kind == "i" else x) for x in inputs)
            return self._sample_products(a, b, max_outputs)[1]

        index, values = self._sample_products(inputs[0], inputs[1], max_outputs)
        return [ReferenceSample(index, values, compute_magnitudes, self.term_count)]

    def _require_signature(self) -> AnySignature:
        signature: AnySignature | None = self.signature
        if signature is None:
            raise ValueError("the problem has no signature, so its types and layouts are unknown")
        return signature

    def _place_operands(
        self, arrays: Sequence[Strided], names: Sequence[str], split_k: int | None
    ) -> Self:
        """`names` are those of a, b and the result in errors."""
        count = len(self.specs) - 3
        if len(arrays) - 3 != count:
            raise ValueError(f"expected {count} auxiliary tensors, got {len(arrays) - 3}")
        names = (*names[:2], *(f"auxiliary tensor {index}" for index in range(count)), names[2])
        for name, array, shape in zip(names, arrays, self.operand_shapes, strict=True):
            if array.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
        problem = attrs.evolve(self, operands=tuple(map(Placement.from_array, arrays)))
        return (
            problem if split_k is None else problem.with_split(parse_integer("split_k", split_k, 1))
        )


def _format_signature(signature: AnySignature) -> Iterator[str]:
    a, b, e = signature.a.data_type, signature.b.data_type, signature.e.data_type
    yield f"dtype={a.name}" if a is b else f"dtype={a.name},{b.name}"
    if e is not get_result_type(a, b, a):
        yield f"out_dtype={e.name}"
    if signature.accumulation_data_type is not get_accumulation_type(a, b):
        yield f"accumulation={signature.accumulation_data_type.name}"
    if signature.e.operation is not PassThrough:
        yield f"epilogue={format_operation(signature.e.operation)}"
    if any(d.data_type is not e for d in signature.ds):
        yield f"auxiliaries={join_values((d.data_type.name for d in signature.ds), ',')}"
    operations = signature.a.operation, signature.b.operation
    if set(operations) != {PassThrough}:
        yield f"input_ops={join_values(map(format_operation, operations), '/')}"
    if signature.allow_winograd:
        yield "allow_winograd=1"


def format_operation(operation: type[ElementwiseOperation]) -> str:
    """The lower-case name. A chain is only its stages, with commas between them."""
    name = operation.__name__.lower()
    return name[len("chain(") : -1] if name.startswith("chain(") else name


def parse_operation(text: str) -> type[ElementwiseOperation]:
    """The inverse of `format_operation`."""
    if "(" in text:
        return get_operation(text)
    stages = map(get_operation, text.split(","))
    names = [stage.__name__ for stage in stages if stage is not PassThrough] or ["PassThrough"]
    return get_operation(f"Chain({','.join(names)})" if len(names) > 1 else names[0])
