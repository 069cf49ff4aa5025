"""The result of a check, and the error that a failed constraint raises."""

from collections.abc import Iterable

import attrs


@attrs.frozen
class Verdict:
    """True when `objections`, the descriptions of the violated constraints, is empty."""

    objections: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return not self.objections

    def __str__(self) -> str:
        return "\n".join(self.objections) or "no objections"


class ConstraintError(TypeError):
    """A concept or a limit does not hold. The message lists every objection."""

    def __init__(self, summary: str, objections: Iterable[str] = ()) -> None:
        self.objections = tuple(objections)
        super().__init__(summary, self.objections)

    def __str__(self) -> str:
        return "\n  ".join((self.args[0], *self.objections))


def static_assert(condition: Verdict | bool, message: str = "static assertion failed") -> None:
    """Raises `ConstraintError` unless the condition holds. Unlike `assert`, it ignores -O."""
    if isinstance(condition, Verdict) and not condition:
        raise ConstraintError(f"{message}:", condition.objections)
    if not condition:
        raise ConstraintError(message)
