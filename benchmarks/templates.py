"""Runs the built-in templates' functions beside eager PyTorch, and verifies every result."""

import json
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer

import tilewright as tw
from algorithms.opencl.devices import resolve
from benchmarks.measuring import (
    BenchmarkRun,
    Implementation,
    keep_freed_memory,
    measure_interleaved,
)
from benchmarks.suite import isolate_store
from benchmarks.template_cases import TemplateCase, enumerate_cases, enumerate_held_out_cases
from concepts import BF16, FP16, FP32, FP64, DataType
from examples.own_kernel import rms_norm

_TYPES = {data_type.name: data_type for data_type in (FP16, BF16, FP32, FP64)}
_LARGE_BYTES = 2**25
"""A case with this much input and output is also compared with a copy of as many bytes."""
_GPU_BATCH_SCALE = 4


def main(
    dtype: Annotated[str | None, typer.Option(help="Default: fp16 on a GPU, else fp32.")] = None,
    device: str | None = None,
    match: Annotated[str, typer.Option(help="A pattern to find in a case's name.")] = "",
    held_out: Annotated[bool, typer.Option(help="Shapes that nothing was tuned on.")] = False,
    tune: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Tune each case first, for so long.")
    ] = 0,
    json_file: Annotated[Path | None, typer.Option("--json")] = None,
) -> None:
    chosen = resolve(device)
    on_gpu = chosen.target.is_gpu
    name = dtype or ("fp16" if on_gpu else "fp32")
    if name not in _TYPES:
        raise typer.BadParameter(f"dtype must be one of {', '.join(_TYPES)}")
    if not on_gpu:
        keep_freed_memory()
    cases = enumerate_held_out_cases if held_out else enumerate_cases
    print(f"{chosen}, {name}, against PyTorch {torch.__version__}")
    print(f"{'case':52}{'peer µs':>10}{'ours µs':>10}{'ratio':>7}{'of copy':>9}  kernel")
    rows = []
    with isolate_store():
        for case in cases(_GPU_BATCH_SCALE if on_gpu else 1):
            if re.search(match, case.name):
                rows.append(row := _measure_case(case, _TYPES[name], chosen, tune))
                times = f"{row['peer'] * 1e6:10.1f}{row['ours'] * 1e6:10.1f}{row['ratio']:7.2f}"
                fraction = f"{row['copy_fraction']:.0%}" if "copy_fraction" in row else ""
                print(f"{case.name:52}{times}{fraction:>9}  {row['kernel']}", flush=True)
        if not rows:
            raise SystemExit(f"no case matches {match!r}")
        host_seconds = _measure_host_seconds(chosen)

    groups = {
        row["function"]: [r for r in rows if r["function"] == row["function"]] for row in rows
    }
    summaries = {label: _summarize_rows(group) for label, group in (groups | {"all": rows}).items()}
    for label, summary in summaries.items():
        print(f"{label:12}", ", ".join(f"{key} {value:.2f}" for key, value in summary.items()))
    print("warm host time:", ", ".join(f"{k} {v * 1e6:.1f} µs" for k, v in host_seconds.items()))
    if json_file:
        about = {"device": chosen.name, "platform": chosen.platform, "dtype": name}
        results = {"cases": rows, "summaries": summaries, "host_seconds": host_seconds}
        json_file.write_text(json.dumps(about | results, indent=1))


def _measure_case(
    case: TemplateCase, data_type: type[DataType], device: tw.Device, tuning_seconds: float
) -> dict[str, Any]:
    run = BenchmarkRun(case, data_type, device)
    if tuning_seconds:
        run.tune(tuning_seconds)
    implementation, (baseline,) = run.make_implementation(), run.make_baselines()
    if not (verdict := run.verify(implementation)):
        raise SystemExit(f"{case.name}: {verdict.objections[0]}")
    implementations = [implementation, baseline]
    byte_count = sum(x.nbytes for x in (*run.operands, case.peer(*run.operands)))
    if byte_count >= _LARGE_BYTES:
        copy_sets = [
            [*run.operands[0].new_ones(2, byte_count // 2 // data_type.size)]
            for _ in baseline.operand_sets
        ]
        implementations.append(Implementation(torch.Tensor.copy_, copy_sets, baseline.wait))
    ours, peer, *copy = measure_interleaved(implementations, device.target.is_gpu)
    row = {"function": case.function_name, "case": case.name, "ours": ours, "peer": peer}
    row |= {"ratio": peer / ours, "kernel": run.get_kernel_name()}
    return row | ({"copy_fraction": copy[0] / ours} if copy else {})


def _summarize_rows(rows: Sequence[dict[str, Any]]) -> dict[str, float]:
    summary: dict[str, float] = {}
    for key in "ratio", "copy_fraction":
        if values := [row[key] for row in rows if key in row]:
            summary |= {
                f"mean_{key}": statistics.geometric_mean(values),
                f"worst_{key}": min(values),
            }
    return summary


def _measure_host_seconds(device: tw.Device) -> dict[str, float]:
    """The median time until a warm call on tiny device arrays returns."""
    x, weight = (tw.to_device(np.ones(shape, np.float32), device) for shape in ((8, 8), 8))
    calls: dict[str, Callable[[], object]] = {
        "matmul": lambda: tw.matmul(x, x),
        "user's template": lambda: rms_norm(x, weight),
        "layer_norm": lambda: tw.layer_norm(x, weight, weight),
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(100):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(20):
                call()
            times[name].append((time.perf_counter() - start) / 20)
            device.synchronize()
    return {name: statistics.median(each) for name, each in times.items()}


if __name__ == "__main__":
    typer.run(main)
