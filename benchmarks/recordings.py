"""Recorded kernel timings: their JSON format, and a cost model's accuracy on them.

A file holds the facts of a `Target`, and for each problem's text the seconds of each kernel, by
its short instance string. Reading one needs no device.
"""

import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from algorithms.ck.short_strings import decode_short_string
from algorithms.opencl.target import Target
from algorithms.problems import BaseProblem
from algorithms.typed.kernel import KernelClass
from tilewright.problems.commands import parse_problem

TIMINGS_DIRECTORY = Path(__file__).with_name("timings")
NEAR_BEST_REGRET = 1.1


@attrs.frozen
class Timing:
    kernel: KernelClass
    problem: BaseProblem
    target: Target
    seconds: float

    def estimate_seconds(self) -> float:
        return self.kernel.estimate(self.problem, self.target)


type ProblemTimings = Sequence[Timing]
"""The timings of all the candidates for one problem."""


@attrs.frozen
class Regret:
    """Over some problems, the time of the kernel with the lowest estimate ÷ the best time."""

    geometric_mean: float
    worst: float
    worst_problem: str
    near_best_fraction: float  # of the problems, at most `NEAR_BEST_REGRET`


def list_recordings() -> list[Path]:
    return sorted(TIMINGS_DIRECTORY.glob("*.json"))


def write_recording(path: Path, target: Target, problems: Iterable[ProblemTimings]) -> None:
    """Writes one line for each problem."""
    facts = {field.alias: getattr(target, field.alias) for field in attrs.fields(Target)}
    lines = []
    for timings in problems:
        seconds = {t.kernel.instance_string("short"): float(f"{t.seconds:.4g}") for t in timings}
        entry = json.dumps(seconds, separators=(",", ":"))
        lines.append(f"{json.dumps(timings[0].problem.format_text())}:{entry}")
    body = ",\n".join(lines)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{{"target":{json.dumps(facts)},\n"problems":{{\n{body}\n}}}}\n')


def read_recording(path: Path) -> list[ProblemTimings]:
    """Omits the kernels that no longer support their problem, and problems left with none."""
    document = json.loads(path.read_bytes())
    target = Target(**document["target"])
    problems = (_read_timings(text, entry, target) for text, entry in document["problems"].items())
    return [timings for timings in problems if timings]


def _read_timings(text: str, entry: Mapping[str, float], target: Target) -> ProblemTimings:
    problem, timings = parse_problem(text), []
    for name, seconds in entry.items():
        decoded = decode_short_string(name)
        if decoded.family is None or not decoded.is_complete:
            raise ValueError(f"{name} does not specify a kernel of a registered family")
        algorithm = decoded.family.make_algorithm(decoded.traits)
        kernel = decoded.family.build(problem.signature, algorithm).Instance
        if kernel.supports(problem, target):
            timings.append(Timing(kernel, problem, target, seconds))
    return timings


def compute_regret(problems: Sequence[ProblemTimings]) -> Regret:
    ratios = [
        min(timings, key=Timing.estimate_seconds).seconds / min(t.seconds for t in timings)
        for timings in problems
    ]
    worst_problem = problems[ratios.index(max(ratios))][0].problem
    fraction = statistics.fmean(ratio <= NEAR_BEST_REGRET for ratio in ratios)
    mean = statistics.geometric_mean(ratios)
    return Regret(mean, max(ratios), worst_problem.format_text(), fraction)
