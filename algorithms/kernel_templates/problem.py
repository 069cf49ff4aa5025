"""The signatures and problems of short-form templates."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import attrs

from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.placement import Placement
from algorithms.problems import BaseProblem, ReferenceSample
from algorithms.problems.base import join_values
from algorithms.problems.contraction import format_operation
from algorithms.typed.tensor import Tensor
from concepts import (
    FP32,
    FP64,
    I32,
    DataType,
    ElementwiseOperation,
    Layout,
    PassThrough,
    TensorSpec,
)

_MIN_TERM_COUNT = 64
"""The error bound allows at least 16 units of roundoff, for functions such as `exp`."""


@attrs.frozen(kw_only=True)
class TemplateSignature:
    """Each template has a subclass, with one more field for each of its type parameters.

    `input_operations` is empty, or has one entry for each tensor parameter. The `epilogue` applies
    to the first output, whose type `out_data_types` may replace with its one entry.
    `inner_operations` is empty, or has one entry for each operation parameter.
    """

    template: ClassVar[Any]
    type_fields: ClassVar[tuple[str, ...]]

    input_operations: tuple[type[ElementwiseOperation], ...] = ()
    epilogue: type[ElementwiseOperation] = PassThrough
    auxiliary_data_types: tuple[type[DataType], ...] = ()
    out_data_types: tuple[type[DataType], ...] = ()
    inner_operations: tuple[type[ElementwiseOperation], ...] = ()

    @property
    def data_types(self) -> tuple[type[DataType], ...]:
        """The template's type arguments."""
        return tuple(getattr(self, name) for name in self.type_fields)

    def resolve_data_type(self, data_type: Any) -> type[DataType]:
        """A tag, or the argument for one of the template's type parameters."""
        arguments = dict(zip(self.template.type_parameters, self.data_types, strict=True))
        data_type = self.template.inherited_types.get(data_type, data_type)
        resolved: type[DataType] = arguments.get(data_type, data_type)
        return resolved

    def __reduce__(self) -> tuple[Any, ...]:
        """Through the family, which can import the template's module."""
        return _restore_signature, (self.template.builder, attrs.asdict(self, recurse=False))


def _restore_signature(family: Any, fields: dict[str, Any]) -> Any:
    return family.signature_type(**fields)


