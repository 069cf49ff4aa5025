"""Tunes one problem: runs the search with a progress bar, and stores the result."""

import contextlib
import numbers
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from algorithms.problems import BaseProblem
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry, find_current_entry
from tilewright.selection.requests import resolve_problem
from tilewright.selection.store import Store
from tilewright.tuning.search import Search, TuningResult

MAX_BUDGET_SECONDS = 24 * 3600


def tune(
    target: Any, /, *args: Any, seconds: float = 10, progress: bool = True, **kwargs: Any
) -> TuningResult:
    """Searches for the fastest kernel for `seconds`, and stores it for all later calls.

    `target` is an array function, followed by its arguments, or a problem. Only the arrays' shapes,
    types and strides are used. The progress bar shows on a terminal or in a notebook.
    """
    validate_budget(seconds)
    problem, store = resolve_problem(target, *args, **kwargs), Store()
    stored = find_current_entry(store.find_entries(problem), problem)
    return run_search(problem, seconds, stored[1] if stored else None, store.add_or_warn, progress)


def run_search(
    problem: BaseProblem,
    seconds: float,
    incumbent: Choice | None,
    save_entry: Callable[[Entry], object],
    progress: bool,
) -> TuningResult:
    """Passes the winner to `save_entry`; on Ctrl-C, the best so far unless it is `incumbent`."""
    search = Search(problem, seconds, incumbent)
    try:
        with show_progress_bar(seconds, progress) as update_bar:
            search.run(lambda: update_bar(search.elapsed, _describe_progress(search)))
    except KeyboardInterrupt:
        if search.ranking and search.ranking[0].choice != incumbent:
            save_entry(search.get_result(budget=0).entry)
        raise
    tuning = search.get_result(budget=seconds)
    save_entry(tuning.entry)
    return tuning


def validate_budget(seconds: object) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real):
        raise TypeError(f"seconds must be a number, got {seconds!r}")
    if not 0 < float(seconds) <= MAX_BUDGET_SECONDS:
        raise ValueError(
            f"seconds must be above 0 and at most {MAX_BUDGET_SECONDS:,}, got {seconds}"
        )


def _describe_progress(search: Search) -> str:
    best = f", best {search.ranking[0]}" if search.ranking else ""
    return f"{len(search.trials)} tried{best}"


@contextlib.contextmanager
def show_progress_bar(total: float, is_enabled: bool) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the completed amount and a description."""
    console = Console(stderr=True)
    if not (is_enabled and (console.is_terminal or console.is_jupyter)):
        yield lambda completed, text: None
        return
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    # Refreshing from a background thread would disturb the timings.
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task = bar.add_task("building", total=total)

        def update_bar(completed: float, text: str) -> None:
            bar.update(task, completed=completed, description=text, refresh=True)

        yield update_bar
