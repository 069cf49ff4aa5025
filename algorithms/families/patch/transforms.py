"""Rewrites of a convolution's contraction that widen narrow channels for the tensor cores."""

import math
from collections.abc import Callable, Iterable

import attrs

from algorithms.contraction import Affine, Axis, AxisKind, Contraction, Dimension, View, Window
from algorithms.families.patch.layout import COLUMN_AXIS, PatchLayout
from algorithms.placement import ceil_div, round_up

_VECTOR_WIDTH = 8


def fold_taps_into_channels(contraction: Contraction, merged_columns: int) -> Contraction | None:
    """Makes a row of taps and its channels one axis of channels, or None if it is not contiguous.

    The axis serves `merged_columns` output pixels. It is padded at both ends to whole aligned
    vectors. The image holds real values there, and the weights hold padding.
    """
    layout = PatchLayout(contraction)
    image, tap_dimension = layout.image, layout.tap_dimension
    *outer_taps, tap, channel = contraction.get_axes(tap_dimension)
    pixel, window = layout.pixels[COLUMN_AXIS], layout.get_window(COLUMN_AXIS)
    pixel_pitch = window.get_step(pixel) * channel.extent
    # In backward weight, auxiliary tensors have the weights' axes too.
    weights = (contraction.b,) if tap_dimension == "k" else (*contraction.ds, contraction.e)

    def get_folded_step(view: View) -> int | None:
        step = view.address.get_step(channel if channel.extent > 1 else tap)
        is_linear = tap.extent == 1 or view.address.get_step(tap) == channel.extent * step
        return step if is_linear else None

    if (
        image.address.get_step(pixel) != pixel_pitch
        or get_folded_step(image) != 1
        or window.get_step(tap) != 1
        or any(view.windows or get_folded_step(view) is None for view in weights)
    ):
        return None
    start, limit = window.start * channel.extent, window.limit * channel.extent
    left_padding = start % math.gcd(_VECTOR_WIDTH, pixel_pitch * merged_columns, limit)
    folded_extent = tap.extent * channel.extent

    def fold_view(view: View) -> View:
        if view is image:
            column = Window(start - left_padding, {pixel.name: pixel_pitch, channel.name: 1}, limit)
            windows = (*image.windows[:-1], column)
        elif any(view is each for each in weights):
            windows = (Window(-left_padding, {channel.name: 1}, folded_extent),)
        else:
            return view
        step = get_folded_step(view) or 0
        steps = {**view.address.steps, tap.name: 0, channel.name: step}
        address = Affine(view.address.start - left_padding * step, steps)
        return attrs.evolve(view, address=address, windows=windows)

    axes = (*outer_taps, tap.with_extent(1), channel.with_extent(left_padding + folded_extent))
    folded = _replace_axes(_map_views(contraction, fold_view), tap_dimension, axes)
    folded = merge_pixels(folded, COLUMN_AXIS, merged_columns)
    *taps, channels = folded.get_axes(tap_dimension)
    padded = channels.with_extent(round_up(channels.extent, _VECTOR_WIDTH))
    return _replace_axes(folded, tap_dimension, (*taps, padded))


def merge_pixels(contraction: Contraction, axis: int, count: int) -> Contraction:
    """Makes every `count` output pixels along a spatial axis one pixel with more channels.

    The merged pixel has the union of their taps. It applies to forward and backward data. Along
    `COLUMN_AXIS`, the taps must have been folded into the channels.
    """
    if count == 1:
        return contraction
    c, layout = contraction, PatchLayout(contraction)
    pixel, stride = layout.pixels[axis], layout.get_stride(axis)
    tap = c.k[-1] if axis == COLUMN_AXIS else layout.taps[axis]
    merged = Axis(f"merged_{pixel.name}", count, AxisKind.PIXEL)

    def get_image_steps(form: Affine) -> dict[str, int]:
        return {pixel.name: count * form.get_step(pixel)} if form.get_step(pixel) else {}

    def get_output_steps(form: Affine) -> dict[str, int]:
        return get_image_steps(form) | {merged.name: form.get_step(pixel)}

    def get_weight_steps(form: Affine) -> dict[str, int]:
        return {merged.name: form.get_step(tap) * -stride}

    output_windows = [Window(0, {pixel.name: 1}, pixel.extent)] if pixel.extent % count else []
    # Folded taps have a window already.
    weight_windows = [] if axis == COLUMN_AXIS else [Window(0, {tap.name: 1}, tap.extent)]
    merged_pixel = pixel.with_extent(ceil_div(pixel.extent, count))
    merged_tap = tap.with_extent(tap.extent + (count - 1) * stride)
    return attrs.evolve(
        c,
        m=tuple(merged_pixel if each == pixel else each for each in c.m),
        n=(merged, *c.n),
        k=tuple(merged_tap if each == tap else each for each in c.k),
        a=_update_steps(c.a, get_image_steps),
        b=_update_steps(c.b, get_weight_steps, weight_windows),
        ds=tuple(_update_steps(view, get_output_steps) for view in c.ds),
        e=_update_steps(c.e, get_output_steps, output_windows),
    )


def merge_groups(contraction: Contraction, count: int) -> Contraction:
    """Makes every `count` groups one group, whose weights are padding off the block diagonal."""
    layout, group = PatchLayout(contraction), contraction.g[0]
    image_group = Axis("image_group", count, AxisKind.GROUP)
    output_group = Axis("output_group", count, AxisKind.GROUP)
    diagonal = Window(0, {image_group.name: 1, output_group.name: -1}, 1)

    def split_group_axis(view: View) -> View:
        inner_group = image_group if view is layout.image else output_group
        step = view.address.get_step(group)
        steps = {**view.address.steps, group.name: step * count, inner_group.name: step}
        windows = (*view.windows, diagonal) if view.role == "weight" else view.windows
        return attrs.evolve(view, address=Affine(view.address.start, steps), windows=windows)

    merged = _map_views(contraction, split_group_axis)
    for dimension, inner_group in (
        (layout.tap_dimension, image_group),
        (layout.output_channel_dimension, output_group),
    ):
        *outer_axes, channel = contraction.get_axes(dimension)
        merged = _replace_axes(merged, dimension, (*outer_axes, inner_group, channel))
    return attrs.evolve(merged, g=(group.with_extent(group.extent // count),))


def _update_steps(
    view: View, get_steps: Callable[[Affine], dict[str, int]], new_windows: Iterable[Window] = ()
) -> View:
    """Adds `new_windows`, and applies `get_steps` to the address and to every window."""
    address = Affine(view.address.start, {**view.address.steps, **get_steps(view.address)})
    windows = tuple(
        attrs.evolve(window, steps={**window.steps, **get_steps(window)})
        for window in (*view.windows, *new_windows)
    )
    return attrs.evolve(view, address=address, windows=windows)


def _map_views(contraction: Contraction, function: Callable[[View], View]) -> Contraction:
    a, b, *ds, e = map(function, contraction.views)
    return attrs.evolve(contraction, a=a, b=b, ds=tuple(ds), e=e)


def _replace_axes(
    contraction: Contraction, dimension: Dimension, axes: tuple[Axis, ...]
) -> Contraction:
    return attrs.evolve(contraction, **{dimension: axes})  # type: ignore[arg-type]
