"""The device and host coefficients that every cost model reads through `Target`."""

import attrs

from algorithms.coefficients import CoefficientFile


@attrs.frozen(kw_only=True)
class TargetCoefficients:
    gpu_bandwidth: float
    cpu_bandwidth: float
    gpu_clock: float
    cpu_clock: float
    gpu_launch_latency: float
    cpu_launch_latency: float
    host_call_overhead: float
    host_launch_overhead: float


COEFFICIENTS = CoefficientFile(TargetCoefficients, __file__)
