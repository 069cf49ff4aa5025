"""The direct kernels that are worth estimating for a problem."""

import itertools
import math
from collections.abc import Iterator

import attrs

from algorithms.families.common.limits import MAX_GROUP_CHANNELS, get_group_channel_counts
from algorithms.families.direct.descriptor import MAX_TILE_PIXELS, Direct
from algorithms.families.direct.tiling import CACHE_LINE_BYTES
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from algorithms.problems import ConvProblem
from concepts import BackwardData, BackwardWeight

SHIPPED_DESCRIPTOR = Direct(vectors=4, block_size=64)

_CPU_PIXEL_COUNTS = 14, 12, 10, 8, 7, 6, 4
_CPU_GRADIENT_PIXEL_COUNTS = 14, 12, 7, 4
_MAX_CPU_BLOCK_CHANNELS = 2048
_MAX_NARROW_BLOCK_CHANNELS = 192
_MANY_PIXELS_PER_CORE = 1024
_MAX_CPU_GROUP_CHANNELS = 64
_TILE_OVERHEAD_WEIGHTS = 9  # Addressing a tile takes about as long as applying so many weights.
_MAX_GPU_BLOCK_VECTORS = 36
_MAX_CPU_FILTER_BYTES = 192 * 1024
_MAX_GPU_FILTER_BYTES = 40 * 1024


def enumerate_candidates(problem: ConvProblem, target: Target) -> Iterator[Direct]:
    input_channels, output_channels = get_group_channel_counts(problem)
    if input_channels <= MAX_GROUP_CHANNELS:
        enumerate_for_target = _enumerate_for_gpu if target.is_gpu else _enumerate_for_cpu
        yield from enumerate_for_target(problem, target)
    elif not target.is_gpu:
        if output_channels <= MAX_GROUP_CHANNELS:
            yield from _enumerate_channel_reductions(problem, target)
        # Without a filter to slide, each input is loaded for a single multiply-add.
        is_sliding = _get_row_tap_count(problem) > 1
        is_wide = output_channels >= _get_native_width(problem, target)
        if is_sliding and is_wide and input_channels <= _MAX_CPU_GROUP_CHANNELS:
            yield from _enumerate_for_cpu(problem, target)


def _enumerate_channel_reductions(problem: ConvProblem, target: Target) -> Iterator[Direct]:
    input_channels, _ = get_group_channel_counts(problem)
    native_width = _get_native_width(problem, target)
    if problem.direction is BackwardWeight:  # Its last vector may overlap the previous one.
        width = native_width if native_width <= input_channels else native_width // 2
    else:
        width = math.gcd(input_channels, native_width)
    vectors = ceil_div(input_channels, width)
    descriptor = attrs.evolve(_get_cpu_descriptor(problem, target), sums_lanes=True)
    for pixels in _get_cpu_pixel_counts(problem, width, target):
        yield attrs.evolve(descriptor, width=width, vectors=vectors, pixels=pixels)


def _enumerate_for_cpu(problem: ConvProblem, target: Target) -> Iterator[Direct]:
    _, output_channels = get_group_channel_counts(problem)
    native_width = _get_native_width(problem, target)
    # If one group fills a register, a vector of two groups needs a shuffle for each accumulator.
    max_width = native_width if output_channels == native_width else 2 * native_width
    widths = [width for width in _get_admissible_widths(problem) if width <= max_width]
    descriptor = _get_cpu_descriptor(problem, target)
    for width in [width for width in widths if width >= native_width] or widths[-1:]:
        for vectors in _get_cpu_vector_counts(problem, width, target):
            for pixels in _get_cpu_pixel_counts(problem, width, target):
                yield attrs.evolve(descriptor, width=width, vectors=vectors, pixels=pixels)


def _get_cpu_descriptor(problem: ConvProblem, target: Target) -> Direct:
    """Several work-groups on each core even out differences in the cores' speed."""
    return Direct(block_size=1, groups_per_unit=4 if _has_many_pixels(problem, target) else 1)


def _get_native_width(problem: ConvProblem, target: Target) -> int:
    return target.vector_bytes // problem.accumulation_data_type.size


def _get_cpu_pixel_counts(problem: ConvProblem, width: int, target: Target) -> list[int]:
    """Returns the tile lengths that leave registers for an input and a row of taps, if any do."""
    row_length, native_width = _get_row_length(problem), _get_native_width(problem, target)
    register_count = (target.vector_registers - 1) // ceil_div(width, native_width)
    counts = {min(count, row_length) for count in _CPU_PIXEL_COUNTS if count < register_count}
    if problem.direction is BackwardWeight:  # Its remainder loop spares a program for each length.
        counts = counts.intersection(_CPU_GRADIENT_PIXEL_COUNTS) or counts
    fitting = {count for count in counts if count + _get_row_tap_count(problem) <= register_count}
    return sorted(fitting or counts, reverse=True)


