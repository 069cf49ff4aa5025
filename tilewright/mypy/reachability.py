"""Decides whether an expression that always raises makes its program fail.

It does not if a condition skips it, or if a `try` or `with` statement may handle the exception.
"""

import ast
from functools import cached_property
from typing import Any

from tilewright.mypy.diagnostics import DeclarationError
from tilewright.mypy.evaluator import Evaluator
from tilewright.mypy.sources import Source, get_last_name
from tilewright.mypy.values import NotConstantError

_HANDLING_STATEMENTS = (ast.Try, ast.TryStar, ast.With, ast.AsyncWith)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_EXIT_STATEMENTS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_EXIT_FUNCTIONS = {"exit", "_exit", "quit", "skip", "xfail"}


class Reachability:
    """A function's body counts as reached, unless its name is used under `try` or `with`."""

    def __init__(self, source: Source, evaluator: Evaluator) -> None:
        self._source, self._evaluator = source, evaluator
        self._exit_positions: dict[ast.AST, tuple[int, int] | None] = {}

    def is_unguarded(self, node: ast.AST) -> bool:
        for parent in self._source.iter_ancestors(node):
            if self._guards_child(parent, node) or self._follows_exit(node, parent):
                return False
            node = parent
        return True

    def _guards_child(self, parent: ast.AST, child: ast.AST) -> bool:
        match parent:
            case ast.Try() | ast.TryStar():
                return bool(parent.handlers) and child not in parent.finalbody
            case ast.With() | ast.AsyncWith() | ast.Match() | ast.While() | ast.AsyncFor():
                return not isinstance(child, ast.expr)
            case ast.If(condition, body) if child is not condition:
                return self._evaluate_truth(condition) is not (child in body)
            case ast.IfExp(condition, body) if child is not condition:
                return self._evaluate_truth(condition) is not (child is body)
            case ast.For(_, iterable, body) if child is not iterable:
                return not (child in body and self._evaluate_truth(iterable))
            case ast.BoolOp(_, [first, *_]) | ast.Assert(first):
                return child is not first
            case ast.Compare(_, _, [_, *later_operands]):
                return child in later_operands
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                return name in self._handled_names
        return False

    def _evaluate_truth(self, condition: ast.expr) -> bool | None:
        """None if it is not constant."""
        match condition:
            case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
                return True
        try:
            value: Any = self._evaluator.evaluate(condition, self._source)
        except (NotConstantError, DeclarationError):
            return None
        return bool(value)

    def _follows_exit(self, node: ast.AST, parent: ast.AST) -> bool:
        """Whether an earlier statement in `parent` may leave it."""
        if not isinstance(node, ast.stmt):
            return False
        if parent not in self._exit_positions:
            statements = (n for n in ast.iter_child_nodes(parent) if isinstance(n, ast.stmt))
            positions = ((n.lineno, n.col_offset) for n in statements if _may_exit(n))
            self._exit_positions[parent] = next(positions, None)
        position = self._exit_positions[parent]
        return position is not None and position < (node.lineno, node.col_offset)

    @cached_property
    def _handled_names(self) -> set[str]:
        """The names under `try` or `with`, and those that the functions among them use."""
        nodes = self._source.parents
        functions = [node for node in nodes if isinstance(node, _FUNCTIONS)]
        pending: list[ast.AST] = [node for node in nodes if isinstance(node, _HANDLING_STATEMENTS)]
        names: set[str] = set()
        while pending:
            new_names = set(map(get_last_name, ast.walk(pending.pop()))) - names
            names |= new_names
            pending += (function for function in functions if function.name in new_names)
        return names


def _may_exit(node: ast.AST) -> bool:
    if isinstance(node, _FUNCTIONS):
        return False
    is_exit_call = isinstance(node, ast.Call) and get_last_name(node.func) in _EXIT_FUNCTIONS
    is_exit = is_exit_call or isinstance(node, _EXIT_STATEMENTS)
    return is_exit or any(map(_may_exit, ast.iter_child_nodes(node)))
