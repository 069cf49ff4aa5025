import contextlib
import json
import pickle
import sqlite3
import stat
import subprocess
import sys
import warnings
from pathlib import Path

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import Reference, build
from tilewright.selection import exchange
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry
from tilewright.selection.requests import resolve_problem
from tilewright.selection.store import StoreWarning

PROBLEM_TEXT = "gemm 20x12x9"


@pytest.fixture
def entry():
    problem = resolve_problem(PROBLEM_TEXT)
    return Entry.from_measurement(
        problem, Choice(build(problem.signature, Reference()).Instance), 1e-3, 10
    )


def is_call_correct():
    tw.forget_plans()
    return (tw.matmul(np.ones((20, 9), "f"), np.ones((9, 12), "f")) == 9).all()


def is_tuned():
    return tw.explain(PROBLEM_TEXT).reason.startswith("tuned")


def execute_sql(store, statement, *values):
    with contextlib.closing(sqlite3.connect(store.path)) as database, database:
        return database.execute(statement, values).fetchall()


def test_entries_are_listed_exported_cleared_and_imported(store, entry, tmp_path):
    assert (store.entries(), store.clear(), store.path.exists()) == ([], 0, False)
    store.add([attrs.evolve(entry, seconds=5), entry, attrs.evolve(entry, device="other")])
    before = store.entries()
    assert set(before) == {entry, attrs.evolve(entry, device="other")}
    assert is_tuned()
    assert store.export_to(tmp_path / "out.json") == store.clear() == 2
    assert not is_tuned()
    assert store.import_from(tmp_path / "out.json") == 2
    assert store.entries() == before
    assert is_tuned()
    with pytest.raises(ValueError, match="the store itself"):
        store.export_to(store.path)


def test_a_change_reaches_calls_that_have_already_run(store, faulty_family):
    problem, operands = (
        resolve_problem(PROBLEM_TEXT),
        (np.ones((20, 9), "f"), np.ones((9, 12), "f")),
    )
    assert (tw.matmul(*operands) == 9).all()
    store.add(
        [
            Entry.from_measurement(
                problem, Choice(faulty_family.kernel(problem.signature, "wrong")), 1, 1
            )
        ]
    )
    assert not (tw.matmul(*operands) == 9).all()
    store.clear()
    assert (tw.matmul(*operands) == 9).all()


def test_the_store_is_private_to_its_user(store, entry):
    store.add([entry])
    assert stat.S_IMODE(store.path.stat().st_mode) == 0o600
    assert stat.S_IMODE(store.path.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"source": "0" * 64}, "source has changed"),
        ({"driver": "older"}, "another driver, older"),
        ({"device": "another"}, "another device, another"),
        ({"kernel": "Retired_1_2_3"}, "unknown or unsupported"),
        ({"kernel": "GPU_Reference_Gemm_fp32_RowMajor_RowMajor_RowMajor+0"}, "k_batch"),
    ],
)
def test_a_stale_entry_is_ignored(store, entry, change, reason):
    store.add([attrs.evolve(entry, **change)])
    assert is_call_correct()
    assert not is_tuned()
    assert reason in tw.explain(PROBLEM_TEXT).reason


