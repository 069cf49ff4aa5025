"""Times the depth-first kernels on networks' blocks, against separate calls and the FMA peak.

    python -m benchmarks.depth_first mobilenetv2_100 efficientnet_b0 --batch 1 8 --peak 185

Weights are constant, so both sides prepack them. The fused results are checked against the others.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

import tilewright as tw
from algorithms.runtime.arrays import allocate_like
from concepts import Add, Clamp, ElementwiseOperation, Gelu, Relu, Silu, chain
from tilewright.selection.ranking import rank_choices

_BURST_SECONDS = 0.002
_TABLE_SECONDS = 4


class BenchmarkHardSwish(ElementwiseOperation):
    expression = "x * clamp(x * (real)(1.0f / 6) + (real)(0.5f), (real)(0), (real)(1))"
    vectorizes = needs_floats = True


@attrs.frozen
class Block:
    """`inputs` is 0 without an expansion, `outputs` without a projection, and `taps` in an MLP."""

    size: int
    inputs: int
    hidden: int
    outputs: int
    taps: int = 3
    stride: int = 1
    count: int = 1

    def __str__(self) -> str:
        window = f" {self.taps}×{self.taps}/{self.stride}" if self.taps else ""
        return f"{self.size}² {self.inputs}→{self.hidden}→{self.outputs}{window}"

    def count_flops(self, batch: int) -> int:
        filtered = math.ceil(self.size / self.stride) ** 2 * (self.taps**2 + self.outputs)
        return 2 * batch * self.hidden * (self.size**2 * self.inputs + filtered)


# fmt: off
NETWORKS: dict[str, tuple[ElementwiseOperation, Sequence[tuple[int, ...]]]] = {
    "mobilenetv2_100": (Clamp(0, 6), [
        (112, 0, 32, 16), (112, 16, 96, 24, 3, 2), (56, 24, 144, 24), (56, 24, 144, 32, 3, 2),
        (28, 32, 192, 32, 3, 1, 2), (28, 32, 192, 64, 3, 2), (14, 64, 384, 64, 3, 1, 3),
        (14, 64, 384, 96), (14, 96, 576, 96, 3, 1, 2), (14, 96, 576, 160, 3, 2),
        (7, 160, 960, 160, 3, 1, 2), (7, 160, 960, 320),
    ]),
    "efficientnet_b0": (Silu(), [
        (112, 0, 32, 0), (112, 16, 96, 0, 3, 2), (56, 24, 144, 0), (56, 24, 144, 0, 5, 2),
        (28, 40, 240, 0, 5), (28, 40, 240, 0, 3, 2), (14, 80, 480, 0, 3, 1, 2),
        (14, 80, 480, 0, 5), (14, 112, 672, 0, 5, 1, 2), (14, 112, 672, 0, 5, 2),
        (7, 192, 1152, 0, 5, 1, 3), (7, 192, 1152, 0),
    ]),
    "convnext_tiny": (Gelu(), [
        (56, 96, 384, 96, 0, 1, 3), (28, 192, 768, 192, 0, 1, 3), (14, 384, 1536, 384, 0, 1, 9),
        (7, 768, 3072, 768, 0, 1, 3),
    ]),
    "mobilenetv3_large_100": (BenchmarkHardSwish(), [
        (112, 0, 16, 16), (112, 16, 64, 24, 3, 2), (56, 24, 72, 24), (56, 24, 72, 0, 5, 2),
        (28, 40, 120, 0, 5, 1, 2), (28, 40, 240, 80, 3, 2), (14, 80, 200, 80),
        (14, 80, 184, 80, 3, 1, 2), (14, 80, 480, 0), (7, 160, 960, 0, 5, 1, 2),
    ]),
    "mnasnet_100": (Relu(), [
        (112, 16, 48, 24, 3, 2), (56, 24, 72, 24, 3, 1, 2), (56, 24, 72, 40, 5, 2),
        (28, 40, 120, 40, 5, 1, 2), (28, 40, 240, 80, 5, 2), (14, 80, 480, 80, 5, 1, 2),
        (14, 96, 576, 192, 5, 2), (7, 192, 1152, 192, 5, 1, 3),
    ]),
    "odd_sizes": (Relu(), [
        (75, 19, 114, 27), (150, 13, 52, 22, 5, 2), (33, 44, 264, 44, 7), (10, 136, 816, 136, 5),
        (19, 0, 512, 512), (5, 232, 1392, 232), (9, 100, 350, 60, 0), (15, 1024, 4096, 1024, 0),
    ]),
}
# fmt: on


class PreparedCall:
    """A call of an array function, in which every array but `x` and a residual is constant."""

    def __init__(self, function: Any, x: tw.DeviceArray, *args: Any, **options: Any) -> None:
        call = function.__wrapped__(x, *args, **options)
        inputs = [*call.inputs.values()]
        problem, outputs = call.build_problem(inputs, ())
        roles = problem.roles[1 : problem.input_count - problem.auxiliary_count]
        self.problem = attrs.evolve(problem, constants=roles).with_device(x.device)
        self.choice = next(rank_choices(self.problem))
        self.outputs = [*map(allocate_like, outputs)]
        self.operands, self.parameters = [*inputs, *self.outputs], call.parameters
        self.plan = self.choice.plan(self.problem, x.device)
        self.workspaces = self.plan.allocate_workspaces()
        self.plan.prepare(x.device.queue, self.operands, self.workspaces)

    def __call__(self) -> None:
        self.plan.launch(self.plan.device.queue, self.operands, self.workspaces, self.parameters)


def make_array(*shape: int, fan_in: int = 1) -> tw.DeviceArray:
    values = np.random.default_rng(shape).standard_normal(shape, np.float32)
    return tw.to_device(values / np.float32(math.sqrt(fan_in)))


def prepare_fused(block: Block, batch: int, activation: ElementwiseOperation) -> PreparedCall:
    x, weights, biases, residual = _make_operands(block, batch)
    if not block.taps:
        options = {"b1": biases[0], "b2": biases[2], "activation": activation}
        return PreparedCall(tw.mlp, x, weights[0], weights[2], residual=residual, **options)
    options = {
        "expand_bias": biases[0],
        "depthwise_bias": biases[1],
        "expand_activation": activation if block.inputs else None,
        "depthwise_activation": activation,
        "stride": block.stride,
        "padding": block.taps // 2,
        "channels_last": True,
    }
    if not block.outputs:
        return PreparedCall(tw.expand_depthwise, x, *weights[:2], **options)
    options |= {"project_bias": biases[2], "residual": residual}
    return PreparedCall(tw.inverted_residual, x, *weights, **options)


def prepare_separate(
    block: Block, batch: int, activation: ElementwiseOperation
) -> Iterator[PreparedCall]:
    x, weights, biases, residual = _make_operands(block, batch)
    function, layout = (tw.conv, {"channels_last": True}) if block.taps else (tw.matmul, {})
    window = {"stride": block.stride, "padding": block.taps // 2, "groups": block.hidden}
    last_operation = (chain(), ()) if residual is None else (Add(), (residual,))
    stages: Any = (activation, (), {}), (activation, (), window), (*last_operation, {})
    for weight, bias, (operation, arrays, options) in zip(weights, biases, stages, strict=True):
        if weight is not None:
            epilogue = chain(Add(), operation), bias, *arrays
            yield (
                call := PreparedCall(function, x, weight, epilogue=epilogue, **layout, **options)
            )
            x = call.outputs[0]
    if not block.outputs:
        yield PreparedCall(tw.reduce, x, "mean", (1, 2))


def _make_operands(block: Block, batch: int) -> tuple[Any, Any, Any, Any]:
    size, inputs, hidden, outputs, taps, stride, _ = attrs.astuple(block)
    shapes: Sequence[tuple[int, ...]]
    if taps:
        x = make_array(batch, size, size, inputs or hidden)
        shapes = (hidden, 1, 1, inputs), (hidden, taps, taps, 1), (outputs, 1, 1, hidden)
    else:
        x, shapes = make_array(batch * size**2, inputs), ((inputs, hidden), (0,), (hidden, outputs))
    weights = [
        None if 0 in shape else make_array(*shape, fan_in=fan_in)
        for shape, fan_in in zip(shapes, (inputs, taps**2, hidden), strict=True)
    ]
    counts = zip(weights, (hidden, hidden, outputs), strict=True)
    biases = [None if weight is None else make_array(count) for weight, count in counts]
    return x, weights, biases, x if (x.shape[-1], 1) == (outputs, stride) else None


def measure_seconds(sequences: Sequence[Sequence[Callable[[], None]]]) -> list[float]:
    """Each sequence's minimum time, over interleaved bursts."""
    minima, deadline = [math.inf] * len(sequences), time.perf_counter() + _TABLE_SECONDS
    while time.perf_counter() < deadline:
        for index, calls in enumerate(sequences):
            repeat_count = max(int(_BURST_SECONDS / minima[index]), 1)
            start = time.perf_counter()
            for call in [*calls] * repeat_count:
                call()
            tw.synchronize()
            minima[index] = min(minima[index], (time.perf_counter() - start) / repeat_count)
    return minima


