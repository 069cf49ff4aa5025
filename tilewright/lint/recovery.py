"""Transforms a module so that it continues after each statement or element whose declaration fails.

Any other exception still ends the module, because later code may rely on it as a guard.
"""

import ast
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NoReturn

from reflect import InstanceStringError
from tilewright.lint.findings import Finding

RECOVERY_NAME = "__tilewright_recovery__"
"""The global through which transformed code reaches its `Recovery`."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_NOT_MOVABLE_INTO_LAMBDA = (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
_FRAME_FUNCTIONS = {"dir", "eval", "exec", "locals", "vars"}


class FailedValue:
    """Replaces the result of failed code. Each error from its use has this class's name."""

    def __getattr__(self, name: str) -> NoReturn:
        raise (AttributeError if name.startswith("__") else TypeError)(repr(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Recovery:
    """Collects the errors of declarations, except those that follow from an earlier one."""

    def __init__(self) -> None:
        self.findings: set[Finding] = set()

    def recover_statement(
        self, loaded_names: tuple[str, ...], stored_names: tuple[str, ...]
    ) -> bool:
        """Called in the exception handler of a statement. False if the exception must propagate."""
        if is_recovered := self._recover(loaded_names):
            sys._getframe(1).f_locals.update(dict.fromkeys(stored_names, FailedValue()))
        return is_recovered

    def evaluate_element(self, compute: Callable[[], Any], loaded_names: tuple[str, ...]) -> Any:
        try:
            return compute()
        except Exception:
            if not self._recover(loaded_names):
                raise
            return FailedValue()

    def _recover(self, loaded_names: tuple[str, ...]) -> bool:
        error = sys.exception()
        assert error is not None
        frame, line = find_linted_frames(error)[0]
        inputs = (frame.f_locals.get(name, frame.f_globals.get(name)) for name in loaded_names)
        if FailedValue.__name__ in str(error) or FailedValue in map(type, inputs):
            return True
        if is_declaration_error := isinstance(error, TypeError | InstanceStringError):
            self.findings.add(Finding.from_exception(frame.f_code.co_filename, line, error))
        return is_declaration_error


def find_linted_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """The traceback's frames in transformed modules, outermost first, each with its line."""
    entries = traceback.walk_tb(error.__traceback__)
    return [(frame, line) for frame, line in entries if RECOVERY_NAME in frame.f_globals]


def add_recovery(module: ast.Module) -> ast.Module:
    """Leaves the bodies of functions, `try` and `with` alone: their exceptions may be handled."""
    module.body = list(_wrap_statements(module.body, is_class_body=False))
    return ast.fix_missing_locations(module)


def _wrap_statements(statements: list[ast.stmt], is_class_body: bool) -> Iterator[ast.stmt]:
    for statement in statements:
        match statement:
            case ast.Expr(ast.Constant()) | ast.ImportFrom("__future__"):
                yield statement  # These must stay first.
                continue
            case ast.Import() | ast.ImportFrom() if getattr(statement, "is_lazy", False):
                yield statement  # A lazy import may not be in a `try` statement.
                continue
        arguments = _find_names(statement, ast.Load), _find_names(statement, ast.Store)
        match statement:
            case ast.If() | ast.For():
                statement.body = list(_wrap_statements(statement.body, is_class_body))
                statement.orelse = list(_wrap_statements(statement.orelse, is_class_body))
            case ast.ClassDef():
                statement.body = list(_wrap_statements(statement.body, is_class_body=True))
            case (
                ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) | ast.Expr(value)
            ) if not is_class_body:
                statement.value = _ElementWrapper().visit(value)
        call = _make_call("recover_statement", *map(_make_constant, arguments))
        reraise = ast.If(ast.UnaryOp(ast.Not(), call), [ast.Raise()], [])
        handler = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [reraise])
        yield ast.copy_location(ast.Try([statement], [handler], [], []), statement)


class _ElementWrapper(ast.NodeTransformer):
    """Makes each element of a display or a comprehension fail on its own."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Lambda):
            return node
        self.generic_visit(node)
        match node:
            case (
                ast.List(elements) | ast.Tuple(elements) | ast.Set(elements) | ast.Dict(_, elements)
            ):
                elements[:] = map(_wrap_element, elements)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                node.elt = _wrap_element(node.elt)
            case ast.DictComp(value=ast.expr() as value):
                node.value = _wrap_element(value)
        return node


def _wrap_element(element: ast.expr) -> ast.expr:
    nodes = list(ast.walk(element))
    may_declare = any(isinstance(node, ast.Subscript | ast.Call) for node in nodes)
    loaded_names = _find_names(element, ast.Load)
    is_movable = _FRAME_FUNCTIONS.isdisjoint(loaded_names) and not any(
        isinstance(node, _NOT_MOVABLE_INTO_LAMBDA) for node in nodes
    )
    if isinstance(element, ast.Starred | ast.Slice) or not (may_declare and is_movable):
        return element
    compute = ast.Lambda(ast.arguments([], [], None, [], [], None, []), element)
    call = _make_call("evaluate_element", compute, _make_constant(loaded_names))
    return ast.copy_location(call, element)


def _make_call(method: str, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(RECOVERY_NAME, ast.Load()), method, ast.Load())
    return ast.Call(function, list(arguments), [])


def _make_constant(names: list[str]) -> ast.expr:
    return ast.Tuple([ast.Constant(name) for name in names], ast.Load())


def _find_names(node: ast.AST, context: type[ast.expr_context]) -> list[str]:
    """The names that `node` loads, or that it stores in its own scope."""
    is_store = context is ast.Store
    if isinstance(node, ast.Name):
        return [node.id] if isinstance(node.ctx, context) else []
    if is_store and isinstance(node, _DEFINITIONS):
        return [node.name]
    if is_store and isinstance(node, ast.alias) and node.name != "*":
        return [node.asname or node.name.partition(".")[0]]
    if is_store and isinstance(node, ast.comprehension):
        return []
    return [name for child in ast.iter_child_nodes(node) for name in _find_names(child, context)]
