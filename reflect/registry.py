"""The family registry, with lookup by algorithm and by instance string."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

from concepts import Concept, ConceptMeta, ConstraintError, check, iter_findings
from reflect.family import REGISTERED, AnyFamily, Family
from reflect.spelling import Spelling
from reflect.tokens import InstanceStringError

_listeners: list[Callable[[], None]] = []


def register[F: AnyFamily](family: F) -> F:
    """Makes a family usable, and known to `from_string` and the builders. Returns it."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", family.name):
        raise TypeError(f"{family.name!r}: a family's name must be ASCII letters and digits")
    own_names = _get_names(family)
    for other in REGISTERED.values():
        # The same class may be registered again, as when a notebook cell is rerun.
        if repr(type(other)) != repr(type(family)) and (conflicts := own_names & _get_names(other)):
            owner = f"{type(other).__module__}.{type(other).__qualname__}"
            raise TypeError(f"the name {min(conflicts)} already belongs to {owner}")
    REGISTERED[family.name] = family
    for listener in _listeners:
        listener()
    return family


def on_register(listener: Callable[[], None]) -> None:
    """Calls `listener` after each later registration, so that it can clear its caches."""
    _listeners.append(listener)


def _get_names(family: AnyFamily) -> set[str]:
    return {family.name, *(spelling.name for spelling in family.grammars)}


@overload
def families() -> tuple[AnyFamily, ...]: ...
@overload
def families[F: AnyFamily](kind: type[F]) -> tuple[F, ...]: ...
def families(kind: type[Any] = Family) -> tuple[Any, ...]:
    """The registered families, or those of one kind, in the order of their registration."""
    return tuple(family for family in REGISTERED.values() if isinstance(family, kind))


def choose_family[F: AnyFamily](candidates: Sequence[F], algorithm: object) -> F:
    """The family whose own descriptor this is, or else the first whose concept it satisfies."""
    for family in candidates:
        if type(algorithm) is family.descriptor:
            return family
    for family in candidates:
        if family.read_algorithm(algorithm) is not None:
            return family

    def score_match(family: AnyFamily) -> tuple[bool, int, int]:
        passed = [finding.ok for finding in iter_findings(family.concept, algorithm)]
        return any(passed), passed.count(True) - passed.count(False), -passed.count(False)

    nearest = max(candidates, key=score_match)
    name = (algorithm if isinstance(algorithm, type) else type(algorithm)).__name__
    raise ConstraintError(
        f"no family for this signature takes {name}. The nearest is {nearest.name}:",
        (
            *_check_base_concepts(nearest.concept, algorithm),
            *nearest.algorithm_objections(algorithm),
        ),
    )


def _check_base_concepts(concept: type, algorithm: object) -> Iterator[str]:
    for base in concept.__bases__:
        if isinstance(base, ConceptMeta) and base is not Concept:
            yield f"{base.__name__}: [{'✓' if check(base, algorithm) else '✗'}]"


def from_string(text: str) -> type[Any]:
    """The kernel class with this full instance string, in either spelling."""
    if not isinstance(text, str):
        raise TypeError(f"an instance string is a str, not {text!r}")
    text = text.strip()
    if " " in text:
        raise InstanceStringError(
            text,
            text.index(" "),
            "no space (a short string omits types and layouts; give it to instances_matching)",
        )
    grammars: list[tuple[AnyFamily, Spelling]]
    grammars = [(family, spelling) for family in families() for spelling in family.grammars]
    if matches := [pair for pair in grammars if text.startswith(pair[1].prefix)]:
        family, spelling = max(matches, key=lambda pair: len(pair[1].name))
        return family.parse_instance_string(spelling, text)
    names = sorted({spelling.name for _, spelling in grammars})
    closest_name = max(
        names, key=lambda n: difflib.SequenceMatcher(None, n, text[: len(n)]).ratio()
    )
    raise InstanceStringError(
        text, 0, f"a family's name, such as {closest_name}, and then '<' or '_'"
    )
