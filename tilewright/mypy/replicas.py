"""Recreates a project's data-only classes, such as its descriptors, without running its code."""

import ast
import dataclasses
import types
import typing
from collections.abc import Callable
from enum import Enum, IntEnum, StrEnum
from typing import Any, ClassVar, NoReturn

import attrs

from tilewright.mypy.sources import Source, get_last_name
from tilewright.mypy.values import NotConstantError

_CLASS_DECORATORS = (attrs.frozen, attrs.define, dataclasses.dataclass, typing.final)
_STANDARD_BASES = (object, typing.NamedTuple, Enum, IntEnum, StrEnum)
_METHOD_DECORATORS = {"property", "cached_property", "staticmethod", "classmethod"}


class Replicas:
    """The classes made so far. `evaluate` gives the value of a constant expression."""

    def __init__(self, evaluate: Callable[[ast.AST, Source], Any]) -> None:
        self._evaluate = evaluate
        self._classes: set[type] = set()

    def __contains__(self, value: object) -> bool:
        return isinstance(value, type) and value in self._classes

    def create_class(self, definition: ast.ClassDef, source: Source) -> type:
        """A class with the same fields and constants. Reading a method raises NotConstantError."""
        bases = tuple(self._evaluate(base, source) for base in definition.bases)
        if definition.keywords or not all(map(self._is_inert_base, bases)):
            raise NotConstantError
        outer = (n for n in source.iter_ancestors(definition) if isinstance(n, ast.ClassDef))
        qualified_name = ".".join(node.name for node in reversed((definition, *outer)))
        namespace = {"__module__": source.name, "__qualname__": qualified_name}
        members = namespace | self._evaluate_body(definition, source)

        def fill_namespace(target: dict[str, Any]) -> None:
            for name, value in members.items():  # An enum's namespace must see each assignment.
                target[name] = value

        cls = types.new_class(definition.name, bases, exec_body=fill_namespace)
        for decorator in reversed(definition.decorator_list):
            cls = self._evaluate_decorator(decorator, source)(cls)
        self._classes.add(cls)
        return cls

    def _is_inert_base(self, base: Any) -> bool:
        """Whether deriving from `base` has no effect beyond the new class."""
        if base in self or any(base is standard for standard in _STANDARD_BASES):
            return True
        has_hook = any("__init_subclass__" in vars(cls) for cls in base.__mro__[:-1])
        return type(base) is type and attrs.has(base) and not has_hook

    def _evaluate_body(self, definition: ast.ClassDef, source: Source) -> dict[str, Any]:
        annotations: dict[str, Any] = {}
        members: dict[str, Any] = {}
        for statement in definition.body:
            match statement:
                case ast.Pass() | ast.Expr(ast.Constant()):
                    pass
                case ast.AnnAssign(ast.Name(name), annotation, value):
                    annotations[name] = _approximate_annotation(annotation)
                    if value:
                        members[name] = self._evaluate(value, source)
                case ast.Assign([ast.Name(name)], value):
                    members[name] = self._evaluate(value, source)
                case ast.ClassDef(name):
                    members[name] = self._evaluate(statement, source)
                case ast.FunctionDef(name, decorator_list=decorators) if (
                    set(map(get_last_name, decorators)) <= _METHOD_DECORATORS
                ):
                    members[name] = property(_raise_not_constant)
                case _:
                    raise NotConstantError
        has_special_member = any(name.startswith("_") and name.endswith("_") for name in members)
        if has_special_member or source.mutated_names & {definition.name, *members, *annotations}:
            raise NotConstantError
        return members | {"__annotations__": annotations}

    def _evaluate_decorator(self, node: ast.expr, source: Source) -> Callable[[type], type]:
        decorator = self._evaluate(node.func if isinstance(node, ast.Call) else node, source)
        if not any(decorator is known for known in _CLASS_DECORATORS):
            raise NotConstantError
        if isinstance(node, ast.Call):
            options = {k.arg or "": self._evaluate(k.value, source) for k in node.keywords}
            if node.args or not all(isinstance(option, bool) for option in options.values()):
                raise NotConstantError
            decorator = decorator(**options)
        return typing.cast("Callable[[type], type]", decorator)


def _approximate_annotation(annotation: ast.expr) -> Any:
    """An instance is checked by its values, so only the kind of member matters."""
    text = ast.unparse(annotation)
    if "InitVar" in text or "KW_ONLY" in text:
        raise NotConstantError
    return ClassVar[Any] if "ClassVar" in text else Any


def _raise_not_constant(instance: object) -> NoReturn:
    raise NotConstantError
