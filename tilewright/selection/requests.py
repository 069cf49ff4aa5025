"""From the arguments of `explain`, `tune` and `profile` to a problem."""

from typing import Any

from algorithms.opencl.target import TARGETS, Target
from algorithms.problems import BaseProblem
from algorithms.runtime.loader import resolve_device
from tilewright.problems.commands import parse_problem
from tilewright.problems.values import select_option


def resolve_problem(what: Any, /, *args: Any, **kwargs: Any) -> BaseProblem:
    """From an array function with its arguments, or from a problem or its text and a `device`.

    The result has a signature, and a device of this process.
    """
    problem = read_problem(what, *args, **kwargs)
    if isinstance(problem.device, Target):
        raise TypeError(f"running a kernel needs a device, not the target {problem.device.name!r}")
    return problem


def read_problem(what: Any, /, *args: Any, **kwargs: Any) -> BaseProblem:
    """Like `resolve_problem`, but the problem's device may be a `Target`."""
    if not isinstance(what, str | BaseProblem):
        if not hasattr(what, "get_problem"):
            raise TypeError(f"expected an array function such as tilewright.matmul, got {what!r}")
        problem: BaseProblem = what.get_problem(*args, **kwargs)
        return problem
    device = kwargs.pop("device", None)
    if args or kwargs:
        extra = ", ".join(kwargs) or "positional arguments"
        raise TypeError(f"a problem goes with no argument but device=, got {extra}")
    problem = (parse_problem(what) if isinstance(what, str) else what).with_device(device)
    problem = problem.with_default_signature()
    if isinstance(problem.device, Target):
        return problem
    return problem.with_device(resolve_device(problem.device))


def resolve_target(target: str | Target, parameter: str = "target") -> Target:
    """A target, or the one with this name in `TARGETS`. `parameter` names it in an error."""
    if isinstance(target, Target):
        return target
    return select_option(parameter, str(target).lower(), TARGETS)
