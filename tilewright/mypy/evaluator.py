"""Evaluates constant expressions, up to the subscription of a builder."""

import ast
import re
from enum import EnumType
from typing import Any

from algorithms import ConvBuilder, GemmBuilder, build
from concepts import ConstraintError, Signature
from reflect import (
    Family,
    InstanceStringError,
    InstanceTraits,
    LimitConstraintError,
    Template,
    from_string,
)
from tilewright.mypy import values
from tilewright.mypy.diagnostics import CONCEPT, LIMIT, SIGNATURE, STRING, DeclarationError
from tilewright.mypy.names import NameResolver
from tilewright.mypy.project import Project
from tilewright.mypy.replicas import Replicas
from tilewright.mypy.sources import Source
from tilewright.mypy.values import ModuleReference, NotConstantError


class Evaluator:
    """Evaluates each node once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._names = NameResolver(project, self.evaluate)
        self._replicas = Replicas(self.evaluate)
        self._results: dict[ast.AST, Any] = {}

    def evaluate(self, node: ast.AST, source: Source) -> Any:
        """The value that `node` has whenever it runs.

        Raises `DeclarationError` if it always fails with one of the library's diagnostics, and
        `NotConstantError` in every other case.
        """
        if node not in self._results:
            self._results[node] = NotConstantError()  # The result of a circular definition.
            try:
                self._results[node] = self._compute_value(node, source)
            except DeclarationError as error:
                self._results[node] = error
            except Exception:
                pass  # Such as a division by zero, which is not the plugin's to report.
        result = self._results[node]
        if isinstance(result, NotConstantError | DeclarationError):
            raise result.with_traceback(None)
        return result

    def _compute_value(self, node: ast.AST, source: Source) -> Any:
        def evaluate(child: ast.AST) -> Any:
            return self.evaluate(child, source)

        match node:
            case ast.Constant(value):
                return value
            case ast.Name():
                return _require_immutable(self._names.resolve_name(node, source))
            case ast.Attribute(owner, name):
                return _require_immutable(self._get_attribute(evaluate(owner), name))
            case ast.Tuple(items):
                return tuple(self._evaluate_items(items, source))
            case ast.List(items):
                return self._evaluate_items(items, source)
            case ast.UnaryOp(operation, operand):
                return values.UNARY_OPERATORS[type(operation)](evaluate(operand))
            case ast.BinOp(left, operation, right):
                return values.apply_arithmetic(operation, evaluate(left), evaluate(right))
            case ast.Compare(left, [operation], [right]):
                return values.apply_comparison(operation, evaluate(left), evaluate(right))
            case ast.BoolOp(operation, [*operands, last]):
                is_or = isinstance(operation, ast.Or)
                return evaluate(next((x for x in operands if bool(evaluate(x)) is is_or), last))
            case ast.IfExp(condition, if_true, if_false):
                return evaluate(if_true if evaluate(condition) else if_false)
            case ast.Subscript(base, index):
                return self._get_item(node, evaluate(base), evaluate(index))
            case ast.Call():
                return self._evaluate_call(node, source)
            case ast.ClassDef():
                return self._replicas.create_class(node, source)
        raise NotConstantError

    def _evaluate_items(self, nodes: list[ast.expr], source: Source) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.evaluate(node, source))
            elif isinstance(unpacked := self.evaluate(node.value, source), tuple):
                items += unpacked
            else:
                raise NotConstantError
        return items

    def _get_attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, ModuleReference):
            return self._names.resolve_module_attribute(owner.name, name)
        if name.startswith("_") or (isinstance(owner, type) and self._project.is_mutated(name)):
            raise NotConstantError
        return getattr(owner, name)

    def _get_item(self, node: ast.expr, base: Any, key: Any) -> Any:
        is_lookup = base is InstanceTraits or issubclass(type(base), tuple | EnumType | Template)
        if is_lookup:
            return base[key]
        if not (base is ConvBuilder or base is GemmBuilder or isinstance(base, Family)):
            raise NotConstantError
        signature, algorithm = key
        # A replica has no annotations by which to check the class itself.
        if algorithm in self._replicas:
            raise NotConstantError
        if not isinstance(base, Family):
            self._require_known_family(algorithm)
        try:
            return base[key]
        except ConstraintError as error:
            if not isinstance(base, Family):
                self._require_complete_registry(error)
            raise _make_builder_error(node, error) from None
        except TypeError as error:
            if str(error).endswith(f"first, not {signature!r}"):
                raise DeclarationError(node, SIGNATURE, error) from None
            raise

    def _evaluate_call(self, node: ast.Call, source: Source) -> Any:
        function = self.evaluate(node.func, source)
        is_type_query = function is type and len(node.args) == 1
        is_pure = values.is_pure_callable(function, self._project.trusted_code)
        if not (is_pure or is_type_query or function in self._replicas):
            raise NotConstantError
        arguments = self._evaluate_items(node.args, source)
        if any(keyword.arg in (None, "key") for keyword in node.keywords):
            raise NotConstantError  # `min` and `max` would call `key`.
        keywords = {str(k.arg): self.evaluate(k.value, source) for k in node.keywords}
        if function is build:
            self._require_known_family(arguments[1])
        try:
            return function(*arguments, **keywords)
        except InstanceStringError as error:
            if self._may_name_unknown_definition(error):
                raise NotConstantError from None
            raise DeclarationError(node, STRING, error) from None
        except ConstraintError as error:
            if isinstance(error, LimitConstraintError):
                raise _make_builder_error(node, error) from None
            if function is from_string or _constructs_signature(function, arguments):
                raise DeclarationError(node, SIGNATURE, error) from None
            raise

    def _may_name_unknown_definition(self, error: InstanceStringError) -> bool:
        """Whether the string may name an operation or a family that is not imported here."""
        family_name = re.split(r"[_<]", error.text)[0]
        return (
            "elementwise operation" in error.expected
            or self._project.may_register_families
            or (error.position == 0 and self._project.may_define_template(family_name))
        )

    def _require_known_family(self, algorithm: object) -> None:
        """A project's own class may be the descriptor of a family that is not imported here."""
        if type(algorithm) in self._replicas and self._project.may_register_families:
            raise NotConstantError

    def _require_complete_registry(self, error: ConstraintError) -> None:
        """A family that is not imported here may take an algorithm that no known family takes."""
        if not isinstance(error, LimitConstraintError) and self._project.may_register_families:
            raise NotConstantError


def _make_builder_error(node: ast.expr, error: ConstraintError) -> DeclarationError:
    if not isinstance(error, LimitConstraintError):
        return DeclarationError(node, CONCEPT, error)
    traits = error.traits
    is_signature_rejected = any(traits.family.signature_objections(traits.signature))
    return DeclarationError(node, SIGNATURE if is_signature_rejected else LIMIT, error)


def _constructs_signature(function: Any, arguments: list[Any]) -> bool:
    if isinstance(function, type):
        return issubclass(function, Signature)
    return function in values.COPY_FUNCTIONS and isinstance(arguments[0], Signature)


def _require_immutable(value: Any) -> Any:
    if not values.is_immutable(value):
        raise NotConstantError
    return value
