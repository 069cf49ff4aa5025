"""The search for one problem's fastest kernel, within a time budget."""

import logging
import math
import statistics
import time
from collections.abc import Callable

import attrs

from algorithms.opencl.generation import Launch
from algorithms.problems import BaseProblem
from algorithms.runtime.plan import Plan
from algorithms.typed.kernel import KernelClass
from tilewright.profiling.trials import Trial, build_plans, get_build_thread_count, run_trial
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry
from tilewright.selection.ranking import format_refusal, rank_by_estimate, rank_tuning_candidates
from tilewright.tuning.space import SearchSpace
from tilewright.verification.expectation import QUICK
from tilewright.verification.scratch import ScratchOperands, check_memory_fit

_SEARCH_FRACTION = 0.9  # The rest of the budget is for re-timing the finalists.
_FINALIST_COUNT, _RETIMING_ROUNDS = 4, 5
_FIRST_BATCH_SIZE = 4
_PRUNING_RATIO = 1.5  # A kernel this many times slower than the best gets no repeated timings.

_log = logging.getLogger("tilewright.tuning")


class TuningError(RuntimeError):
    """Every candidate failed. The message lists the failures."""


@attrs.frozen(repr=False)
class TuningResult:
    """`default` is the trial of the cost model's choice, or None if it was not tried."""

    problem: BaseProblem
    best: Trial
    default: Trial | None
    trials: tuple[Trial, ...]
    entry: Entry

    @property
    def kernel(self) -> KernelClass:
        return self.best.choice.kernel

    @property
    def failures(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.failure]

    @property
    def speedup(self) -> float | None:
        """The default kernel's time divided by the best kernel's."""
        seconds = self.default and self.default.seconds
        return seconds / self.entry.seconds if seconds else None

    def __repr__(self) -> str:
        speedup_text = f", {self.speedup:.2f}× as fast as the default" if self.speedup else ""
        text = self.problem.format_text()
        headline = f"{text}\n  {self.best}, the best of {len(self.trials)}{speedup_text}"
        return "\n  ".join((headline, *map(str, self.failures)))


