"""No state of the store breaks a call, and no file but a corrupt store is renamed."""

import contextlib
import json
import os
import sqlite3
import warnings
from pathlib import Path

import attrs
import numpy as np
import pytest

import tilewright as tw
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry
from tilewright.selection.exchange import serialize_entries
from tilewright.selection.requests import resolve_problem
from tilewright.selection.store import StoreError, StoreWarning

PROBLEM_TEXT = "gemm 20x12x9"
ENTRY = Entry("device", "driver", "problem", "kernel", "source", 1.0, 1.0, "2026-01-31")


def assert_call_is_correct():
    tw.forget_plans()
    assert (tw.matmul(np.ones((20, 9), "f"), np.ones((9, 12), "f")) == 9).all()


def write_database(path, script):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def truncate_file(path, size):
    path.touch()
    os.truncate(path, size)


def write_corrupt_foreign_database(path):
    write_database(path, "CREATE TABLE notes (text); PRAGMA user_version = 1")
    truncate_file(path, 3000)


def write_corrupt_store(path):
    tw.Store(path).add([ENTRY])
    truncate_file(path, 5000)


FOREIGN_FILES = {
    "export": lambda path: path.write_text(serialize_entries([ENTRY])),
    "database": lambda path: write_database(path, "CREATE TABLE notes (text)"),
    "database with our version": lambda path: write_database(
        path, "CREATE TABLE notes (text); PRAGMA user_version = 1"
    ),
    "database with our table name": lambda path: write_database(
        path, "CREATE TABLE results (x); INSERT INTO results VALUES (1); PRAGMA user_version = 1"
    ),
    "corrupt database": write_corrupt_foreign_database,
}
UNUSABLE_FILES = FOREIGN_FILES | {
    "corrupt store": write_corrupt_store,
    "huge file": lambda path: truncate_file(path, 2**33),
    "directory": Path.mkdir,
    "pipe": os.mkfifo,
    "symlink loop": lambda path: path.symlink_to(path),
}


@pytest.mark.parametrize("kind", FOREIGN_FILES)
def test_a_foreign_file_is_never_modified(tmp_path, kind):
    FOREIGN_FILES[kind](path := tmp_path / "file")
    contents, store = path.read_bytes(), tw.Store(path)
    for operation in store.entries, store.clear, lambda: store.add([ENTRY]):
        with pytest.raises(StoreError, match="tuning store"):
            operation()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == contents


@pytest.mark.parametrize("kind", UNUSABLE_FILES)
def test_calls_and_tuning_survive_an_unusable_store_when_warnings_are_errors(store, kind):
    store.path.parent.mkdir()
    UNUSABLE_FILES[kind](store.path)
    with warnings.catch_warnings(action="error", category=StoreWarning):
        assert_call_is_correct()
        is_renamed = not os.path.lexists(store.path)
        assert is_renamed == (kind == "corrupt store")
        assert is_renamed or "the tuning store was ignored" in tw.explain(PROBLEM_TEXT).reason
        tw.tune(PROBLEM_TEXT, seconds=1e-6)
        assert tw.explain(PROBLEM_TEXT).reason.startswith("tuned")


def test_a_write_replaces_a_default_store_whose_header_is_destroyed(store):
    store.path.parent.mkdir()
    store.path.write_bytes(contents := b"\xff" * 5000)
    with pytest.warns(StoreWarning, match="it was renamed"):
        store.add([ENTRY])
    (backup_path,) = store.path.parent.glob("*.damaged-*")
    assert (backup_path.read_bytes(), store.entries()) == (contents, [ENTRY])


def test_a_corrupt_store_does_not_overwrite_an_earlier_export(store, tmp_path):
    write_corrupt_store(store.path)
    (path := tmp_path / "backup.json").write_text("earlier export")
    with pytest.warns(StoreWarning), pytest.raises(StoreError, match="is corrupt"):
        store.export_to(path)
    assert path.read_text() == "earlier export"


def test_an_unreadable_directory_is_an_error_only_for_explicit_reads(store, monkeypatch):
    """Simulated, because permissions do not apply to root."""
    original_stat = Path.stat

    def stat_or_deny(path, **options):
        if path == store.path:
            raise PermissionError(13, "Permission denied")
        return original_stat(path, **options)

    monkeypatch.setattr(Path, "stat", stat_or_deny)
    assert_call_is_correct()
    assert "Permission denied" in tw.explain(PROBLEM_TEXT).reason
    with pytest.raises(PermissionError):
        store.entries()


def test_a_path_that_starts_with_two_slashes_is_not_a_uri_authority(tmp_path):
    store = tw.Store(f"/{tmp_path}/store")
    store.add([ENTRY])
    assert store.entries() == [ENTRY]


def test_a_call_survives_any_exception_from_a_stored_kernel(store, monkeypatch):
    def raise_key_error(*_):
        raise KeyError("a fault in a user's family")

    problem = resolve_problem(PROBLEM_TEXT)
    kernel = tw.explain(problem).winner.identifier
    key = problem.device.name, problem.device.driver, problem.store_key
    store.add([Entry(*key, kernel, "", 1, 1, "")])
    monkeypatch.setattr(Choice, "with_signature_of", raise_key_error)
    assert_call_is_correct()
    assert "a fault in a user's family" in tw.explain(problem).reason


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("seconds", value) for value in (10**30, 10**400, 1e300, 1e-320, 0, -1, True, None)),
        *(("budget", value) for value in (2**63, float("inf"), -1, [])),
        *(("device", value) for value in ("\ud800", "x" * 10_001, 7, {})),
        *(("date", value) for value in ("yesterday", "2026-13-01")),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_an_absurd_value_in_an_import_is_a_value_error(store, tmp_path, field, value):
    document = json.loads(serialize_entries([ENTRY]))
    document["entries"].append(attrs.asdict(ENTRY) | {field: value})
    (path := tmp_path / "export.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"entry 2: '{field}'"):
        store.import_from(path)
    assert not store.path.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_saved_on_windows_is_imported(store, tmp_path, encoding):
    entry, path = attrs.evolve(ENTRY, device="Intel® Arc™"), tmp_path / "export.json"
    text = json.dumps(json.loads(serialize_entries([entry])), indent=1, ensure_ascii=False)
    path.write_text(text, encoding=encoding, newline="\r\n")
    store.import_from(path)
    assert store.entries() == [entry]
