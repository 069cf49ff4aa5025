"""Flattens nested attrs classes and dataclasses (records) to dotted paths, and rebuilds them."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_origin

import attrs

from concepts.subtyping import erase_new_type
from concepts.type_hints import get_member_type, keep_type_parameters


@cache
def get_field_types(record: Any) -> Mapping[str, Any]:
    """The run-time type of each field, in declared order."""
    if not _is_record(record):
        raise TypeError(f"{record.__name__} must be a frozen attrs class or dataclass")
    cls = get_origin(record) or record
    declared = attrs.fields(cls) if attrs.has(cls) else dataclasses.fields(cls)
    # An unbound type parameter stays, because instance strings are parsed by its bound.
    owner = keep_type_parameters(record)
    return {field.name: erase_new_type(get_member_type(owner, field.name)) for field in declared}


def _is_record(hint: Any) -> bool:
    cls = get_origin(hint) or hint
    return isinstance(cls, type) and (attrs.has(cls) or dataclasses.is_dataclass(cls))


def flatten_fields(record: type, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted path and the type of each field that is not itself a record."""
    for name, hint in get_field_types(record).items():
        if _is_record(hint):
            yield from flatten_fields(hint, f"{prefix}{name}.")
        else:
            yield prefix + name, hint


@cache
def _get_field_plan(record: type, prefix: str) -> tuple[tuple[str, str, Any, Any], ...]:
    def get_normalizer(hint: Any) -> Any:
        # True is a valid int and 1 a valid float, and must then give the same kernel and name.
        if hint in (int, float):
            return hint
        return _normalize_int_tuple if "tuple[int" in str(hint) and get_origin(hint) else None

    return tuple(
        (name, prefix + name, hint if _is_record(hint) else None, get_normalizer(hint))
        for name, hint in get_field_types(record).items()
    )


def _normalize_int_tuple(numbers: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, numbers))


def build_record(record: type, values: Mapping[str, Any], prefix: str = "") -> Any:
    """An instance from values by dotted path. A field that has no value keeps its default."""
    arguments = {}
    for name, path, nested_record, normalize in _get_field_plan(record, prefix):
        if nested_record:
            arguments[name] = build_record(nested_record, values, path + ".")
        elif path in values:
            arguments[name] = normalize(values[path]) if normalize else values[path]
    return (get_origin(record) or record)(**arguments)


def get_default(record: type, name: str) -> Any:
    """The default of a field that a family's concept leaves optional."""
    parameter = inspect.signature(record).parameters.get(name)
    if parameter is None or parameter.default is parameter.empty:
        raise TypeError(f"{record.__name__}.{name} needs a default, since the concept lacks it")
    return parameter.default
