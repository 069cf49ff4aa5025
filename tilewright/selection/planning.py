"""Planning the best kernel, and replacing one that the driver does not build or launch."""

import logging
from collections.abc import Mapping, Sequence

from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import Backend, BuildError, LaunchError
from algorithms.runtime.execution import PlanEntry
from tilewright.selection.choice import Choice
from tilewright.selection.ranking import rank_choices

_log = logging.getLogger("tilewright.dispatch")


def plan_best_kernel(
    problem: BaseProblem,
    device: Backend,
    outputs: Sequence[DeviceArray],
    refusals: Mapping[Choice, LaunchError] | None = None,
) -> PlanEntry:
    """The plan of the best choice that builds, and whose launch is not among the `refusals`."""
    problem, refusals = problem.with_device(device.default_queue_device), refusals or {}
    failures: dict[str, BuildError] = {}
    for choice in rank_choices(problem):
        # What a driver cannot build is mostly common to a family, and each attempt takes seconds.
        if choice.kernel.family.name in failures or choice in refusals:
            continue
        try:
            plan = choice.plan(problem, device)
            break
        except BuildError as error:
            failures[choice.kernel.family.name] = error
    else:
        errors: list[Exception] = [*refusals.values(), *failures.values()]
        raise errors[0]
    for family_name, failure in failures.items():
        _log.warning("skipping the %s family, because %s", family_name, failure)
    # Neither the caller's buffers nor a traceback that holds them may stay in the plan cache.
    outputs = PlanEntry(plan, outputs).outputs

    def make_fallback(error: LaunchError) -> PlanEntry:
        _log.warning("skipping a kernel, because %s", error)
        return plan_best_kernel(
            problem, device, outputs, {**refusals, choice: LaunchError(str(error))}
        )

    return PlanEntry(plan, outputs, make_fallback)
