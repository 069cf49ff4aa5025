"""A template takes tags and constants, and rejects other spellings with the correct one."""

import enum
import pickle
from typing import Any, Generic, Literal, TypeVar, get_origin, get_overloads

import pytest

from algorithms import ContractionFamily
from concepts import FP32, DataType, Relu
from reflect import HasTraits, Template, Traits, specialize

T = TypeVar("T", bound=DataType)
type WarpSize = Literal[32]


class Scheduler(enum.StrEnum):
    PERSISTENT = "persistent"


class Tile[Type: DataType, Size: int](metaclass=Template): ...


class SquareTile[Size: int](Tile[FP32, Size]): ...


def test_a_literal_argument_gives_a_cached_class_that_pickles():
    tile = Tile[FP32, Literal[64]]
    assert issubclass(tile, Tile)
    assert tile.template_arguments == (FP32, 64)
    assert tile.__name__ == "Tile[FP32, Literal[64]]"
    assert tile is specialize(Tile, FP32, 64) is pickle.loads(pickle.dumps(tile))
    assert Tile[FP32, WarpSize] is Tile[FP32, Literal[32]] is not tile


def test_a_literal_argument_reaches_the_base_template():
    assert issubclass(SquareTile[Literal[64]], Tile[FP32, Literal[64]])
    assert not issubclass(SquareTile[Literal[64]], Tile[FP32, Literal[32]])


def test_equal_constants_of_different_types_give_different_classes():
    assert specialize(Tile, FP32, 1) is not specialize(Tile, FP32, True)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (64, "found 64; write Literal[64]"),
        (Scheduler.PERSISTENT, "write Literal[Scheduler.PERSISTENT]"),
        (0.5, "expected a class or a Literal, found 0.5"),
        (Relu(), "expected a class or a Literal, found Relu()"),
        (Literal["64"], "int, found Literal['64']"),
    ],
)
def test_an_invalid_argument_is_rejected(argument, message):
    with pytest.raises(TypeError, match="argument 2 of Tile") as caught:
        Tile[FP32, argument]
    assert str(caught.value).endswith(message)


@pytest.mark.parametrize("argument", [Any, T, "Size", Literal[32, 64], int | None])
def test_an_argument_that_is_not_concrete_gives_a_generic_alias(argument):
    assert get_origin(Tile[FP32, argument]) is Tile


def test_template_as_a_base_class_is_rejected_with_the_correct_spelling():
    with pytest.raises(TypeError, match=r"write class A\(Generic\[T\], metaclass=Template\)"):

        class A(Template, Generic[T]): ...

    with pytest.raises(TypeError, match=r"write class B\(HasTraits\[Traits\], metaclass=Template"):

        class B(HasTraits[Traits], Template): ...

    with pytest.raises(TypeError, match=r"write class C\[Type\]\(metaclass=Template\)"):

        class C[Type](Template): ...


def test_a_metaclass_can_derive_from_template():
    class DerivedTemplate(Template): ...

    class Buffer[Type: DataType](metaclass=DerivedTemplate): ...

    assert Buffer[FP32].template_arguments == (FP32,)


def test_the_annotations_of_a_familys_subscript_can_be_evaluated():
    """Python 3.12 evaluates them on import. Their traits argument is a union with a TypeVar."""
    overloads = get_overloads(ContractionFamily.__getitem__)
    assert len([overload.__annotations__["return"] for overload in overloads]) == 4
