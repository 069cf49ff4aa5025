"""The cost model of layout copies."""

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.opencl.target import Target
from algorithms.placement import MAX_ALIGNMENT, Placement
from concepts import DataType


@attrs.frozen(kw_only=True)
class CopyCoefficients:
    """cost.toml gives the value and unit of each."""

    aligned_traffic: float
    unaligned_gpu_traffic: float


COEFFICIENTS = CoefficientFile(CopyCoefficients, __file__)


def estimate_copy_seconds(workspace: Placement, data_type: type[DataType], target: Target) -> float:
    """The time to copy to or from `workspace`. A GPU is slower if its rows are unaligned."""
    coefficients = COEFFICIENTS.values
    row_stride = min((stride for stride in workspace.strides if stride > 1), default=0)
    if target.is_gpu and row_stride * data_type.size % MAX_ALIGNMENT:
        traffic = coefficients.unaligned_gpu_traffic
    else:
        traffic = coefficients.aligned_traffic
    byte_count = traffic * workspace.span * data_type.size
    return target.launch_seconds + byte_count / target.bytes_per_second
