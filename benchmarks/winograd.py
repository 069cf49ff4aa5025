"""Winograd's algorithm against the direct CPU baselines, on 3 × 3 layers in channels-last fp32."""

import importlib
import re
import statistics
from typing import Annotated

import typer

from algorithms.opencl.devices import Device, resolve
from algorithms.problems import BaseProblem, ConvProblem
from benchmarks.cases import ConvCase
from benchmarks.measuring import (
    BenchmarkRun,
    Implementation,
    configure_baselines,
    keep_freed_memory,
    measure_interleaved,
)
from benchmarks.suite import isolate_store
from concepts import FP32
from tilewright.problems.commands import parse_problem
from tilewright.problems.settings import Fill
from tilewright.selection.ranking import rank_choices
from tilewright.verification.expectation import QUICK
from tilewright.verification.scratch import ScratchOperands

LAYERS = {
    "resnet": [(64, 64, 56), (128, 128, 28), (256, 256, 14), (512, 512, 7)],
    "vgg": [
        *[(64, 64, 224), (64, 128, 112), (128, 128, 112), (128, 256, 56)],
        *[(256, 256, 56), (256, 512, 28), (512, 512, 28), (512, 512, 14)],
    ],
    "other": [
        (32, 32, 75),
        (48, 96, 35),
        (80, 192, 71),
        (128, 32, 28),
        (160, 320, 17),
        (384, 384, 13),
    ],
}
"""Input channels, output channels and image size. The cost model was not fitted on "other"."""

_BURST_SECONDS = 0.01


def main(
    match: Annotated[str, typer.Option(help="A pattern to find in a layer's name.")] = "",
    batch: Annotated[list[int] | None, typer.Option(min=1, help="By default 1 and 8.")] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    device: str = "cpu",
) -> None:
    selected_device = resolve(device)
    configure_baselines()
    keep_freed_memory()
    print(f"{selected_device}: the best baseline's time ÷ ours")
    print(f"{'layer':34}{'baseline ms':>12}{'constant':>10}{'variable':>10}  kernel for constant")
    with isolate_store():
        for group, layers in LAYERS.items():
            ratios = []
            for channels, filters, size in layers:
                for image_count in batch or (1, 8):
                    sizes = f"n={image_count} c={channels} k={filters} size={size}x{size}"
                    if re.search(match, name := f"{group} {sizes}"):
                        ratios.append(measure_layer(name, sizes, selected_device, rounds))
            if ratios:
                means = map(statistics.geometric_mean, zip(*ratios, strict=True))
                print(f"{group + ', geometric mean':46}", *(f"{x:10.2f}" for x in means), sep="")


def measure_layer(name: str, sizes: str, device: Device, rounds: int) -> list[float]:
    """Prints and returns the ratios with constant weights, and with weights that may change."""
    text = f"conv {sizes} filter=3 padding=1 allow_winograd=1"
    problem = parse_problem(text).with_device(device)
    constant_problem = parse_problem(f"{text} constants=weight").with_device(device)
    assert isinstance(problem, ConvProblem)
    case = ConvCase.from_problem(problem)
    run = BenchmarkRun(case, FP32, device)
    scratch = ScratchOperands(problem, Fill.REALS, QUICK)
    implementations = [_make_implementation(x, scratch) for x in (constant_problem, problem)]
    # If OpenVINO is imported before the devices are listed, Intel's OpenCL runtime does not load.
    openvino_baseline = importlib.import_module("benchmarks.openvino_baseline")
    baselines = [*run.make_baselines(), openvino_baseline.make_conv_baseline(case, *run.operands)]
    seconds = measure_interleaved([*implementations, *baselines], False, rounds, _BURST_SECONDS)
    baseline_seconds = min(seconds[2:])
    ratios = [baseline_seconds / ours for ours in seconds[:2]]
    kernel_name = next(rank_choices(constant_problem)).name("short")
    figures = "".join(f"{ratio:10.2f}" for ratio in ratios)
    print(f"{name:34}{baseline_seconds * 1e3:12.2f}{figures}  {kernel_name}", flush=True)
    return ratios


def _make_implementation(problem: BaseProblem, scratch: ScratchOperands) -> Implementation:
    """The default kernel, verified. As in the baselines, each call waits for its result."""
    plan, device = next(rank_choices(problem)).plan(problem), scratch.device
    if not (verdict := scratch.verify_plan(plan)):
        raise SystemExit(f"{problem.format_text()}: {verdict.objections[0]}")
    workspaces = plan.allocate_workspaces()
    plan.prepare(device.queue, scratch.arrays, workspaces)

    def launch_plan() -> None:
        plan.launch(device.queue, scratch.arrays, workspaces)
        device.synchronize()

    return Implementation(launch_plan, [()], lambda: None)


if __name__ == "__main__":
    typer.run(main)
