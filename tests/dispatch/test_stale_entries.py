"""Reporting stale entries and re-timing them, including those that release 0.3.0 wrote."""

import shutil
from pathlib import Path

import attrs
import numpy as np
import pytest

import tilewright as tw
from tilewright.selection import staleness
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry
from tilewright.selection.requests import resolve_problem
from tilewright.selection.staleness import find_stale_entries
from tilewright.tuning import search
from tilewright.verification.scratch import ScratchOperands

RELEASE_DIRECTORY = Path(__file__).parents[1] / "data" / "tuning-0.3.0"
PROBLEM_TEXT = "gemm 20x12x9"


@pytest.fixture
def make_entry(faulty_family, monkeypatch):
    """Makes entries for a user's kernels. The default kernel is Faulty<none>."""
    problem = resolve_problem(PROBLEM_TEXT)
    default = Choice(faulty_family.kernel(problem.signature, "none"))
    monkeypatch.setattr(search, "rank_by_estimate", lambda _: [default])

    def make(fault="none", split_k=3, **changes):
        choice = Choice(faulty_family.kernel(problem.signature, fault), split_k)
        return attrs.evolve(Entry.from_measurement(problem, choice, 5, 60), **changes)

    return make


def set_timings(monkeypatch, split_seconds, default_seconds):
    three_part_workspace = (3 * 20 * 12 * 4,)

    def get_seconds(_, plan, call_count):
        return (
            split_seconds if plan.schedule.workspaces == three_part_workspace else default_seconds
        )

    monkeypatch.setattr(ScratchOperands, "time_plan", get_seconds)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"source": "0"}, "its kernel's source has changed"),
        ({"driver": "older"}, "another driver, older"),
        ({"device": "absent"}, "its device is not present"),
        ({"kernel": "Retired_1"}, "its kernel is unknown"),
        ({"problem": "text"}, "invalid problem key"),
    ],
)
def test_list_and_import_say_why_an_entry_is_stale(
    cli, store, make_entry, tmp_path, changes, reason
):
    store.add([make_entry(**changes)])
    (record,) = cli("store", "list", "--json").document["entries"]
    assert reason in record["stale"]
    assert reason in cli("store", "list").stdout
    store.export_to(path := tmp_path / "export.json")
    assert cli("store", "import", path, "--json").document == {"imported": 1, "stale": [record]}
    assert reason in cli("store", "import", path).stdout


def test_a_current_entry_is_neither_reported_nor_retimed(cli, store, make_entry):
    store.add([entry := make_entry()])
    assert "stale" not in cli("store", "list").stdout
    assert "no stale tuning result" in cli("tune", "--stale").stderr
    assert store.entries() == [entry]


def test_entries_are_listed_without_an_opencl_runtime(make_entry, monkeypatch):
    def raise_no_device():
        raise RuntimeError("no OpenCL device was found")

    monkeypatch.setattr(staleness, "devices", raise_no_device)
    assert find_stale_entries([entry := make_entry()]) == {entry: "its device is not present"}


@pytest.mark.parametrize(("split_seconds", "is_winner_kept"), [(1, True), (3, False)])
def test_only_the_winner_and_the_default_are_timed(
    store, make_entry, monkeypatch, split_seconds, is_winner_kept
):
    set_timings(monkeypatch, split_seconds, default_seconds=2)
    store.add([make_entry(source="0"), other_device := make_entry(device="absent")])
    (outcome,) = tw.retune_stale()
    assert [trial.choice.split_k for trial in outcome.tuning.trials] == [3, None]
    expected = make_entry(split_k=3 if is_winner_kept else None, seconds=min(split_seconds, 2))
    assert set(store.entries()) == {expected, other_device}
    assert tw.explain(PROBLEM_TEXT).winner.identifier == expected.kernel
    assert tw.retune_stale() == []


def test_an_entry_of_another_driver_is_kept_and_superseded(store, make_entry, monkeypatch):
    set_timings(monkeypatch, 1, 2)
    oldest = make_entry(split_k=2, driver="1", date="2025-01-01")
    store.add([oldest, latest := make_entry(driver="2", date="2026-01-01")])
    (outcome,) = tw.retune_stale()
    assert outcome.entry == make_entry(seconds=1)
    reasons = find_stale_entries(store.entries())
    assert reasons.keys() == {oldest, latest}
    assert all(reason.endswith("(superseded)") for reason in reasons.values())
    assert tw.retune_stale() == []


@pytest.mark.parametrize("fault", ["wrong", "unbuildable"])
def test_a_failing_winner_is_replaced_by_the_default(cli, store, make_entry, fault):
    store.add([make_entry(fault, split_k=1, source="0")])
    assert f"Faulty<{fault}>" in cli("tune", "--stale").stderr
    (entry,) = store.entries()
    assert (entry.kernel, entry.budget) == (make_entry(split_k=None).kernel, 0)
    assert (tw.matmul(np.ones((20, 9), "f"), np.ones((9, 12), "f")) == 9).all()


def test_an_unknown_kernel_or_operation_is_reported_and_kept(cli, store, make_entry, caplog):
    key = make_entry().problem.replace("fp32", "fp32 epilogue=unimported")
    store.add(entries := [make_entry(kernel="Unimported_1"), make_entry(problem=key)])
    assert "the stored kernel is unknown" in cli("tune", "--stale", status=1).stderr
    assert "no elementwise operation is called 'unimported'" in caplog.text
    assert set(store.entries()) == set(entries)


@pytest.mark.parametrize("arguments", [[PROBLEM_TEXT], ["--again"], ["--batch", 2]])
def test_stale_excludes_the_options_that_select_problems(cli, arguments):
    assert "--stale cannot be combined" in cli("tune", "--stale", *arguments, status=1).stderr


def test_a_store_and_an_export_of_0_3_0_hold_the_same_entries(store, tmp_path):
    path = shutil.copy(RELEASE_DIRECTORY / "tuning-v1.sqlite3", tmp_path)
    assert store.import_from(RELEASE_DIRECTORY / "export.json") == 4
    assert store.entries() == tw.Store(path).entries()
    store.export_to(tmp_path / "export.json")
    assert (tmp_path / "export.json").read_text() == (RELEASE_DIRECTORY / "export.json").read_text()


def test_the_winners_of_0_3_0_are_verified_and_retimed(cli, store):
    store.path.parent.mkdir()
    shutil.copy(RELEASE_DIRECTORY / "tuning-v1.sqlite3", store.path)
    device = [device for device in tw.devices() if not device.target.is_gpu][-1]
    # As if measured before a driver upgrade, on a device that need not be the default one.
    entries = [attrs.evolve(e, device=device.name, driver="older") for e in store.entries()]
    store.clear()
    store.add(entries)
    results = cli("tune", "--stale", "--json").document["results"]
    for entry, result in zip(entries, results, strict=True):
        assert entry.kernel in [trial["kernel"] for trial in result["trials"] if trial["ms"]]
    current = set(store.entries()) - find_stale_entries(store.entries()).keys()
    assert {entry.problem for entry in current} == {entry.problem for entry in entries}
    assert tw.explain(PROBLEM_TEXT, device=device).reason.startswith("tuned")
