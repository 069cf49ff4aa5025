"""What the linter reports."""

import os
from pathlib import Path
from typing import Self

import attrs

from concepts import ConstraintError
from reflect import InstanceStringError, LimitConstraintError


def _shorten_path(file: str) -> str:
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file


@attrs.frozen(order=True)
class Finding:
    """`kind` is `limit`, `constraint`, `string`, `target`, or `error` for any other exception."""

    file: str = attrs.field(converter=_shorten_path)
    line: int
    kind: str
    message: str

    @classmethod
    def from_exception(cls, file: str, line: int, error: BaseException) -> Self:
        if isinstance(error, LimitConstraintError):
            parts = _format_constraint(error), error.format_suggestions()
            return cls(file, line, "limit", ". ".join(filter(None, parts)))
        if isinstance(error, ConstraintError):
            return cls(file, line, "constraint", _format_constraint(error))
        if isinstance(error, InstanceStringError):
            return cls(file, line, "string", f"invalid instance string: {error}")
        text = " ".join(str(error.msg if isinstance(error, SyntaxError) else error).split())
        return cls(file, line, "error", ": ".join(filter(None, (type(error).__name__, text))))

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


def _format_constraint(error: ConstraintError) -> str:
    return f"{error.args[0]} {'; '.join(error.objections)}".rstrip()
