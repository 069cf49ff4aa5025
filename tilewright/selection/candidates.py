"""The kernels that compete for a problem, and why the others do not."""

from collections.abc import Iterable, Iterator

from algorithms.problems import BaseProblem
from algorithms.runtime.execution import clear_plan_caches
from algorithms.typed.kernel import KernelClass
from algorithms.typed.kernel_family import enumerate_candidates, get_families_for
from reflect import on_register
from tilewright.selection.explanation import Declined

_NOT_OFFERED = "it could run, but its family does not offer it for this problem and device"

_extra_kernels: list[KernelClass] = []


def forget_plans() -> None:
    """Makes every next call of an array function choose its kernel afresh."""
    clear_plan_caches()


def set_extra_kernels(kernels: Iterable[KernelClass]) -> None:
    """Sets the kernels that compete beside the families' candidates."""
    _extra_kernels[:] = list(kernels)
    forget_plans()


def get_offered_kernels(problem: BaseProblem) -> list[KernelClass]:
    """For a problem that has a signature. Not all need support it."""
    return list(dict.fromkeys([*_extra_kernels, *enumerate_candidates(problem)]))


def find_declined_kernels(problem: BaseProblem) -> Iterator[Declined]:
    """The offered kernels that do not support the problem."""
    for kernel in get_offered_kernels(problem):
        if objections := kernel.supports(problem).objections:
            yield Declined(kernel.family.name, kernel.instance_string(), objections)


def find_withheld_kernels(problem: BaseProblem) -> Iterator[Declined]:
    """The families that offer nothing, and the shipped kernels that are not offered."""
    offered, signature = set(get_offered_kernels(problem)), problem.signature
    for family in get_families_for(signature):
        if objections := tuple(family.signature_objections(signature)):
            yield Declined(family.name, None, objections)
            continue
        shipped = tuple(family.instances(signature))
        if not (shipped or any(family.candidates(problem, None))):
            yield Declined(family.name, None, ("it ships no kernel for this signature",))
        for kernel in shipped:
            if kernel not in offered:
                objections = kernel.supports(problem).objections or (_NOT_OFFERED,)
                yield Declined(family.name, kernel.instance_string(), objections)


on_register(forget_plans)
