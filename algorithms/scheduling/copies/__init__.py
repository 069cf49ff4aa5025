"""Copying an array into another layout on the device."""

import math

import attrs

from algorithms.contraction import Affine, Axis, Contraction, DynamicInt, View
from algorithms.opencl.generation import Launch
from algorithms.opencl.target import Target
from algorithms.placement import MAX_ALIGNMENT, Placement
from algorithms.scheduling.copies.cost import estimate_copy_seconds
from algorithms.scheduling.copies.row_copy import make_row_copy_launch
from algorithms.scheduling.copies.transpose import REGISTER_TILE_SIZE, make_transpose_launch
from algorithms.scheduling.schedule import Schedule
from concepts import FP32, DataType

__all__ = ["estimate_copy_seconds", "make_copy_launch", "schedule_copy"]

_UNIT_AXES = (Axis("unit", 1),)


def schedule_copy(
    source: Placement, destination: Placement, data_type: type[DataType], target: Target
) -> Schedule:
    """A copy between two operands, which writes only the elements of `destination`."""
    launch = make_copy_launch(source, destination, data_type, (0, 1), target, may_pad=False)
    return Schedule(launches=() if 0 in source.shape else (launch,))


def make_copy_launch(
    source: Placement,
    destination: Placement,
    data_type: type[DataType],
    slots: tuple[int, int],
    target: Target,
    may_pad: bool = True,
) -> Launch:
    """With `may_pad`, the launch may write zeros to the padding after each destination row."""
    copy = _lower_copy(source, destination, data_type, slots)
    *outer_axes, inner_axis = copy.g
    source_axis = next((axis for axis in outer_axes if copy.a.address.get_step(axis) == 1), None)
    if (
        source_axis
        and min(inner_axis.extent, source_axis.extent) >= REGISTER_TILE_SIZE
        and copy.is_contiguous(copy.e, "g")
    ):
        batch_axes = tuple(axis for axis in outer_axes if axis is not source_axis) or _UNIT_AXES
        matrices = attrs.evolve(copy, g=batch_axes, m=(source_axis,), n=(inner_axis,))
        return make_transpose_launch(matrices, may_pad, target)
    rows = attrs.evolve(copy, g=_UNIT_AXES, m=tuple(outer_axes) or _UNIT_AXES, n=(inner_axis,))
    row_strides = (copy.e.address.get_step(axis) for axis in outer_axes)
    max_width = math.gcd(MAX_ALIGNMENT // data_type.size, *row_strides) if may_pad else 1
    return make_row_copy_launch(rows, max_width, target)


def _lower_copy(
    source: Placement, destination: Placement, data_type: type[DataType], slots: tuple[int, int]
) -> Contraction:
    """A contraction from a to e whose g holds every axis, in the destination's memory order."""
    axes = [Axis(f"axis{index}", DynamicInt(extent)) for index, extent in enumerate(source.shape)]

    def make_view(slot: int, placement: Placement) -> View:
        steps = {
            axis.name: stride if stride in (0, 1) else DynamicInt(stride)
            for axis, stride in zip(axes, placement.strides, strict=True)
        }
        address = Affine(0, steps)
        return View(slot=slot, data_type=data_type, address=address, alignment=placement.alignment)

    a, e, unit = make_view(slots[0], source), make_view(slots[1], destination), _UNIT_AXES
    return Contraction(
        g=(*unit, *axes), m=unit, n=unit, k=unit, a=a, b=a, ds=(), e=e, accumulation=FP32
    ).simplify()