def test_nothing_in_the_store_is_unpickled_or_evaluated(store, entry, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (marker,)

    marker = tmp_path / "marker"
    store.add([entry])
    for payload in pickle.dumps(Touch()), f"open({str(marker)!r}, 'w')", None, 7:
        execute_sql(store, "UPDATE results SET kernel = ?", payload)
        assert is_call_correct()
        assert not is_tuned()
    assert not marker.exists()


def test_special_characters_are_literal_in_sql_and_in_paths(entry, tmp_path):
    name = "x'); DROP TABLE results; -- ../?mode=memory#%41"
    directory = tmp_path / "what?mode=memory#%41 é"
    store, special_entry = (
        tw.Store(directory / "a?b"),
        attrs.evolve(entry, device=name, problem=name),
    )
    store.add([entry, special_entry])
    assert set(store.entries()) == {entry, special_entry}
    assert list(tmp_path.rglob("*")) == [directory, directory / "a?b"]


CORRUPTIONS = {
    "truncated": lambda data: data[:5000],
    "overwritten": lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("first_access", ["read", "write"])
def test_a_corrupt_store_is_renamed_with_one_warning(store, entry, corruption, first_access):
    store.add([entry])
    store.path.write_bytes(corrupt_bytes := CORRUPTIONS[corruption](store.path.read_bytes()))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if first_access == "read":
            assert is_call_correct()
        store.add([entry])
        assert is_call_correct()
        assert is_tuned()
    (backup_path,) = store.path.parent.glob("*.damaged-*")
    assert backup_path.read_bytes() == corrupt_bytes
    (warning,) = caught
    assert warning.category is StoreWarning
    assert str(backup_path) in str(warning.message)


def test_a_corrupt_store_in_a_read_only_directory_warns_once(store, entry, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError(13, "Permission denied")

    store.add([entry])
    store.path.write_bytes(store.path.read_bytes()[:5000])
    monkeypatch.setattr(Path, "rename", raise_permission_error)
    with pytest.warns(StoreWarning, match="cannot be renamed") as caught:
        assert [is_call_correct(), is_call_correct()] == [True, True]
    assert len(caught) == 1


def test_an_unwritable_directory_breaks_neither_calls_nor_tuning(store):
    store.path.parent.write_text("a file, since permissions do not stop root")
    assert is_call_correct()
    with pytest.warns(StoreWarning, match="until this process ends"):
        tw.tune(PROBLEM_TEXT, seconds=1e-6)
    assert is_tuned()


def test_a_locked_store_does_not_break_a_call(store, entry):
    store.add([entry])
    with contextlib.closing(sqlite3.connect(store.path)) as database:
        database.execute("BEGIN EXCLUSIVE")
        assert is_call_correct()
    assert is_tuned()


def test_a_store_of_another_format_is_not_modified(store, entry):
    store.add([entry])
    execute_sql(store, "PRAGMA user_version = 2")
    before = store.path.read_bytes()
    assert not is_tuned()
    with pytest.raises(OSError, match="has format 2"):
        store.add([entry])
    assert store.path.read_bytes() == before


@pytest.mark.parametrize(
    ("mutate", "message"),
    [
        (lambda document: document.update(version=2), "has format 2"),
        (lambda document: document.pop("format"), "not a tuning export"),
        (lambda document: document.pop("entries"), 'lacks the list "entries"'),
        (lambda document: document["entries"][1].pop("kernel"), "entry 2: expected the fields"),
        (lambda document: document["entries"][1].update(seconds="1"), "entry 2: 'seconds'"),
        (lambda document: document["entries"][1].update(budget=float("nan")), "entry 2: 'budget'"),
    ],
)
def test_a_bad_import_changes_nothing(store, entry, tmp_path, mutate, message):
    document = json.loads(exchange.serialize_entries([entry, entry]))
    mutate(document)
    (file := tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        store.import_from(file)
    assert store.entries() == []


def test_an_import_that_is_not_json_or_too_large_is_rejected(store, tmp_path):
    (file := tmp_path / "bad.json").write_bytes(pickle.dumps({}))
    with pytest.raises(ValueError, match="is not JSON"):
        store.import_from(file)
    with file.open("wb") as sparse:
        sparse.truncate(exchange.MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is"):
        store.import_from(file)


WRITER = """
import itertools, sys
from tilewright.selection.store import Entry, Store
store = Store(sys.argv[1])
for number in itertools.count():
    store.add(Entry(sys.argv[2], half, str(number), "k" * 5000, "", 1, 1, "") for half in "ab")
    print(number, flush=True)
"""


@pytest.mark.slow
def test_processes_write_at_once_and_are_killed_without_losing_what_they_wrote(store):
    command = [sys.executable, "-W", "error::UserWarning", "-c", WRITER, store.path]
    writers = {n: subprocess.Popen([*command, n], stdout=subprocess.PIPE) for n in "xyz"}
    confirmed = {}
    for name, writer in writers.items():
        with writer:
            lines = [writer.stdout.readline() for _ in range(15)]
            writer.kill()
            confirmed[name] = int([*lines, *writer.stdout][-1])
    entries = store.entries()
    assert execute_sql(store, "PRAGMA integrity_check") == [("ok",)]
    for name, last in confirmed.items():
        a, b = ({e.problem for e in entries if (e.device, e.driver) == (name, h)} for h in "ab")
        assert a == b >= set(map(str, range(last + 1)))


def test_a_call_survives_any_failure_of_the_store(monkeypatch):
    def raise_type_error(*args, **kwargs):
        raise TypeError("unexpected argument")

    monkeypatch.setattr(tw.Store, "_read_entries", raise_type_error)
    tw.forget_plans()
    ones = np.ones((3, 5), np.float32)
    assert (tw.matmul(ones, ones.T) == 5).all()
