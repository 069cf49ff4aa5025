"""The verdicts and the literal types for the expressions of the module that mypy is checking."""

import ast
from typing import Any

from mypy.checker import TypeChecker
from mypy.nodes import CallExpr, Context, IndexExpr, MemberExpr, NameExpr
from mypy.types import LiteralType, Type

from tilewright.mypy.diagnostics import SIGNATURE, DeclarationError
from tilewright.mypy.evaluator import Evaluator
from tilewright.mypy.invalidation import depend_on_sources
from tilewright.mypy.project import Project
from tilewright.mypy.reachability import Reachability
from tilewright.mypy.sources import Source, get_last_name
from tilewright.mypy.values import NotConstantError


class ModuleCheck:
    def __init__(self, checker: TypeChecker, project: Project, source: Source) -> None:
        self._checker, self._project, self._source = checker, project, source
        self._evaluator = Evaluator(project)
        self._reachability = Reachability(source, self._evaluator)

    def find_expression(self, context: Context) -> ast.expr | None:
        kind: type[ast.expr]
        if isinstance(context, IndexExpr):
            kind, named = ast.Subscript, context.base
        elif isinstance(context, CallExpr):
            kind, named = ast.Call, context.callee
        elif isinstance(context, MemberExpr):
            kind, named = ast.Attribute, context
        else:
            return None
        name = named.name if isinstance(named, NameExpr | MemberExpr) else ""
        locator = kind, name, context.line, context.end_line
        return self._source.find_expression(locator, (context.column, context.end_column))

    def get_parent(self, node: ast.AST) -> ast.AST:
        return self._source.parents[node]

    def report_declaration(self, context: Context) -> bool:
        """Reports the subscript or the call if it makes the program fail. True if it does."""
        node = self.find_expression(context)
        error = node and self._evaluate(node)
        if not (node and isinstance(error, DeclarationError)):
            return False
        # An invalid signature is also reported at each subscript that uses it. Any other error of
        # an operand has its own subscript or call.
        is_subscript = isinstance(node, ast.Subscript)
        uses_invalid_signature = error.code is SIGNATURE and isinstance(error.node, ast.Call)
        if not (error.node is node or (is_subscript and uses_invalid_signature)):
            return False
        if not is_subscript and self._is_reported_by_subscript(node):
            return False
        if not self._reachability.is_unguarded(node):
            return False
        error.report(self._checker, context)
        return True

    def infer_literal_type(self, node: ast.expr) -> Type | None:
        """The type of a constant integer trait, unless a literal could make mypy reject its use."""
        value = self._evaluate(node)
        if type(value) is not int or self._may_be_compared(node):
            return None
        int_type = self._checker.named_type("builtins.int")
        literal = LiteralType(value, int_type)
        parent = self.get_parent(node)
        if isinstance(parent, ast.Call) and get_last_name(parent.func) == "reveal_type":
            return literal
        # Like `256` itself, it is a literal where one is expected and infers a variable as `int`.
        return int_type.copy_modified(last_known_value=literal)

    def _evaluate(self, node: ast.expr) -> Any:
        """The value, or else the exception that `Evaluator.evaluate` raises."""
        try:
            return self._evaluator.evaluate(node, self._source)
        except (NotConstantError, DeclarationError) as error:
            return error
        finally:
            if len(self._project.sources) > 1 and self._checker.options.fine_grained_incremental:
                depend_on_sources(self._checker)

    def _is_reported_by_subscript(self, call: ast.expr) -> bool:
        ancestors = self._source.iter_ancestors(call)
        subscript = next((node for node in ancestors if isinstance(node, ast.Subscript)), None)
        error = subscript and self._evaluate(subscript)
        return isinstance(error, DeclarationError) and error.code is SIGNATURE

    def _may_be_compared(self, node: ast.expr) -> bool:
        """mypy rejects a comparison of unequal literals, also through a `Final` name."""
        for ancestor in self._source.iter_ancestors(node):
            match ancestor:
                case ast.Compare() | ast.Match():
                    return True
                case ast.AnnAssign(annotation=annotation):
                    return get_last_name(annotation) == "Final"
                case ast.stmt():
                    break
        return False
