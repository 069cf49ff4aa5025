"""The `store` commands, and `tune --stale`."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from algorithms.opencl.devices import resolve
from tilewright.cli.output import Report, format_table, print_status
from tilewright.cli.results import Result, Results
from tilewright.problems.logs import Log
from tilewright.selection.entries import Entry
from tilewright.selection.exchange import read_export
from tilewright.selection.staleness import find_stale_entries
from tilewright.selection.store import Store
from tilewright.tuning.retuning import retune_stale
from tilewright.tuning.sweeps import Outcome


def list_entries() -> Report:
    store = Store()
    entries = store.entries()
    reasons = find_stale_entries(entries)
    records = [attrs.asdict(entry) | {"stale": reasons.get(entry)} for entry in entries]
    rows = [
        (e.date, e.device, e.seconds * 1e3, "stale" if e in reasons else "ok", e.problem, e.kernel)
        for e in entries
    ]
    text = format_table(("date", "device", "ms", "status", "problem", "kernel"), rows)
    text = "\n".join((text, *_describe_stale_entries(reasons)))
    document = {"store": str(store.path), "entries": records}
    return Report(document, text if entries else f"{store.path} holds no tuning results")


def export_entries(file: Path) -> Report:
    return _report_count("exported", Store().export_to(file))


def import_entries(file: Path) -> Report:
    store, entries = Store(), read_export(file)
    store.add(entries)
    imported = set(entries)
    # Check them among the store's other entries, which may supersede them.
    reasons = {e: why for e, why in find_stale_entries(store.entries()).items() if e in imported}
    report = _report_count("imported", len(entries))
    records = [attrs.asdict(entry) | {"stale": reason} for entry, reason in reasons.items()]
    text = "\n".join((report.text, *_describe_stale_entries(reasons)))
    return Report(report.document | {"stale": records}, text)


def clear_entries() -> Report:
    return _report_count("removed", Store().clear())


def retune_stale_entries(seconds: float, device_name: str | None) -> Results:
    results = Results(Log({}), resolve(device_name))

    def record_outcome(outcome: Outcome) -> None:
        result = Result(outcome.problem, (), error=outcome.error)
        if tuning := outcome.tuning:
            error = None if tuning.entry in Store().entries() else "the result was not saved"
            result = Result(outcome.problem, (), tuning.trials, tuning.best, error, tuning.speedup)
        results.items.append(result)
        device = resolve(outcome.problem.device)
        print_status(f"[{len(results.items)}] {outcome.problem.format_text()} on {device.name}")
        for trial in tuning.failures if tuning else ():
            print_status(str(trial))
        if result.error:
            print_status(f"error: {result.error}")

    if outcomes := retune_stale(seconds, device=device_name, on_outcome=record_outcome):
        return attrs.evolve(results, device=resolve(outcomes[0].problem.device))
    print_status("no stale tuning result can be re-timed here")
    return results


def _describe_stale_entries(reasons: Mapping[Entry, str]) -> list[str]:
    if not reasons:
        return []
    lines = [f"  {entry.problem} on {entry.device}: {why}" for entry, why in reasons.items()]
    return [
        f"{len(reasons)} stale; `tilewright tune --stale` re-times those of present devices:",
        *lines,
    ]


def _report_count(verb: str, count: int) -> Report:
    return Report({verb: count}, f"{verb} {count} tuning result{'s' * (count != 1)}")
