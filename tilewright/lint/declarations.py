"""Records the kernels that linted code declares, and where."""

import contextlib
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from reflect import Built, Family
from tilewright.lint.recovery import RECOVERY_NAME

_TOOL_ID = 4  # One that CPython does not reserve.
# The library also builds kernels for other callers, such as `instances` and the dispatcher.
_DECLARING_FUNCTIONS = {"__getitem__", "build", "from_string"}


class Declaration(NamedTuple):
    file: str
    line: int
    kernel: type[Any]


@contextlib.contextmanager
def record_declarations() -> Iterator[set[Declaration]]:
    """Observes the returns of `Family.build`, through which every declaration passes."""
    declarations: set[Declaration] = set()

    def record_return(code: CodeType, offset: int, built: Built[Any]) -> None:
        if frame := _find_declaring_frame(sys._getframe(1)):
            declarations.add(Declaration(frame.f_code.co_filename, frame.f_lineno, built.Instance))

    monitoring, event = sys.monitoring, sys.monitoring.events.PY_RETURN
    monitoring.use_tool_id(_TOOL_ID, "tilewright lint")
    monitoring.register_callback(_TOOL_ID, event, record_return)
    monitoring.set_local_events(_TOOL_ID, Family.build.__code__, event)
    try:
        yield declarations
    finally:
        monitoring.set_local_events(_TOOL_ID, Family.build.__code__, 0)
        monitoring.free_tool_id(_TOOL_ID)


def _find_declaring_frame(build_frame: FrameType) -> FrameType | None:
    """The outermost of the consecutive linted frames that called a builder, if they did."""
    frame: FrameType | None = build_frame
    called_name = ""
    while frame and RECOVERY_NAME not in frame.f_globals:
        called_name, frame = frame.f_code.co_name, frame.f_back
    if frame is None or called_name not in _DECLARING_FUNCTIONS:
        return None
    while frame.f_back and RECOVERY_NAME in frame.f_back.f_globals:
        frame = frame.f_back
    return frame
