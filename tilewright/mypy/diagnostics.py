"""The plugin's error codes, and a run-time diagnostic as mypy's error and notes."""

import ast

from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.nodes import Context

from concepts import ConstraintError
from reflect import LimitConstraintError

LIMIT = ErrorCode("kernel-limit", "Check a kernel's parameters against its limits", "tilewright")
CONCEPT = ErrorCode("kernel-concept", "Check an algorithm against its concept", "tilewright")
SIGNATURE = ErrorCode("kernel-signature", "Check a kernel's signature", "tilewright")
STRING = ErrorCode("kernel-string", "Check the syntax of an instance string", "tilewright")

_MAX_ERROR_LENGTH = 240


class DeclarationError(Exception):
    """Running `node` always raises `cause`."""

    def __init__(self, node: ast.expr, code: ErrorCode, cause: Exception) -> None:
        super().__init__(cause)
        self.node, self.code, self.cause = node, code, cause

    def report(self, checker: TypeChecker, context: Context) -> None:
        """The objections go on the error's line, which is all that some editors show, if short."""
        cause, notes = self.cause, []
        if isinstance(cause, ConstraintError):
            message = f"{cause.args[0]} {'; '.join(cause.objections)}".rstrip()
            if len(message) > _MAX_ERROR_LENGTH:
                message, notes = cause.args[0], [f"  {text}" for text in cause.objections]
        else:
            message = str(cause)
        if isinstance(cause, LimitConstraintError) and cause.suggestions:
            notes.append(cause.format_suggestions())
        checker.fail(message, context, code=self.code)
        for note in notes:
            checker.note(note, context, code=self.code)
