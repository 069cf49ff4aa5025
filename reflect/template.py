"""The metaclass that turns a subscripted Generic class into a real, cached class."""

import copyreg
from collections.abc import Iterator
from enum import Enum
from functools import cache
from types import get_original_bases
from typing import TYPE_CHECKING, Any, Literal, TypeGuard, TypeVar, cast, get_args, get_origin

from typing_extensions import NoDefault

from concepts.subtyping import format_type, is_subtype
from concepts.type_hints import UNION_ORIGINS, is_type_expression, resolve_type
from reflect.traits import Traits

_SPECIALIZATIONS: dict[tuple[type, tuple[Any, ...]], type] = {}
_LITERAL_VALUE_TYPES = (int, bytes, Enum)  # A str in a subscript is a forward reference.


class Template(type):
    """With this metaclass, `Generic[FP16]` is a class that can be a base and can be pickled.

    An argument is a tag class or a constant such as `Literal[64]`. `template_arguments` holds the
    tags and the constants' values. A type parameter bound to `Traits` is used only by type
    checkers, and does not affect the class that is created.
    """

    template_arguments: tuple[Any, ...] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not all(issubclass(base, type) for base in cls.__bases__):
            raise TypeError(f"Template is a metaclass: write {_format_class_statement(cls)}")

    if not TYPE_CHECKING:  # Type checkers keep their ordinary reading of Generic.

        def __getitem__(cls, key):
            arguments = key if isinstance(key, tuple) else (key,)
            tag_count = len(_get_tag_parameters(cls))
            _check_extra_arguments(cls, arguments, tag_count)
            tags = tuple(map(_resolve_tag, arguments[:tag_count]))
            if tags and all(map(_is_concrete, tags)):
                return specialize(cls, *tags)
            _reject_values(cls, tags)
            return cls.__class_getitem__(key)

    def holds[P](cls: type[P], candidate: object) -> TypeGuard[P]:
        """`isinstance`, which mypy refuses for a subscripted class."""
        return isinstance(candidate, cls)

    def __repr__(cls) -> str:
        traits = vars(cls).get("traits")
        return f"<{traits.instance_string() if isinstance(traits, Traits) else cls.__name__}>"


def specialize[P](template: type[P], *tags: object) -> type[P]:
    """`template[*tags]`, for tags held in variables, which type checkers reject in a subscript.

    A constant may be given as its value, such as 64 for `Literal[64]`.
    """
    found: Any = _SPECIALIZATIONS.get((template, tags))
    if found is None:
        tags = tuple(map(_resolve_tag, map(_wrap_constant, tags)))
        all_tags = _apply_defaults(template, tags)
        found = _SPECIALIZATIONS.get((template, all_tags)) or _create_specialization(
            template, all_tags
        )
        found = _SPECIALIZATIONS.setdefault((template, all_tags), found)
        _SPECIALIZATIONS[template, tags] = found
    specialized: type[P] = found
    return specialized


def _format_class_statement(cls: type) -> str:
    """The header of the `class` statement of `cls`, with Template as its metaclass."""

    def format_subscript(name: str, arguments: tuple[Any, ...]) -> str:
        names = ", ".join(getattr(each, "__name__", repr(each)) for each in arguments)
        return f"{name}[{names}]" if arguments else name

    bases = [base for base in get_original_bases(cls) if base is not Template]
    if cls.__type_params__:
        bases.pop()  # the implicit Generic
    arguments = [format_subscript(base.__name__, get_args(base)) for base in bases]
    name = format_subscript(cls.__name__, cls.__type_params__)
    return f"class {name}({', '.join([*arguments, 'metaclass=Template'])})"


def _wrap_constant(tag: object) -> Any:
    return cast(Any, Literal)[tag] if isinstance(tag, _LITERAL_VALUE_TYPES) else tag


def _unwrap_constant(tag: Any) -> Any:
    return get_args(tag)[0] if get_origin(tag) is Literal else tag


def _resolve_tag(tag: Any) -> Any:
    """Expands a `type` alias. A forward reference is left to `Generic`."""
    return tag if isinstance(tag, type | str) else resolve_type(tag)


