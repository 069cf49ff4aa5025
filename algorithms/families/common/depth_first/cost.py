"""The cost model of the depth-first kernels.

An estimate is the product of a time that depends on the sizes alone and a factor that depends on
the kernel and the channel counts alone. So a new batch or image size selects the same kernel, and
needs no build.
"""

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.common.depth_first.blocking import Blocking, Channels, get_row_count
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div

_L1_BYTES = 32 * 1024


@attrs.frozen(kw_only=True)
class DepthFirstCoefficients:
    multiply_add: float
    depthwise_multiply_add: float
    operand_load: float
    accumulator_update: float
    activation: float
    tensor_access: float
    weight_access: float
    cache_overflow: float
    work_item: float
    weight_packing: float


COEFFICIENTS = CoefficientFile(DepthFirstCoefficients, __file__)


@attrs.frozen(kw_only=True)
class Partition:
    """Each of `tile_count` tiles is split into `part_count` parts of the hidden channels.

    `input_rows` and `output_rows` count one tile's pixels or rows.
    """

    tile_count: int
    part_count: int
    input_rows: float
    output_rows: int

    def estimate_seconds(self, channels: Channels, target: Target) -> float:
        """With ideal register tiles. It includes the launch that adds the parts."""
        values, width = COEFFICIENTS.values, target.vector_bytes // 4
        panel_count = ceil_div(channels.hidden, 2 * width)
        hidden = ceil_div(panel_count, self.part_count) * channels.hidden / panel_count
        expansion = channels.input * values.multiply_add + values.activation * bool(channels.input)
        depthwise = channels.taps * values.depthwise_multiply_add
        depthwise += values.activation * bool(channels.taps)
        projection = channels.output * values.multiply_add
        # With fewer rows than a register tile has, it computes the missing ones too.
        min_rows = get_row_count(2, target) - 1
        vector_cycles = max(self.input_rows, min_rows) * expansion
        vector_cycles += max(self.output_rows, min_rows) * (depthwise + projection)
        accesses = self.input_rows * (channels.input or hidden)
        accesses += self.output_rows * (channels.output or hidden)
        weight_bytes = 4 * hidden * (channels.input + channels.output)
        cycles = values.work_item + max(
            hidden / width * vector_cycles
            + 4 * accesses * values.tensor_access
            + weight_bytes * values.weight_access,
            weight_bytes * target.compute_units / target.bytes_per_second / target.cycle_seconds,
        )
        cycles *= ceil_div(self.tile_count * self.part_count, target.compute_units)
        if self.part_count == 1 or not channels.output:
            return target.launch_seconds + cycles * target.cycle_seconds
        accesses = self.tile_count * self.output_rows * channels.output * (self.part_count + 1)
        cycles += 4 * accesses * values.tensor_access / target.compute_units
        return 2 * target.launch_seconds + cycles * target.cycle_seconds


def estimate_slowdown(blocking: Blocking, input_ratio: int) -> float:
    """The time of the matrix products with these register tiles ÷ that of their multiply-adds.

    There are `input_ratio` rows of input for each row of output.
    """
    values, channels, target = COEFFICIENTS.values, blocking.channels, blocking.target

    def estimate_panel_cycles(vector_count: int, k_count: int, k_block: int) -> float:
        if not vector_count:
            return 0
        load_count = 1 + vector_count / get_row_count(vector_count, target)
        step_cycles = vector_count * values.multiply_add + load_count * values.operand_load
        update_count = vector_count * ceil_div(k_count, k_block)
        return k_count * step_cycles + update_count * values.accumulator_update

    def estimate_projection_cycles(vector_count: int) -> float:
        return estimate_panel_cycles(vector_count, channels.hidden, blocking.chunk_channels)

    full_count, tail = divmod(blocking.output_vectors, blocking.projection_vectors)
    cycles = (
        estimate_panel_cycles(blocking.expansion_vectors, channels.input, channels.input or 1)
        * blocking.panel_count
        * input_ratio
        + estimate_projection_cycles(blocking.projection_vectors) * full_count
        + estimate_projection_cycles(tail)
    )
    ideal = (channels.input * input_ratio + channels.output) * channels.hidden / blocking.width
    ideal *= values.multiply_add
    panel_bytes = 4 * blocking.chunk_channels * blocking.projection_vectors * blocking.width
    overflow = values.cache_overflow * max(2 * panel_bytes / _L1_BYTES - 1, 0)
    return (cycles / ideal if ideal else 1) + overflow


def estimate_packing_seconds(element_count: int, target: Target) -> float:
    cycles = element_count * COEFFICIENTS.values.weight_packing / target.compute_units
    # What exceeds the cores' caches is read from memory and written back.
    byte_count = max(8 * element_count - target.compute_units * target.cache_bytes, 0)
    memory_seconds = byte_count / target.bytes_per_second
    return target.launch_seconds + cycles * target.cycle_seconds + memory_seconds
