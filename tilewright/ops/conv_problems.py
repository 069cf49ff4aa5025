"""Building a convolution's signature and problem from arrays with PyTorch's shapes."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from algorithms import ConvProblem
from algorithms.geometry import Geometry, Padding, PerAxis, parse_integer, parse_per_axis
from algorithms.placement import Placement
from algorithms.problems.conv import to_conv_order
from algorithms.problems.layouts import get_packed_placement
from algorithms.runtime.arrays import DeviceArray
from concepts import (
    BIAS_LAYOUTS,
    Auxiliary,
    BackwardData,
    BackwardWeight,
    ConvSignature,
    Direction,
    Forward,
    Layout,
    Role,
    conv_layouts,
)
from tilewright.ops.operands import Operands, broadcast_auxiliary

type Shape = tuple[int, ...]
type ProblemAndResult = tuple[ConvProblem, DeviceArray]


def build_forward_problem(
    operands: Operands,
    groups: int,
    channels_last: bool,
    allow_winograd: bool,
    *geometry_arguments: Any,
) -> ProblemAndResult:
    builder = _ProblemBuilder(operands, Forward, groups, channels_last, allow_winograd)
    (batch, channels, *size), weight = builder.shapes
    builder.check_weight("w", weight, "x", channels)
    geometry = Geometry.of(size, weight[2:], *geometry_arguments)
    return builder.build_problem((batch, weight[0], *geometry.output_size), geometry)


def build_transposed_problem(
    operands: Operands,
    groups: int,
    channels_last: bool,
    allow_winograd: bool,
    output_padding: PerAxis,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
) -> ProblemAndResult:
    builder = _ProblemBuilder(operands, BackwardData, groups, channels_last, allow_winograd)
    (batch, channels, *size), weight = builder.shapes
    if channels != weight[0]:
        raise ValueError(f"x has {channels} channels, but w's first axis has {weight[0]}")
    builder.check_weight("w", weight, "the result", weight[1] * groups)
    geometry = Geometry.transposed(size, weight[2:], stride, padding, dilation, output_padding)
    return builder.build_problem((batch, weight[1] * groups, *geometry.size), geometry)


def build_backward_data_problem(
    operands: Operands,
    groups: int,
    channels_last: bool,
    allow_winograd: bool,
    input_shape: Any,
    *geometry_arguments: Any,
) -> ProblemAndResult:
    builder = _ProblemBuilder(operands, BackwardData, groups, channels_last, allow_winograd)
    image, weight = builder.parse_shape("input_shape", input_shape), builder.shapes[1]
    builder.check_weight("w", weight, "input_shape", image[1])
    return builder.build_problem(
        image, builder.get_gradient_geometry(image, weight, geometry_arguments)
    )


def build_backward_weight_problem(
    operands: Operands,
    groups: int,
    channels_last: bool,
    weight_shape: Any,
    split_k: int | None,
    *geometry_arguments: Any,
) -> ProblemAndResult:
    builder = _ProblemBuilder(operands, BackwardWeight, groups, channels_last)
    image, weight = builder.shapes[1], builder.parse_shape("weight_shape", weight_shape)
    builder.check_weight("weight_shape", weight, "x", image[1])
    return builder.build_problem(
        weight, builder.get_gradient_geometry(image, weight, geometry_arguments), split_k
    )


@attrs.frozen
class _ProblemBuilder:
    """Maps one call's axis order to the internal one, in which the channel axis is second."""

    operands: Operands
    direction: type[Direction]
    groups: int
    channels_last: bool
    allow_winograd: bool = False

    def __attrs_post_init__(self) -> None:
        if type(self.allow_winograd) is not bool:
            raise TypeError(f"allow_winograd must be True or False, got {self.allow_winograd!r}")
        parse_integer("groups", self.groups, minimum=1)
        (first, second, *_), (a, b) = self.operands.inputs, self.operands.pair
        if a.ndim not in (3, 4, 5) or a.ndim != b.ndim:
            raise ValueError(
                f"{first} and {second} must both have 3, 4 or 5 axes, "
                f"got shapes {a.shape} and {b.shape}"
            )

    @property
    def ndim(self) -> int:
        return self.operands.pair[0].ndim

    @property
    def axes(self) -> Shape:
        """The caller's axis index for each internal axis."""
        last = self.ndim - 1
        return (0, last, *range(1, last)) if self.channels_last else tuple(range(self.ndim))

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(array.transpose(self.axes).shape for array in self.operands.pair)

    def to_caller_order(self, shape: Shape) -> Shape:
        return tuple(shape[self.axes.index(axis)] for axis in range(self.ndim))

    def parse_shape(self, name: str, shape: Any) -> Shape:
        if not isinstance(shape, tuple | list | np.ndarray):
            raise TypeError(f"{name} must be a shape of {self.ndim} integers, got {shape!r}")
        checked = parse_per_axis(name, tuple(shape), self.ndim, minimum=0, maximum=None)
        return tuple(checked[axis] for axis in self.axes)

    def check_weight(self, name: str, weight: Shape, image_name: str, channels: int) -> None:
        for array_name, count in (image_name, channels), (name, weight[0]):
            if count % self.groups:
                raise ValueError(
                    f"groups={self.groups} does not divide {array_name}'s {count} channels"
                )
        if weight[1] * self.groups != channels:
            raise ValueError(
                f"{image_name} has {channels} channels, but {name} {self.to_caller_order(weight)} "
                f"expects {weight[1] * self.groups} with groups={self.groups}"
            )

    def get_gradient_geometry(
        self, image: Shape, weight: Shape, geometry_arguments: Sequence[Any]
    ) -> Geometry:
        geometry = Geometry.of(image[2:], weight[2:], *geometry_arguments)
        expected = self.to_caller_order((image[0], weight[0], *geometry.output_size))
        if (actual := self.operands.pair[0].shape) != expected:
            raise ValueError(
                f"dy must have the convolution's output shape {expected}, got {actual}"
            )
        return geometry

    def build_problem(
        self, shape: Shape, geometry: Geometry, split_k: int | None = None
    ) -> ProblemAndResult:
        operands, roles = self.operands, self.direction.roles
        result = operands.get_result(self.to_caller_order(shape), self._get_result_order())
        ds = [self._broadcast_auxiliary(name, array, shape) for name, array in operands.auxiliaries]
        arrays = [array.transpose(self.axes) for array in (*operands.pair, *ds, result)]
        operand_roles = (*roles[:2], *[roles[2]] * (len(ds) + 1))
        a, b, *ds, e = arrays = list(map(self._split_groups, arrays, operand_roles))

        forced = operands.forced_signature
        preferred = operands.get_preferred_layouts(ConvSignature)
        layouts = list(map(self._infer_layout, arrays, operand_roles, preferred))
        keywords: dict[str, Any] = {}
        for role, array, layout, operation in zip(
            roles, (a, b, e), (*layouts[:2], layouts[-1]), operands.operations, strict=True
        ):
            keywords[role] = layout
            keywords |= {f"{role}_data_type": array.data_type, f"{role}_operation": operation}
        signature: Any = ConvSignature(
            spatial_dim=self.ndim - 2,
            direction=self.direction,
            data_type=to_conv_order(self.direction, a, b, e)[0].data_type,
            auxiliaries=tuple(map(Auxiliary, layouts[2:], (d.data_type for d in ds))),
            accumulation_data_type=forced.accumulation_data_type if forced else None,
            allow_winograd=forced.allow_winograd if forced else self.allow_winograd,
            **keywords,
        )
        return ConvProblem.from_arrays(
            signature, a, b, ds, e, geometry=geometry, split_k=split_k
        ), result

    def _get_result_order(self) -> Shape:
        """Return a new result's axis order: the forced kernel's, or else that of the image."""
        if forced := self.operands.forced_signature:
            is_channels_last = forced.e.layout.axes[-1] in "CK"
        elif self.channels_last:
            is_channels_last = True
        else:
            # With one channel the order is ambiguous, and the result is channels-first.
            _, channel, *spatial = Placement.from_array(self.operands.pair[0]).strides
            is_channels_last = channel != 0 and all(abs(channel) < abs(s) for s in spatial if s)
        order = (0, *range(2, self.ndim), 1) if is_channels_last else range(self.ndim)
        return tuple(self.axes[axis] for axis in order)

    def _broadcast_auxiliary(self, name: str, array: DeviceArray, shape: Shape) -> DeviceArray:
        """Broadcast `array` to `shape`. A 1-D array has one value per channel of an image."""
        if array.ndim == 1 and self.direction is not BackwardWeight:
            if array.shape[0] not in (1, shape[1]):
                raise ValueError(f"{name} has {array.shape[0]} values for {shape[1]} channels")
            padding = 0 if self.channels_last else self.ndim - 2
            array = array.view(array.shape + (1,) * padding, array.strides + (0,) * padding)
        return broadcast_auxiliary(name, array, self.to_caller_order(shape))

    def _split_groups(self, array: DeviceArray, role: Role) -> DeviceArray:
        """Return a view whose channel axis is split by group, with the group axis first."""
        shape, strides = list(array.shape), array.strides
        axis = 0 if role == "weight" else 1
        shape[axis] //= self.groups
        return array.view((self.groups, *shape), (shape[axis] * strides[axis], *strides))

    def _infer_layout(
        self, array: DeviceArray, role: Role, preferred: type[Layout] | None
    ) -> type[Layout]:
        """Return the packed layout that has `array`'s strides, or else the strided layout."""
        *packed, strided = role_layouts = conv_layouts(role, self.ndim - 2)
        strides = Placement.from_array(array).strides
        # With one group several layouts coincide; the common ones have the batch outermost.
        packed.sort(key=lambda layout: (layout.axes[0] != "N", layout.axes[-1] not in "CK"))
        is_bias = preferred in BIAS_LAYOUTS and not any((strides[1], *strides[3:]))
        if preferred is not None and (is_bias or preferred in role_layouts):
            packed.insert(0, preferred)
        matching = (
            p
            for p in packed
            if p.strided or get_packed_placement(p, array.shape).strides == strides
        )
        return next(matching, strided)