@attrs.frozen(slots=False, kw_only=True)
class TemplateProblem(BaseProblem):
    """One call of a template, without its data.

    `tensor_names` are the tensor parameters that were given, and `operands` is always set.
    `scalars` serve verification and timing; they do not affect the choice of kernel.
    """

    signature: TemplateSignature
    tensor_names: tuple[str, ...]
    output_types: tuple[tuple[type[DataType], type[Layout]], ...]
    settings: tuple[tuple[str, Any], ...] = attrs.field(eq=repr)  # 1, 1.0 and True differ.
    scalars: tuple[float, ...] = attrs.field(eq=False)
    inner_functions: Sequence[Callable[[HostArray], HostArray]] = attrs.field(default=(), eq=False)
    device: Any = None

    @property
    def output_count(self) -> int:
        return len(self.output_types)

    @property
    def roles(self) -> tuple[str, ...]:
        auxiliaries = (f"d{index}" for index in range(len(self.signature.auxiliary_data_types)))
        outputs = (f"out{index or ''}" for index in range(self.output_count))
        return (*self.tensor_names, *auxiliaries, *outputs)

    @property
    def specs(self) -> tuple[TensorSpec, ...]:
        signature, parameters = self.signature, self.signature.template.declaration.tensors
        operations = signature.input_operations or (PassThrough,) * len(parameters)
        (data_type, layout), *other_outputs = self.output_types
        return (
            *(
                TensorSpec(p.layout, signature.resolve_data_type(p.data_type), operation)
                for p, operation in zip(parameters, operations, strict=True)
                if p.name in self.tensor_names
            ),
            *(TensorSpec(layout, each, PassThrough) for each in signature.auxiliary_data_types),
            TensorSpec(layout, (*signature.out_data_types, data_type)[0], signature.epilogue),
            *(TensorSpec(layout, data_type, PassThrough) for data_type, layout in other_outputs),
        )

    @property
    def operand_shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(placement.shape for placement in self.placements)

    @property
    def input_placements(self) -> dict[str, Placement]:
        return dict(zip(self.tensor_names, self.placements, strict=False))

    @property
    def index_slots(self) -> set[int]:
        """The operands that the template lists in `index_inputs`."""
        names = self.signature.template.index_inputs
        return {slot for slot, name in enumerate(self.tensor_names) if name in names}

    @property
    def accumulation_data_type(self) -> type[DataType]:
        """The C type `real`, which holds every value of every operand but the index inputs."""
        index_slots = self.index_slots
        data_types = (s.data_type for slot, s in enumerate(self.specs) if slot not in index_slots)
        return FP32 if {FP64, I32}.isdisjoint(data_types) else FP64

    @property
    def inner_operations(self) -> tuple[type[ElementwiseOperation], ...]:
        return self.signature.inner_operations

    def with_inner_functions(self, functions: Sequence[Callable[[HostArray], HostArray]]) -> Self:
        return attrs.evolve(self, inner_functions=functions)

    @property
    def scalar_parameters(self) -> tuple[float, ...]:
        return self.scalars

    def is_valid(self) -> bool:
        return not any(0 in shape for shape in self.operand_shapes)

    def num_ops(self) -> int:
        """One for each element of the largest operand."""
        return max(map(math.prod, self.operand_shapes))

    def format_settings(self) -> Iterator[str]:
        signature = self.signature
        yield signature.template.declaration.name
        for name, placement in self.input_placements.items():
            yield f"{name}={join_values(placement.shape) or '()'}"
        yield from (f"{name}={_format_setting(value)}" for name, value in self.settings)
        operation_names = signature.template.declaration.operation_names
        for name, operation in zip(operation_names, self.inner_operations, strict=False):
            if operation is not PassThrough:
                yield f"{name}={format_operation(operation)}"
        for name, data_types in (
            ("dtype", signature.data_types),
            ("out_dtype", signature.out_data_types),
            ("auxiliaries", signature.auxiliary_data_types),
        ):
            if data_types:
                yield f"{name}={join_values((each.name for each in data_types), ',')}"
        if signature.epilogue is not PassThrough:
            yield f"epilogue={format_operation(signature.epilogue)}"
        if signature.input_operations:
            yield f"input_ops={join_values(map(format_operation, signature.input_operations), '/')}"

    def format_text(self) -> str:
        """With strides, unless every operand is packed as its layout says."""
        packed = (
            Placement.packed(shape, Tensor.of(spec.data_type, spec.layout).get_memory_order(shape))
            for spec, shape in zip(self.specs, self.operand_shapes, strict=True)
        )
        is_packed = not self.auxiliary_count and self.placements == tuple(packed)
        return super().format_text() if is_packed else self.store_key

    def adjust_test_inputs(self, inputs: Sequence[HostArray]) -> None:
        """Overwrites `inputs` with the values from the template's `make_test_inputs`, if any."""
        template = self.signature.template
        if not hasattr(template, "make_test_inputs"):
            return
        arrays = dict(zip(self.tensor_names, inputs, strict=True))
        prefix = f"{template.declaration.name}.make_test_inputs returned"
        for name, values in template.make_test_inputs(**self._make_arguments(inputs)).items():
            if name not in arrays:
                raise TypeError(f"{prefix} {name!r}; the call's tensors are {', '.join(arrays)}")
            if (found := np.shape(values)) != (shape := arrays[name].shape):
                raise TypeError(f"{prefix} the shape {found} for {name}, expected {shape}")
            arrays[name][...] = values

    def compute_reference(
        self, inputs: Sequence[HostArray], max_outputs: int
    ) -> Sequence[ReferenceSample]:
        """Whole outputs. Errors are relative to the largest value in the output's computation."""
        template, arguments = self.signature.template, self._make_arguments(inputs)
        with np.errstate(all="ignore"):
            results = template.compute_reference(**arguments)
        results = results if isinstance(results, tuple) else (results,)
        shapes = self.operand_shapes[self.input_count :]
        if (found := tuple(map(np.shape, results))) != shapes:
            name = template.declaration.name
            raise TypeError(f"{name}.compute_reference gave the shapes {found}, and run {shapes}")
        # The magnitude of an index must not widen the error bound.
        names = (name for name in self.tensor_names if name not in template.index_inputs)
        first_input = next((arguments[name] for name in names), np.zeros(()))
        return [_make_sample(np.asarray(values, np.float64), first_input) for values in results]

    def _make_arguments(self, inputs: Sequence[HostArray]) -> dict[str, Any]:
        """The arguments of `run` by name, with int64 arrays for index inputs and else float64."""
        declaration = self.signature.template.declaration
        arguments: dict[str, Any] = dict.fromkeys(p.name for p in declaration.tensors)
        for slot, (name, array) in enumerate(zip(self.tensor_names, inputs, strict=True)):
            arguments[name] = array.astype(np.int64 if slot in self.index_slots else np.float64)
        arguments |= zip(declaration.scalar_names, self.scalars, strict=True)
        arguments |= dict.fromkeys(declaration.operation_names, np.asarray)
        arguments |= zip(declaration.operation_names, self.inner_functions, strict=False)
        return arguments | dict(self.settings)


def _make_sample(values: HostArray, first_input: HostArray) -> ReferenceSample:
    def compute_magnitudes() -> HostArray:
        # A reduction's result can be far smaller than its terms.
        arrays = (values, first_input) if values.size < first_input.size else (values,)
        largest = max(abs(array[np.isfinite(array)]).max(initial=0) for array in arrays)
        return np.full(values.shape, largest)

    term_counts = _MIN_TERM_COUNT, first_input.size // max(values.size, 1), *first_input.shape
    return ReferenceSample((), values, compute_magnitudes, max(term_counts))


def _format_setting(value: object) -> str:
    """A Python literal without spaces."""
    if isinstance(value, tuple):
        return f"({','.join(map(_format_setting, value))}{',' * (len(value) == 1)})"
    return repr(value).replace(" ", r"\x20")
