"""From problems to contractions. All the index arithmetic of the operations is here."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import attrs

from algorithms.contraction import Affine, Axis, AxisKind, Contraction, DynamicInt, View, Window
from algorithms.geometry import Geometry
from algorithms.placement import Placement, ceil_div
from algorithms.problems import AnyProblem, ConvProblem, Problem
from concepts import BackwardData, Forward

_MAX_ROW_PADDING = 8
_STATIC_KINDS = AxisKind.GROUP, AxisKind.CHANNEL, AxisKind.TAP
_MAX_SEPARATE_PHASES = 16
"""Backward data with more stride phases groups them, so that planning and launching stay cheap."""


@attrs.frozen
class _SpatialAccess:
    """Along one spatial axis, the image is read at start + pixel·stride + tap·dilation."""

    pixel: Axis
    tap: Axis
    start: int
    stride: int
    dilation: int


@attrs.frozen
class _PhaseGroup:
    """Stride phases of one axis in backward data: a convolution of stride 1 with flipped taps.

    `access` reads the output's gradient. `tap_index` is the weight's coordinate, and `position`
    the result's. A single phase has no `phase` axis, and its position stays inside the image.
    """

    access: _SpatialAccess
    tap_index: Window
    position: Window
    phase: Axis | None = None


@functools.lru_cache(maxsize=64)
def lower(problem: AnyProblem) -> tuple[Contraction, ...]:
    """The contractions that, run in order, write the whole result."""
    contractions: Iterable[Contraction]
    if isinstance(problem, Problem):
        contractions = [_lower_gemm(problem)]
    elif problem.direction is not BackwardData:
        contractions = [_lower_forward_or_backward_weight(problem)]
    elif _has_equal_phases(problem.geometry):
        contractions = [_lower_backward_data_in_one(problem)]
    else:
        contractions = _lower_backward_data_by_phase(problem)
    return tuple(c for c in contractions if c.extent("g") * c.extent("m") * c.extent("n"))


@functools.lru_cache(maxsize=64)
def lower_to_single_contraction(problem: ConvProblem) -> Contraction:
    """One contraction whose image has a window on every axis, for engines that overhang its edge.

    In backward data the stride phases become part of n, and b holds padding for the taps that a
    phase lacks. No axis may have both a stride and a dilation there.
    """
    if problem.direction is BackwardData:
        return _lower_backward_data_in_one(problem, window_every_axis=True)
    return _lower_forward_or_backward_weight(problem, window_every_axis=True)


def count_launches(problem: AnyProblem) -> int:
    """An upper bound on the number of contractions that `lower` gives, without lowering."""
    if isinstance(problem, Problem) or problem.direction is not BackwardData:
        return 1
    if _has_equal_phases(problem.geometry):
        return 1
    return 1 + math.prod(map(min, problem.geometry.stride, problem.geometry.filter))


def _has_equal_phases(g: Geometry) -> bool:
    """Whether all stride phases have the same pixels and taps, so that n can hold them as it is."""
    axes = zip(g.size, g.filter, g.padding, g.dilation, g.stride, strict=True)
    return math.prod(g.stride) > 1 and all(
        stride == 1 or (dilation == 1 and math.gcd(size, taps, left) % stride == 0)
        for size, taps, (left, _), dilation, stride in axes
    )


def _mark_dynamic_strides(placement: Placement, axes: Sequence[Axis]) -> list[int]:
    """The strides, each a `DynamicInt` unless it follows from compile-time extents."""
    strides, span = list(placement.strides), 1
    for index in reversed(placement.order):
        stride, extent = strides[index], placement.shape[index]
        if stride:
            if isinstance(span, DynamicInt) or abs(stride) >= span + _MAX_ROW_PADDING:
                strides[index] = DynamicInt(stride)
            is_static = axes[index].kind in _STATIC_KINDS
            span = abs(strides[index]) * (extent if is_static else DynamicInt(extent))
    return strides


def _add_unit_batch_strides(
    problem: AnyProblem, operand_axes: Sequence[Sequence[Axis]]
) -> Sequence[Placement]:
    """Gives a batch of one channels-last image the strides, and so the program, of a larger one."""
    if isinstance(problem, Problem) or problem.batch != 1:
        return problem.placements
    placements = list(problem.placements)
    for slot, placement in enumerate(placements):
        if operand_axes[min(slot, 2)][1].kind is not AxisKind.BATCH:
            continue
        spans = [n * stride for n, stride in zip(placement.shape, placement.strides, strict=True)]
        image_span = max(spans[3:])
        is_auxiliary = 2 <= slot < len(placements) - 1
        if not is_auxiliary and (image_span <= max(spans[:3]) or min(spans) < 0):
            return problem.placements
        strides = (placement.strides[0], image_span, *placement.strides[2:])
        placements[slot] = attrs.evolve(placement, strides=strides)
    return placements


def _make_views(problem: AnyProblem, operand_axes: Sequence[Sequence[Axis]]) -> list[View]:
    """Plain strided views. `operand_axes` holds the axes of a, b and the result."""
    views, first_parameter = [], 0
    placements = _add_unit_batch_strides(problem, operand_axes)
    for slot, (spec, placement) in enumerate(zip(problem.specs, placements, strict=True)):
        axes = operand_axes[min(slot, 2)]
        strides = _mark_dynamic_strides(placement, axes)
        views.append(
            View(
                slot=slot,
                role=problem.roles[slot],
                data_type=spec.data_type,
                address=Affine(0, dict(zip((axis.name for axis in axes), strides, strict=True))),
                alignment=placement.alignment,
                last=DynamicInt(placement.offset_range[1]),
                operation=spec.operation,
                first_parameter=first_parameter,
                is_constant=problem.roles[slot] in problem.constants,
            )
        )
        first_parameter += sum(len(stage.parameter_names) for stage in spec.operation.stages)
    return views


def _make_contraction(
    problem: AnyProblem, views: Sequence[View], *dimensions: Sequence[Axis]
) -> Contraction:
    a, b, *ds, e = views
    g, m, n, k = map(tuple, dimensions)
    accumulation = problem.accumulation_data_type
    return Contraction(g=g, m=m, n=n, k=k, a=a, b=b, ds=tuple(ds), e=e, accumulation=accumulation)


def _lower_gemm(problem: Problem) -> Contraction:
    batch = _make_axes(AxisKind.BATCH, map(DynamicInt, problem.batch))
    sizes = {"row": problem.m, "column": problem.n, "depth": problem.k}
    row, column, depth = (Axis(name, DynamicInt(extent)) for name, extent in sizes.items())
    pairs = (row, depth), (depth, column), (row, column)
    views = _make_views(problem, [(*batch, *pair) for pair in pairs])
    # Where one b serves the whole batch, the batch is only more rows.
    shared = [axis for axis in batch if not views[1].address.get_step(axis)]
    separate = [axis for axis in batch if axis not in shared] or [Axis("single", 1)]
    return _make_contraction(problem, views, separate, [*shared, row], [column], [depth])


def _make_conv_axes(problem: ConvProblem) -> tuple[Axis, Axis, Axis, Axis]:
    return (
        Axis("group", problem.groups, AxisKind.GROUP),
        Axis("batch", DynamicInt(problem.batch), AxisKind.BATCH),
        Axis("channel", problem.in_channels // problem.groups, AxisKind.CHANNEL),
        Axis("filter", problem.out_channels // problem.groups, AxisKind.CHANNEL),
    )


def _lower_forward_or_backward_weight(
    problem: ConvProblem, window_every_axis: bool = False
) -> Contraction:
    geometry = problem.geometry
    group, batch, channel, filter = _make_conv_axes(problem)
    pixels = _make_axes(AxisKind.PIXEL, map(DynamicInt, geometry.output_size))
    taps = _make_axes(AxisKind.TAP, geometry.filter)
    starts = (-left for left, _ in geometry.padding)
    accesses = list(map(_SpatialAccess, pixels, taps, starts, geometry.stride, geometry.dilation))
    image = (group, batch, channel, *pixels)
    weight = (group, filter, channel, *taps)
    output = (group, batch, filter, *pixels)
    if problem.direction is Forward:
        views = _make_views(problem, (image, weight, output))
        views[0] = _apply_im2col(views[0], accesses, geometry.size, window_every_axis)
        return _make_contraction(
            problem, views, [group], [batch, *pixels], [filter], [*taps, channel]
        )
    views = _make_views(problem, (output, image, weight))
    views[1] = _apply_im2col(views[1], accesses, geometry.size, window_every_axis)
    return _make_contraction(problem, views, [group], [filter], [*taps, channel], [batch, *pixels])


def _lower_backward_data_by_phase(problem: ConvProblem) -> Iterator[Contraction]:
    geometry = problem.geometry
    group, batch, channel, filter = _make_conv_axes(problem)
    pixels = _make_axes(AxisKind.PIXEL, map(DynamicInt, geometry.size))
    views = _make_backward_data_views(problem)
    phases = [list(_enumerate_phases(geometry, axis)) for axis in range(len(pixels))]
    counts = map(min, geometry.stride, geometry.size)
    if any(len(reached) < count for reached, count in zip(phases, counts, strict=True)):
        # Some inputs meet no tap. An empty sum gives them their value; the rest are overwritten.
        empty = Axis("nothing", 0)
        yield _make_contraction(problem, views, [group], [batch, *pixels], [channel], [empty])
    is_grouped = math.prod(map(len, phases)) > _MAX_SEPARATE_PHASES
    if is_grouped:
        phases = [list(_enumerate_phase_groups(geometry, axis)) for axis in range(len(pixels))]
    for combination in itertools.product(*phases):
        a, b, *results = views
        for each in combination:
            b = _substitute_index(b, each.access.tap, each.tap_index, False)
            pixel = each.access.pixel
            results = [_substitute_index(v, pixel, each.position, is_grouped) for v in results]
        accesses = [each.access for each in combination]
        contraction = _make_contraction(
            problem,
            [_apply_im2col(a, accesses, geometry.output_size), b, *results],
            [group],
            [batch, *(access.pixel for access in accesses)],
            [*(each.phase for each in combination if each.phase), channel],
            [*(access.tap for access in accesses), filter],
        )
        yield attrs.evolve(contraction, has_masked_result=is_grouped)


def _enumerate_phases(geometry: Geometry, axis: int) -> Iterator[_PhaseGroup]:
    """One for each input position modulo the stride that some tap reaches."""
    size, stride, dilation = geometry.size[axis], geometry.stride[axis], geometry.dilation[axis]
    left, common = geometry.padding[axis][0], math.gcd(stride, dilation)
    for first_tap in range(min(stride // common, geometry.filter[axis])):
        taps = range(first_tap, geometry.filter[axis], stride // common)
        residue = (first_tap * dilation - left) % stride
        if residue < size:
            pixel, tap = _make_pixel_and_tap(axis, ceil_div(size - residue, stride), len(taps))
            start = (residue + left - taps[-1] * dilation) // stride
            # The first tap and position are dynamic, so that the phases share a program.
            yield _PhaseGroup(
                _SpatialAccess(pixel, tap, start, 1, dilation // common),
                tap_index=Window(DynamicInt(taps[-1]), {tap.name: -taps.step}, 0),
                position=Window(DynamicInt(residue), {pixel.name: stride}, 0),
            )


def _enumerate_phase_groups(geometry: Geometry, axis: int) -> Iterator[_PhaseGroup]:
    """At most two groups, whose phases have equally many taps and consecutive first taps.

    With first tap p, pixel q is the position q·stride + p·dilation − left, which may lie outside.
    """
    size, stride, dilation = geometry.size[axis], geometry.stride[axis], geometry.dilation[axis]
    left, common = geometry.padding[axis][0], math.gcd(stride, dilation)
    period = stride // common
    fewest_taps, longer_count = divmod(geometry.filter[axis], period)
    for first_taps, tap_count in (
        (range(longer_count), fewest_taps + 1),
        (range(longer_count, period), fewest_taps),
    ):
        if not (first_taps and tap_count):
            continue
        offset = first_taps[0] * dilation - left
        first_pixel = ceil_div(left - first_taps[-1] * dilation, stride)
        pixel_count = (size - 1 - offset) // stride - first_pixel + 1
        pixel, tap = _make_pixel_and_tap(axis, pixel_count, tap_count)
        phase = Axis(f"phase{axis}", len(first_taps), AxisKind.PHASE)
        start = first_pixel - (tap_count - 1) * (dilation // common)
        last_tap = DynamicInt(first_taps[0] + (tap_count - 1) * period)
        position_steps = {pixel.name: stride, phase.name: dilation}
        yield _PhaseGroup(
            _SpatialAccess(pixel, tap, start, 1, dilation // common),
            tap_index=Window(last_tap, {tap.name: -period, phase.name: 1}, 0),
            position=Window(first_pixel * stride + offset, position_steps, DynamicInt(size)),
            phase=phase,
        )


def _lower_backward_data_in_one(
    problem: ConvProblem, window_every_axis: bool = False
) -> Contraction:
    geometry = problem.geometry
    group, batch, channel, filter = _make_conv_axes(problem)
    a, b, *results = _make_backward_data_views(problem)
    accesses, phases = [], _make_axes(AxisKind.PHASE, geometry.stride)
    for axis, phase in enumerate(phases):
        size, stride, dilation = geometry.size[axis], phase.extent, geometry.dilation[axis]
        left, taps = geometry.padding[axis][0], geometry.filter[axis]
        start = ceil_div(left - (taps - 1) * dilation, stride)
        tap_count = ((stride - 1 + left) // stride - start) // dilation + 1
        pixel, tap = _make_pixel_and_tap(axis, ceil_div(size, stride), tap_count)
        accesses.append(_SpatialAccess(pixel, tap, start, 1, dilation))
        tap_steps = {tap.name: -stride, phase.name: 1}
        tap_index = Window((left - stride * start) // dilation, tap_steps, taps)
        b = _substitute_index(b, tap, tap_index, math.gcd(taps, left) % stride > 0)
        position = Window(0, {pixel.name: stride, phase.name: 1}, DynamicInt(size))
        results = [_substitute_index(v, pixel, position, size % stride > 0) for v in results]
    return _make_contraction(
        problem,
        [_apply_im2col(a, accesses, geometry.output_size, window_every_axis), b, *results],
        [group],
        [batch, *(access.pixel for access in accesses)],
        [*phases, channel],
        [*(access.tap for access in accesses), filter],
    )


def _make_backward_data_views(problem: ConvProblem) -> list[View]:
    group, batch, channel, filter = _make_conv_axes(problem)
    pixels = _make_axes(AxisKind.PIXEL, problem.geometry.size)
    taps = _make_axes(AxisKind.TAP, problem.geometry.filter)
    output, image = (group, batch, filter, *pixels), (group, batch, channel, *pixels)
    return _make_views(problem, (output, (group, filter, channel, *taps), image))


def _apply_im2col(
    view: View,
    accesses: Sequence[_SpatialAccess],
    size: Sequence[int],
    window_every_axis: bool = False,
) -> View:
    """The image, indexed by pixel and tap. By default only axes that meet padding get a window."""
    for access, limit in zip(accesses, size, strict=True):
        pixel, tap = access.pixel, access.tap
        steps = {pixel.name: access.stride, tap.name: access.dilation}
        last = (
            access.start + (pixel.extent - 1) * access.stride + (tap.extent - 1) * access.dilation
        )
        is_guarded = window_every_axis or access.start < 0 or last >= limit
        coordinate = Window(access.start, steps, DynamicInt(limit))
        view = _substitute_index(view, pixel, coordinate, is_guarded)
    return view


def _substitute_index(view: View, axis: Axis, index: Window, is_guarded: bool) -> View:
    """Replaces the view's index along `axis` by `index`, which `is_guarded` makes a window."""
    pitch = view.address.get_step(axis)
    steps = {**view.address.steps, **{name: step * pitch for name, step in index.steps.items()}}
    address = Affine(view.address.start + index.start * pitch, steps)
    return attrs.evolve(view, address=address, windows=view.windows + (index,) * is_guarded)


def _make_pixel_and_tap(axis: int, pixel_count: int, tap_count: int) -> tuple[Axis, Axis]:
    pixel = Axis(f"pixel{axis}", DynamicInt(pixel_count), AxisKind.PIXEL)
    return pixel, Axis(f"tap{axis}", tap_count, AxisKind.TAP)


def _make_axes(kind: AxisKind, extents: Iterable[int]) -> list[Axis]:
    name = kind.name.lower()
    return [Axis(f"{name}{index}", extent, kind) for index, extent in enumerate(extents)]
