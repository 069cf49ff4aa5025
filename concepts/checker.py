"""Concepts: Protocols that mypy checks statically and this module checks at run time.

The Protocol is a concept's only definition. The verdict, the diagnostic and the key under which
a kernel is cached all come from reading its members.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Final, Literal, Protocol, _ProtocolMeta, get_args, get_origin

import attrs

from concepts.subtyping import contains_type, erase_new_type, format_type, is_instance, is_subtype
from concepts.type_hints import (
    MISSING,
    UNION_ORIGINS,
    UnresolvedType,
    get_member_type,
    get_own_annotations,
    infer_type,
    is_type_expression,
    keep_type_parameters,
    resolve_type,
)
from concepts.verdict import Verdict

MYPY: Final = False  # mypy treats this name as true.
# A value of one of these types is reported whole, and not as a list of missing members.
_BUILTIN_TYPES = (bool, int, float, str, bytes, list, dict, set, tuple, type, type(None))
# Whether a value has one of these types depends on more than `_get_type_key`.
_VALUE_DEPENDENT_TYPES = (Literal, list, set, frozenset, Sequence, Collection)


# Protocol's metaclass has no public name, and type checkers reject `type(Protocol)` as a base.
class ConceptMeta(_ProtocolMeta):
    """Makes `SomeConcept[candidate]` a check, of a class or of an instance."""

    # `cls` binds P first, so mypy tests the candidate against the concept.
    def __getitem__[P](cls: type[P], candidate: type[P] | P) -> Verdict:
        return check(cls, candidate)

    # ty and pyrefly would widen P to fit the candidate, unless a property has bound it. mypy keeps
    # the method, for which it reports the error code `index`.
    if TYPE_CHECKING:  # Nested, because pyrefly does not evaluate `and` statically.
        if not MYPY:

            @property
            def __getitem__[P](cls: type[P]) -> Callable[[type[P] | P], Verdict]: ...


class Concept(Protocol, metaclass=ConceptMeta):
    """The base of every concept. Declare members as read-only properties::

    class TileDescriptor(Concept, Protocol):
        @property
        def rows(self) -> int: ...
    """


@attrs.frozen
class Finding:
    """The result of comparing one member of a candidate with the concept's member."""

    path: str
    expected: str
    found: str
    ok: bool

    def __str__(self) -> str:
        return f"{self.path}: expected {self.expected}, found {self.found}"


@cache
def get_member_types(concept: type) -> Mapping[str, Any]:
    """The type of each of a concept's members, in declared order, inherited ones first."""
    member_types: dict[str, Any] = {}
    for base in concept.__bases__:
        if isinstance(base, ConceptMeta):
            member_types |= get_member_types(base)
    for name in (*get_own_annotations(concept), *vars(concept)):
        if not name.startswith("_"):
            member_types[name] = get_member_type(keep_type_parameters(concept), name)
    return member_types


@cache
def get_leaf_types(concept: type) -> Mapping[str, Any]:
    """The type of each member, at any depth, that is not itself a concept, by its dotted path."""
    leaf_types: dict[str, Any] = {}
    for name, hint in get_member_types(concept).items():
        if isinstance(hint, ConceptMeta):
            leaf_types |= {f"{name}.{path}": leaf for path, leaf in get_leaf_types(hint).items()}
        else:
            leaf_types[name] = hint
    return leaf_types


def iter_findings(concept: type, candidate: object) -> Iterator[Finding]:
    """Compares each member of a concept with an instance's value or a class's annotation."""
    if is_type_expression(candidate):
        return _compare_types(concept, erase_new_type(resolve_type(candidate)), "")
    return _compare_values(concept, candidate, "")


