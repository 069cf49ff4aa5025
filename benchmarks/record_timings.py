"""Verifies and times every candidate for a seeded set of problems, on the default device.

    python -m benchmarks.record_timings NAME --seconds 300

The timings go to benchmarks/timings/NAME.json, where `benchmarks.fit_costs` and the tests read
them. The machine must be otherwise idle. Most of the time goes to builds, which `--build-only` can
do beforehand on a busy one. The exit status is 1 if a kernel failed.
"""

import argparse
import itertools
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import attrs

from algorithms.problems import BaseProblem
from algorithms.runtime.loader import resolve_device
from algorithms.runtime.plan import Plan
from benchmarks.random_problems import generate_problems
from benchmarks.recordings import TIMINGS_DIRECTORY, Timing, read_recording, write_recording
from tilewright.profiling.trials import Trial, build_plans, run_trial
from tilewright.selection.choice import Choice
from tilewright.selection.ranking import rank_by_estimate
from tilewright.verification.expectation import QUICK
from tilewright.verification.scratch import ScratchOperands

_BATCH_SECONDS = 0.002
_ROUND_COUNT = 8
_MAX_KERNEL_SECONDS = 0.04  # A slow kernel gets fewer rounds, but at least `_MIN_ROUND_COUNT`.
_MIN_ROUND_COUNT = 2


def select_choices(problem: BaseProblem, max_estimate_ratio: float) -> list[Choice]:
    """The candidates whose estimate is at most `max_estimate_ratio` times the lowest."""
    choices = rank_by_estimate(problem)
    limit = max_estimate_ratio * choices[0].estimate(problem)
    return [choice for choice in choices if choice.estimate(problem) <= limit]


def run_candidates(problem: BaseProblem, choices: Sequence[Choice]) -> list[Trial]:
    """Each time is the fastest batch's. The batches interleave, since a machine's speed drifts."""
    scratch = ScratchOperands(problem, max_outputs=QUICK)
    plans = build_plans(choices, problem)

    def time_one_call(plan: Plan) -> float:
        return scratch.time_plan(plan, 1)

    trials = [
        run_trial(c, plan, scratch, time_one_call) for c, plan in zip(choices, plans, strict=True)
    ]
    for round_index in range(1, _ROUND_COUNT):
        for index, (trial, plan) in enumerate(zip(trials, plans, strict=True)):
            if not trial.seconds or isinstance(plan, Exception):
                continue
            if round_index < max(_MAX_KERNEL_SECONDS / trial.seconds, _MIN_ROUND_COUNT):
                seconds = scratch.time_plan(plan, math.ceil(_BATCH_SECONDS / trial.seconds))
                trials[index] = attrs.evolve(trial, seconds=min(seconds, trial.seconds))
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", help="the file's name without .json, such as h100")
    parser.add_argument("--seconds", type=float, default=300, help="no problem starts after this")
    parser.add_argument("--count", type=int, help="stop at this many problems")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--resume", action="store_true", help="skip the problems in the file")
    parser.add_argument("--build-only", action="store_true", help="only fill the binary cache")
    parser.add_argument(
        "--max-estimate-ratio",
        type=float,
        default=math.inf,
        help="skip the candidates whose estimate exceeds the lowest by more than this factor",
    )
    parser.add_argument("--output-directory", type=Path, default=TIMINGS_DIRECTORY)
    arguments = parser.parse_args()
    if not arguments.max_estimate_ratio >= 1:
        parser.error(
            f"--max-estimate-ratio must be at least 1, found {arguments.max_estimate_ratio}"
        )
    path = arguments.output_directory / f"{arguments.name}.json"
    deadline = time.monotonic() + arguments.seconds
    device = resolve_device(None)
    recorded = read_recording(path) if arguments.resume and path.exists() else []
    recorded_texts = {timings[0].problem.format_text() for timings in recorded}
    failure_count = 0
    problems = generate_problems(device.target.is_gpu, arguments.seed)
    for problem in itertools.islice(problems, arguments.count):
        if time.monotonic() >= deadline:
            break
        if (text := problem.format_text()) in recorded_texts:
            continue
        device_problem = problem.with_device(device)
        choices = select_choices(device_problem, arguments.max_estimate_ratio)
        if arguments.build_only:
            build_plans(choices, device_problem)
            print(f"{text}: {len(choices)} kernels", flush=True)
            continue
        trials = run_candidates(device_problem, choices)
        timings = [
            Timing(t.choice.kernel, problem, device.target, t.seconds) for t in trials if t.seconds
        ]
        failures = [trial for trial in trials if trial.failure]
        failure_count += len(failures)
        print(f"{text}: {len(timings)} kernels", *failures, sep="\n  ", flush=True)
        if timings:
            recorded.append(timings)
            write_recording(path, device.target, recorded)  # An interrupted run keeps its timings.
    print(f"{path}: {len(recorded)} problems on {device.name}; {failure_count} kernels failed")
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    main()
