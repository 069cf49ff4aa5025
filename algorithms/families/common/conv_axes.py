"""Locates the image, its pixel axes and the filter's tap axes in a convolution's contraction."""

from functools import cached_property

import attrs

from algorithms.contraction import Axis, AxisKind, Contraction, Dimension, DynamicInt, View, Window


@attrs.frozen(slots=False)
class ConvAxes:
    """`contraction` must have the axes that lowering created, so it must not be simplified."""

    contraction: Contraction

    @cached_property
    def is_weight_gradient(self) -> bool:
        """Whether the reduction runs over the batch, as it does in backward weight."""
        return self.contraction.k[0].kind is AxisKind.BATCH

    @property
    def image(self) -> View:
        return self.contraction.b if self.is_weight_gradient else self.contraction.a

    @property
    def tap_dimension(self) -> Dimension:
        return "n" if self.is_weight_gradient else "k"

    @property
    def pixel_dimension(self) -> Dimension:
        return "k" if self.is_weight_gradient else "m"

    @property
    def pixels(self) -> tuple[Axis, ...]:
        return self.contraction.get_axes(self.pixel_dimension)[1:]

    @property
    def taps(self) -> tuple[Axis, ...]:
        return self.contraction.get_axes(self.tap_dimension)[: len(self.pixels)]


def insert_unit_row_axis(c: Contraction) -> Contraction:
    """Returns a 1D convolution as a 2D one whose images have a single row."""
    axes = ConvAxes(c)
    pixel, tap = Axis("pixel", DynamicInt(1), AxisKind.PIXEL), Axis("tap", 1, AxisKind.TAP)
    window = Window(0, {pixel.name: 1, tap.name: 1}, 1)
    image = attrs.evolve(axes.image, windows=(window, *axes.image.windows))
    batch, *pixels = c.get_axes(axes.pixel_dimension)
    pixel_axes, tap_axes = (batch, pixel, *pixels), (tap, *c.get_axes(axes.tap_dimension))
    if axes.is_weight_gradient:
        return attrs.evolve(c, b=image, k=pixel_axes, n=tap_axes)
    phases = [Axis("phase", 1, AxisKind.PHASE)] if c.n[0].kind is AxisKind.PHASE else []
    return attrs.evolve(c, a=image, m=pixel_axes, k=tap_axes, n=(*phases, *c.n))
