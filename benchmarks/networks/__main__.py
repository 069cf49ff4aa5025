"""Times whole networks, and verifies every timed result against eager PyTorch."""

import importlib.util
import itertools
import json
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
import typer

from benchmarks.networks.contestants import CONTESTANTS, PEERS, Settings
from benchmarks.networks.models import draw_model_names, is_model_name
from benchmarks.networks.startup import measure_startup
from benchmarks.networks.timing import measure_case
from benchmarks.suite import isolate_store

_DEFAULT_MODELS = "resnet50", "mobilenetv2_100", "efficientnet_b0", "convnext_tiny"
_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

type _Row = dict[str, Any]


def main(
    models: Annotated[list[str] | None, typer.Argument(help="timm's names, or unet.")] = None,
    batch: Annotated[
        list[int] | None, typer.Option(min=1, help="Repeatable. Default: 1 and 8, or 1 and 128.")
    ] = None,
    train: Annotated[bool, typer.Option(help="Time forward, backward and SGD.")] = False,
    contestants: Annotated[
        str | None, typer.Option(help=f"Comma-separated, from {', '.join(CONTESTANTS)}.")
    ] = None,
    option: Annotated[
        list[str] | None, typer.Option(help="NAME or NAME=JSON, for our backend. Repeatable.")
    ] = None,
    draw: Annotated[int, typer.Option(min=0, help="Add this many random timm models.")] = 0,
    seed: Annotated[int, typer.Option(help="For --draw.")] = 0,
    device: Literal["cpu", "cuda"] = "cpu",
    dtype: Annotated[
        Literal["fp32", "fp16", "bf16"] | None, typer.Option(help="Default: fp32, or fp16 on CUDA.")
    ] = None,
    cuda_graphs: bool = True,
    rounds: Annotated[int, typer.Option(min=1)] = 5,
    startup: Annotated[bool, typer.Option(help="Measure first calls and peak memory.")] = False,
    json_file: Annotated[Path | None, typer.Option("--json")] = None,
) -> None:
    on_gpu = device == "cuda"
    dtype = dtype or ("fp16" if on_gpu else "fp32")
    settings = Settings(
        train,
        device,
        _DTYPES[dtype],
        on_gpu and cuda_graphs,
        dict(map(_parse_option, option or ())),
    )
    selected = _select_contestants(contestants, settings, startup)
    names = [*(models or ()), *draw_model_names(draw, seed)] or _DEFAULT_MODELS
    for name in itertools.filterfalse(is_model_name, names):
        raise typer.BadParameter(f"{name!r} is neither a timm model nor unet")
    cases = itertools.product(names, batch or (1, 128 if on_gpu else 8))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    report: dict[str, Any] = {
        "device": torch.cuda.get_device_name()
        if on_gpu
        else f"{torch.get_num_threads()} CPU threads",
        "dtype": dtype,
        "workload": "training step" if train else "inference",
        "peer": f"PyTorch {torch.__version__}",
    }
    print(", ".join(report.values()))
    report |= {"options": settings.backend_options, "cuda_graphs": settings.uses_cuda_graphs}
    rows: list[_Row] = []
    with isolate_store():
        for row in (
            _run_startup_cases(cases, selected, settings)
            if startup
            else _run_timed_cases(cases, selected, settings, rounds)
        ):
            rows.append(row)
            if json_file:  # After each case, so that an interrupted run keeps its results.
                contents = report | {"cases": rows, "summary": summarize_ratios(rows)}
                json_file.write_text(json.dumps(contents, indent=1))
    for contestant, summary in summarize_ratios(rows).items():
        print(
            f"{contestant}: geometric mean {summary['geometric_mean']:.2f} over "
            f"{summary['case_count']} cases, worst {summary['worst']:.2f} ({summary['worst_case']})"
        )
    if failed := {contestant for row in rows for contestant in row.get("failures", ())}:
        raise SystemExit(f"failed in at least one case: {', '.join(sorted(failed))}")


def _parse_option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value or "true")
    except json.JSONDecodeError:
        raise typer.BadParameter(f"the value of option {name} must be JSON, got {value}") from None


def _select_contestants(text: str | None, settings: Settings, is_startup: bool) -> list[str]:
    can_run_openvino = (
        (settings.device, settings.dtype) == ("cpu", torch.float32)
        and not (settings.is_training or is_startup)
        and importlib.util.find_spec("openvino") is not None
    )
    available = [c for c in CONTESTANTS if c != "openvino" or can_run_openvino]
    if text is None:
        if is_startup or settings.device == "cuda":
            return ["inductor", "tilewright"]
        # On a CPU, Inductor converts convolutions to channels-last whatever it is given.
        return [c for c in available if c not in ("inductor-contiguous", "accelerate")]
    for name in text.split(","):
        if name not in available:
            raise typer.BadParameter(f"contestant {name!r} is not one of {', '.join(available)}")
    return list(dict.fromkeys(text.split(",")))


def _run_timed_cases(
    cases: Iterable[tuple[str, int]], contestants: Sequence[str], settings: Settings, rounds: int
) -> Iterator[_Row]:
    titles = [f"{c} ms" for c in contestants] + [
        f"{c} ratio" for c in contestants if c not in PEERS
    ]
    print(f"{'model, batch size':32}", *titles, sep="  ")
    for name, batch_size in cases:
        row = measure_case(name, batch_size, contestants, settings, rounds)
        values = {f"{c} ms": seconds * 1e3 for c, seconds in row["seconds"].items()}
        values |= {f"{c} ratio": ratio for c, ratio in row["ratios"].items()}
        cells = [(f"{values[t]:.2f}" if t in values else "-").rjust(len(t)) for t in titles]
        print(f"{f'{name}, {batch_size}':32}", *cells, sep="  ", flush=True)
        for contestant, failure in row["failures"].items():
            print(f"  {contestant} failed: {failure}")
        yield row


def _run_startup_cases(
    cases: Iterable[tuple[str, int]], contestants: Sequence[str], settings: Settings
) -> Iterator[_Row]:
    titles = "cold s", "warm s", "new batch s", "peak MB"
    print(f"{'model, batch size, contestant':44}", *(f"{title:>12}" for title in titles))
    for (name, batch_size), contestant in itertools.product(cases, contestants):
        values = measure_startup(name, batch_size, contestant, settings)
        cells = (f"{value:12.1f}" for value in values.values())
        print(f"{f'{name}, {batch_size}, {contestant}':44}", *cells, flush=True)
        yield {"model": name, "batch_size": batch_size, "contestant": contestant, **values}


def summarize_ratios(rows: Sequence[_Row]) -> dict[str, dict[str, Any]]:
    summaries = {}
    for contestant in CONTESTANTS:
        ratios = {
            f"{row['model']}, {row['batch_size']}": row["ratios"][contestant]
            for row in rows
            if contestant in row.get("ratios", ())
        }
        if ratios:
            summaries[contestant] = {
                "case_count": len(ratios),
                "geometric_mean": statistics.geometric_mean(ratios.values()),
                "worst": min(ratios.values()),
                "worst_case": min(ratios, key=ratios.__getitem__),
            }
    return summaries


if __name__ == "__main__":
    typer.run(main)
