"""The subset of mypy's assignability rules that concepts need, over resolved types."""

from collections.abc import Collection, Iterable, Sequence
from enum import Enum
from types import GenericAlias
from typing import Any, Literal, NewType, TypeVar, get_args, get_origin

from concepts.type_hints import (
    UNION_ORIGINS,
    UnresolvedType,
    get_member_type,
    infer_type,
    resolve_type,
)

_COVARIANT_CONTAINERS = (Sequence, Collection, Iterable)


def is_subtype(actual: Any, expected: Any) -> bool:
    """Whether mypy accepts a value of type `actual` where `expected` is required."""
    if isinstance(expected, TypeVar):
        expected = resolve_type(expected.__bound__ or Any)
    if actual is Any or expected is Any or expected is object or actual == expected:
        return True
    origin, arguments = get_origin(actual), get_args(actual)
    if origin is Literal:
        return all(is_instance(value, expected, erase_new_types=False) for value in arguments)
    if origin in UNION_ORIGINS:
        return all(is_subtype(option, expected) for option in arguments)
    if get_origin(expected) in UNION_ORIGINS:
        if any(is_subtype(actual, option) for option in get_args(expected)):
            return True
    elif not isinstance(actual, NewType):
        return _is_subclass(actual, expected) and _has_compatible_arguments(actual, expected)
    return isinstance(actual, NewType) and is_subtype(resolve_type(actual.__supertype__), expected)


def _is_subclass(actual: Any, expected: Any) -> bool:
    actual, expected = get_origin(actual) or actual, get_origin(expected) or expected
    bases = getattr(actual, "__mro__", ())
    if isinstance(actual, UnresolvedType) or isinstance(expected, UnresolvedType):
        return any(base.__name__ == getattr(expected, "__name__", None) for base in bases)
    if expected in _COVARIANT_CONTAINERS:
        return bool(bases) and issubclass(actual, expected)
    return expected in bases or (expected is float and int in bases)


def _has_compatible_arguments(actual: Any, expected: Any) -> bool:
    expected_origin, expected_arguments = get_origin(expected), get_args(expected)
    if expected_origin is None:
        return True
    if hasattr(actual, "_fields"):  # a named tuple
        arguments = tuple(get_member_type(actual, name) for name in actual._fields)
    elif get_origin(actual) is None:  # Omitted type arguments are Any.
        return actual is not str or is_subtype(str, expected_arguments[0])
    else:
        arguments = get_args(actual)
    if expected_origin in _COVARIANT_CONTAINERS or ... in expected_arguments:
        return all(item is ... or is_subtype(item, expected_arguments[0]) for item in arguments)
    if len(arguments) != len(expected_arguments):
        return False
    is_invariant = expected_origin in (list, set, dict)
    return all(map(is_subtype, arguments, expected_arguments)) and (
        not is_invariant or all(map(is_subtype, expected_arguments, arguments))
    )


def is_instance(value: Any, expected: Any, *, erase_new_types: bool = True) -> bool:
    """Whether `value` has the type `expected`. At run time, a NewType is its supertype."""
    if type(value) is expected:
        return True
    if erase_new_types:
        expected = erase_new_type(expected)
    origin, arguments = get_origin(expected), get_args(expected)
    if origin is Literal:
        return any(type(value) is type(option) and value == option for option in arguments)
    if origin in UNION_ORIGINS:
        return any(is_instance(value, o, erase_new_types=erase_new_types) for o in arguments)
    if origin is tuple and ... not in arguments:
        has_length = isinstance(value, tuple) and len(value) == len(arguments)
        return has_length and all(map(is_instance, value, arguments))
    if origin in (tuple, list, set, frozenset, Sequence, Collection) and arguments:
        return isinstance(value, origin) and all(is_instance(item, arguments[0]) for item in value)
    return is_subtype(infer_type(value), expected)


def erase_new_type(hint: Any) -> Any:
    """`hint` with each NewType, also inside a tuple, replaced by its supertype."""
    if isinstance(hint, NewType):
        return erase_new_type(resolve_type(hint.__supertype__))
    if get_origin(hint) is tuple:
        return GenericAlias(tuple, tuple(map(erase_new_type, get_args(hint))))
    return hint


def contains_type(hint: Any, origins: Collection[Any]) -> bool:
    """Whether `hint`, or a type argument at any depth, has one of `origins` as its origin."""
    hint = erase_new_type(hint)
    is_match = (get_origin(hint) or hint) in origins
    return is_match or any(contains_type(argument, origins) for argument in get_args(hint))


def format_type(hint: Any) -> str:
    """A type in source syntax, for diagnostics."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in UNION_ORIGINS:
        return " | ".join(map(format_type, arguments))
    if origin is not None:
        return f"{format_type(origin)}[{', '.join(map(format_type, arguments))}]"
    if isinstance(hint, TypeVar) and hint.__bound__:
        return format_type(hint.__bound__)
    if isinstance(hint, Enum):
        return f"{type(hint).__name__}.{hint.name}"
    if isinstance(hint, UnresolvedType):
        return f"{hint.__name__} (unresolved annotation)"
    return "..." if hint is ... else getattr(hint, "__name__", repr(hint))
