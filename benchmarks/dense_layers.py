"""Profiles the dense layers of four networks, with constant weights, against each layer's floor.

A network's layers run in order, each with weights of its own, so that the caches are as cold as in
inference. The floor is the longer of the arithmetic at `--gflops` and one pass over the operands at
`--gigabytes-per-second`. A layer's time includes a wait; the total has one wait for all layers.
"""

import functools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import attrs
import numpy as np
import typer

import tilewright as tw
from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.plan import Plan
from tilewright.selection.ranking import rank_choices
from tilewright.verification.scratch import ScratchOperands

_VERIFIED_OUTPUTS = 1000


class Layer(NamedTuple):
    """A square convolution with a bias. A linear layer has one tap."""

    size: int
    in_channels: int
    out_channels: int
    taps: int = 1
    stride: int = 1
    activation: str | None = None
    has_residual: bool = False

    def format_text(self) -> str:
        epilogue = " residual" * self.has_residual + f" {self.activation or ''}"
        shape = f"{self.taps}x{self.taps}/{self.stride} {self.in_channels}->{self.out_channels}"
        return f"{self.size:3} {shape}{epilogue}"


def enumerate_resnet_layers() -> Iterator[Layer]:
    yield Layer(224, 3, 64, 7, 2, "relu")
    size, channels = 56, 64
    for width, block_count, first_stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for index in range(block_count):
            stride = 1 if index else first_stride
            yield Layer(size, channels, width, activation="relu")
            yield Layer(size, width, width, 3, stride, "relu")
            if not index:
                yield Layer(size, channels, 4 * width, 1, stride)
            size, channels = size // stride, 4 * width
            yield Layer(size, width, channels, activation="relu", has_residual=True)


def enumerate_inverted_residual_layers(
    stages: Sequence[tuple[int, int, int]], activation: str
) -> Iterator[Layer]:
    """Each stage is (channels, block count, stride)."""
    yield Layer(224, 3, 32, 3, 2, activation)
    yield Layer(112, 32, 16)
    size, channels = 112, 16
    for width, block_count, stride in stages:
        for index in range(block_count):
            yield Layer(size, channels, 6 * channels, activation=activation)
            size //= 1 if index else stride
            yield Layer(size, 6 * channels, width, has_residual=index > 0)
            channels = width
    yield Layer(size, channels, 1280, activation=activation)


