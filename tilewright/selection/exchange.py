"""The JSON format in which tuning results are exported and imported."""

import datetime
import json
import reprlib
from collections.abc import Iterable
from pathlib import Path

import attrs

from tilewright.selection.entries import Entry

FORMAT_VERSION = 1
"""Shared by the store and its exports, which have the same fields."""

MAX_FILE_BYTES = 256 * 2**20
_FORMAT_NAME = "tilewright-tuning"
_FIELD_NAMES = attrs.fields_dict(Entry).keys()


def serialize_entries(entries: Iterable[Entry]) -> str:
    records = [attrs.asdict(entry) for entry in entries]
    document = {"format": _FORMAT_NAME, "version": FORMAT_VERSION, "entries": records}
    return json.dumps(document, indent=1) + "\n"


def read_export(path: Path) -> list[Entry]:
    """Raises ValueError unless the document and every entry in it are valid."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)  # A pipe has no size to check in advance.
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is too large: the limit is {MAX_FILE_BYTES:,} bytes")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT_NAME:
        raise ValueError(f'{path} is not a tuning export: expected "format": "{_FORMAT_NAME}"')
    if (version := document.get("version")) != FORMAT_VERSION:
        raise ValueError(f"{path} has format {reprlib.repr(version)}, expected {FORMAT_VERSION}")
    if not isinstance(records := document.get("entries"), list):
        raise ValueError(f'{path} lacks the list "entries"')
    entries = []
    for number, record in enumerate(records, 1):
        try:
            entries.append(_parse_entry(record))
        except ValueError as error:
            raise ValueError(f"{path}, entry {number}: {error}") from None
    return entries


def _parse_entry(record: object) -> Entry:
    if not isinstance(record, dict) or record.keys() != _FIELD_NAMES:
        raise ValueError(f"expected the fields {', '.join(_FIELD_NAMES)}")
    entry = Entry(**record)
    try:
        date = datetime.date.fromisoformat(entry.date)
    except ValueError:
        raise ValueError(f"'date' must be YYYY-MM-DD, got {reprlib.repr(entry.date)}") from None
    return attrs.evolve(entry, date=date.isoformat())
