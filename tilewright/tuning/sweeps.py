"""Tunes many problems, in this process or on an executor, and resumes interrupted runs."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, as_completed

import attrs

from algorithms.kernel_templates.problem import TemplateProblem
from algorithms.problems import BaseProblem
from tilewright.problems.commands import parse
from tilewright.selection.entries import Entry, find_current_entry
from tilewright.selection.requests import resolve_problem
from tilewright.selection.store import Store
from tilewright.tuning.search import TuningResult
from tilewright.tuning.tuner import run_search, validate_budget


@attrs.frozen
class Outcome:
    """True if `problem` has an `entry`, else see `error`. `tuning` is None if it was skipped."""

    problem: BaseProblem
    entry: Entry | None = None
    tuning: TuningResult | None = None
    error: str | None = None

    def __bool__(self) -> bool:
        return self.entry is not None


def sweep(
    problems: Iterable[BaseProblem | str],
    seconds: float = 10,
    *,
    executor: Executor | None = None,
    again: bool = False,
    progress: bool = True,
    on_outcome: Callable[[Outcome], object] = lambda outcome: None,
) -> list[Outcome]:
    """Tunes each distinct problem for `seconds`. A failure affects only its own problem.

    Each result is stored as it arrives, in this process's store. Unless `again` is set, a problem
    that has been tuned for at least as long is skipped. An executor's workers tune on their own
    devices, and need one each: workers that share a device distort each other's timings.
    """
    validate_budget(seconds)
    by_key = {(p.store_key, p.device): p for p in _parse_problems(problems)}
    distinct = list(by_key.values())
    store, outcomes = Store(), {}

    def record_outcome(problem: BaseProblem, outcome: Outcome) -> None:
        outcomes[problem] = outcome
        on_outcome(outcome)

    if executor is None:
        for problem in distinct:
            stored_entries = store.find_entries(problem)
            record_outcome(
                problem,
                _tune_problem(problem, seconds, stored_entries, again, store.add_or_warn, progress),
            )
        return list(outcomes.values())

    futures = {
        executor.submit(
            _tune_on_worker,
            _serialize_problem(problem),
            seconds,
            store.find_entries(problem),
            again,
        ): problem
        for problem in distinct
    }
    try:
        for future in as_completed(futures):
            try:
                outcome = future.result()
            except Exception as error:  # The worker died, or lacks the template.
                outcome = Outcome(futures[future], error=f"{type(error).__name__}: {error}")
            if outcome.tuning:
                store.add_or_warn(outcome.tuning.entry)
            record_outcome(futures[future], outcome)
    finally:
        for future in futures:
            future.cancel()
    return [outcomes[problem] for problem in distinct]


def _parse_problems(items: Iterable[BaseProblem | str]) -> Iterator[BaseProblem]:
    if isinstance(items, str):
        raise TypeError("sweep takes a list of problems; put a single one in a list")
    for item in items:
        if isinstance(item, str):
            yield from (job.problem_to_tune for job in parse(item))
        elif isinstance(item, BaseProblem):
            yield item.with_default_signature()
        else:
            raise TypeError(f"expected a problem or its text, got {item!r}")


def _serialize_problem(problem: BaseProblem) -> BaseProblem | bytes:
    """A worker that cannot unpickle its task dies, so a template is unpickled inside the task."""
    return pickle.dumps(problem) if isinstance(problem, TemplateProblem) else problem


def _tune_on_worker(
    problem: BaseProblem | bytes, seconds: float, stored_entries: Sequence[Entry], again: bool
) -> Outcome:
    restored = pickle.loads(problem) if isinstance(problem, bytes) else problem
    return _tune_problem(restored, seconds, stored_entries, again)


def _tune_problem(
    problem: BaseProblem,
    seconds: float,
    stored_entries: Sequence[Entry],
    again: bool,
    save_entry: Callable[[Entry], object] = lambda entry: None,
    progress: bool = False,
) -> Outcome:
    """Runs on the worker, because whether an entry is current depends on the worker's device."""
    try:
        local_problem = resolve_problem(problem)
        entry, incumbent = find_current_entry(stored_entries, local_problem) or (None, None)
        if entry and entry.budget >= seconds and not again:
            return Outcome(problem, entry)
        tuning = run_search(local_problem, seconds, incumbent, save_entry, progress)
    except Exception as error:  # Includes errors of the driver and of a user's family.
        return Outcome(problem, error=str(error))
    # Return the original problem: the calling process may not have the worker's device.
    return Outcome(problem, tuning.entry, attrs.evolve(tuning, problem=problem))
