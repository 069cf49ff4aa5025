"""The commands that run problems: `profile` and `tune`."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import attrs

from algorithms import ConvProblem
from algorithms.opencl.devices import Device, resolve
from algorithms.problems import BaseProblem
from tilewright.cli.kernel_names import resolve_choice
from tilewright.cli.output import print_status
from tilewright.cli.problem_arguments import parse_jobs
from tilewright.cli.results import Result, Results
from tilewright.problems.jobs import Job
from tilewright.problems.logs import Log, read_log
from tilewright.profiling import profiler
from tilewright.profiling.trials import Trial
from tilewright.selection.choice import Choice
from tilewright.selection.ranking import rank_choices
from tilewright.selection.store import Store
from tilewright.tuning.sweeps import Outcome, sweep
from tilewright.verification.scratch import check_memory_fit


@attrs.frozen
class Workload:
    """The jobs of a command line, on their device. Only a log's jobs have line numbers."""

    log: Log
    device: Device

    @classmethod
    def load(
        cls, tokens: Sequence[str], file: Path | None, batch: int | None, device_name: str | None
    ) -> Self:
        if tokens and file:
            raise ValueError(f"give a PROBLEM or --file, not both; also got {' '.join(tokens)!r}")
        log = read_log(file) if file else Log({job: [] for job in parse_jobs(tokens)})
        _print_log_diagnostics(log)
        if batch and not any(isinstance(job.problem, ConvProblem) for job in log.jobs):
            raise ValueError("--batch is for convolutions, and there is none")
        device, jobs = resolve(device_name), dict[Job, list[int]]()
        for job, lines in log.jobs.items():
            problem = job.problem.with_device(device)
            if batch and isinstance(problem, ConvProblem):
                problem = attrs.evolve(problem, batch=batch)
            jobs.setdefault(Job(problem, job.settings), []).extend(lines)
        return cls(attrs.evolve(log, jobs=jobs), device)


def profile_workload(workload: Workload, top: int | None, names: Sequence[str] | None) -> Results:
    """Profiles the kernels in `names` if any, else the dispatcher's first `top`, else all."""
    results = Results(workload.log, workload.device)
    for job, lines in workload.log.jobs.items():
        problem, kernels = job.problem, None
        try:
            check_memory_fit(problem)
            if names:
                kernels = [resolve_choice(name, problem) for name in names]
            elif top:
                kernels = list(itertools.islice(rank_choices(problem), top))
            profile = profiler.profile(problem, kernels, job.settings)
        except Exception as error:  # One problem's failure must not stop the others.
            result = Result(problem, lines, error=str(error))
        else:
            failure = "a kernel failed" if profile.trials else str(profile)
            result = Result(
                problem, lines, profile.trials, profile.best, None if profile else failure
            )
        _record_result(result, results, len(workload.log.jobs))
    return results


def tune_workload(workload: Workload, seconds: float, again: bool) -> Results:
    results = Results(workload.log, workload.device)
    problems: dict[str, tuple[BaseProblem, list[int]]] = {}
    for job, lines in workload.log.jobs.items():
        problem = job.problem_to_tune
        problems.setdefault(problem.store_key, (problem, []))[1].extend(lines)

    def record_outcome(outcome: Outcome) -> None:
        problem, lines = problems[outcome.problem.store_key]
        result = Result(problem, lines, error=outcome.error)
        if tuning := outcome.tuning:
            is_saved = tuning.entry in Store().entries()
            error = None if is_saved else "the result was not saved"
            result = Result(problem, lines, tuning.trials, tuning.best, error, tuning.speedup)
        elif entry := outcome.entry:
            print_status(f"tuned already, for {entry.budget:g} s; --again retunes it")
            best = Trial(Choice.parse(entry.kernel), entry.seconds)
            result = Result(problem, lines, (best,), best)
        _record_result(result, results, len(problems))

    sweep(
        [problem for problem, _ in problems.values()],
        seconds,
        again=again,
        on_outcome=record_outcome,
    )
    return results


def _print_log_diagnostics(log: Log) -> None:
    """A repeated error is printed once, with its first line number and its count."""
    line_numbers: dict[str, list[int]] = {}
    for line_number, message in log.errors:
        line_numbers.setdefault(message, []).append(line_number)
    for message, numbers in line_numbers.items():
        repeats = f" (and {len(numbers) - 1:,} more)" if len(numbers) > 1 else ""
        print_status(f"line {numbers[0]}{repeats}: {message}")
    for name, count in log.skipped.items():
        print_status(f"skipping {count} × {name}, which is neither a GEMM nor a convolution")


def _record_result(result: Result, results: Results, total: int) -> None:
    results.items.append(result)
    if total > 1:
        print_status(f"[{len(results.items)}/{total}] {result.problem.format_text()}")
    location = f"line {min(result.lines)}: " if result.lines else ""
    for trial in result.trials:
        if trial.failure:
            print_status(f"{location}{trial}")
    if result.error:
        print_status(f"{location or 'error: '}{result.error}")
