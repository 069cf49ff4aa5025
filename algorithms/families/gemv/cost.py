"""The matrix-vector engines' cost models. The CPU's also partitions the work among the cores."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.contraction import Contraction, Dimension, View
from algorithms.families.gemv.blocking import CpuBlocking, GroupBlocking
from algorithms.opencl.arithmetic import I64
from algorithms.opencl.engine import Workload
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div, round_up
from algorithms.scheduling import split_k
from concepts import I32, PassThrough


@attrs.frozen(kw_only=True)
class GemvCoefficients:
    """cost.toml gives the value and unit of each."""

    multiply_add: float
    int32_multiply_add: float
    int64_multiply_add: float
    multiply_add_latency: float
    vector_load: float
    matrix_stall: float
    widening: float
    float8_widening: float
    operation_stage: float
    gathered_load: float
    partial_load: float
    line_overhead: float
    line_restart: float
    total_update: float
    lane_sum: float
    joint_lane_sum: float
    vector_store: float
    scalar_store: float
    tile_overhead: float
    row_overhead: float
    thread_wakeup: float

    group_step_latency: float
    group_overhead: float
    resident_threads: float
    emulated_multiply_add: float


COEFFICIENTS = CoefficientFile(GemvCoefficients, __file__)


class Partition(NamedTuple):
    """`workload.tiles` work-items share the tiles, each of which has `tile_columns`."""

    workload: Workload
    tile_columns: int


def choose_partition(
    c: Contraction, blocking: CpuBlocking, target: Target, part_count: int | None
) -> Partition:
    """The fastest partition with `part_count` split-K parts, or with its best count if None."""

    def estimate_seconds(partition: Partition) -> float:
        return split_k.choose_part_count(c, partition.workload, target, part_count)[1]

    return min(_enumerate_partitions(c, blocking, target), key=estimate_seconds)


def _enumerate_partitions(
    c: Contraction, blocking: CpuBlocking, target: Target
) -> Iterator[Partition]:
    algorithm, core_count, values = blocking.algorithm, target.compute_units, COEFFICIENTS.values
    g, m, n, k = (int(c.extent(dimension)) for dimension in ("g", "m", "n", "k"))
    outer_count = g * ceil_div(m, algorithm.m_per_block)
    rows = round_up(min(m, algorithm.m_per_block), algorithm.rows)
    column_unit = algorithm.width if blocking.line_dimension == "n" else algorithm.streams
    k_step = math.lcm(blocking.step_depth, algorithm.width)
    thread_counts = {core_count, *(2**power for power in range(core_count.bit_length()))}
    for thread_count in sorted(thread_counts):
        balanced_multiple = 1
        if outer_count < 8 * thread_count:
            balanced_multiple = thread_count // math.gcd(thread_count, outer_count)
        n_tile_count = round_up(ceil_div(n, blocking.n_per_block), balanced_multiple)
        columns = round_up(ceil_div(n, n_tile_count), column_unit)
        tile_count = outer_count * ceil_div(n, columns)
        group_count = min(thread_count, tile_count)
        seconds = ceil_div(tile_count, group_count) * target.cycle_seconds
        cycles_per_k, tile_cycles = _estimate_tile_cycles(c, blocking, rows, min(columns, n))
        workload = Workload(
            tiles=group_count,
            slots=core_count,
            k_step=k_step,
            step_seconds=min(k_step, k) * cycles_per_k * seconds,
            tile_seconds=tile_cycles * seconds + (group_count > 1) * values.thread_wakeup * 1e-6,
            block_length=_get_block_length(blocking, k),
        )
        yield Partition(workload, columns)


def _get_block_length(blocking: CpuBlocking, k: int) -> int:
    """The AXPY form adds to the totals after each step, and the other after each block of k."""
    if blocking.line_dimension == "n":
        return blocking.step_depth
    width = blocking.algorithm.width
    return width if k <= blocking.k_per_block else blocking.k_per_block // width


def _estimate_tile_cycles(
    c: Contraction, blocking: CpuBlocking, rows: int, columns: int
) -> tuple[float, float]:
    """The cycles for each index of k, and those spent once."""
    algorithm, values, k = blocking.algorithm, COEFFICIENTS.values, int(c.extent("k"))
    width, pass_count = algorithm.width, rows // algorithm.rows
    multiply_add = {I32: values.int32_multiply_add, I64: values.int64_multiply_add}.get(
        c.accumulation, values.multiply_add
    )
    # The cycles below are for one vector of b and one register block of rows.
    arithmetic = algorithm.rows * multiply_add
    conversion = _estimate_conversion_cycles(c, c.b, blocking.line_dimension, width)
    if blocking.line_dimension == "n":
        loads = (1 + algorithm.rows / algorithm.vectors) * values.vector_load
        update = algorithm.rows * values.total_update / algorithm.streams
        vector_cycles = max(arithmetic + conversion, loads) + update
        line_cycles = ceil_div(columns, width) * vector_cycles
        cycles_per_k = pass_count * (line_cycles + bool(columns % width) * values.partial_load)
        cycles_per_k += values.line_overhead + (columns < c.extent("n")) * values.line_restart
    else:
        loads = (1 + algorithm.rows / algorithm.streams) * values.vector_load
        latency = values.multiply_add_latency / (algorithm.streams * algorithm.vectors)
        depth = k / ceil_div(k, blocking.k_per_block)
        line_cycles = ceil_div(k, width) / k * max(arithmetic + conversion, loads, latency)
        lane_sum = values.joint_lane_sum if blocking.has_joint_lane_sum else values.lane_sum
        line_cycles += (algorithm.rows * lane_sum + values.line_overhead) / depth
        line_cycles += bool(k % width) * values.partial_load / k
        cycles_per_k = pass_count * round_up(columns, algorithm.streams) * line_cycles
    cycles_per_k += columns * c.b.data_type.size * values.matrix_stall
    staging = _estimate_conversion_cycles(c, c.a, "k", width) + 2 * values.vector_load
    cycles_per_k += rows * staging / width
    vector_count = columns // width if c.is_contiguous(c.e, "n") else 0
    row_cycles = vector_count * values.vector_store + values.row_overhead
    row_cycles += (columns - vector_count * width) * values.scalar_store
    return cycles_per_k, rows * row_cycles + values.tile_overhead


def _estimate_conversion_cycles(
    c: Contraction, view: View, dimension: Dimension, width: int
) -> float:
    """What one vector of `view` costs beyond a plain load."""
    values = COEFFICIENTS.values
    cycles = 0.0 if c.is_contiguous(view, dimension) else width * values.gathered_load
    if view.data_type is not c.accumulation:
        is_float8 = view.data_type.size == 1 and not view.data_type.is_integer
        cycles += values.float8_widening if is_float8 else values.widening
    if view.operation is not PassThrough:
        cycles += len(view.operation.stages) * values.operation_stage
    return cycles


def make_group_workload(c: Contraction, blocking: GroupBlocking, target: Target) -> Workload:
    algorithm, values = blocking.algorithm, COEFFICIENTS.values
    step_elements = blocking.group_columns * blocking.step_depth
    if target.is_gpu:
        resident_count = max(int(values.resident_threads) // algorithm.block_size, 1)
        slots = target.compute_units * resident_count
        memory_seconds = slots * step_elements * c.b.data_type.size / target.bytes_per_second
        step_seconds = max(memory_seconds, values.group_step_latency * target.cycle_seconds)
    else:
        slots = target.compute_units
        cycles = algorithm.rows * step_elements * values.emulated_multiply_add
        step_seconds = cycles * target.cycle_seconds
    m_tile_count = ceil_div(c.extent("m"), algorithm.rows)
    return Workload(
        tiles=c.extent("g") * m_tile_count * ceil_div(c.extent("n"), blocking.group_columns),
        slots=slots,
        k_step=blocking.step_depth,
        step_seconds=step_seconds,
        tile_seconds=values.group_overhead * target.cycle_seconds,
        block_length=algorithm.k_threads,
    )
