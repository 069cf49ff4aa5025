"""Checks for a template author's own tests."""

from typing import Any

from algorithms import instances
from algorithms.kernel_templates.calls import DeclinedProblemError
from tilewright.ops.templates import make_array_function
from tilewright.problems.settings import Settings
from tilewright.profiling.profiler import Profile, profile
from tilewright.selection.requests import resolve_problem


def check_template(template: Any, /, *args: Any, **kwargs: Any) -> Profile:
    """Verifies every instance that supports a call against the reference, and times none.

    `template` is a `KernelTemplate` subclass or its array function, followed by that function's
    arguments. Only the arrays' shapes, types and strides are used. Raises `AssertionError` if an
    instance fails, or if none supports the call.
    """
    function = make_array_function(template) if isinstance(template, type) else template
    try:
        problem = resolve_problem(function, *args, **kwargs)
    except DeclinedProblemError as error:
        raise AssertionError(str(error)) from None
    result = profile(problem, instances(problem.signature), Settings(time=False))
    if not result.trials:
        raise AssertionError(str(result))
    if failures := result.failures:
        headline = (
            f"{len(failures)} of {len(result.trials)} instances fail {problem.format_text()}:"
        )
        raise AssertionError("\n  ".join((headline, *map(str, failures))))
    return result
