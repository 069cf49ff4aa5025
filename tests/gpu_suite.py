"""Runs every test that a GPU can check, and records the commit, the device and the result."""

import datetime
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from algorithms.opencl.devices import resolve

ROOT = Path(__file__).parents[1]
KERNEL_TESTS = "tests/kernels", "tests/operations"
PYTEST_ARGUMENTS = {
    "opencl": (*KERNEL_TESTS, "tests/arrays", "tests/kernel_templates"),
    "cuda-interfaces": ("tests/cuda",),
    "cuda-kernels": ("--cuda", *KERNEL_TESTS),
}
SANITIZER = "compute-sanitizer", "--error-exitcode=86", "--report-api-errors=no"


def main(
    stages: Annotated[list[str] | None, typer.Argument(help=", ".join(PYTEST_ARGUMENTS))] = None,
    sanitize: Annotated[bool, typer.Option(help="Run CUDA under compute-sanitizer.")] = False,
    workers: int = 8,
    record: Annotated[Path, typer.Option(help="Gains one line of JSON.")] = Path("gpu-runs.jsonl"),
    commit: Annotated[str | None, typer.Option(help="For a copy without .git.")] = None,
):
    if unknown := set(stages or ()) - PYTEST_ARGUMENTS.keys():
        raise typer.BadParameter(f"unknown stages: {', '.join(sorted(unknown))}")
    device = resolve()
    if not device.target.is_gpu:
        raise SystemExit(f"the default device is not a GPU: {device}")
    run = {
        "commit": commit or describe_commit(),
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": device.name,
        "driver": device.driver,
        "stages": {
            stage: run_stage(stage, sanitize and stage != "opencl", workers)
            for stage in stages or (PYTEST_ARGUMENTS if device.target.sm else ["opencl"])
        },
    }
    with record.open("a") as file:
        print(json.dumps(run), file=file)
    print(json.dumps(run, indent=1))
    raise SystemExit(any(result["exit_status"] for result in run["stages"].values()))


def describe_commit():
    command = "git", "describe", "--always", "--dirty", "--abbrev=40"
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def run_stage(stage, is_sanitized, workers):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *PYTEST_ARGUMENTS[stage]]
    command += "-m", "not toolchain and not exhaustive", f"-n{workers}", "--dist=worksteal"
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    if is_sanitized:
        # The sanitizer sees only allocations, and PyTorch's cache would merge tensors into few.
        environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        command = [*SANITIZER, *command]
    summary = ""
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            if " passed" in line or " failed" in line:
                summary = line.strip()
    return {"exit_status": process.returncode, "summary": summary, "is_sanitized": is_sanitized}


if __name__ == "__main__":
    typer.run(main)
