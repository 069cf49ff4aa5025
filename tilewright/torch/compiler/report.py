"""Explains how a model is compiled: its regions, steps, kernels and times."""

import pkgutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import torch

from algorithms.problems import BaseProblem
from tilewright.torch.compiler.recording import ProgramRecord, RemainderRecord, record_stages


@attrs.frozen
class StepReport:
    """One call of an array function. `operators` are the ATen operators that it fuses."""

    function: str
    operators: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    kernel: str
    problem: BaseProblem | None
    seconds: float

    def __str__(self) -> str:
        rate = self.problem.num_ops() / self.seconds / 1e9 if self.problem else 0
        *inputs, output = ("×".join(map(str, shape)) or "scalar" for shape in self.shapes)
        return (
            f"{self.seconds * 1e3:9.3f} ms {rate:7.1f} GFLOP/s  {self.function} "
            f"{', '.join(inputs)} → {output}  [{' '.join(self.operators)}]  {self.kernel}"
        )


@attrs.frozen
class RegionReport:
    steps: tuple[StepReport, ...]
    arena_bytes: int

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def __str__(self) -> str:
        return "\n".join((
            f"Region: {len(self.steps)} steps, {self.seconds * 1e3:.3f} ms, "
            f"{self.arena_bytes:,} bytes of intermediates",
            *map(str, self.steps),
        ))  # fmt: skip


@attrs.frozen
class RemainderReport:
    """`operators` holds each one's name, and why tilewright left it to `runner`."""

    runner: str
    operators: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        counts = Counter(self.operators).items()
        lines = (f"{count:9} × {name}: {reason}" for (name, reason), count in counts)
        return "\n".join((f"Left to {self.runner}:", *lines))


@attrs.frozen
class ModelExplanation:
    """The stages of one call, in the order in which they ran."""

    stages: tuple[RegionReport | RemainderReport, ...]

    @property
    def regions(self) -> list[RegionReport]:
        return [stage for stage in self.stages if isinstance(stage, RegionReport)]

    @property
    def remainders(self) -> list[RemainderReport]:
        return [stage for stage in self.stages if isinstance(stage, RemainderReport)]

    @property
    def steps(self) -> list[StepReport]:
        return [step for region in self.regions for step in region.steps]

    def __str__(self) -> str:
        return "\n".join(map(str, self.stages)) or "No graph was compiled for tilewright."

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def explain(
    model: Callable[..., Any],
    /,
    *args: Any,
    options: Mapping[str, bool] | None = None,
    **kwargs: Any,
) -> ModelExplanation:
    """Compiles `model` with `options`, calls it once, and reports on each stage that ran.

    A step's time is the least of three runs in which each step is awaited.
    """
    # The backend imports Dynamo, which takes seconds.
    backend = pkgutil.resolve_name("tilewright.torch.compiler.backend:compile_graph")
    compiled = torch.compile(model, backend=backend, options={**(options or {})})
    with record_stages() as recording:
        compiled(*args, **kwargs)
    return ModelExplanation(tuple(map(_report_stage, recording.records)))


def _report_stage(record: ProgramRecord | RemainderRecord) -> RegionReport | RemainderReport:
    if isinstance(record, RemainderRecord):
        runner = "Inductor" if record.is_compiled else "eager PyTorch"
        return RemainderReport(runner, record.objections)
    return RegionReport(tuple(_report_steps(record)), record.program.arena_bytes)


def _report_steps(record: ProgramRecord) -> Iterator[StepReport]:
    program = record.program
    for bound, plan, seconds in zip(program.steps, program.plans, record.seconds, strict=True):
        step = bound.step
        operands = [value for name, value in step.tensors.items() if "bias" not in name]
        yield StepReport(
            function="copy" if step.is_copy else step.function.__name__,
            operators=tuple(dict.fromkeys(name.strip("_") for name in step.origins)),
            shapes=tuple(value.shape for value in (*operands, step.outputs[0])),
            kernel=plan.name,
            problem=bound.problem,
            seconds=seconds,
        )
