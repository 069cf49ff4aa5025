"""Families: the templates that turn a signature and an algorithm into a kernel class."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from types import GenericAlias
from typing import Any, ClassVar

import attrs

from concepts import ConstraintError, check, get_leaf_types, make_leaf_reader, static_assert
from concepts.subtyping import contains_type, erase_new_type, format_type, is_instance
from concepts.type_hints import get_member_type
from reflect import records
from reflect.spelling import Spelling
from reflect.suggestions import LimitConstraintError
from reflect.template import Template
from reflect.tokens import InstanceStringError, format_value
from reflect.traits import Member, Style, Traits

type Outline = Mapping[str, str | Outline]
type AnyFamily = Family[Any, Any, Any]

REGISTERED: dict[str, AnyFamily] = {}


@attrs.frozen
class Built[K]:
    """The result of subscripting a builder. As in CK, `Instance` is the kernel class."""

    Instance: type[K]


class Family[S, Alg, K]:
    """A kernel template: `family[signature, algorithm].Instance` is a checked, cached class.

    The type parameters are the signature, the algorithm's concept and the kernels' interface. A
    subclass sets the five class variables, defines `interface` and `limits`, and is passed to
    `register`. The other methods have defaults that follow from those.
    """

    name: ClassVar[str]
    signature_type: ClassVar[type]  # a frozen attrs class or dataclass
    concept: ClassVar[type]
    descriptor: ClassVar[type]  # a frozen attrs class or dataclass that satisfies the concept
    traits: ClassVar[type[Traits]]
    # Parameters that every instance string omits while they have these values.
    omitted_parameters: ClassVar[Mapping[str, Any]] = {}

    def __init__(self) -> None:
        self._kernel_cache: dict[tuple[Any, ...], Built[Any]] = {}

    # Methods for subclasses to override.

    def interface(self, signature: S) -> type:
        """The base class of the kernels for this signature."""
        raise NotImplementedError(f"{type(self).__name__} must define interface(signature)")

    def limits(self, traits: Any) -> Iterable[str]:
        """A message for each constraint that these parameter values violate."""
        return ()

    def signature_objections(self, signature: S) -> Iterator[str]:
        """A message for each constraint that the signature violates, for any algorithm."""
        for path, expected in self.signature_parameters.items():
            value = attrgetter(path)(signature)
            if not is_instance(value, expected):
                yield f"{path}: expected {format_type(expected)}, found {value!r}"

    def spellings(self) -> Iterable[Spelling]:
        """The grammars of its full instance strings. By default, all parameters in order."""
        fields = (*self.signature_parameters, *self.algorithm_parameters)
        return Spelling(self.name, "underscore", fields), Spelling(self.name, "angle", fields)

    def short_string(self, traits: Any) -> str:
        """An instance string that omits the signature."""
        tokens = (format_value(getattr(traits, name)) for name in self.algorithm_parameters)
        return f"{self.name}<{', '.join(tokens)}>"

    def brief(self, traits: Any) -> str:
        """What the kernel computes, in a few words."""
        return self.name

    def title(self, traits: Any) -> str:
        return f"{self.brief(traits)} Kernel"

    def outline(self, traits: Any) -> Outline:
        """The branches of the detailed description."""
        return {
            "Signature": {n: format_value(getattr(traits, n)) for n in self.signature_parameters},
            "Algorithm": {n: format_value(getattr(traits, n)) for n in self.algorithm_parameters},
        }

    def inert(self, traits: Any) -> Mapping[str, str]:
        """The traits that do not affect the generated source, each with the reason."""
        return {}

    # Subscription.

    def __getitem__(self, key: tuple[S, Alg]) -> Built[K]:
        return self.build(*split_key(self.name, key))

    def build(self, signature: Any, algorithm: object) -> Built[Any]:
        """`self[signature, algorithm]`, without the static checks."""
        if not isinstance(signature, self.signature_type):
            expected = self.signature_type.__name__
            raise TypeError(f"{self.name} takes a {expected} first, not {signature!r}")
        values = self.read_algorithm(algorithm)
        if values is None:
            raise ConstraintError(
                f"{type(algorithm).__name__} is not an algorithm for {self.name}:",
                self.algorithm_objections(algorithm),
            )
        key: tuple[Any, ...] = signature, values
        if self._has_float_parameters:
            signature_values = (attrgetter(path)(signature) for path in self._signature_floats)
            key += _get_zero_signs((*signature_values, *values))
        built = self._kernel_cache.get(key)
        return built or self._kernel_cache.setdefault(key, self._instantiate(*key[:2]))

    @cached_property
    def _signature_floats(self) -> list[str]:
        """The paths of the signature parameters that can hold a float."""
        parameters = self.signature_parameters.items()
        return [path for path, hint in parameters if contains_type(hint, [float])]

    @cached_property
    def _has_float_parameters(self) -> bool:
        hints = (hint for _, hint in records.flatten_fields(self.descriptor))
        return bool(self._signature_floats) or any(contains_type(hint, [float]) for hint in hints)

    def read_algorithm(self, algorithm: object) -> tuple[Any, ...] | None:
        """The values in an algorithm, or None if it does not satisfy the concept."""
        values = make_leaf_reader(self.concept)(algorithm)
        for name, (expected, default) in self._optional_fields.items():
            value = getattr(algorithm, name, default)
            if values is None or not is_instance(value, expected):
                return None
            values += (value,)
        return values

    def algorithm_objections(self, algorithm: object) -> Iterator[str]:
        """The reasons why `read_algorithm` returns None."""
        yield from check(self.concept, algorithm).objections
        if isinstance(algorithm, type):
            yield f"expected an instance, found the class {algorithm.__name__}"
        for name, (expected, default) in self._optional_fields.items():
            value = getattr(algorithm, name, default)
            if not is_instance(value, expected):
                yield f"{name}: expected {format_type(expected)}, found {value!r}"

    def _instantiate(self, signature: S, values: tuple[Any, ...]) -> Built[Any]:
        if REGISTERED.get(self.name) is not self:
            raise TypeError(f"the family {self.name} must be passed to register() before its use")
        algorithm = records.build_record(
            self.descriptor, dict(zip(self._value_paths, values, strict=True))
        )
        traits = self.traits(self, signature, algorithm)
        if objections := (*self.signature_objections(signature),) or (*self.limits(traits),):
            summary = f"{self.name} cannot be built, because of its limits:"
            raise LimitConstraintError(summary, objections).with_traits(traits)
        namespace = {
            "__module__": type(self).__module__,
            "family": self,
            "signature": signature,
            "traits": traits,
            "_reduce_value": (_kernel_of, (self, signature, algorithm)),
        }
        return Built(Template(self.name, (self.interface(signature),), namespace))

    @cached_property
    def _value_paths(self) -> tuple[str, ...]:
        """The descriptor path of each value that `read_algorithm` returns."""
        # Checked on first use and not on registration, to reduce import time.
        verdict = check(self.concept, self.descriptor)
        static_assert(verdict, f"the descriptor of {self.name} does not satisfy its concept")
        return *get_leaf_types(self.concept), *self._optional_fields

    @cached_property
    def _optional_fields(self) -> Mapping[str, tuple[Any, Any]]:
        """The descriptor's fields that the concept does not require, with types and defaults."""
        required_paths = get_leaf_types(self.concept)
        return {
            path: (hint, records.get_default(self.descriptor, path))
            for path, hint in records.flatten_fields(self.descriptor)
            if path not in required_paths
        }

    # Parameters: the traits that determine a kernel, and from which it can be built again.

    @cached_property
    def signature_parameters(self) -> Mapping[str, Any]:
        """The type of each signature parameter, by name."""
        return dict(records.flatten_fields(self.signature_type))

    def make_signature(self, parameters: Mapping[str, Any]) -> Any:
        return records.build_record(self.signature_type, parameters)

    @cached_property
    def algorithm_parameters(self) -> Mapping[str, tuple[str, ...]]:
        """The descriptor paths of each algorithm parameter, by name, in declared order."""
        declared = {name: getattr(self.traits, name) for name in dir(self.traits)}
        paths_by_name = {
            name: trait.paths for name, trait in declared.items() if isinstance(trait, Member)
        }
        name_by_path = {path: name for name, paths in paths_by_name.items() for path in paths}
        names = (
            name_by_path.get(path, path) for path, _ in records.flatten_fields(self.descriptor)
        )
        return {name: paths_by_name.get(name, (name,)) for name in names}

    def make_algorithm(self, parameters: Mapping[str, Any]) -> Any:
        by_path: dict[str, Any] = {}
        for name, paths in self.algorithm_parameters.items():
            value = parameters[name]
            by_path |= zip(paths, value if len(paths) > 1 else (value,), strict=True)
        return records.build_record(self.descriptor, by_path)

    @cached_property
    def trait_types(self) -> Mapping[str, Any]:
        """The type of every trait, parameters first."""
        descriptor_types = dict(records.flatten_fields(self.descriptor))
        types = dict(self.signature_parameters)
        for name, paths in self.algorithm_parameters.items():
            parts = tuple(descriptor_types[path] for path in paths)
            types[name] = parts[0] if len(parts) == 1 else GenericAlias(tuple, parts)
        for name in dir(self.traits):
            trait = getattr(self.traits, name)
            if isinstance(trait, property) and name not in types and not name.startswith("_"):
                types[name] = erase_new_type(get_member_type(self.traits, name))
        return types

    # Instance strings.

    @cached_property
    def grammars(self) -> tuple[Spelling, ...]:
        """`spellings()` with `omitted_parameters`, each checked to cover every parameter."""
        spellings = tuple(x.with_omitted(self.omitted_parameters) for x in self.spellings())
        for spelling in spellings:
            covered = {*spelling.fields, *spelling.fixed, *spelling.omitted}
            if missing_names := {*self.signature_parameters, *self.algorithm_parameters} - covered:
                raise TypeError(
                    f"the spelling {spelling.name} omits the parameters "
                    f"{', '.join(sorted(missing_names))}"
                )
        return spellings

    def format_instance_string(self, traits: Traits, style: Style) -> str:
        if style == "short":
            return self.short_string(traits)
        if style not in ("underscore", "angle"):
            raise ValueError(f"style must be 'underscore', 'angle' or 'short', not {style!r}")
        applicable = [spelling for spelling in self.grammars if spelling.applies_to(traits)]
        return next((s for s in applicable if s.style == style), applicable[0]).format_traits(
            traits
        )

    def parse_instance_string(self, spelling: Spelling, text: str) -> type[Any]:
        fields = spelling.parse(text, self.trait_types)
        parameters = {name: value for name, value, _ in reversed(fields)}
        built = self.build(self.make_signature(parameters), self.make_algorithm(parameters))
        # Some fields are not parameters but follow from them, and must agree.
        for name, value, position in fields:
            if value != (implied := getattr(built.Instance.traits, name)):
                token = spelling.format_field(name, implied)
                expected = f"{name} to be {token}, as the other fields imply"
                raise InstanceStringError(text, position, expected)
        return built.Instance

    def __reduce__(self) -> tuple[Any, ...]:
        return _family_of, (type(self),)

    def __repr__(self) -> str:
        return f"<family {self.name}>"


def split_key(builder: str, key: object) -> tuple[Any, object]:
    """The signature and the algorithm in a builder's subscript."""
    if not (isinstance(key, tuple) and len(key) == 2):
        raise TypeError(f"write {builder}[signature, algorithm], not {builder}[{key!r}]")
    return key[0], key[1]


def _get_zero_signs(values: tuple[object, ...]) -> tuple[float, ...]:
    """The sign of each zero in `values` and its nested tuples. Separates -0.0 from 0.0 in keys."""
    signs: list[float] = []
    for value in values:
        if isinstance(value, tuple):
            signs += _get_zero_signs(value)
        elif isinstance(value, float | int) and value == 0:
            signs.append(math.copysign(1, value))
    return tuple(signs)


# Stored pickles refer to these two functions by name.
def _kernel_of(family: AnyFamily, signature: object, algorithm: object) -> type:
    return family.build(signature, algorithm).Instance


def _family_of(family_class: type[AnyFamily]) -> AnyFamily:
    # Unpickling the class has imported its module, which has registered it.
    return REGISTERED[family_class.name]
