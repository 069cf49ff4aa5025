"""Verifying and timing many kernels on one problem."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import attrs

from algorithms import ReferenceBuilder, instances
from algorithms.problems import BaseProblem
from algorithms.runtime.plan import Plan
from algorithms.typed.kernel import KernelClass
from tilewright.problems.settings import Settings
from tilewright.profiling.trials import Trial, build_plans, run_trial
from tilewright.selection.choice import Choice
from tilewright.selection.ranking import rank_by_estimate
from tilewright.selection.requests import resolve_problem
from tilewright.verification.expectation import THOROUGH
from tilewright.verification.scratch import ScratchOperands, check_memory_fit


@attrs.frozen(repr=False)
class Profile:
    """True if a kernel ran and none failed. If none ran, `objections` has the reasons."""

    problem: BaseProblem
    trials: tuple[Trial, ...]
    objections: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.trials) and not self.failures

    @property
    def failures(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.failure]

    @property
    def best(self) -> Trial | None:
        timed = (trial for trial in self.trials if trial.seconds)
        return min(timed, key=lambda trial: trial.seconds or 0, default=None)

    def __repr__(self) -> str:
        """The report, in ckProfiler's format."""
        if not self.trials:
            return "\n  ".join(
                (f"no kernel ran for {self.problem.format_text()}:", *self.objections)
            )
        lines = [
            self._format_perf_line(trial) if trial.seconds else str(trial) for trial in self.trials
        ]
        return "\n".join(
            [*lines, f"Best {self._format_perf_line(self.best)}"] if self.best else lines
        )

    def _format_perf_line(self, trial: Trial) -> str:
        (tflops, gbps), choice = trial.rates(self.problem), trial.choice
        return (
            f"Perf: {(trial.seconds or 0) * 1e3:.5g} ms, {tflops:.5g} TFlops, {gbps:.5g} GB/s, "
            f"{choice.kernel.instance_string('short')}, "
            f"KBatch {choice.split_k or self.problem.fixed_split or 'auto'}"
        )


def get_profiled_kernels(problem: BaseProblem) -> list[KernelClass]:
    """Return the ranked candidates, then all predefined instances except the reference."""
    assert problem.signature is not None
    predefined = (k for k in instances(problem.signature) if k.family is not ReferenceBuilder)
    return list(
        dict.fromkeys([*(choice.kernel for choice in rank_by_estimate(problem)), *predefined])
    )


def profile(
    problem: BaseProblem | str,
    kernels: Iterable[KernelClass | Choice] | None = None,
    settings: Settings | None = None,
    instance_index: int = -1,
) -> Profile:
    """Verify and time each pair of a kernel and a split-K count that supports the problem.

    A non-negative `instance_index` selects only that pair.
    """
    if callable(problem):
        raise TypeError("profile takes a problem; pass the function's get_problem(*arguments)")
    problem, settings = resolve_problem(problem), settings or Settings()
    check_memory_fit(problem)
    pairs = _enumerate_choices(
        get_profiled_kernels(problem) if kernels is None else kernels, settings.splits
    )
    verdicts = {choice: choice.supports(problem) for choice in pairs}
    choices = [choice for choice, verdict in verdicts.items() if verdict]
    if not choices:
        reasons = dict.fromkeys(
            text for verdict in verdicts.values() for text in verdict.objections
        )
        return Profile(problem, (), tuple(reasons) or ("there was no kernel to try",))
    if instance_index >= len(choices):
        reason = f"instance_index is {instance_index}, but the last is {len(choices) - 1}"
        return Profile(problem, (), (reason,))
    if instance_index >= 0:
        choices = [choices[instance_index]]
    return Profile(problem, tuple(_run_trials(problem, choices, settings)))


def _enumerate_choices(
    kernels: Iterable[KernelClass | Choice], splits: Sequence[int | None]
) -> Iterator[Choice]:
    for kernel in kernels:
        choice = kernel if isinstance(kernel, Choice) else Choice(kernel)
        yield from (Choice(choice.kernel, split_k or choice.split_k) for split_k in splits)


def _run_trials(
    problem: BaseProblem, choices: Sequence[Choice], settings: Settings
) -> Iterator[Trial]:
    scratch = ScratchOperands(problem, settings.fill, THOROUGH if settings.verify else 0)

    def time_plan(plan: Plan) -> float | None:
        if not settings.time:
            return None
        if settings.warmup:
            scratch.time_plan(plan, settings.warmup)
        return scratch.time_plan(plan, settings.iterations)

    def print_operands(slots: range) -> None:
        for slot in slots if settings.log else ():
            print(f"{problem.roles[slot]}: {scratch.arrays[slot].numpy()}", file=sys.stderr)

    print_operands(range(problem.input_count))
    for choice, plan in zip(choices, build_plans(choices, problem), strict=True):
        yield run_trial(choice, plan, scratch, time_plan)
        print_operands(range(problem.input_count, len(problem.specs)))
