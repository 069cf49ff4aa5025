"""The family that a short-form template stands for."""

import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from algorithms.kernel_templates.choices import (
    check_choices,
    enumerate_algorithms,
    get_choices,
    make_concept,
)
from algorithms.kernel_templates.loading import restore_family
from algorithms.kernel_templates.problem import TemplateSignature
from algorithms.runtime.loader import DeviceOrTarget
from algorithms.typed.kernel import get_problem_target
from algorithms.typed.kernel_family import KernelFamily
from concepts import ConstraintError, DataType
from concepts.subtyping import format_type, is_subtype
from reflect import Spelling, Traits, specialize

_FUSION_DEFAULTS = {field.name: field.default for field in attrs.fields(TemplateSignature)}
_RESERVED_TRAITS = *_FUSION_DEFAULTS, "family", "signature", "algorithm", "instance_string"


class TemplateTraits(Traits):
    """It also has the descriptor's properties, because type checkers take it for the descriptor."""

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)  # type: ignore[misc]
        except AttributeError:
            if name.startswith("_") or not hasattr(self.algorithm, name):
                known = ", ".join(self.family.algorithm_parameters)
                raise AttributeError(
                    f"{self.family.name} has no trait {name!r}, only {known}"
                ) from None
            return getattr(self.algorithm, name)


class TemplateFamily(KernelFamily[TemplateSignature, Any, Any]):
    traits = TemplateTraits

    def __init__(self, template: Any) -> None:
        super().__init__()
        self.template = template
        self._get_instances = functools.cache(self._build_instances)

    def interface(self, signature: TemplateSignature) -> type:
        data_types = signature.data_types
        return specialize(self.template, *data_types) if data_types else self.template

    def signature_objections(self, signature: TemplateSignature) -> Iterator[str]:
        yield from super().signature_objections(signature)
        fields = zip(
            signature.type_fields, self.template.type_parameters, signature.data_types, strict=True
        )
        for name, parameter, data_type in fields:
            if not is_subtype(data_type, parameter):
                yield f"{name}: expected {format_type(parameter)}, found {data_type.__name__}"
        if len(signature.input_operations) not in (0, len(self.template.declaration.tensors)):
            yield "input_operations: expected none, or one for each tensor parameter"
        operations = signature.inner_operations
        if len(operations) not in (0, len(self.template.declaration.operation_names)):
            yield "inner_operations: expected none, or one for each operation parameter"
        if any(operation.arity for operation in operations):
            yield "inner_operations: expected operations without auxiliary tensors"
        if len(signature.auxiliary_data_types) != (arity := signature.epilogue.arity):
            yield f"auxiliary_data_types: the epilogue takes {arity} auxiliary tensors"

    def limits(self, traits: TemplateTraits) -> Iterable[str]:
        return [*check_choices(traits.algorithm)] or self.template.limits(traits)

    def instances(self, signature: TemplateSignature) -> tuple[Any, ...]:
        """Every combination of the descriptor's choices that keeps to the limits, in order."""
        return self._get_instances(signature)

    def candidates(self, problem: Any, device: DeviceOrTarget) -> Iterable[Any]:
        """Without those that the descriptor's optional `suits_target` excludes from ranking."""
        kernels = super().candidates(problem, device)
        if not hasattr(self.descriptor, "suits_target"):
            return kernels
        target = get_problem_target(problem, device)
        return [kernel for kernel in kernels if kernel.traits.suits_target(target)]

    def spellings(self) -> Iterator[Spelling]:
        fields = [name for name in self.signature_parameters if name not in _FUSION_DEFAULTS]
        for style in "underscore", "angle":
            yield Spelling(
                self.name, style, (*fields, *self.algorithm_parameters), omitted=_FUSION_DEFAULTS
            )

    def __reduce__(self) -> tuple[Any, ...]:
        module_name = self.template.__module__
        file = getattr(sys.modules.get(module_name), "__file__", None)
        return restore_family, (self.name, module_name, file)

    def _build_instances(self, signature: TemplateSignature) -> tuple[Any, ...]:
        kernels, errors = [], []
        for algorithm in enumerate_algorithms(self.descriptor):
            try:
                kernels.append(self.build(signature, algorithm).Instance)
            except ConstraintError as error:
                errors.append(error)
        if not kernels:
            raise errors[0]
        return tuple(kernels)


def make_family(template: Any, descriptor: type) -> TemplateFamily:
    """Also gives the template its `Signature` class."""
    parameters = template.type_parameters
    names = (
        ["data_type"]
        if len(parameters) == 1
        else [f"{p.__name__.lower()}_data_type" for p in parameters]
    )
    if conflicts := {*names, *_RESERVED_TRAITS} & get_choices(descriptor).keys():
        raise TypeError(f"{descriptor.__name__}.{min(conflicts)} has the name of a built-in trait")
    body = {"template": template, "type_fields": tuple(names)}
    body["__annotations__"] = dict.fromkeys(names, type[DataType])
    signature_type = attrs.frozen(type("Signature", (TemplateSignature,), body))
    signature_type.__module__ = template.__module__
    signature_type.__qualname__ = f"{template.__qualname__}.Signature"
    template.Signature = signature_type
    members = {
        "__module__": template.__module__,
        "__qualname__": template.__qualname__,
        "name": template.__name__,
        "signature_type": signature_type,
        "concept": make_concept(f"{template.__name__}Algorithm", descriptor),
        "descriptor": descriptor,
    }
    family: TemplateFamily = type(template.__name__, (TemplateFamily,), members)(template)
    return family