def _is_concrete(tag: Any) -> bool:
    """Whether `tag` is a class or one constant, as opposed to Any, a TypeVar or a union."""
    if isinstance(tag, type):
        return tag is not Any
    return get_origin(tag) is Literal and len(get_args(tag)) == 1


def _reject_values(template: type, tags: tuple[Any, ...]) -> None:
    """`Generic` accepts any object as an argument, and would return an alias and not a class."""
    for position, tag in enumerate(tags, 1):
        prefix = f"argument {position} of {template.__name__}: expected a class or a Literal"
        if isinstance(tag, _LITERAL_VALUE_TYPES):
            value = format_type(tag)
            raise TypeError(f"{prefix}, found {value}; write Literal[{value}]")
        is_special_form = type(tag).__module__ == "typing"  # such as a TypeVar or Never
        if not (isinstance(tag, str) or is_type_expression(tag) or is_special_form):
            raise TypeError(f"{prefix}, found {tag!r}")


def _check_extra_arguments(template: type, arguments: tuple[Any, ...], tag_count: int) -> None:
    """Only the template's traits parameters may follow its tags."""
    limit = len(getattr(template, "__parameters__", ()))
    if len(arguments) > limit:
        raise TypeError(f"{template.__name__} takes {limit} arguments, not {len(arguments)}")
    for position, argument in enumerate(arguments[tag_count:], tag_count + 1):
        if not _is_traits_argument(argument):
            raise TypeError(
                f"argument {position} of {template.__name__}: "
                f"expected a Traits, found {format_type(argument)}"
            )


def _is_traits_argument(argument: Any) -> bool:
    if get_origin(argument) in UNION_ORIGINS:
        return all(map(_is_traits_argument, get_args(argument)))
    return isinstance(argument, TypeVar | str) or is_subtype(resolve_type(argument), Traits)


@cache
def _get_tag_parameters(template: type) -> list[Any]:
    def is_for_traits(parameter: Any) -> bool:
        return is_subtype(resolve_type(parameter.__bound__), Traits)

    return [p for p in getattr(template, "__parameters__", ()) if not is_for_traits(p)]


def _apply_defaults(template: type, tags: tuple[Any, ...]) -> tuple[Any, ...]:
    parameters = _get_tag_parameters(template)
    if len(tags) > len(parameters):
        raise TypeError(f"{template.__name__} takes {len(parameters)} arguments, not {len(tags)}")
    bindings: dict[Any, Any] = dict(zip(parameters, tags, strict=False))
    for position, parameter in enumerate(parameters, 1):
        default = _resolve_tag(getattr(parameter, "__default__", NoDefault))
        tag = bindings.setdefault(parameter, bindings.get(default, default))
        if tag is NoDefault or not is_subtype(tag, parameter):
            found = "nothing" if tag is NoDefault else format_type(tag)
            raise TypeError(
                f"argument {position} of {template.__name__}: "
                f"expected a {format_type(parameter)}, found {found}"
            )
    return tuple(bindings.values())


def _create_specialization(template: type, tags: tuple[Any, ...]) -> type:
    name = f"{template.__name__}[{', '.join(map(format_type, tags))}]"
    namespace = {
        "__module__": template.__module__,
        "__doc__": template.__doc__,
        "template_arguments": tuple(map(_unwrap_constant, tags)),
        "_reduce_value": (specialize, (template, *tags)),
    }
    return Template(name, (template, *_specialize_bases(template, tags)), namespace)


def _specialize_bases(template: type, tags: tuple[Any, ...]) -> Iterator[type]:
    """Makes `Derived[FP16]` a subclass of `Base[FP16]`, as mypy believes it to be."""
    bindings = dict(zip(_get_tag_parameters(template), tags, strict=True))
    for base in vars(template).get("__orig_bases__", ()):
        origin: Any = get_origin(base)
        if issubclass(type(origin), Template) and (count := len(_get_tag_parameters(origin))):
            yield specialize(origin, *(bindings.get(tag, tag) for tag in get_args(base)[:count]))


def _reduce_class(cls: Template) -> Any:
    return vars(cls).get("_reduce_value", cls.__qualname__)


copyreg.pickle(Template, _reduce_class)
