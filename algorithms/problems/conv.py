"""The grouped convolution as a problem, in any of its three directions."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import attrs

from algorithms.geometry import Geometry, Padding, PerAxis, parse_integer
from algorithms.host_array import HostArray
from algorithms.placement import Strided
from algorithms.problems import conv_reference, winograd
from algorithms.problems.base import ReferenceSample, join_values
from algorithms.problems.contraction import ContractionProblem
from algorithms.problems.layouts import CHANNELS_LAST, get_conv_layouts
from algorithms.problems.sampling import Index
from concepts import (
    FP32,
    AnyConvSignature,
    BackwardData,
    BackwardWeight,
    ConvSignature,
    DataType,
    Direction,
    Forward,
    Layout,
)

DIRECTION_NAMES: dict[type[Direction], str] = {
    Forward: "conv",
    BackwardData: "conv_backward_data",
    BackwardWeight: "conv_backward_weight",
}


@attrs.frozen(slots=False)
class ConvProblem(ContractionProblem):
    """A grouped convolution. The channel counts are totals over all groups, as in PyTorch."""

    batch: int
    in_channels: int
    out_channels: int
    geometry: Geometry
    signature: AnyConvSignature | None = None
    device: Any = None
    groups: int = attrs.field(default=1, kw_only=True)

    def __attrs_post_init__(self) -> None:
        parse_integer("batch", self.batch, 0)
        parse_integer("groups", self.groups, 1)
        for name in "in_channels", "out_channels":
            if parse_integer(name, channels := getattr(self, name), 0) % self.groups:
                raise ValueError(f"groups={self.groups} does not divide {name}={channels}")
        rank = len(self.geometry.size)
        if self.signature is not None and self.signature.spatial_dim != rank:
            raise ValueError(f"a {self.signature.spatial_dim}D signature with a {rank}D image")

    @classmethod
    def sized(
        cls,
        batch: int,
        in_channels: int,
        out_channels: int,
        size: Sequence[int],
        filter: Sequence[int],
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        **fields: Any,
    ) -> Self:
        """The constructor, with the geometry given as the array functions take it."""
        geometry = Geometry.of(size, filter, stride, padding, dilation)
        return cls(batch, in_channels, out_channels, geometry, **fields)

    @classmethod
    def from_arrays(
        cls,
        signature: AnyConvSignature,
        a: Strided,
        b: Strided,
        ds: Sequence[Strided],
        e: Strided,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        split_k: int | None = None,
        geometry: Geometry | None = None,
    ) -> Self:
        """A `geometry` replaces `stride`, `padding` and `dilation`.

        The arrays' axes are (G, N, C, *size) for the input, (G, K, C, *filter) for the weight and
        (G, N, K, *size) for the output.
        """
        image, weight, _ = to_conv_order(signature.direction, a, b, e)
        groups, batch, channels, *size = image.shape
        weight_groups, filters, weight_channels, *taps = weight.shape
        if (groups, channels) != (weight_groups, weight_channels):
            raise ValueError(
                f"the input has {groups} groups of {channels} channels, "
                f"but the weight has {weight_groups} groups of {weight_channels}"
            )
        geometry = geometry or Geometry.of(size, taps, stride, padding, dilation)
        problem = cls(
            batch, groups * channels, groups * filters, geometry, signature, groups=groups
        )
        axes = {"input": "G, N, C", "weight": "G, K, C", "output": "G, N, K"}
        names = [f"the {role} ({axes[role]}, ...)" for role in signature.direction.roles]
        return problem._place_operands((a, b, *ds, e), names, split_k)

    @property
    def direction(self) -> type[Direction]:
        return Forward if self.signature is None else self.signature.direction

    @property
    def tensor_shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shapes of input, weight and output, in canonical axis order."""
        channels, filters = self.in_channels // self.groups, self.out_channels // self.groups
        return (
            (self.groups, self.batch, channels, *self.geometry.size),
            (self.groups, filters, channels, *self.geometry.filter),
            (self.groups, self.batch, filters, *self.geometry.output_size),
        )

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return to_gemm_order(self.direction, *self.tensor_shapes)

    @property
    def term_count(self) -> int:
        if self.direction is BackwardWeight:
            return self.batch * math.prod(self.geometry.output_size)
        channels = self.in_channels if self.direction is Forward else self.out_channels
        return channels // self.groups * math.prod(self.geometry.filter)

    @property
    def _gemm_roles(self) -> Sequence[str]:
        return self.direction.roles

    @property
    def may_use_winograd(self) -> bool:
        """Whether Winograd's algorithm is permitted, and applies to the types and the geometry."""
        if self.signature is None or self.direction is BackwardWeight:
            return False
        return not (
            any(winograd.check_signature(self.signature))
            or any(winograd.check_geometry(self.geometry, self.groups))
        )

    @property
    def is_exact_on_integers(self) -> bool:
        return not self.may_use_winograd

    def is_valid(self) -> bool:
        sizes = self.batch, self.in_channels, self.out_channels, self.k_batch
        return min(*sizes, *self.geometry.size) > 0

    def num_ops(self) -> int:
        _, weight, output = self.tensor_shapes
        return 2 * math.prod(output) * math.prod(weight[2:])

    def find_objections(self, signature: Any) -> Iterator[str]:
        if (rank := len(self.geometry.size)) != signature.spatial_dim:
            yield f"the kernel is {signature.spatial_dim}D and the problem {rank}D"
        yield from super().find_objections(signature)

    def with_default_signature(self, direction: type[Direction] = Forward) -> Self:
        """fp32 and channels-last."""
        if self.signature:
            return self
        layouts = get_conv_layouts(CHANNELS_LAST, len(self.geometry.size))
        return self.with_signature(make_conv_signature(direction, FP32, layouts))

    def format_layouts(self) -> Iterator[str]:
        if self.signature:
            yield f"layout={','.join(tensor.layout.name for tensor in self.signature.tensors)}"

    def adjust_test_inputs(self, inputs: Sequence[HostArray]) -> None:
        if self.direction is BackwardWeight:
            conv_reference.repeat_images(*inputs)

    def compute_reference(
        self, inputs: Sequence[HostArray], max_outputs: int
    ) -> Sequence[ReferenceSample]:
        (sample,) = super().compute_reference(inputs, max_outputs)
        if not self.may_use_winograd:
            return [sample]
        is_forward = self.direction is Forward
        weights = inputs[1] if is_forward else inputs[1].swapaxes(1, 2)
        compute_magnitudes = functools.partial(
            winograd.sample_magnitudes, inputs[0], weights, self.geometry, is_forward, sample.index
        )
        return [attrs.evolve(sample, compute_magnitudes=compute_magnitudes)]

    def _format_sizes(self) -> Iterator[str]:
        geometry = self.geometry
        yield DIRECTION_NAMES[self.direction]
        yield f"n={self.batch} c={self.in_channels} k={self.out_channels}"
        yield f"size={join_values(geometry.size)} filter={join_values(geometry.filter)}"
        padding = [left if left == right else f"{left}:{right}" for left, right in geometry.padding]
        for name, values, default in (
            ("stride", geometry.stride, 1),
            ("padding", padding, 0),
            ("dilation", geometry.dilation, 1),
            ("groups", [self.groups], 1),
        ):
            if set(values) != {default}:
                yield f"{name}={join_values(values[:1] if len(set(values)) == 1 else values)}"

    def _sample_products(
        self, a: HostArray, b: HostArray, max_outputs: int
    ) -> tuple[Index, HostArray]:
        if self.direction is BackwardWeight:
            return conv_reference.sample_weight_gradient(a, b, self.geometry, max_outputs)
        is_forward = self.direction is Forward
        weights = b if is_forward else b.swapaxes(1, 2)
        return conv_reference.sample_image(a, weights, self.geometry, is_forward, max_outputs)


def make_conv_signature(
    direction: type[Direction],
    data_type: type[DataType],
    layouts: Sequence[type[Layout]],
    **fields: Any,
) -> AnyConvSignature:
    """`layouts` are those of input, weight and output."""
    fields |= zip(("input", "weight", "output"), layouts, strict=True)
    fields["spatial_dim"] = len(layouts[0].axes) - 3
    return ConvSignature(direction=direction, data_type=data_type, **fields)


def to_gemm_order[T](direction: type[Direction], image: T, weight: T, output: T) -> tuple[T, T, T]:
    """Input, weight and output in the order of the GEMM's a, b and result."""
    by_role = {"input": image, "weight": weight, "output": output}
    a, b, result = (by_role[role] for role in direction.roles)
    return a, b, result


def to_conv_order[T](direction: type[Direction], a: T, b: T, result: T) -> tuple[T, T, T]:
    """The inverse of `to_gemm_order`."""
    by_role = dict(zip(direction.roles, (a, b, result), strict=True))
    return by_role["input"], by_role["weight"], by_role["output"]