class Search:
    """`problem` needs a signature and a device. `incumbent`, an earlier winner, is tried first."""

    def __init__(
        self, problem: BaseProblem, budget: float, incumbent: Choice | None = None
    ) -> None:
        self._start_time = time.monotonic()
        check_memory_fit(problem)
        seeds = rank_by_estimate(problem)
        if not seeds:
            raise ValueError(format_refusal(problem))
        self._problem, self._budget, self._default = problem, budget, seeds[0]
        seeds[1:1] = rank_tuning_candidates(problem)
        self._space = SearchSpace(problem, [incumbent, *seeds] if incumbent else seeds)
        self._scratch = ScratchOperands(problem, max_outputs=QUICK)
        self._plans: dict[Choice, Plan] = {}
        self._seen_launches: set[tuple[Launch, ...]] = set()
        self.trials: dict[Choice, Trial] = {}
        self.ranking: list[Trial] = []  # The verified kernels, fastest first.

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start_time

    def run(self, on_trial: Callable[[], None]) -> None:
        """Exceeds the budget only until one kernel passes. Calls `on_trial` after each trial."""
        batch_size, build_seconds = _FIRST_BATCH_SIZE, 0.0
        while batch := self._space.take_candidates(
            min(batch_size, get_build_thread_count()), [t.choice for t in self.ranking]
        ):
            batch_size, build_start = len(batch), self.elapsed
            batch = list(filter(self._fits_budget, batch))
            plans = build_plans(batch, self._problem)
            # Decay slowly, because a cached build underestimates the next one.
            build_seconds = max(self.elapsed - build_start, build_seconds / 2, 1e-3)
            for choice, plan in zip(batch, plans, strict=True):
                if self._fits_budget(choice):
                    self._run_trial(choice, plan)
                    on_trial()
            if self.ranking and self._get_remaining_seconds() < build_seconds:
                break
            # Limit the batch to what fits the budget even if the driver builds serially.
            batch_size = max(int(batch_size * self._get_remaining_seconds() / build_seconds), 1)
        self._retime_finalists()

    def compare_with_default(self, choice: Choice) -> None:
        """Verifies and times only `choice` and the default kernel, instead of `run`."""
        pair = list(dict.fromkeys([choice, self._default]))
        for candidate, plan in zip(pair, build_plans(pair, self._problem), strict=True):
            self._run_trial(candidate, plan)
        self._retime_finalists()

    def get_result(self, budget: float) -> TuningResult:
        """The best kernel so far, with an entry that records `budget`."""
        trials = tuple(self.trials.values())
        if not self.ranking:
            headline = f"no kernel works for {self._problem.format_text()}:"
            raise TuningError("\n  ".join((headline, *map(str, trials))))
        best = self.ranking[0]
        entry = Entry.from_measurement(self._problem, best.choice, _get_seconds(best), budget)
        return TuningResult(self._problem, best, self.trials.get(self._default), trials, entry)

    def _get_remaining_seconds(self) -> float:
        return self._budget * _SEARCH_FRACTION - self.elapsed

    def _fits_budget(self, choice: Choice) -> bool:
        """Whether three runs fit the budget, by the cost model scaled to the best measurement."""
        if not self.ranking:
            return True
        best = self.ranking[0]
        ratio = choice.estimate(self._problem) / best.choice.estimate(self._problem)
        return 3 * ratio * _get_seconds(best) < self._get_remaining_seconds()

    def _run_trial(self, choice: Choice, plan: Plan | Exception) -> None:
        if not isinstance(plan, Exception):
            if plan.schedule.launches in self._seen_launches and choice != self._default:
                return  # An earlier candidate had identical launches.
            self._seen_launches.add(plan.schedule.launches)
            self._plans[choice] = plan
        trial = self.trials[choice] = run_trial(choice, plan, self._scratch, self._time_plan)
        _log.info("%s", trial)
        if not trial.failure:
            self.ranking = sorted([*self.ranking, trial], key=_get_seconds)

    def _time_plan(self, plan: Plan) -> float:
        first_seconds = self._scratch.time_plan(plan, 1)
        if first_seconds > self._budget / 100:
            return first_seconds
        seconds = self._time_repeated_calls(plan, first_seconds)
        if self.ranking and seconds > _PRUNING_RATIO * _get_seconds(self.ranking[0]):
            return seconds
        repeats = [self._time_repeated_calls(plan, seconds) for _ in range(2)]
        return statistics.median([seconds, *repeats])

    def _time_repeated_calls(self, plan: Plan, expected_seconds: float) -> float:
        duration = 0.003 if self._scratch.device.target.is_gpu else 0.015
        return self._scratch.time_plan(plan, math.ceil(duration / expected_seconds))

    def _retime_finalists(self) -> None:
        """Re-times the top candidates and the default: the minimum of many timings is biased."""
        defaults = [trial for trial in self.ranking if trial.choice == self._default]
        finalists = list(dict.fromkeys([*self.ranking[:_FINALIST_COUNT], *defaults]))
        timings: dict[Trial, list[float]] = {trial: [] for trial in finalists}
        for _ in range(_RETIMING_ROUNDS if len(finalists) > 1 else 0):
            if self.elapsed + sum(map(_get_seconds, finalists)) > self._budget:
                break
            for trial, samples in timings.items():
                samples.append(
                    self._time_repeated_calls(self._plans[trial.choice], _get_seconds(trial))
                )
        retimed = [
            Trial(trial.choice, statistics.median([_get_seconds(trial), *samples]))
            for trial, samples in timings.items()
        ]
        self.trials |= {trial.choice: trial for trial in retimed}
        self.ranking = sorted(retimed, key=_get_seconds)


def _get_seconds(trial: Trial) -> float:
    return trial.seconds or math.inf
