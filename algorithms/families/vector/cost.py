"""The vector engine's cost model, which also chooses the output tile of a work-item."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from algorithms.coefficients import CoefficientFile
from algorithms.contraction import Dimension, View
from algorithms.families.vector.blocking import Blocking
from algorithms.families.vector.descriptor import K_STEP
from algorithms.families.vector.prefetch import MIN_PREFETCHING_REGISTER_BLOCKS
from algorithms.opencl.engine import Workload
from algorithms.placement import ceil_div, round_up
from algorithms.scheduling import split_k

_ROW_SUBDIVISIONS = 1, 2, 4
_MAX_FREE_ROW_STREAMS = 4
_MAX_UNSPILLED_POINTERS = 6  # More row pointers leave no general-purpose register free.

# More than so many cache lines, at a multiple of this stride, conflict in the cache's sets.
_MAX_CONFLICT_FREE_LINES = 16
_CONFLICT_STRIDE_BYTES = 1024


@attrs.frozen(kw_only=True)
class VectorCoefficients:
    """cost.toml gives the value and unit of each."""

    core_imbalance: float
    idle_tail: float

    tile_overhead: float
    prepacked_tile_overhead: float
    row_overhead: float
    vector_store: float
    transposed_store: float
    scalar_store: float
    conflicting_scalar_store: float

    multiply_add_throughput: float
    load_throughput: float
    multiply_add_latency: float
    accumulator_update: float
    min_updated_accumulators: float
    edge_panel_overhead: float

    segment_overhead: float
    row_stream: float
    pointer_spill_factor: float
    cached_span: float
    refetch_penalty: float
    cached_read: float
    contiguous_read: float
    strided_matrix_read: float
    strided_image_read: float

    vector_pack: float
    transposed_vector_pack: float
    gathered_pack: float
    boundary_gather: float
    image_stall: float
    matrix_stall: float
    prefetched_matrix_stall: float
    prepacked_stall: float
    prepack: float
    cold_stall: float
    stream_restart: float
    cached_transpose_depth: float
    index_division: float


COEFFICIENTS = CoefficientFile(VectorCoefficients, __file__)


class Tiling(NamedTuple):
    """A division of the output into tiles of `tile_rows` × `tile_columns`, with its cost."""

    workload: Workload
    tile_rows: int
    tile_columns: int


def choose_tiling(blocking: Blocking, part_count: int | None) -> Tiling:
    """The fastest tiling with `part_count` split-K parts, or with its best count if None."""

    def estimate_seconds(tiling: Tiling) -> float:
        _, seconds = split_k.choose_part_count(
            blocking.contraction, tiling.workload, blocking.target, part_count
        )
        return seconds

    return min(_enumerate_tilings(blocking), key=estimate_seconds)


def _enumerate_tilings(blocking: Blocking) -> Iterator[Tiling]:
    c, descriptor, target = blocking.contraction, blocking.descriptor, blocking.target
    coefficients = COEFFICIENTS.values
    g, m, n = (int(c.extent(dimension)) for dimension in ("g", "m", "n"))
    microkernel_cycles = _estimate_microkernel_cycles(blocking)
    a_cycles = _estimate_a_cycles(blocking)
    b_packing_cycles = _estimate_packing_cycles(
        blocking, c.b, blocking.b_load_dimension, transposes=blocking.b_load_dimension == "k"
    )
    store_cycles = _estimate_store_cycles(blocking)
    for rows, columns in _list_tile_sizes(blocking, g, m, n):
        tile_count = g * ceil_div(m, rows) * ceil_div(n, columns)
        panel_count = _count_panels(blocking, min(columns, n))
        b_cycles, tile_cycles = b_packing_cycles, coefficients.tile_overhead
        if blocking.is_b_prepacked:
            b_cycles, startup_cycles = _estimate_streaming_cycles(blocking, rows, columns)
            wave_count = ceil_div(tile_count, target.compute_units)
            tile_cycles = coefficients.prepacked_tile_overhead + startup_cycles / wave_count
        tile_cycles += rows * (columns * store_cycles + coefficients.row_overhead)
        register_blocks = rows / descriptor.rows * panel_count
        cycles_per_k = register_blocks * microkernel_cycles + rows * a_cycles + columns * b_cycles
        full_tiles = g * round_up(m, descriptor.rows) / rows * _count_panels(blocking, n)
        cycle_seconds = target.cycle_seconds * _estimate_wave_factor(
            tile_count, full_tiles / panel_count, target.compute_units
        )
        workload = Workload(
            tiles=tile_count,
            slots=target.compute_units,
            k_step=K_STEP,
            step_seconds=K_STEP * cycles_per_k * cycle_seconds,
            tile_seconds=tile_cycles * cycle_seconds,
            block_length=blocking.max_block_depth,
        )
        yield Tiling(workload, rows, columns)


def _list_tile_sizes(blocking: Blocking, g: int, m: int, n: int) -> list[tuple[int, int]]:
    """The largest tiles, and smaller ones whose count the core count divides."""
    descriptor, core_count = blocking.descriptor, blocking.target.compute_units

    def balance_count(count: int, other_count: int) -> int:
        return round_up(count, core_count // math.gcd(core_count, g * other_count))

    min_m_count = ceil_div(m, descriptor.m_per_block)
    min_n_count = ceil_div(n, descriptor.n_per_block)
    counts = {(min_m_count, min_n_count), (min_m_count, balance_count(min_n_count, min_m_count))}
    for power in range(core_count.bit_length()):
        n_count = min_n_count * 2**power
        # Without packing, short tiles cost little, and idle cores can take them from slow ones.
        for factor in _ROW_SUBDIVISIONS if blocking.is_b_prepacked else (1,):
            counts.add((balance_count(min_m_count * factor, n_count), n_count))
    sizes = {
        (
            round_up(ceil_div(m, m_count), descriptor.rows),
            round_up(ceil_div(n, n_count), descriptor.columns),
        )
        for m_count, n_count in counts
    }
    return sorted(sizes, reverse=True)


def _estimate_wave_factor(tile_count: int, full_tiles: float, core_count: int) -> float:
    """A launch's time ÷ that of whole waves of full tiles. Its work is that of `full_tiles`.

    Cores differ in speed, which more waves even out. Edge tiles shorten the last wave.
    """
    coefficients, wave_count = COEFFICIENTS.values, ceil_div(tile_count, core_count)
    if tile_count < core_count:
        return 1  # Split-K may fill the wave.
    whole_waves = 1 + coefficients.core_imbalance / (wave_count + 2)
    stolen_waves = (full_tiles / core_count + coefficients.idle_tail) / wave_count
    return min(whole_waves, stolen_waves) if wave_count > 1 else whole_waves


def _count_panels(blocking: Blocking, columns: int) -> float:
    """The cost of `columns` in full panels. An edge panel needs more loads for each product."""
    descriptor = blocking.descriptor
    full_panels, edge_columns = divmod(columns, descriptor.columns)
    if not edge_columns:
        return full_panels
    vectors = ceil_div(edge_columns, descriptor.width) + COEFFICIENTS.values.edge_panel_overhead
    return full_panels + min(vectors / descriptor.vectors, 1)


def _estimate_microkernel_cycles(blocking: Blocking) -> float:
    """For one k index of one register block."""
    c, descriptor, coefficients = blocking.contraction, blocking.descriptor, COEFFICIENTS.values
    k_per_block = descriptor.k_per_block
    vector_bytes = descriptor.width * c.accumulation.size
    registers_per_vector = ceil_div(vector_bytes, blocking.target.vector_bytes)
    accumulator_count = descriptor.rows * descriptor.vectors
    bottleneck_cycles = max(
        accumulator_count / coefficients.multiply_add_throughput,
        (descriptor.rows + descriptor.vectors) / coefficients.load_throughput,
        coefficients.multiply_add_latency,
    )
    cycles = registers_per_vector * bottleneck_cycles / blocking.k_per_lane
    update_count = max(accumulator_count, coefficients.min_updated_accumulators)
    cycles += coefficients.accumulator_update * update_count / min(k_per_block, c.extent("k"))
    if indirect := blocking.indirect_access:
        cycles += coefficients.segment_overhead / min(indirect.max_segment_length, k_per_block)
        if indirect.is_single_segment:
            # Matrix rows compete for the same sets of L1, which may be shared with another thread.
            cycles += coefficients.row_stream * max(descriptor.rows - _MAX_FREE_ROW_STREAMS, 0)
        if descriptor.rows > _MAX_UNSPILLED_POINTERS:
            cycles *= coefficients.pointer_spill_factor
        # The more memory a k block of a spans, the more of it is fetched again for each panel.
        span_bytes = abs(c.a.address.get_step(c.k[-1])) * k_per_block * c.a.data_type.size
        uncached_spans = max(span_bytes / coefficients.cached_span - 1, 0)
        cycles *= 1 + coefficients.refetch_penalty * uncached_spans
    return cycles


def _estimate_store_cycles(blocking: Blocking) -> float:
    """For one element of e."""
    c, coefficients = blocking.contraction, COEFFICIENTS.values
    if c.is_contiguous(c.e, "n"):
        return coefficients.vector_store / blocking.descriptor.width
    if blocking.stores_columns:
        width = blocking.descriptor.width
        scalar_share = blocking.e_inner_m_axis.extent % width / blocking.e_inner_m_axis.extent
        return coefficients.transposed_store / width + scalar_share * coefficients.scalar_store
    stride_bytes = c.e.address.get_step(c.n[-1]) * c.e.data_type.size
    if stride_bytes % _CONFLICT_STRIDE_BYTES == 0 and c.extent("n") > _MAX_CONFLICT_FREE_LINES:
        return coefficients.conflicting_scalar_store
    return coefficients.scalar_store


def _estimate_a_cycles(blocking: Blocking) -> float:
    """For packing one element of a, or for reading it indirectly."""
    c, indirect, coefficients = blocking.contraction, blocking.indirect_access, COEFFICIENTS.values
    if indirect and indirect.is_contiguous:
        # Overlapping taps find their rows in the cache, as does every tile of a small a.
        stored_count = c.a.last + 1
        is_cached = stored_count * c.a.data_type.size <= blocking.target.cache_bytes
        miss_rate = 0 if is_cached else min(stored_count / c.extent("m") / c.extent("k"), 1)
        read_cycles = coefficients.cached_read + miss_rate * coefficients.contiguous_read
        return read_cycles + _estimate_restart_cycles(blocking)
    if indirect:
        # A strided matrix comes from memory. An image comes from the cache, as its taps overlap.
        is_matrix = c.is_linear(c.a, "k")
        return coefficients.strided_matrix_read if is_matrix else coefficients.strided_image_read
    transposes = blocking.a_load_dimension == "m"
    cycles = _estimate_packing_cycles(blocking, c.a, blocking.a_load_dimension, transposes)
    if transposes:
        # A deep block exceeds the cache, and few rows share the divisions that decompose each k.
        cycles *= max(blocking.descriptor.k_per_block / coefficients.cached_transpose_depth, 1)
        cycles += coefficients.index_division * (len(c.get_fused_axes([c.a], "k")) - 1)
    return cycles


def _estimate_streaming_cycles(blocking: Blocking, rows: int, columns: int) -> tuple[float, float]:
    """For one element of a prepacked b in each tile, and before each core's first tile."""
    c, coefficients = blocking.contraction, COEFFICIENTS.values
    element_bytes = c.accumulation.size / blocking.k_per_lane
    depth = min(c.extent("k"), blocking.max_block_depth)
    block_bytes = depth * columns * element_bytes
    startup_cycles = block_bytes * coefficients.cold_stall
    if not c.b.is_constant:
        target, panel_count = blocking.target, blocking.prepacked_panel_count
        panel_cycles = c.extent("k") * blocking.descriptor.columns * coefficients.prepack
        startup_cycles += ceil_div(panel_count, target.compute_units) * panel_cycles
        startup_cycles += target.launch_seconds / target.cycle_seconds
    if depth == c.extent("k") and columns >= c.extent("n"):
        return 0, startup_cycles
    # Few register blocks prefetch only a part of the next block, and a large one evicts this one.
    exposed = max(1 - rows / blocking.descriptor.rows / MIN_PREFETCHING_REGISTER_BLOCKS, 0)
    exposed += max(3 * block_bytes / blocking.target.cache_bytes - 1, 0)
    stall_per_byte = coefficients.prepacked_stall + exposed * coefficients.cold_stall
    return element_bytes * stall_per_byte, startup_cycles