def _get_cpu_vector_counts(problem: ConvProblem, width: int, target: Target) -> list[int]:
    """Returns the widest channel block, and for few pixels one that gives each core its own."""
    widest = _choose_vector_count(problem, width, _MAX_CPU_BLOCK_CHANNELS // width, target)
    if _has_many_pixels(problem, target):
        return [widest]
    input_channels, output_channels = get_group_channel_counts(problem)
    total, core_count = ceil_div(output_channels * problem.groups, width), target.compute_units
    max_vectors = min(_MAX_NARROW_BLOCK_CHANNELS // width, total // core_count, widest)
    # Two cores must not write to one cache line.
    multiple = max(CACHE_LINE_BYTES // (width * problem.specs[-1].data_type.size), 1)
    block_overhead = _TILE_OVERHEAD_WEIGHTS / (input_channels * math.prod(problem.geometry.filter))
    narrow = min(
        range(max_vectors // multiple * multiple, 0, -multiple),
        key=lambda count: ceil_div(total, count * core_count) * (count + block_overhead),
        default=widest,
    )
    return [*dict.fromkeys((widest, narrow))]


def _has_many_pixels(problem: ConvProblem, target: Target) -> bool:
    """Whether staging all the weights several times on each core takes a negligible time."""
    pixel_count = problem.batch * math.prod(problem.geometry.output_size)
    return pixel_count >= _MANY_PIXELS_PER_CORE * target.compute_units


def _enumerate_for_gpu(problem: ConvProblem, target: Target) -> Iterator[Direct]:
    _, output_channels = get_group_channel_counts(problem)
    is_backward_weight = problem.direction is BackwardWeight
    # A vector lies within one group, unless every group has a single output channel.
    divided = problem.groups if output_channels == 1 else output_channels
    widths = [width for width in (1, 2, 4, 8) if divided % width == 0][-3:]
    tiles = _enumerate_tiles(problem, (14, 7, 4), (1, 2, 4))
    for width, (pixels, rows) in itertools.product(widths, tiles):
        register_count = _estimate_gpu_registers(problem, width, pixels, rows)
        if register_count <= (150 if rows == 1 else 112):
            block_size, groups_per_unit = 256, 2
        elif register_count <= 168 and is_backward_weight and target.max_work_group >= 384:
            block_size, groups_per_unit = 384, 1
        else:
            continue
        outer_tap_count = math.prod(problem.geometry.filter[:-1]) // rows
        max_vectors = block_size // outer_tap_count if is_backward_weight else block_size
        max_vectors = min(max_vectors, _MAX_GPU_BLOCK_VECTORS)
        yield Direct(
            width=width,
            vectors=_choose_vector_count(problem, width, max_vectors, target),
            pixels=pixels,
            rows=rows,
            block_size=block_size,
            groups_per_unit=groups_per_unit,
        )


def _estimate_gpu_registers(problem: ConvProblem, width: int, pixels: int, rows: int) -> int:
    """Returns a work-item's registers: addresses, one input row, accumulators and operands."""
    *_, tap_rows, taps = 1, *problem.geometry.filter
    stride = 1 if problem.direction is BackwardData else problem.geometry.stride[-1]
    channels, _ = get_group_channel_counts(problem)
    input_row = ((pixels - 1) * stride + taps) * max(width, channels) // 2
    if problem.direction is BackwardWeight:
        live_gradients = min(pixels, taps) + pixels // 2
        return 8 + input_row + width * (rows * taps * channels + live_gradients)
    live_weights = min(taps, pixels) * min(rows, tap_rows) * channels
    return 24 + input_row + width * (rows * pixels + live_weights)


def _get_admissible_widths(problem: ConvProblem) -> list[int]:
    """Returns the widths whose vectors hold whole groups, or lie within one."""
    _, per_group = get_group_channel_counts(problem)
    widths = (width for width in (1, 2, 4, 8, 16) if width <= per_group * problem.groups)
    if problem.groups == 1:
        return [*widths]
    return [width for width in widths if width % per_group == 0 or per_group % width == 0]


def _get_row_tap_count(problem: ConvProblem) -> int:
    """Returns the taps in a row of the filter, which in backward data is one of a stride phase."""
    geometry = problem.geometry
    stride = geometry.stride[-1] if problem.direction is BackwardData else 1
    return ceil_div(geometry.filter[-1], stride)


def _get_row_length(problem: ConvProblem) -> int:
    """Returns the output pixels in a row, which in backward data is one of a stride phase."""
    geometry = problem.geometry
    if problem.direction is BackwardData:
        return max(geometry.size[-1] // geometry.stride[-1], 1)
    return geometry.output_size[-1]


def _enumerate_tiles(
    problem: ConvProblem, pixel_counts: tuple[int, ...], row_counts: tuple[int, ...]
) -> Iterator[tuple[int, int]]:
    """Yields the (pixels, rows) pairs that fit the problem."""
    geometry, output_width = problem.geometry, _get_row_length(problem)
    if len(geometry.size) == 1:
        row_counts = (1,)
    elif problem.direction is BackwardWeight:
        row_counts = 1, geometry.filter[-2]
    tiles = itertools.product([n for n in pixel_counts if n <= output_width] or [1], row_counts)
    return (tile for tile in tiles if math.prod(tile) <= MAX_TILE_PIXELS)


def _choose_vector_count(problem: ConvProblem, width: int, max_vectors: int, target: Target) -> int:
    """Returns the largest count that divides the channels and whose filters fit local memory."""
    input_channels, output_channels = get_group_channel_counts(problem)
    filter_size = input_channels * math.prod(problem.geometry.filter)
    bytes_per_vector = filter_size * width * problem.accumulation_data_type.size
    budget = _MAX_GPU_FILTER_BYTES if target.is_gpu else _MAX_CPU_FILTER_BYTES
    capacity = min(target.local_bytes, budget) // bytes_per_vector - 1  # The pitch may add one.
    total = ceil_div(output_channels * problem.groups, width)
    largest = max(min(max_vectors, capacity, total), 1)
    return next(count for count in range(largest, 0, -1) if total % count == 0)
