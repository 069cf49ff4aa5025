"""Which values are constants, and which callables the evaluator may run."""

import ast
import copy
import dataclasses
import math
import operator
from collections.abc import Callable
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import attrs

from algorithms import build
from concepts import ElementwiseOperation, chain, conv_layouts
from reflect import Family, Template, Traits, from_string
from tilewright.mypy.trusted_code import TrustedCode

_MAX_MAGNITUDE = 2**64
_MAX_EXPONENT = 64
_MAX_LENGTH = 10_000

_ATOMS = (int, float, str, bytes, range, type(None), type, Enum, Family, Traits)
_FUNCTIONS = (FunctionType, BuiltinFunctionType, MethodType, partial)
# Python 3.12 has no `copy.replace`.
COPY_FUNCTIONS = attrs.evolve, dataclasses.replace, getattr(copy, "replace", attrs.evolve)
_PURE_CALLABLES = (
    *(abs, bool, divmod, float, int, len, max, min, range, round),
    *(math.ceil, math.floor, math.gcd, math.lcm, math.isqrt),
    *COPY_FUNCTIONS,
    *(build, chain, conv_layouts, from_string),
)
_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
UNARY_OPERATORS: dict[type[ast.unaryop], Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}


class NotConstantError(Exception):
    """The expression's value cannot be proven without running the checked project."""


@attrs.frozen
class ModuleReference:
    """The value of a name that is bound to a module, which need not have been imported."""

    name: str


def is_immutable(value: Any) -> bool:
    """Whether the value stays the same between its assignment to a name and the name's use."""
    if isinstance(value, (*_ATOMS, *_FUNCTIONS)):
        return True
    if isinstance(value, tuple):
        return all(map(is_immutable, value))
    if not _is_frozen_record(type(value)):
        return False
    fields = attrs.fields(type(value)) if attrs.has(type(value)) else dataclasses.fields(value)
    return all(is_immutable(getattr(value, field.name, None)) for field in fields)


def _is_frozen_record(cls: Any) -> bool:
    if attrs.has(cls):
        frozen_setter: object = ModuleReference.__setattr__
        return cls.__setattr__ is frozen_setter
    return dataclasses.is_dataclass(cls) and bool(vars(cls).get("__setattr__"))


def is_pure_callable(function: Any, trusted_code: TrustedCode) -> bool:
    """Whether a call only computes a value: a record's constructor, a setter, or a builder."""
    if isinstance(function, MethodType):
        owner, name = function.__self__, function.__name__
        if name == "build":
            return isinstance(owner, Family | Template)
        is_setter = name.startswith("with_") and _is_frozen_record(type(owner))
        return (is_setter or name == "instance_string") and trusted_code.contains(
            function.__module__
        )
    if isinstance(function, type) and trusted_code.contains(function.__module__):
        return (
            _is_frozen_record(function)
            or dataclasses.is_dataclass(function)
            or issubclass(function, Enum | tuple | ElementwiseOperation)
        )
    return any(function is pure for pure in _PURE_CALLABLES)


def apply_arithmetic(operation: ast.operator, left: Any, right: Any) -> Any:
    """Refuses operands whose result could take unbounded time or memory."""
    if isinstance(left, int | float) and isinstance(right, int | float):
        limit = _MAX_EXPONENT if isinstance(operation, ast.Pow | ast.LShift) else _MAX_MAGNITUDE
        is_bounded = abs(left) <= _MAX_MAGNITUDE and abs(right) <= limit
    else:
        is_concatenation = isinstance(operation, ast.Add) and isinstance(left, str | tuple)
        is_bounded = is_concatenation and len(left) + len(right) <= _MAX_LENGTH
    if not is_bounded:
        raise NotConstantError
    return _ARITHMETIC[type(operation)](left, right)


def apply_comparison(operation: ast.cmpop, left: Any, right: Any) -> Any:
    has_identity = right is None or isinstance(right, bool | type | Enum)
    if isinstance(operation, ast.Is | ast.IsNot) and not has_identity:
        raise NotConstantError  # Whether equal numbers are one object depends on the compiler.
    return _COMPARISONS[type(operation)](left, right)
