"""What follows from a template's descriptor: its search space, its limits and its concept."""

import functools
import itertools
import math
import types
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Protocol, get_origin, get_type_hints

import attrs

from concepts import Concept
from concepts.subtyping import format_type, is_instance
from reflect import format_value, records

MAX_COMBINATION_COUNT = 10_000
"""Selection builds a class for each combination, and traces it for each new problem."""


@attrs.frozen(init=False)
class Choices:
    """A parameter's values, the preferred one first: `size: Annotated[int, Choices(64, 128)]`."""

    values: tuple[Any, ...]

    def __init__(self, first: object, *others: object) -> None:
        self.__attrs_init__((first, *others))


@functools.cache
def get_choices(descriptor: type) -> Mapping[str, tuple[Any, ...]]:
    """The values of each field. A flag without `Choices` takes False and True."""
    hints, choices = get_type_hints(descriptor, include_extras=True), {}
    for name, field_type in records.get_field_types(descriptor).items():
        hint = getattr(hints[name], "__value__", hints[name])  # It may be a `type` alias.
        metadata = hint.__metadata__ if get_origin(hint) is Annotated else ()
        declared = [item.values for item in metadata if isinstance(item, Choices)]
        if not declared and field_type is not bool:
            raise TypeError(
                f"{descriptor.__name__}.{name} has no candidate values; "
                f"declare it as Annotated[{format_type(field_type)}, Choices(...)]"
            )
        choices[name] = tuple(dict.fromkeys(declared[0])) if declared else (False, True)
        if invalid := [value for value in choices[name] if not is_instance(value, field_type)]:
            raise TypeError(
                f"{descriptor.__name__}.{name} has the type {format_type(field_type)}, "
                f"but the choice {invalid[0]!r}"
            )
    if (count := math.prod(map(len, choices.values()))) > MAX_COMBINATION_COUNT:
        raise TypeError(
            f"{descriptor.__name__} has {count:,} combinations of choices; "
            f"the limit is {MAX_COMBINATION_COUNT:,}"
        )
    return choices


def enumerate_algorithms(descriptor: type) -> Iterator[Any]:
    """Every combination of the choices. The last field varies fastest."""
    choices = get_choices(descriptor)
    for values in itertools.product(*choices.values()):
        yield records.build_record(descriptor, dict(zip(choices, values, strict=True)))


def check_choices(algorithm: Any) -> Iterator[str]:
    for name, values in get_choices(algorithm.__class__).items():
        if (value := getattr(algorithm, name)) not in values:
            expected = ", ".join(map(format_value, values))
            yield f"{name}: expected one of {expected}, found {format_value(value)}"


def make_concept(name: str, descriptor: type) -> type:
    """The Protocol with a read-only property for each of the descriptor's fields."""

    def make_property(field_type: object) -> property:
        def get_value(self: object) -> Any: ...

        get_value.__annotations__ = {"return": field_type}
        return property(get_value)

    members = {n: make_property(t) for n, t in records.get_field_types(descriptor).items()}
    members |= {"__module__": descriptor.__module__}  # type: ignore[dict-item]
    return types.new_class(name, (Concept, Protocol), {}, lambda body: body.update(members))
