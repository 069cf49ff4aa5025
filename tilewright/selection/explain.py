"""Explaining the array functions' choice of kernel."""

from typing import Any

from algorithms.opencl.target import Target
from algorithms.problems import BaseProblem
from tilewright.selection.candidates import find_declined_kernels, find_withheld_kernels
from tilewright.selection.choice import Choice
from tilewright.selection.entries import StaleEntryError
from tilewright.selection.explanation import (
    INVALID_PROBLEM,
    NO_KERNEL,
    Declined,
    Explanation,
    RankedKernel,
)
from tilewright.selection.ranking import enumerate_choices
from tilewright.selection.requests import read_problem, resolve_target
from tilewright.selection.store import Store


def explain(
    what: Any, /, *args: Any, target: str | Target | None = None, **kwargs: Any
) -> Explanation:
    """Which kernel would run and why, the runners-up, and why each other kernel declined.

    Give an array function with its arguments, or a problem. Nothing is built or run, except the
    winner's verification on an untested driver. With a `target`, such as "h100", the cost model
    chooses for that device, and a problem needs no device at all.
    """
    if target is not None:
        if kwargs.get("device") is not None:
            raise TypeError("give target= or device=, not both")
        target = resolve_target(target)
        if isinstance(what, str | BaseProblem):
            kwargs["device"] = target
    problem = read_problem(what, *args, **kwargs).with_device(target)
    text = problem.format_text()
    if not problem.is_valid():
        return Explanation(text, None, INVALID_PROBLEM, (), ())
    failures: dict[str, str] = {}
    choices = list(enumerate_choices(problem, failures))
    ranked_kernels = [RankedKernel(c.name(), c.name("short"), c.estimate(problem)) for c in choices]
    identifiers = {ranked_kernel.identifier for ranked_kernel in ranked_kernels}
    declined = [Declined(family, None, (reason,)) for family, reason in failures.items()]
    declined += (
        item
        for item in (*find_declined_kernels(problem), *find_withheld_kernels(problem))
        if item.family not in failures and item.identifier not in identifiers
    )
    if not choices:
        return Explanation(text, None, NO_KERNEL, (), tuple(declined))
    reason = _format_reason(problem, choices[0])
    return Explanation(text, ranked_kernels[0], reason, tuple(ranked_kernels[1:]), tuple(declined))


def _format_reason(problem: BaseProblem, winner: Choice) -> str:
    reason = "the lowest estimate of the cost model"
    if isinstance(problem.device, Target):
        return f"{reason} for {problem.device.name}"
    store_errors: list[str] = []
    for entry in Store().find_entries(problem, store_errors.append):
        try:
            if entry.resolve_choice(problem) == winner:
                reason = f"tuned: measured at {entry.seconds * 1e3:.3g} ms on {entry.date}"
                break
        except StaleEntryError as error:
            reason += f"; a tuning result was passed over, because {error}"
    return "; ".join((reason, *store_errors))
