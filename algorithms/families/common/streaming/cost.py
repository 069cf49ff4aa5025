"""The cost model of one launch that streams through its operands."""

import math

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div, round_up

CPU_GRAIN_ELEMENTS = 2**14
"""A single-item work-group takes about this many elements, to amortize its scheduling."""
GPU_RESIDENT_THREADS = 2048
WARP_SIZE = 32

_GPU_LANES = 128
_GPU_REGISTERS = 2**16
_GPU_BASE_REGISTERS = 24
_GPU_RESIDENT_GROUPS = 32


@attrs.frozen(kw_only=True)
class StreamingCoefficients:
    cpu_vector_operation: float
    cpu_scalar_operation: float
    cpu_work_item: float
    cpu_work_group_traffic: float
    gpu_memory_latency: float
    gpu_work_group: float
    gpu_peak_bandwidth: float
    gpu_barrier: float
    gpu_issue_interval: float
    gpu_segment_overhead: float
    reload_cache: float
    gather: float


COEFFICIENTS = CoefficientFile(StreamingCoefficients, __file__)


def choose_units_per_group(unit_count: int, element_count: int, target: Target) -> int:
    """For single-item work-groups of about CPU_GRAIN_ELEMENTS, which the cores share evenly."""
    group_count = ceil_div(element_count, CPU_GRAIN_ELEMENTS)
    if group_count > target.compute_units:
        group_count = round_up(group_count, target.compute_units)
    return max(ceil_div(unit_count, max(group_count, 1)), 1)


@attrs.frozen(kw_only=True)
class StreamingWork:
    """`byte_count` is for the whole launch, and the fields after it are for one work-item.

    `segment_bytes` is how much contiguous memory adjacent work-items cover in one access.
    """

    group_count: int
    block_size: int
    vector_width: int
    segment_bytes: int
    byte_count: float
    vector_operations: float
    scalar_operations: float
    gathered_vectors: float = 0
    dependent_loads: float = 1
    barrier_count: int = 0
    live_vectors: int = 1

    def estimate_seconds(self, target: Target) -> float:
        gathered_lanes = self.gathered_vectors * self.vector_width
        scalar_operations = self.scalar_operations + COEFFICIENTS.values.gather * gathered_lanes
        estimate = self._estimate_gpu_seconds if target.is_gpu else self._estimate_cpu_seconds
        return target.launch_seconds + estimate(target, scalar_operations)

    def _estimate_cpu_seconds(self, target: Target, scalar_operations: float) -> float:
        values = COEFFICIENTS.values
        register_count = ceil_div(4 * self.vector_width, target.vector_bytes)
        cycles = (
            values.cpu_vector_operation * self.vector_operations * register_count
            + values.cpu_scalar_operation * scalar_operations
            + values.cpu_work_item * (1 + self.barrier_count)
        )
        group_bytes = self.byte_count / max(self.group_count, 1)
        if self.block_size > 1:  # Its work-items run in turn, so they do not stream.
            group_bytes *= values.cpu_work_group_traffic
        group_seconds = (
            cycles * self.block_size * target.cycle_seconds
            + group_bytes * target.compute_units / target.bytes_per_second
        )
        return ceil_div(self.group_count, target.compute_units) * group_seconds

    def _estimate_gpu_seconds(self, target: Target, scalar_operations: float) -> float:
        """The bounds of bandwidth, scheduling, issue and latency overlap only in part."""
        values = COEFFICIENTS.values
        thread_count = max(self.block_size, WARP_SIZE)
        register_count = _GPU_BASE_REGISTERS + self.live_vectors * self.vector_width
        if thread_count * register_count > _GPU_REGISTERS:
            scalar_operations += self.vector_operations * self.vector_width  # It spills.
        resident_threads = min(GPU_RESIDENT_THREADS, _GPU_REGISTERS // register_count)
        resident_groups = min(max(resident_threads // thread_count, 1), _GPU_RESIDENT_GROUPS)
        groups_per_unit = ceil_div(self.group_count, target.compute_units)
        instructions = self.vector_operations * self.vector_width + scalar_operations
        issue_cycles = groups_per_unit * thread_count * instructions / _GPU_LANES
        latency_cycles = max(groups_per_unit / resident_groups, 1) * (
            values.gpu_memory_latency * self.dependent_loads
            + values.gpu_barrier * self.barrier_count
            + values.gpu_issue_interval * instructions
        )
        traffic = self.byte_count * (1 + values.gpu_segment_overhead / max(self.segment_bytes, 1))
        utilization = values.gpu_peak_bandwidth * max(self.group_count, 1) / target.compute_units
        return math.hypot(
            traffic / (target.bytes_per_second * min(utilization, 1)),
            groups_per_unit * values.gpu_work_group * target.cycle_seconds,
            issue_cycles * target.cycle_seconds,
            latency_cycles * target.cycle_seconds,
        )
