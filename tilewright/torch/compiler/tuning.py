"""Tunes every kernel of a model."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from algorithms.problems import BaseProblem
from tilewright.torch.compiler.report import explain
from tilewright.tuning import tuner
from tilewright.tuning.search import TuningResult


def tune(
    model: Callable[..., Any],
    /,
    *args: Any,
    options: Mapping[str, bool] | None = None,
    seconds: float = 3,
    progress: bool = True,
    **kwargs: Any,
) -> list[TuningResult]:
    """Calls `model` once, as `explain` does, and tunes each distinct problem for `seconds`.

    The problems that take the most time come first, and each result is stored at once.
    """
    tuner.validate_budget(seconds)
    problem_seconds = defaultdict[BaseProblem, float](float)
    for step in explain(model, *args, options=options, **kwargs).steps:
        if step.problem:
            problem_seconds[step.problem] += step.seconds
    problems = sorted(problem_seconds, key=problem_seconds.__getitem__, reverse=True)
    results: list[TuningResult] = []
    with tuner.show_progress_bar(len(problems), progress) as update_bar:
        for index, problem in enumerate(problems):
            update_bar(index, f"problem {index + 1} of {len(problems)}")
            results.append(tuner.tune(problem, seconds=seconds, progress=False))
    return results