def _compare_values(concept: type, candidate: object, prefix: str) -> Iterator[Finding]:
    for name, expected in get_member_types(concept).items():
        path, value = prefix + name, getattr(candidate, name, MISSING)
        if value is MISSING:
            yield _report_missing(path, expected)
        elif isinstance(expected, ConceptMeta) and not _is_opaque(infer_type(value)):
            yield from _compare_values(expected, value, f"{path}.")
        else:
            found = f"{value!r} ({format_type(infer_type(value))})"
            yield Finding(path, format_type(expected), found, is_instance(value, expected))


def _compare_types(concept: type, candidate: Any, prefix: str) -> Iterator[Finding]:
    if get_origin(candidate) in UNION_ORIGINS:  # Every option must satisfy the concept.
        reports = [[*_compare_types(concept, option, prefix)] for option in get_args(candidate)]
        yield from min(reports, key=lambda report: all(finding.ok for finding in report))
        return
    for name, expected in get_member_types(concept).items():
        path, actual = prefix + name, get_member_type(candidate, name)
        if actual is MISSING:
            yield _report_missing(path, expected)
        elif isinstance(expected, ConceptMeta) and not _is_opaque(erase_new_type(actual)):
            yield from _compare_types(expected, erase_new_type(actual), f"{path}.")
        else:
            is_compatible = is_subtype(actual, expected)
            yield Finding(path, format_type(expected), format_type(actual), is_compatible)


def _report_missing(path: str, expected: Any) -> Finding:
    return Finding(path, format_type(expected), "nothing (missing member)", ok=False)


def _is_opaque(hint: Any) -> bool:
    """Whether the type has no members to compare with those of a nested concept."""
    is_builtin = (get_origin(hint) or hint) in _BUILTIN_TYPES
    return is_builtin or hint is Any or isinstance(hint, UnresolvedType)


def check(concept: type, candidate: object) -> Verdict:
    """`concept[candidate]`, without the static check."""
    failures = (finding for finding in iter_findings(concept, candidate) if not finding.ok)
    return Verdict(tuple(f"{concept.__name__}.{failure}" for failure in failures))


def diagnose(concept: type, candidate: object) -> str:
    """A report with one line for each member that the concept requires."""
    findings = list(iter_findings(concept, candidate))
    name = format_type(candidate if is_type_expression(candidate) else type(candidate))
    verb = "satisfies" if all(finding.ok for finding in findings) else "does not satisfy"
    lines = [
        f"[✓] {finding.path}: {finding.found}" if finding.ok else f"[✗] {finding}"
        for finding in findings
    ]
    return "\n  ".join((f"{name} {verb} {concept.__name__}", *lines))


@cache
def make_leaf_reader(concept: type) -> Callable[[object], tuple[Any, ...] | None]:
    """A function from an instance to its values in the order of `get_leaf_types`.

    It returns None if the instance does not satisfy the concept. The values are the kernel cache's
    key. The descriptor cannot be: one that holds 256.0 equals one that holds 256, so a cache hit
    would skip the type check.
    """
    leaf_types = get_leaf_types(concept)
    get_values = attrgetter(*leaf_types, "__class__", "__class__")  # always returns a tuple
    is_cacheable = not any(contains_type(t, _VALUE_DEPENDENT_TYPES) for t in leaf_types.values())
    accepted_keys: set[tuple[Any, ...]] = set()

    def read_leaves(candidate: object) -> tuple[Any, ...] | None:
        try:
            values: tuple[Any, ...] = get_values(candidate)[:-2]
        except AttributeError:
            return None
        key = _get_type_key(values)
        if key not in accepted_keys:
            if not all(map(is_instance, values, leaf_types.values())):
                return None
            if is_cacheable:
                accepted_keys.add(key)
        return values

    return read_leaves


def _get_type_key(value: object) -> Any:
    """A key that is equal for two values only if their types, and their items' types, are equal."""
    if isinstance(value, tuple):
        item_keys = [int if type(item) is int else _get_type_key(item) for item in value]
        return type(value), *item_keys
    return (type, value) if isinstance(value, type) else type(value)
