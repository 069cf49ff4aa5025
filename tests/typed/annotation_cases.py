"""Concept checks of classes, for mypy and for the run-time checker.

Each assertion runs on import. `not ...  # type: ignore[index]` asserts that both refuse the class,
because strict mypy reports an unused ignore. The tests import this module with string annotations,
and from Python 3.14 with deferred ones too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple, NewType, Protocol

import attrs

from concepts import Concept, static_assert

if TYPE_CHECKING:
    import fractions
    from decimal import Decimal
    from signal import Signals as IntegerEnum

    type GuardedCount = int

type Count = int
type Maybe[T] = T | None
type Pair[T] = tuple[T, T]
type Tree = int | tuple[Tree, Tree]
RowCount = NewType("RowCount", int)
Label = NewType("Label", str)


class HasSize(Concept, Protocol):
    @property
    def size(self) -> Count: ...


class HasSizeAttribute(Concept, Protocol):
    size: int


class HasRowCount(Concept, Protocol):
    @property
    def size(self) -> RowCount: ...


class HasDecimal(Concept, Protocol):
    @property
    def size(self) -> Decimal: ...


class HasPair(Concept, Protocol):
    @property
    def size(self) -> Pair[int]: ...


class HasSequence(Concept, Protocol):
    @property
    def size(self) -> Sequence[int]: ...


class HasChoice(Concept, Protocol):
    @property
    def size(self) -> Literal[1, 2]: ...


class HasNested(Concept, Protocol):
    @property
    def size(self) -> HasSize: ...


@dataclass
class Box[T]:
    size: T


class PairBox[U](Box[tuple[U, U]]): ...


class Point(NamedTuple):
    x: int
    y: int


# ruff: noqa: E701
# fmt: off
class IntegerBox(Box[int]): ...
class StringBox(Box[str]): ...
class IntegerPairBox(PairBox[int]): ...
class StringPairBox(PairBox[str]): ...
class Aliased: size: Count
class OptionalCount: size: Maybe[Count]
class Recursive: size: Tree
class Metadata: size: Annotated[Count, "rows"]
class Shared: size: ClassVar[Count]
class Rows: size: RowCount
class Labelled: size: Label
class GuardedAlias: size: GuardedCount
class GuardedSubclass: size: IntegerEnum
class GuardedClass: size: Decimal
class GuardedModule: size: fractions.Fraction
class GuardedUnion: size: int | Decimal
class PointSize: size: Point
class One: size: Literal[1]
class NestedInteger: size: Box[Count]
class NestedString: size: Box[str]
class NestedUnion: size: IntegerBox | Aliased
class NestedOptional: size: IntegerBox | None
# fmt: on


@attrs.frozen
class ExtraField:
    size: int
    cost: Decimal | None = None


class CachedInteger:
    @cached_property
    def size(self) -> int:
        return 1


class CachedString:
    @cached_property
    def size(self) -> str:
        return "1"


@attrs.frozen
class SlottedCachedString:
    @cached_property
    def size(self) -> str:
        return "1"


static_assert(HasSize[Aliased])
static_assert(HasSize[Metadata])
static_assert(HasSize[Shared])
static_assert(not HasSize[OptionalCount])  # type: ignore[index]
static_assert(not HasSize[Recursive])  # type: ignore[index]

static_assert(HasSizeAttribute[Aliased])
static_assert(not HasSizeAttribute[Point])  # type: ignore[index]
static_assert(not HasSizeAttribute[Labelled])  # type: ignore[index]

static_assert(HasSize[Rows])
static_assert(HasRowCount[Rows])
static_assert(HasRowCount[Box(RowCount(1))])
static_assert(not HasSize[Labelled])  # type: ignore[index]
static_assert(not HasRowCount[Aliased])  # type: ignore[index]

static_assert(HasSize[ExtraField])
static_assert(HasSize[GuardedAlias])
static_assert(HasSize[GuardedSubclass])
static_assert(HasDecimal[GuardedClass])
static_assert(not HasDecimal[Aliased])  # type: ignore[index]
static_assert(not HasSize[GuardedClass])  # type: ignore[index]
static_assert(not HasSize[GuardedModule])  # type: ignore[index]
static_assert(not HasSize[GuardedUnion])  # type: ignore[index]

static_assert(HasSize[CachedInteger])
static_assert(not HasSize[CachedString])  # type: ignore[index]
static_assert(not HasSize[SlottedCachedString])  # type: ignore[index]

static_assert(HasSize[Box[int]])
static_assert(HasSize[IntegerBox])
static_assert(HasPair[IntegerPairBox])
static_assert(not HasSize[Box[str]])  # type: ignore[index]
static_assert(not HasSize[StringBox])  # type: ignore[index]
static_assert(not HasPair[StringPairBox])  # type: ignore[index]

static_assert(HasPair[PointSize])
static_assert(HasSequence[IntegerPairBox])
static_assert(not HasSequence[StringPairBox])  # type: ignore[index]
static_assert(not HasSequence[StringBox])  # type: ignore[index]
static_assert(HasChoice[One])
static_assert(not HasChoice[Aliased])  # type: ignore[index]

static_assert(HasNested[NestedInteger])
static_assert(HasNested[NestedUnion])
static_assert(not HasNested[NestedString])  # type: ignore[index]
static_assert(not HasNested[NestedOptional])  # type: ignore[index]
