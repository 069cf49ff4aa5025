"""Measures the overhead of a fused bias, residual and ReLU in the suite's dense forward cases."""

from pathlib import Path

import numpy as np
import typer

import tilewright as tw
from algorithms.opencl.devices import resolve
from benchmarks.cases import ConvCase, read_suite
from benchmarks.measuring import BenchmarkRun, measure_interleaved
from concepts import FP16, FP32


def main(device: str | None = None) -> None:
    selected_device = resolve(device)
    on_gpu = selected_device.target.is_gpu
    print(f"{selected_device}: time ÷ that of the plain call")
    print(f"{'case':44}{'bias, ReLU':>12}{'+ residual':>12}")
    for case in read_suite(Path(__file__).with_name("suite.json"), on_gpu):
        if not case.category.startswith("dense") or "backward" in case.name:
            continue
        run = BenchmarkRun(case, FP16 if on_gpu else FP32, selected_device)
        implementations = [plain := run.make_implementation()]
        output, rng = plain.function(*plain.operand_sets[0]), np.random.default_rng(0)
        bias = rng.standard_normal(output.shape[-1]).astype(output.dtype)
        options = [{"bias": bias}]
        if isinstance(case, ConvCase):
            residual = rng.standard_normal(output.shape, np.float32).astype(output.dtype)
            options.append({"bias": bias, "residual": residual})
        for addends in options:
            arrays = {
                name: tw.to_device(addend, selected_device) for name, addend in addends.items()
            }
            implementations.append(fused := run.make_implementation(**arrays, activation="relu"))
            if not (verdict := run.verify(fused, relu_addends=list(addends.values()))):
                raise SystemExit(f"{case.name}: {verdict.objections[0]}")
        plain_seconds, *fused_seconds = measure_interleaved(implementations, on_gpu)
        print(
            f"{case.name:44}"
            + "".join(f"{seconds / plain_seconds:12.2f}" for seconds in fused_seconds),
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
