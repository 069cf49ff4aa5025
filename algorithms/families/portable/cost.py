"""The portable engine's cost model."""

import math
from collections.abc import Sequence

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.families.portable.tile_loader import TileLoader
from algorithms.families.portable.tiling import Tiling
from algorithms.opencl.target import Target
from concepts import DataType

# A GPU's compute unit is modelled as an NVIDIA multiprocessor.
_LANES_PER_COMPUTE_UNIT = 128
_REGISTERS_PER_COMPUTE_UNIT = 65536
_MAX_REGISTERS_PER_THREAD = 255
_REGISTER_BYTES = 4
_MIN_RESIDENT_GROUPS = 2  # One work-group computes while the other waits at a barrier.


@attrs.frozen(kw_only=True)
class PortableCoefficients:
    vector_local_read: float
    scalar_local_read: float
    serialized_read_fraction: float
    slow_multiply_add: float
    barrier: float
    global_load: float
    base_registers: float
    spill_exponent: float
    gpu_load_latency: float
    gpu_tile_latencies: float
    gpu_output_store: float
    cpu_output_store: float


COEFFICIENTS = CoefficientFile(PortableCoefficients, __file__)


@attrs.frozen
class TileCost:
    """The cycles of `resident_groups` work-groups that share one compute unit."""

    resident_groups: int
    step_cycles: float
    epilogue_cycles: float


def estimate_tile_cost(
    tiling: Tiling, loaders: Sequence[TileLoader], accumulation: type[DataType], target: Target
) -> TileCost:
    values = COEFFICIENTS.values
    value_count = tiling.accumulator_count + tiling.m.accumulator_count + tiling.n.accumulator_count
    register_count = value_count * (accumulation.size // _REGISTER_BYTES) + values.base_registers
    spill_factor = max(1, register_count / _MAX_REGISTERS_PER_THREAD) ** values.spill_exponent
    cycles = _estimate_thread_cycles(tiling, loaders, accumulation) * spill_factor
    cycles *= tiling.block_size
    output_count = tiling.accumulator_count * tiling.block_size
    if not target.is_gpu:
        return TileCost(1, cycles, values.cpu_output_store * output_count)
    cycles /= _LANES_PER_COMPUTE_UNIT
    latency = values.gpu_load_latency
    occupancy = max(int(_REGISTERS_PER_COMPUTE_UNIT // (register_count * tiling.block_size)), 1)
    # Co-resident work-groups finish together, so count only those needed to hide the latency.
    resident_groups = min(occupancy, max(math.ceil(latency / cycles), _MIN_RESIDENT_GROUPS))
    store_cycles = resident_groups * output_count * values.gpu_output_store
    return TileCost(
        resident_groups,
        step_cycles=max(resident_groups * cycles, latency),
        epilogue_cycles=values.gpu_tile_latencies * latency + store_cycles,
    )


def _estimate_thread_cycles(
    tiling: Tiling, loaders: Sequence[TileLoader], accumulation: type[DataType]
) -> float:
    """For one work-item and one K step, without register spills."""
    values, word_count = COEFFICIENTS.values, accumulation.size // _REGISTER_BYTES
    read_cycles = sum(
        loader.layout.accumulator_count
        * (values.vector_local_read if loader.local_read_width > 1 else values.scalar_local_read)
        for loader in loaders
    )
    is_full_rate = word_count == 1 and not accumulation.is_integer
    multiply_cycles = tiling.accumulator_count * (1 if is_full_rate else values.slow_multiply_add)
    cycles_per_k = max(multiply_cycles, read_cycles * word_count)
    cycles_per_k += read_cycles * values.serialized_read_fraction
    load_cycles = sum(
        values.global_load * math.prod(loader.slice_shape) / loader.global_load.width
        for loader in loaders
    )
    return tiling.k_per_wave * cycles_per_k + (values.barrier / tiling.buffer_count + load_cycles)
