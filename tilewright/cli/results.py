"""The results of `profile` and `tune`, as a table, JSON, CSV and a plot."""

import csv
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import attrs

from algorithms.opencl.devices import Device
from algorithms.problems import BaseProblem
from tilewright.cli.machine import describe_device
from tilewright.cli.output import Report, format_table, print_status
from tilewright.problems.logs import Log
from tilewright.profiling.trials import Trial

_CSV_COLUMNS = "problem", "line", "count", "best", "ms", "tflops", "gb_per_s", "kernel", "failure"
_PLOT_FORMATS = ".png", ".svg", ".pdf"
_RATES = {"ms": "ms", "tflops": "TFLOP/s", "gb_per_s": "GB/s"}


@attrs.frozen
class Result:
    problem: BaseProblem
    lines: Sequence[int]
    trials: Sequence[Trial] = ()
    best: Trial | None = None
    error: str | None = None
    speedup: float | None = None

    def as_dict(self) -> dict[str, Any]:
        fastest_first = sorted(self.trials, key=lambda trial: trial.seconds or float("inf"))
        return {
            "problem": self.problem.format_text(),
            "line": min(self.lines, default=None),
            "count": len(self.lines) or 1,
            "error": self.error,
            "speedup": self.speedup,
            "best": self.best and self.best.as_dict(self.problem),
            "trials": [trial.as_dict(self.problem) for trial in fastest_first],
        }


@attrs.frozen
class Results:
    log: Log
    device: Device
    items: list[Result] = attrs.Factory(list)


@attrs.frozen
class OutputFiles:
    csv: Path | None
    plot: Path | None

    @classmethod
    def validate(cls, csv: Path | None, plot: Path | None, log: Path | None) -> Self:
        """Checks the output paths up front, so that a long run's results are not lost."""
        paths = [path.resolve() for path in (csv, plot, log) if path]
        if len(set(paths)) < len(paths):
            raise ValueError("--file, --csv and --plot must name different files")
        for path in filter(None, (csv, plot)):
            if not path.parent.is_dir():
                raise ValueError(f"cannot write {path}: the directory {path.parent} does not exist")
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                raise ValueError(f"cannot write {path}: permission denied")
        if plot and plot.suffix.lower() not in _PLOT_FORMATS:
            raise ValueError(f"--plot must end in one of {', '.join(_PLOT_FORMATS)}; got {plot}")
        if plot and importlib.util.find_spec("matplotlib") is None:
            raise ImportError("--plot needs Matplotlib: pip install 'tilewright[plot]'")
        return cls(csv, plot)


def make_report(results: Results, files: OutputFiles) -> Report:
    records, log = [result.as_dict() for result in results.items], results.log
    is_success = not (log.errors or any(result.error for result in results.items))
    try:
        if files.csv:
            _write_csv(files.csv, records)
        if files.plot:
            from tilewright.cli.roofline import draw_roofline

            draw_roofline(files.plot, results.device, [(r.problem, r.best) for r in results.items])
    except (OSError, ValueError) as error:  # The results are still worth printing.
        print_status(f"error: {error}")
        is_success = False
    document = {
        "device": describe_device(results.device),
        "results": records,
        "bad_lines": [{"line": number, "error": message} for number, message in log.errors],
        "skipped": dict(log.skipped),
    }
    is_single = len(records) == 1 and records[0]["line"] is None
    return Report(
        document, _format_trials(records[0]) if is_single else _format_summary(records), is_success
    )


def _format_trials(result: dict[str, Any]) -> str:
    if not result["trials"]:
        return ""
    rows = (
        (*map(trial.get, _RATES), "FAILED" if trial["failure"] else "ok", trial["name"])
        for trial in result["trials"]
    )
    lines = [result["problem"], format_table((*_RATES.values(), "status", "kernel"), rows)]
    if result["best"]:
        speedup = f", {result['speedup']:.2f}× as fast as the default" if result["speedup"] else ""
        lines.append(f"Best{speedup}: {result['best']['kernel']}")
    return "\n".join(lines)


def _format_summary(results: Sequence[dict[str, Any]]) -> str:
    rows = [
        {
            "#": number,
            "line": result["line"],
            "count": result["line"] and result["count"],
            **{title: (result["best"] or {}).get(key) for key, title in _RATES.items()},
            "speedup": result["speedup"],
            "status": "FAILED" if result["error"] else "ok",
            "kernel": (result["best"] or {}).get("name"),
            "problem": result["problem"],
        }
        for number, result in enumerate(results, 1)
    ]
    titles = list(dict.fromkeys(t for t in next(iter(rows), ()) if any(row[t] for row in rows)))
    return format_table(titles, ([row[title] for title in titles] for row in rows))


def _write_csv(path: Path, results: Sequence[dict[str, Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(_CSV_COLUMNS)
        for result in results:
            for trial in result["trials"] or [{"failure": result["error"]}]:
                row = result | trial | {"best": int(trial == result["best"])}
                writer.writerow([escape_formula(row.get(column)) for column in _CSV_COLUMNS])


def escape_formula(value: object) -> object:
    """Prefixes a string that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