def enumerate_convnext_layers() -> Iterator[Layer]:
    yield Layer(224, 3, 96, 4, 4)
    for size, width, block_count in (56, 96, 3), (28, 192, 3), (14, 384, 9), (7, 768, 3):
        if size < 56:
            yield Layer(2 * size, width // 2, width, 2, 2)
        for _ in range(block_count):
            yield Layer(size, width, 4 * width, activation="gelu")
            yield Layer(size, 4 * width, width, has_residual=True)


_MOBILENET_STAGES = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
_EFFICIENTNET_STAGES = (24, 2, 2), (40, 2, 2), (80, 3, 2), (112, 3, 1), (192, 4, 2), (320, 1, 1)
NETWORKS = {
    "resnet50": list(enumerate_resnet_layers()),
    "mobilenetv2_100": list(enumerate_inverted_residual_layers(_MOBILENET_STAGES, "relu")),
    "efficientnet_b0": list(enumerate_inverted_residual_layers(_EFFICIENTNET_STAGES, "silu")),
    "convnext_tiny": list(enumerate_convnext_layers()),
}
_MAX_IMAGE_ELEMENTS = 112 * 112 * 96


def view_channels_last(array: DeviceArray, count: int, channels: int, size: int) -> DeviceArray:
    strides = size * size * channels, 1, size * channels, channels
    return array.view((count, channels, size, size), strides)


def bind_layer(
    layer: Layer, batch: int, buffers: Sequence[DeviceArray]
) -> tuple[BaseProblem, list[DeviceArray]]:
    """`buffers` hold the layer's residual, input and output."""
    size, in_channels, out_channels, taps, stride, activation, has_residual = layer
    residual, y = (view_channels_last(x, batch, out_channels, size // stride) for x in buffers[::2])
    term_count = in_channels * taps * taps
    values = np.random.default_rng(0).random(term_count * out_channels, np.float32) - 0.5
    weights = tw.to_device(values / math.sqrt(term_count))
    inputs: list[Any] = [
        view_channels_last(buffers[1], batch, in_channels, size),
        view_channels_last(weights, out_channels, in_channels, taps),
    ]
    addends: dict[str, Any] = {"bias": tw.to_device(np.ones(out_channels, np.float32))}
    addends |= {"residual": residual} if has_residual else {}
    padding = taps // 2 if taps % 2 else 0
    problem = tw.conv.get_problem(  # type: ignore[attr-defined]
        *inputs, stride=stride, padding=padding, activation=activation, out=y, **addends
    )
    return attrs.evolve(problem, constants={"weight"}), [*inputs, *addends.values(), y]


def prepare_launch(plan: Plan, operands: Sequence[DeviceArray]) -> Callable[[], None]:
    workspaces = plan.allocate_workspaces()
    plan.prepare(plan.device.queue, operands, workspaces)
    return lambda: plan.launch(plan.device.queue, operands, workspaces)


def bind_network(
    layers: Sequence[Layer], batch: int
) -> Iterator[tuple[BaseProblem, list[DeviceArray]]]:
    """Each layer reads the previous one's output."""
    buffers = [tw.to_device(np.ones(batch * _MAX_IMAGE_ELEMENTS, np.float32)) for _ in range(3)]
    for layer in layers:
        yield bind_layer(layer, batch, buffers)
        buffers = [*buffers[1:], buffers[0]]


@functools.cache
def plan_verified_kernel(problem: BaseProblem) -> Plan:
    plan = next(rank_choices(problem)).plan(problem)
    if not (verdict := ScratchOperands(problem, max_outputs=_VERIFIED_OUTPUTS).verify_plan(plan)):
        raise SystemExit(f"{problem.format_text()}: {verdict.objections[0]}")
    return plan


def measure_seconds(launches: Sequence[Callable[[], None]]) -> float:
    start = time.perf_counter()
    for launch in launches:
        launch()
    tw.synchronize()
    return time.perf_counter() - start


def profile_network(
    name: str, batch: int, rounds: int, get_floor_seconds: Callable[[BaseProblem], float]
) -> None:
    layers = NETWORKS[name]
    bound = list(bind_network(layers, batch))
    launches = [prepare_launch(plan_verified_kernel(problem), arrays) for problem, arrays in bound]
    floors = [get_floor_seconds(problem) for problem, _ in bound]
    layer_seconds = np.min([[measure_seconds([x]) for x in launches] for _ in range(rounds)], 0)
    total_seconds = min(measure_seconds(launches) for _ in range(rounds))
    print(f"{f'{name}, batch {batch}':40}{'count':>6}{'floor µs':>10}{'µs':>10}{'ratio':>7}")

    def print_row(label: str, count: int, floor: float, seconds: float) -> None:
        print(f"{label:40}{count:6}{floor * 1e6:10.0f}{seconds * 1e6:10.0f}{floor / seconds:7.2f}")

    for layer, count in Counter(layers).items():
        seconds = layer_seconds[[x == layer for x in layers]].mean()
        print_row(layer.format_text(), count, floors[layers.index(layer)], seconds)
    print_row("total", len(layers), sum(floors), total_seconds)


def main(
    networks: Annotated[list[str] | None, typer.Argument()] = None,
    batch: int = 1,
    rounds: int = 10,
    gflops: float = 185,
    gigabytes_per_second: float = 20,
) -> None:
    def get_floor_seconds(problem: BaseProblem) -> float:
        return max(problem.num_ops() / gflops, problem.num_bytes() / gigabytes_per_second) / 1e9

    for name in networks or NETWORKS:
        if name not in NETWORKS:
            raise typer.BadParameter(f"expected one of {', '.join(NETWORKS)}, got {name!r}")
        profile_network(name, batch, rounds, get_floor_seconds)


if __name__ == "__main__":
    typer.run(main)
