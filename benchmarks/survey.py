"""Verifies and times seeded random cases of every array function, and lists the worst first."""

import importlib
import importlib.util
import itertools
import json
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from algorithms.opencl.devices import resolve
from benchmarks.cases import ConvCase
from benchmarks.measuring import (
    BenchmarkRun,
    Implementation,
    configure_baselines,
    keep_freed_memory,
    measure_interleaved,
)
from benchmarks.random_cases import generate_cases
from benchmarks.suite import isolate_store
from concepts import FP32

MIN_RATIO = 0.85
MIN_SECONDS = 50e-6
"""A case that both sides finish within this time mostly measures the host's overhead."""

_ROUND_COUNT = 3
_BURST_SECONDS = 0.01

type Row = dict[str, Any]


def main(
    count: Annotated[int, typer.Option(min=1, help="The number of cases to draw.")] = 200,
    seed: int = 0,
    start: Annotated[int, typer.Option(min=0, help="Skip the cases before this index.")] = 0,
    match: Annotated[str, typer.Option(help="A pattern to find in a case's line.")] = "",
    build_only: Annotated[bool, typer.Option(help="Only fill the binary cache.")] = False,
    device: str | None = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", help="With --start, its other cases are kept.")
    ] = None,
) -> None:
    selected_device = resolve(device)
    on_gpu = selected_device.target.is_gpu
    configure_baselines()
    if not on_gpu:
        keep_freed_memory()
    rows: dict[int, Row] = {}
    if start and json_file and json_file.exists():
        previous = json.loads(json_file.read_bytes())
        if previous["seed"] != seed:
            raise typer.BadParameter(f"{json_file} has seed {previous['seed']}, not {seed}")
        rows = {row["index"]: row for row in previous["cases"]}
    draw = itertools.islice(enumerate(generate_cases(on_gpu, seed)), start, count)
    runs = (
        (index, BenchmarkRun(case, data_type, selected_device))
        for index, (case, data_type) in draw
        if re.search(match, f"{index} {data_type.name} {case.name}")
    )
    with isolate_store():
        for index, run in runs:
            if build_only:
                implementation = run.make_implementation()
                implementation.measure_seconds(1)
                continue
            rows[index] = {"index": index} | measure_case(run)
            typer.echo(format_row(rows[index]), err=True)
            if json_file:  # An interrupted run keeps its results.
                results = {"device": selected_device.name, "seed": seed, "cases": [*rows.values()]}
                json_file.write_text(json.dumps(results, indent=1))
    if build_only:
        return
    if not rows:
        raise SystemExit(f"no case from index {start} to {count - 1} matches {match!r}")
    print(f"{selected_device}, seed {seed}", *format_report([*rows.values()]), sep="\n")


def measure_case(run: BenchmarkRun) -> Row:
    """Exits if the result is wrong."""
    implementation = run.make_implementation()
    if not (verdict := run.verify(implementation)):
        raise SystemExit(f"{run.case.name}, {run.data_type.name}: {verdict.objections[0]}")
    baselines = [*run.make_baselines(), *_make_openvino_baselines(run)]
    ours, *peers = measure_interleaved(
        [implementation, *baselines], run.device.target.is_gpu, _ROUND_COUNT, _BURST_SECONDS
    )
    return {
        "function": run.case.function.__name__,
        "dtype": run.data_type.name,
        "case": run.case.name,
        "kernel": run.get_kernel_name(),
        "ours": ours,
        "peer": min(peers),
        "ratio": min(peers) / ours,
    }


def _make_openvino_baselines(run: BenchmarkRun) -> list[Implementation]:
    case = run.case
    is_forward = isinstance(case, ConvCase) and case.direction == "forward"
    is_served = is_forward and run.data_type is FP32 and not run.device.target.is_gpu
    if not (is_served and importlib.util.find_spec("openvino")):
        return []
    module = importlib.import_module("benchmarks.openvino_baseline")
    return [module.make_conv_baseline(case, *run.operands)]


def format_row(row: Row) -> str:
    times = f"{row['ratio']:6.2f}{row['peer'] * 1e6:10.1f}{row['ours'] * 1e6:10.1f}"
    return f"{times} {row['index']:4} {row['dtype']} {row['case']}  [{row['kernel']}]"


def format_report(rows: Sequence[Row]) -> list[str]:
    """The cases, worst first, and then a summary for each function, each type and all cases."""
    lines = [f"{'ratio':>6}{'peer µs':>10}{'ours µs':>10} case"]
    lines += map(format_row, sorted(rows, key=lambda row: row["ratio"]))
    lines.append(
        f"{'':22}{'cases':>6}{'geometric mean':>16}"
        f"  of those over {MIN_SECONDS * 1e6:.0f} µs, below {MIN_RATIO}"
    )
    for key in "function", "dtype":
        for label in sorted({row[key] for row in rows}):
            lines.append(_format_summary(label, [row for row in rows if row[key] == label]))
    return [*lines, _format_summary("all", rows)]


def _format_summary(label: str, rows: Sequence[Row]) -> str:
    mean = statistics.geometric_mean(row["ratio"] for row in rows)
    ratios = [row["ratio"] for row in rows if max(row["ours"], row["peer"]) > MIN_SECONDS]
    slow_count = sum(ratio < MIN_RATIO for ratio in ratios)
    return f"{label:22}{len(rows):6}{mean:16.2f}  {slow_count} of {len(ratios)}"


if __name__ == "__main__":
    typer.run(main)
