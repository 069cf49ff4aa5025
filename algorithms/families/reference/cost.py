"""The reference engine's cost model, which decides its split-K count."""

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.opencl.target import Target


@attrs.frozen(kw_only=True)
class ReferenceCoefficients:
    gpu_step: float
    cpu_multiply_add: float


COEFFICIENTS = CoefficientFile(ReferenceCoefficients, __file__)


def estimate_step_cycles(block_size: int, target: Target) -> float:
    """For one k of one work-group. A CPU runs its work-items sequentially."""
    values = COEFFICIENTS.values
    return values.gpu_step if target.is_gpu else values.cpu_multiply_add * block_size