def report_network(name: str, batch: int, peak: float) -> None:
    activation, rows = NETWORKS[name]
    blocks = [Block(*row) for row in rows]
    fused = [[prepare_fused(block, batch, activation)] for block in blocks]
    separate = [[*prepare_separate(block, batch, activation)] for block in blocks]
    for side in fused, separate:
        side.append([x for i, block in enumerate(blocks) for x in side[i] * block.count])
    times = np.reshape(measure_seconds(fused + separate), (2, -1)).T
    for block, (call,), calls in zip(blocks, fused[:-1], separate[:-1], strict=True):
        expected = calls[-1 if block.outputs else -2].outputs[0].numpy()
        np.testing.assert_allclose(call.outputs[0].numpy(), expected, rtol=1e-4, atol=1e-4)
    floors = [block.count_flops(batch) / peak for block in blocks]
    floors.append(np.dot(floors, [block.count for block in blocks]))
    print(f"\n{f'{name}, batch {batch}, µs':36}   floor   fused (estimate) separate (estimate)")
    labels = *map(str, blocks), "all blocks in sequence"
    for label, floor, pair, *sides in zip(labels, floors, times, fused, separate, strict=True):
        estimates = (sum(x.choice.estimate(x.problem) for x in side) for side in sides)
        columns = (f"{t * 1e6:8.0f} ({e * 1e6:8.0f})" for t, e in zip(pair, estimates, strict=True))
        print(f"{label:36}{floor * 1e6:8.0f}", " ".join(columns), sep="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="+", choices=NETWORKS)
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--peak", type=float, required=True, help="the CPU's fp32 GFLOP/s")
    arguments = parser.parse_args()
    for name in arguments.networks:
        for batch in arguments.batch:
            report_network(name, batch, arguments.peak * 1e9)


if __name__ == "__main__":
    main()
