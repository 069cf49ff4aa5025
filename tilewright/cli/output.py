"""Printing results to stdout and status messages to stderr, with control characters escaped."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Report(NamedTuple):
    """A command's result, as a JSON document and as text."""

    document: Any
    text: str
    is_success: bool = True

    def emit(self, as_json: bool) -> None:
        if as_json:
            print(json.dumps(self.document, indent=1))
        elif self.text:
            encoding = sys.stdout.encoding or "utf-8"
            print(
                _escape_control_characters(self.text).encode(encoding, "replace").decode(encoding)
            )
        if not self.is_success:
            sys.exit(1)


def print_status(message: str) -> None:
    print(_escape_control_characters(message), file=sys.stderr, flush=True)


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Cells are never wrapped or truncated, so names can be copied. Numbers are right-aligned."""
    lines = [header, *rows]
    columns = []
    for values in zip(*lines, strict=True):
        cells = list(map(_format_cell, values))
        is_numeric = any(isinstance(value, int | float) for value in values)
        justify, width = str.rjust if is_numeric else str.ljust, max(map(len, cells))
        columns.append([justify(cell, width) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:#.4g}"
    return "" if value is None else str(value)


def _escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)
