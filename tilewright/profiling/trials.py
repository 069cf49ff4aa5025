"""Building kernels in parallel, then verifying and timing each."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from typing import Any

import attrs

from algorithms.problems import BaseProblem
from algorithms.runtime.plan import Plan
from tilewright.selection.choice import Choice
from tilewright.verification.scratch import ScratchOperands


class Failure(StrEnum):
    BUILD = "failed to build"
    LAUNCH = "failed to launch"
    WRONG = "is wrong"


@attrs.frozen
class Trial:
    """The outcome for one kernel. `seconds` is None if it failed or was not timed."""

    choice: Choice
    seconds: float | None = None
    failure: Failure | None = None
    reason: str = ""

    def rates(self, problem: BaseProblem) -> tuple[float, float]:
        """Return TFLOP/s and GB/s."""
        assert self.seconds
        return problem.num_ops() / self.seconds / 1e12, problem.num_bytes() / self.seconds / 1e9

    def as_dict(self, problem: BaseProblem) -> dict[str, Any]:
        tflops, gbps = self.rates(problem) if self.seconds else (None, None)
        return {
            "kernel": self.choice.name(),
            "name": self.choice.name("short"),
            "ms": self.seconds and self.seconds * 1e3,
            "tflops": tflops,
            "gb_per_s": gbps,
            "failure": self.failure and f"{self.failure}: {self.reason}",
        }

    def __str__(self) -> str:
        name = self.choice.name("short")
        if self.failure:
            return f"{name} {self.failure}: {self.reason}"
        return f"{name}: {self.seconds * 1e3:.4g} ms" if self.seconds else f"{name} ran"


def get_build_thread_count() -> int:
    """Return the number of kernels to build concurrently."""
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    return min(core_count or 1, 16)


def build_plans(choices: Sequence[Choice], problem: BaseProblem) -> list[Plan | Exception]:
    """Build in threads, since drivers release the GIL. No build overlaps the later timing."""

    def build_plan(choice: Choice) -> Plan | Exception:
        try:
            return choice.plan(problem)
        except Exception as error:  # A user's family may raise anything.
            return error

    with ThreadPoolExecutor(get_build_thread_count(), "tilewright-build") as pool:
        return list(pool.map(build_plan, choices))


def run_trial(
    choice: Choice,
    plan: Plan | Exception,
    scratch: ScratchOperands,
    timer: Callable[[Plan], float | None],
) -> Trial:
    """Verify the kernel, and time it only if its result is correct."""
    if isinstance(plan, Exception):
        return Trial(choice, None, Failure.BUILD, str(plan) or repr(plan))
    try:
        if not (verdict := scratch.verify_plan(plan)):
            return Trial(choice, None, Failure.WRONG, str(verdict))
        return Trial(choice, timer(plan))
    except Exception as error:
        return Trial(choice, None, Failure.LAUNCH, str(error) or repr(error))
