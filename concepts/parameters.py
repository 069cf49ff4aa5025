"""Collects an elementwise operation's parameters from its class, its bases and its mixins."""

import dataclasses
import re
from types import MemberDescriptorType
from typing import Any

import attrs

from concepts.type_hints import get_own_annotations


def collect_parameters(cls: Any, root: type) -> tuple[str, ...]:
    """The parameter names of `cls`, a new subclass of `root`, inherited ones first.

    A mixin's field is a parameter if the expression reads it. Fields of bases that attrs does not
    inherit from are declared again in `cls`, so that its constructor takes them.
    """
    identifiers = re.findall(r"\w+", str(getattr(cls, "expression", "")))
    names: dict[str, None] = {}
    for base in reversed(cls.__mro__):
        names |= dict.fromkeys(vars(base).get("parameter_names", ()))
        for name in _get_own_fields(base):
            if issubclass(base, root) or name in identifiers:
                names[name] = None
    has_new_constructor = bool(_get_own_fields(cls)) or len(cls.__bases__) > 1
    for name in names:
        owner = next(b for b in cls.__mro__ if name in _get_own_fields(b) or _has_default(b, name))
        if name not in _get_own_fields(owner):
            raise TypeError(
                f"{owner.__name__}.{name} overrides a parameter, so it must be annotated as one: "
                f"write `{name}: float = ...`"
            )
        if has_new_constructor and owner is not cls and "__attrs_attrs__" not in vars(owner):
            cls.__annotations__ = get_own_annotations(cls) | {name: float}
            if _has_default(owner, name):
                setattr(cls, name, vars(owner)[name])
    return tuple(names)


def define_constructor(cls: Any) -> None:
    """Makes an undecorated operation a frozen attrs class. Later calls do nothing."""
    if "_has_constructor" in vars(cls):
        return
    own_names = _get_own_fields(cls)
    if "__dataclass_fields__" in vars(cls):
        field_names = {field.name for field in dataclasses.fields(cls)}
        if missing := [name for name in cls.parameter_names if name not in field_names]:
            raise TypeError(
                f"{cls.__name__} is a dataclass, which cannot inherit the attrs fields "
                f"{', '.join(missing)}: use @attrs.frozen or no decorator"
            )
    elif "__init__" not in vars(cls) and (own_names or len(cls.__bases__) > 1):
        # attrs would move an overridden field last, but mypy sees the inherited constructor.
        order = [field.name for field in attrs.fields(cls)] + list(cls.parameter_names)
        attrs.frozen(
            these={name: _make_field(cls, name) for name in own_names},
            slots=False,
            field_transformer=lambda _, fields: sorted(
                fields, key=lambda field: [*order, field.name].index(field.name)
            ),
        )(cls)
    if "__slots__" not in vars(cls):
        for name in cls.parameter_names:
            # Without slots, attrs stores a value in __dict__, where a base's slot would hide it.
            if isinstance(getattr(cls, name, None), MemberDescriptorType):
                setattr(cls, name, attrs.NOTHING)
    cls._has_constructor = True


def _get_own_fields(cls: type) -> list[str]:
    return [name for name, hint in get_own_annotations(cls).items() if "ClassVar" not in str(hint)]


def _has_default(cls: type, name: str) -> bool:
    value = vars(cls).get(name, attrs.NOTHING)
    return value is not attrs.NOTHING and not isinstance(value, MemberDescriptorType)


def _make_field(cls: type, name: str) -> Any:
    default = vars(cls).get(name, attrs.NOTHING)
    return default if type(default) is type(attrs.field()) else attrs.field(default=default)
