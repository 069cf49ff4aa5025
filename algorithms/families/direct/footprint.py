"""The footprint of a tile: the input pixels that it reads, and the multiply-adds that use each."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection

import attrs

from algorithms.families.common.stencil import Phase, Stencil
from algorithms.placement import ceil_div


@attrs.frozen
class AxisPosition:
    """An input position along one spatial axis, with every (pixel, tap) pair that reads it.

    `interior_window` is the axis's window if no tile of the image finds padding here.
    """

    uses: tuple[tuple[int, int], ...]
    interior_window: int | None = None

    @property
    def pixel(self) -> int:
        return self.uses[0][0]

    @property
    def tap(self) -> int:
        return self.uses[0][1]


@attrs.frozen
class Fma:
    """The multiply-add of the tile's output (`row`, `pixel`) and the unrolled weight `weight`."""

    row: int
    pixel: int
    weight: int


@attrs.frozen
class InputPixel:
    """`fmas` has an entry for each input channel of a group."""

    position: AxisPosition
    fmas: tuple[tuple[Fma, ...], ...]


@attrs.frozen
class InputRow:
    """Each of `runs` is one pixel that may be padding, or consecutive pixels that never are."""

    position: AxisPosition
    runs: tuple[tuple[InputPixel, ...], ...]


@attrs.frozen
class Footprint:
    rows: tuple[InputRow, ...]


def make_footprint(
    stencil: Stencil,
    tile_shape: tuple[int, int],
    tap_rows: int,
    phase: Phase,
    weights: Collection[int],
) -> Footprint:
    """Returns what a tile of (rows, pixels) reads under the first `tap_rows` rows of the filter.

    Only the multiply-adds of the unrolled `weights` are included.
    """
    (pixel_rows, pixels), taps = tile_shape, stencil.taps[-1].extent
    channel_count, included = stencil.input_channels_per_group, set(weights)

    def get_fmas(row: AxisPosition, column: AxisPosition, channel: int) -> tuple[Fma, ...]:
        return tuple(
            Fma(pixel_row, pixel, weight)
            for (pixel_row, tap_row), (pixel, tap) in itertools.product(row.uses, column.uses)
            if (weight := (tap_row * taps + tap) * channel_count + channel) in included
        )

    def is_never_padding(pixel: InputPixel) -> bool:
        return pixel.position.interior_window == column_window

    def make_row(row: AxisPosition) -> InputRow:
        inputs = (
            InputPixel(column, tuple(get_fmas(row, column, i) for i in range(channel_count)))
            for column in columns
        )
        used = (pixel for pixel in inputs if any(pixel.fmas))
        runs: list[tuple[InputPixel, ...]] = []
        for is_interior, group in itertools.groupby(used, is_never_padding):
            run = tuple(group)
            runs += [run] if is_interior else zip(run)
        return InputRow(row, tuple(runs))

    column_window = find_window(stencil, -1)
    columns = _get_axis_positions(stencil, -1, pixels, taps, phase)
    rows = [AxisPosition(((0, 0),))]
    if pixel_rows * tap_rows > 1:
        rows = _get_axis_positions(stencil, -2, pixel_rows, tap_rows, phase)
    return Footprint(rows=tuple(row for row in map(make_row, rows) if row.runs))


def count_axis_positions(stencil: Stencil, axis: int, pixel_count: int, tap_count: int) -> int:
    """Returns the length of `_get_axis_positions` for the first stride phase, in constant time."""
    tap_count = len(stencil.get_phase_taps(axis, tap_count, stencil.phases[0]))
    stride, dilation = map(abs, _get_axis_steps(stencil, axis))
    if not (divisor := math.gcd(stride, dilation)):
        return min(tap_count, 1)
    # The pairs (pixel, tap) and (pixel + dilation / divisor, tap - stride / divisor) coincide.
    repeated = max(pixel_count - dilation // divisor, 0) * max(tap_count - stride // divisor, 0)
    return pixel_count * tap_count - repeated


def find_window(stencil: Stencil, axis: int) -> int | None:
    """Returns the index of the image's window on a spatial axis, or None if it has no padding."""
    name = stencil.pixels[axis].name
    return next((i for i, w in enumerate(stencil.image.windows) if name in w.steps), None)


def get_inside_fraction(stencil: Stencil) -> float:
    """Returns the fraction of the (pixel, tap) pairs that read the image and not its padding."""
    fraction = 1.0
    for axis, (pixel, tap) in enumerate(zip(stencil.pixels, stencil.taps, strict=True)):
        if (index := find_window(stencil, axis)) is not None:
            window = stencil.image.windows[index]
            stride, dilation = _get_axis_steps(stencil, axis)
            extent, limit = int(pixel.extent), int(window.limit)
            starts = (int(window.start) + i * dilation for i in range(tap.extent))
            counts = (
                min(ceil_div(limit - start, stride), extent) - max(ceil_div(-start, stride), 0)
                for start in starts
            )
            fraction *= sum(max(count, 0) for count in counts) / (extent * tap.extent)
    return fraction


def may_have_padding_only_pixels(stencil: Stencil) -> bool:
    """Returns False only if every output pixel has a tap inside the image."""
    for axis, (pixel, tap) in enumerate(zip(stencil.pixels, stencil.taps, strict=True)):
        if (index := find_window(stencil, axis)) is not None:
            window = stencil.image.windows[index]
            stride, dilation = _get_axis_steps(stencil, axis)
            is_before = window.start + (tap.extent - 1) * dilation < 0
            is_after = window.start + (pixel.extent - 1) * stride >= window.limit
            if is_before or is_after or dilation > window.limit:
                return True
    return False


def _get_axis_positions(
    stencil: Stencil, axis: int, pixel_count: int, tap_count: int, phase: Phase
) -> list[AxisPosition]:
    """Returns what consecutive pixels and taps read along `axis`, in ascending order."""
    stride, dilation = _get_axis_steps(stencil, axis)
    uses = defaultdict[int, list[tuple[int, int]]](list)
    for pixel in range(pixel_count):
        for tap in stencil.get_phase_taps(axis, tap_count, phase):
            uses[pixel * stride + tap * dilation].append((pixel, tap))
    interior = range(0)
    if (index := find_window(stencil, axis)) is not None:
        window = stencil.image.windows[index]
        last_origin = (stencil.pixels[axis].extent - pixel_count) * stride
        last_origin += (stencil.taps[axis].extent - tap_count) * dilation
        interior = range(-window.start, window.limit - last_origin - window.start)
    return [
        AxisPosition(tuple(pairs), index if offset in interior else None)
        for offset, pairs in sorted(uses.items())
    ]


def _get_axis_steps(stencil: Stencil, axis: int) -> tuple[int, int]:
    """Returns the stride and the dilation along `axis`, or a common multiple of both."""
    index = find_window(stencil, axis)
    form = stencil.image.address if index is None else stencil.image.windows[index]
    return int(form.get_step(stencil.pixels[axis])), int(form.get_step(stencil.taps[axis]))
