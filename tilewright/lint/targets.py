"""Decides whether a kernel can run on a target at all, without a problem from the user."""

import attrs

from algorithms.opencl.target import TARGETS, Target
from algorithms.typed.contraction_kernel import ContractionKernel
from concepts import Verdict
from tilewright.selection.samples import make_sample_problems

_UNLIMITED = 2**62


def check_target(kernel: type, target: Target) -> Verdict | None:
    """Passes if the kernel supports a sample problem there. None if no sample suits the kernel.

    The objections are those to a sample that some device could run, so they concern the target.
    """
    if not issubclass(kernel, ContractionKernel):
        return None
    verdicts = {
        problem: kernel.supports(problem, target) for problem in make_sample_problems(kernel)
    }
    if any(verdicts.values()):
        return Verdict()
    references = [
        attrs.evolve(reference, local_bytes=_UNLIMITED, max_work_group=_UNLIMITED)
        for reference in TARGETS.values()
    ]
    suitable = (
        verdict
        for problem, verdict in verdicts.items()
        if any(kernel.supports(problem, reference) for reference in references)
    )
    return next(suitable, None)
