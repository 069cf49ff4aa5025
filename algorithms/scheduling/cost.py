"""The coefficients of the costs that the scheduler adds to every engine's workload."""

import attrs

from algorithms.coefficients import CoefficientFile


@attrs.frozen(kw_only=True)
class SchedulingCoefficients:
    reduction_traffic: float
    serialized_fraction: float


COEFFICIENTS = CoefficientFile(SchedulingCoefficients, __file__)
