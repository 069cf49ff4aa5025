"""The interface through which selection, the tuner, the store and the profiler see any problem."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import attrs

from algorithms.host_array import HostArray
from algorithms.placement import MAX_ALIGNMENT, Placement
from algorithms.problems.layouts import get_packed_placement
from concepts import DataType, ElementwiseOperation, TensorSpec


@attrs.frozen(eq=False)
class ReferenceSample:
    """The float64 `values` of one output at the NumPy `index`, before its elementwise operation.

    Each value is a sum of at most `term_count` terms. `compute_magnitudes` sums their absolute
    values, on which the error bound depends.
    """

    index: tuple[HostArray, ...]
    values: HostArray
    compute_magnitudes: Callable[[], HostArray]
    term_count: int


def _freeze_roles(roles: Iterable[str]) -> frozenset[str]:
    return frozenset(roles)


@attrs.frozen(kw_only=True, slots=False)
class BaseProblem(ABC):
    """Operands are ordered: the inputs, the auxiliary tensors of the epilogue, the outputs.

    `operands` places them in memory; without it they are packed as their layouts say. `constants`
    holds the roles of the inputs that do not change between launches, such as `"weight"`.
    """

    operands: tuple[Placement, ...] | None = None
    constants: frozenset[str] = attrs.field(default=frozenset(), converter=_freeze_roles)

    if TYPE_CHECKING:  # Fields of each subclass, where they follow the sizes.

        @property
        def signature(self) -> Any: ...
        @property
        def device(self) -> Any: ...

    # Operands.

    @property
    @abstractmethod
    def roles(self) -> tuple[str, ...]:
        """The name of each operand."""

    @property
    @abstractmethod
    def specs(self) -> tuple[TensorSpec, ...]:
        """The layout, data type and elementwise operation of each operand."""

    @property
    @abstractmethod
    def operand_shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shape of each operand, in canonical axis order."""

    @property
    @abstractmethod
    def accumulation_data_type(self) -> type[DataType]: ...

    @property
    def output_count(self) -> int:
        return 1

    @property
    def input_count(self) -> int:
        """Including the auxiliary tensors."""
        return len(self.specs) - self.output_count

    @property
    def auxiliary_count(self) -> int:
        return sum(spec.operation.arity for spec in self.specs[self.input_count :])

    @cached_property
    def placements(self) -> tuple[Placement, ...]:
        if self.operands is not None:
            return self.operands
        layouts = (spec.layout for spec in self.specs)
        return tuple(map(get_packed_placement, layouts, self.operand_shapes))

    # Size.

    @abstractmethod
    def is_valid(self) -> bool:
        """Whether every size is at least 1."""

    @abstractmethod
    def num_ops(self) -> int:
        """The number of floating-point operations."""

    def num_bytes(self) -> int:
        """One pass over every operand."""
        return sum(
            min(math.prod(placement.shape), placement.span) * spec.data_type.size
            for placement, spec in zip(self.placements, self.specs, strict=True)
        )

    def find_objections(self, signature: Any) -> Iterator[str]:
        """Why the sizes cannot go with a kernel's `signature`."""
        yield from ()

    # Variants.

    def with_signature(self, signature: Any) -> Self:
        return attrs.evolve(self, signature=signature)  # type: ignore[call-arg]

    def with_default_signature(self) -> Self:
        """The problem itself if it has a signature."""
        return self

    def with_device(self, device: Any) -> Self:
        """The problem itself if `device` is None."""
        return self if device is None else attrs.evolve(self, device=device)  # type: ignore[call-arg]

    @property
    def can_split(self) -> bool:
        """Whether the problem has a split-K count that is left to the kernel or the tuner."""
        return False

    @property
    def fixed_split(self) -> int | None:
        """The split-K count that the problem prescribes, if any."""
        return None

    def with_split(self, split_k: int | None) -> Self:
        """With that split-K count, unless it is None."""
        return self

    # Text.

    @abstractmethod
    def format_settings(self) -> Iterator[str]:
        """The operation's name, then its sizes, types and operations as `key=value`."""

    def format_layouts(self) -> Iterator[str]:
        yield from ()

    def format_text(self) -> str:
        """For display. It parses back to the same problem if the operands are packed."""
        return " ".join((*self.format_settings(), *self.format_layouts()))

    @property
    def store_key(self) -> str:
        """The tuning store's key, with every property that a kernel's speed depends on.

        It has strides instead of layouts, because several layouts can describe the same memory.
        """
        placements = self.placements
        strides = join_values((join_values(p.strides, ",") for p in placements), "/")
        tokens = [*self.format_settings(), f"strides={strides}"]
        if any(placement.alignment != MAX_ALIGNMENT for placement in placements):
            tokens.append(f"alignments={join_values((p.alignment for p in placements), '/')}")
        return " ".join(tokens)

    # Reference.

    @property
    def inner_operations(self) -> tuple[type[ElementwiseOperation], ...]:
        """Operations on intermediate values. Their parameters follow those of the operands'."""
        return ()

    def with_inner_functions(self, functions: Sequence[Callable[[HostArray], HostArray]]) -> Self:
        """With a host function for each of `inner_operations`, which the reference then calls."""
        return self

    @property
    def scalar_parameters(self) -> tuple[float, ...]:
        """The kernel arguments that follow the parameters of all elementwise operations."""
        return ()

    @property
    def is_multilinear(self) -> bool:
        """Whether the outputs are sums of products."""
        return False

    @property
    def is_exact_on_integers(self) -> bool:
        """Whether every kernel must accumulate small whole numbers exactly."""
        return self.is_multilinear

    @abstractmethod
    def compute_reference(
        self, inputs: Sequence[HostArray], max_outputs: int
    ) -> Sequence[ReferenceSample]:
        """For each output, all of its values or a sample of about `max_outputs`.

        `inputs` have canonical axes and their elementwise operations applied, and exclude the
        auxiliary tensors.
        """

    def adjust_test_inputs(self, inputs: Sequence[HostArray]) -> None:
        """May overwrite random test `inputs` to make them valid, or the reference cheaper."""
        return


def join_values(values: Iterable[object], separator: str = "x") -> str:
    return separator.join(map(str, values))
