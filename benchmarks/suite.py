"""Runs a suite through the array functions, against PyTorch, and verifies every result."""

import contextlib
import json
import math
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import torch
import typer

from algorithms.opencl.devices import resolve
from benchmarks.cases import read_suite
from benchmarks.measuring import BenchmarkRun, configure_baselines, measure_interleaved
from concepts import BF16, FP16, FP32, FP64
from tilewright.selection import store
from tilewright.torch.cuda import get_cuda_device

_SUITE = Path(__file__).with_name("suite.json")
_TYPES = {data_type.name: data_type for data_type in (FP16, BF16, FP32, FP64)}


def main(
    suite: Annotated[Path, typer.Argument(exists=True)] = _SUITE,
    dtype: Annotated[str | None, typer.Option(help="Default: fp16 on a GPU, else fp32.")] = None,
    device: str | None = None,
    cuda: Annotated[bool, typer.Option(help="Use the CUDA backend on cuda:0.")] = False,
    match: Annotated[str, typer.Option(help="A pattern to find in 'class name direction'.")] = "",
    channels_first: Annotated[bool, typer.Option(help="For tilewright and PyTorch.")] = False,
    tune: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Also tune each case this long.")
    ] = 0,
    json_file: Annotated[Path | None, typer.Option("--json")] = None,
) -> None:
    selected_device = get_cuda_device(0) if cuda else resolve(device)
    on_gpu = selected_device.target.is_gpu
    name = dtype or ("fp16" if on_gpu else "fp32")
    if name not in _TYPES:
        raise typer.BadParameter(f"dtype must be one of {', '.join(_TYPES)}")
    configure_baselines()
    print(f"{selected_device}, {name}, against PyTorch {torch.__version__}")
    columns = ["default", "tuned"] if tune else ["default"]
    titles = "".join(f"{column + ' µs':>12}{'ratio':>8}" for column in columns)
    print(f"{'case':44}{'peer µs':>12}{titles}")

    rows: list[dict[str, Any]] = []
    with isolate_store():
        for case in read_suite(suite, on_gpu, channels_first):
            if not re.search(match, f"{case.category} {case.name}"):
                continue
            run = BenchmarkRun(case, _TYPES[name], selected_device)
            row: dict[str, Any] = {"class": case.category, **_measure_case(run, tune)}
            rows.append(row)
            cells = "".join(f"{row[c] * 1e6:12.1f}{row['peer'] / row[c]:8.2f}" for c in columns)
            print(f"{case.name:44}{row['peer'] * 1e6:12.1f}{cells}", flush=True)
    if not rows:
        raise SystemExit(f"no case matches {match!r}")

    classes = {row["class"]: [r for r in rows if r["class"] == row["class"]] for row in rows}
    means = {
        label: {
            c: statistics.geometric_mean(row["peer"] / row[c] for row in group) for c in columns
        }
        for label, group in (classes | {"all": rows}).items()
    }
    for label, by_column in means.items():
        cells = "".join(f"{mean:20.2f}" for mean in by_column.values())
        print(f"{label + ', geometric mean':56}{cells}")
    if json_file:
        metadata = {
            "device": selected_device.name,
            "platform": "CUDA driver" if cuda else resolve(device).platform,
            "dtype": name,
        }
        json_file.write_text(json.dumps(metadata | {"cases": rows, "means": means}, indent=1))


def _measure_case(run: BenchmarkRun, tuning_seconds: float) -> dict[str, Any]:
    """Time the baselines again for each column, and use their minimum for all columns."""
    case, implementation, baselines = run.case, run.make_implementation(), run.make_baselines()
    row: dict[str, Any] = {"case": case.name, "peer": math.inf}

    def measure_column(column: str) -> None:
        if not (verdict := run.verify(implementation)):
            raise SystemExit(f"{case.name}, {column}: {verdict.objections[0]}")
        row[column], *times = measure_interleaved(
            [implementation, *baselines], run.device.target.is_gpu
        )
        row["peer"] = min(row["peer"], *times)

    measure_column("default")
    if tuning_seconds:
        tuning = run.tune(tuning_seconds)
        for failure in tuning.failures:
            print(f"{case.name}: {failure}", file=sys.stderr)
        row["tuned_kernel"] = tuning.best.choice.name("short")
        measure_column("tuned")
    return row


@contextlib.contextmanager
def isolate_store() -> Iterator[None]:
    """Use a temporary store, so the user's tuning results are neither applied nor changed."""
    with (
        tempfile.TemporaryDirectory() as directory,
        # Only the store moves: the binary cache stays warm.
        mock.patch.object(store, "get_cache_directory", return_value=Path(directory)),
    ):
        yield


if __name__ == "__main__":
    typer.run(main)
