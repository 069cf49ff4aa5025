"""Traits: the compile-time properties of a kernel class."""

from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Protocol, TypeVar

if TYPE_CHECKING:
    from reflect.family import AnyFamily

Style = Literal["underscore", "angle", "short"]
# Explicit variance, because mypy would infer HasTraits to be invariant.
Tr_co = TypeVar("Tr_co", covariant=True)


class Traits:
    """The base of every family's traits.

    Each field of the signature and of the descriptor is a trait under its own name. A subclass
    declares the types of those that mypy should know, gives nested ones a name with `member`, and
    derives more as properties::

        class SoftmaxTraits(Traits):
            data_type: type[DataType]
            block_size: int = member("work_group.size")
    """

    family: "AnyFamily"
    signature: Any
    algorithm: Any  # an instance of the family's own descriptor, whatever class was passed in

    def __init__(self, family: "AnyFamily", signature: Any, algorithm: Any) -> None:
        vars(self).update(family=family, signature=signature, algorithm=algorithm)

    def instance_string(self, style: Style = "underscore") -> str:
        """The kernel's name. `from_string` parses it, except in the short style."""
        names: dict[str, str] = vars(self).setdefault("_names", {})
        if style not in names:
            names[style] = self.family.format_instance_string(self, style)
        return names[style]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"traits are read-only: cannot set {name!r}")

    def __repr__(self) -> str:
        return f"InstanceTraits[{self.instance_string()}]"

    if not TYPE_CHECKING:  # mypy should know only the traits that are declared

        def __getattr__(self, name):
            if not name.startswith("_") and name != "family":
                if name in self.family.algorithm_parameters:
                    return attrgetter(name)(self.algorithm)
                if name in self.family.signature_parameters:
                    return attrgetter(name)(self.signature)
            raise AttributeError(f"this kernel has no trait {name!r}")


class Member(property):
    """A trait that is stored in the descriptor, at one path, or as a tuple at several."""

    paths: tuple[str, ...]


def member(*paths: str) -> Any:
    """Declares a trait that reads the descriptor's fields at these dotted paths."""
    trait = Member(attrgetter(*(f"algorithm.{path}" for path in paths)))
    trait.paths = paths
    return trait


class _TraitsAttribute(Protocol):
    """The static type of `HasTraits.traits`, because a ClassVar cannot have a type parameter."""

    def __get__[Tr](self, instance: object, owner: "type[HasTraits[Tr]]", /) -> Tr: ...


class HasTraits(Generic[Tr_co]):  # noqa: UP046
    """The base of every kernel interface. Its argument types `traits` and `InstanceTraits`."""

    traits: ClassVar[_TraitsAttribute]
    family: ClassVar[Any]
    signature: ClassVar[Any]

    @classmethod
    def instance_string(cls, style: Style = "underscore") -> str:
        """The kernel's name. `from_string` parses it, except in the short style."""
        return get_kernel_traits(cls).instance_string(style)

    def __repr__(self) -> str:
        return f"{type(self)!r}()"


def get_kernel_traits(kernel: object) -> Traits:
    """The traits of a kernel class or object, as opposed to an interface."""
    traits = getattr(kernel, "traits", None)
    if not isinstance(traits, Traits):
        raise TypeError(f"{kernel!r} is not a kernel; get one from `Builder[sig, alg].Instance`")
    return traits


class _InstanceTraitsMeta(type):
    def __getitem__[Tr](cls, kernel: type[HasTraits[Tr]]) -> Tr:
        try:
            return kernel.traits
        except AttributeError:
            raise TypeError(f"{kernel!r} is neither a kernel nor a subscripted interface") from None


# A class at run time and a variable to mypy, which would otherwise take
# `traits = InstanceTraits[K]` for a type alias.
InstanceTraits = _InstanceTraitsMeta(
    "InstanceTraits", (), {"__doc__": "`InstanceTraits[K]` gives the traits of the kernel K."}
)
