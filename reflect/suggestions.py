"""The error for a violated limit, and the search for the nearest parameter values that are valid.

The search only calls the family's `limits`, so it works for every family.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Literal, Self, get_args, get_origin

import attrs

from concepts import ConstraintError
from reflect import records
from reflect.traits import Traits

_POWERS_OF_TWO = tuple(2**exponent for exponent in range(17))
# Integers are tried one by one within a distance in this range. Beyond it, only probes are.
_MIN_SCAN_DISTANCE, _MAX_SCAN_DISTANCE = 64, 1024

type _FindObjections = Callable[[Any], Sequence[str] | None]


@attrs.frozen
class Suggestion:
    """Each of `values` satisfies every limit if the descriptor has it at `path`."""

    path: str
    values: tuple[Any, ...]

    def __str__(self) -> str:
        return f"{self.path} = {' or '.join(map(_format_literal, self.values))}"


class LimitConstraintError(ConstraintError):
    """A family's limits reject the parameters in `traits`.

    The suggestions are computed on first access, so an error that is only caught costs nothing.
    """

    traits: Traits

    def with_traits(self, traits: Traits) -> Self:
        """Not a constructor argument, so that the error pickles as its base class does."""
        self.traits = traits
        return self

    @cached_property
    def suggestions(self) -> tuple[Suggestion, ...]:
        """The nearest valid values of each parameter whose change alone suffices."""
        return tuple(_find_suggestions(self.traits, self.objections))

    def format_suggestions(self) -> str:
        """One line, or "" if no change to a single parameter suffices."""
        alternatives = "; ".join(map(str, self.suggestions))
        return alternatives and f"Nearest valid values (change one): {alternatives}"

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.format_suggestions()}".rstrip()


def _find_suggestions(traits: Traits, objections: Sequence[str]) -> Iterator[Suggestion]:
    family, signature = traits.family, traits.signature
    if any(family.signature_objections(signature)):
        return
    hints = dict(records.flatten_fields(family.descriptor))
    values = {path: attrgetter(path)(traits.algorithm) for path in hints}

    def find_objections(path: str, index: int | None, value: Any) -> Sequence[str] | None:
        """None if the descriptor or the limits raise, as for a divisor of 0."""
        if index is not None:
            value = (*values[path][:index], value, *values[path][index + 1 :])
        try:
            algorithm = records.build_record(family.descriptor, values | {path: value})
            return tuple(family.limits(family.traits(family, signature, algorithm)))
        except Exception:
            return None

    for path, value in values.items():
        if not isinstance(value, tuple):
            attempt = partial(find_objections, path, None)
            if valid := _find_valid_values(value, hints[path], attempt, objections):
                yield Suggestion(path, valid)
            continue
        for index, item in enumerate(value):
            attempt = partial(find_objections, path, index)
            item_hint = _get_item_hint(hints[path], index)
            if valid := _find_valid_values(item, item_hint, attempt, objections):
                yield Suggestion(f"{path}[{index}]", valid)


def _get_item_hint(hint: Any, index: int) -> Any:
    arguments = get_args(hint) if get_origin(hint) is tuple else (Any, ...)
    return arguments[0 if ... in arguments else index]


def _find_valid_values(
    value: Any, hint: Any, find_objections: _FindObjections, objections: Sequence[str]
) -> tuple[Any, ...]:
    choices: Sequence[Any] = ()
    if get_origin(hint) is Literal:
        choices = get_args(hint)
    elif isinstance(value, Enum):
        choices = list(type(value))
    elif isinstance(value, bool):
        choices = [not value]
    elif isinstance(value, int):
        return tuple(_find_nearest_integers(value, find_objections, objections))
    return tuple(choice for choice in choices if find_objections(choice) == ())


def _find_nearest_integers(
    value: int, find_objections: _FindObjections, objections: Sequence[str]
) -> Iterator[int]:
    """The nearest valid integer below `value`, and the nearest above it."""
    quoted = (int(digits) for text in objections for digits in re.findall(r"\d{1,18}", text))
    probes = {number: find_objections(number) for number in {*_POWERS_OF_TWO, *quoted, value + 1}}
    results = (result for result in probes.values() if result is not None)
    if set(objections).intersection(*results):
        return  # An objection does not depend on this parameter.
    for step in -1, 1:
        distances = ((number - value) * step for number, result in probes.items() if result == ())
        nearest_probe = min((distance for distance in distances if distance > 0), default=None)
        limit = min(nearest_probe or max(abs(value), _MIN_SCAN_DISTANCE), _MAX_SCAN_DISTANCE)
        scanned = range(value + step, max(value + step * (limit + 1), -1), step)
        nearest = next((number for number in scanned if find_objections(number) == ()), None)
        if nearest is not None:
            yield nearest
        elif nearest_probe is not None:
            yield value + step * nearest_probe


def _format_literal(value: object) -> str:
    return f"{type(value).__name__}.{value.name}" if isinstance(value, Enum) else repr(value)
