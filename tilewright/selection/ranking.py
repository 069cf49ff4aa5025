"""Ranking kernels: a stored tuning result first, if there is one, then by the cost model.

Each function takes a problem that has its signature and its device.
"""

import itertools
from collections.abc import Iterable, Iterator

from algorithms import Portable, Reference
from algorithms.opencl.target import Target
from algorithms.problems import BaseProblem
from algorithms.runtime.backend import VerificationError
from algorithms.runtime.loader import resolve_device
from algorithms.typed.kernel import KernelClass
from algorithms.typed.kernel_family import get_families_for
from tilewright.selection.candidates import find_declined_kernels, get_offered_kernels
from tilewright.selection.choice import Choice
from tilewright.selection.entries import find_current_entry
from tilewright.selection.store import Store

_LAST_RESORTS = Portable(16, 16, 16, 4, 4), Reference()
"""For untested drivers: work-groups of only 16, and then a kernel without local memory."""


def rank_by_estimate(problem: BaseProblem) -> list[Choice]:
    """The offered kernels that support the problem, lowest estimate first."""
    return _rank_kernels(get_offered_kernels(problem), problem)


def rank_tuning_candidates(problem: BaseProblem) -> list[Choice]:
    """The same for the kernels that are offered only to the tuner."""
    families = get_families_for(problem.signature)
    return _rank_kernels((k for f in families for k in f.tuning_candidates(problem, None)), problem)


def _rank_kernels(kernels: Iterable[KernelClass], problem: BaseProblem) -> list[Choice]:
    choices = (Choice(kernel) for kernel in kernels if kernel.supports(problem))
    return sorted(choices, key=lambda choice: choice.estimate(problem))


def enumerate_choices(problem: BaseProblem, failures: dict[str, str]) -> Iterator[Choice]:
    """The kernels that support the problem, best first.

    On an untested driver it leaves out each family whose best kernel fails verification, and adds
    the reason to `failures`. That stops at the first kernel to pass; a later one is verified when
    it is planned. A `Target` has neither a driver nor tuning results.
    """
    if isinstance(problem.device, Target):
        yield from rank_by_estimate(problem)
        return
    device, seen = resolve_device(problem.device), set[Choice]()
    last_resorts = () if device.has_tested_driver else _enumerate_last_resorts(problem)
    for choice in itertools.chain(_enumerate_tuned_then_estimated(problem), last_resorts):
        family_name = choice.kernel.family.name
        if choice in seen or family_name in failures:
            continue
        try:
            if not seen:
                choice.kernel.verify_on_driver(problem, device)
        except VerificationError as error:
            failures[family_name] = str(error)
        else:
            seen.add(choice)
            yield choice


def rank_choices(problem: BaseProblem) -> Iterator[Choice]:
    """Like `enumerate_choices`, but raises `ValueError` if there is none."""
    failures: dict[str, str] = {}
    choices = enumerate_choices(problem, failures)
    if (best := next(choices, None)) is None:
        if failures:
            raise ValueError("\n  ".join(("no kernel passed verification:", *failures.values())))
        raise ValueError(format_refusal(problem))
    return itertools.chain([best], choices)


def format_refusal(problem: BaseProblem) -> str:
    """The error message for a problem that no offered kernel supports."""
    reasons = dict.fromkeys(text for d in find_declined_kernels(problem) for text in d.objections)
    headline = f"no kernel can run {problem.format_text()}:"
    return "\n  ".join((headline, *(reasons or ["no family offers a kernel for it"])))


def _enumerate_tuned_then_estimated(problem: BaseProblem) -> Iterator[Choice]:
    if current := find_current_entry(Store().find_entries(problem), problem):
        _, tuned = current
        yield tuned if problem.can_split else Choice(tuned.kernel)
    yield from rank_by_estimate(problem)


def _enumerate_last_resorts(problem: BaseProblem) -> Iterator[Choice]:
    for algorithm, family in itertools.product(_LAST_RESORTS, get_families_for(problem.signature)):
        if isinstance(algorithm, family.descriptor):
            kernel = family.build(problem.signature, algorithm).Instance
            if kernel.supports(problem):
                yield Choice(kernel)