def _estimate_packing_cycles(
    blocking: Blocking, view: View, load_dimension: Dimension, transposes: bool
) -> float:
    """For one element of `view`."""
    c, width, coefficients = blocking.contraction, blocking.descriptor.width, COEFFICIENTS.values
    if not c.is_contiguous(view, load_dimension):
        return coefficients.gathered_pack
    vector_cycles = coefficients.transposed_vector_pack if transposes else coefficients.vector_pack
    cycles = vector_cycles / width
    *outer_axes, axis = c.get_axes(load_dimension)
    if outer_axes and any(window.get_step(axis) for window in view.windows):
        # A vector that touches the padding at the end of an image row is gathered.
        cycles += coefficients.boundary_gather * min(width / axis.extent, 1)
    if view.windows:
        stall_per_byte = coefficients.image_stall  # Overlapping taps mostly hit the cache.
    elif load_dimension == "k":
        stall_per_byte = coefficients.matrix_stall
    else:
        stall_per_byte = coefficients.prefetched_matrix_stall
    restart_cycles = _estimate_restart_cycles(blocking) if load_dimension == "k" else 0
    return cycles + (view.data_type.size * stall_per_byte + restart_cycles)


def _estimate_restart_cycles(blocking: Blocking) -> float:
    """For one element of a matrix row that spans several k blocks: each restarts the stream."""
    k_per_block, k_axes = blocking.descriptor.k_per_block, blocking.contraction.k
    if len(k_axes) == 1 and k_axes[0].extent > k_per_block:
        return COEFFICIENTS.values.stream_restart / k_per_block
    return 0
