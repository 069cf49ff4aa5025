"""The shapes of an inverted-residual block, and its depthwise stage in float64."""

import math
from collections.abc import Sequence
from typing import Any, Self

import attrs

from algorithms.families.common.depth_first.blocking import Channels
from algorithms.geometry import Geometry, Padding, PerAxis
from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.typed.tensor import AnyTensor

MAX_FILTER_SIZE = 11
MAX_STRIDE = 2

type _Array = AnyTensor | HostArray


@attrs.frozen(kw_only=True)
class BlockShapes:
    """`axes` has the index of the batch, the height, the width and the channels in each shape."""

    batch: int
    channels: Channels
    geometry: Geometry
    axes: tuple[int, ...]

    @classmethod
    def parse(
        cls,
        x: _Array,
        weights: Sequence[_Array | None],
        stride: PerAxis,
        padding: Padding,
        channels_last: bool,
    ) -> Self:
        """`weights` are those of the expansion, the depthwise convolution and the projection."""
        axes = (0, 1, 2, 3) if channels_last else (0, 2, 3, 1)

        def get_shape(name: str, array: _Array | None) -> tuple[int, ...]:
            shape = () if array is None else array.shape
            if len(shape) != 4 or 0 in (shape[1:] if name == "x" else shape):
                raise ValueError(f"{name} must have 4 axes that are not empty, got shape {shape}")
            return tuple(shape[axis] for axis in axes)

        def count_filters(name: str, weight: _Array | None, channel_count: int) -> int:
            if weight is None:
                return 0
            filter_count, *others = get_shape(name, weight)
            if others != [1, 1, channel_count]:
                raise ValueError(
                    f"{name} must have 1×1 filters of {channel_count} channels, "
                    f"got shape {weight.shape}"
                )
            return filter_count

        expand_weight, depthwise_weight, project_weight = weights
        batch, *size, input_count = get_shape("x", x)
        hidden_count = count_filters("expand_weight", expand_weight, input_count) or input_count
        filter_count, *filter_size, filter_channels = get_shape(
            "depthwise_weight", depthwise_weight
        )
        if (filter_count, filter_channels) != (hidden_count, 1):
            raise ValueError(
                f"depthwise_weight must have {hidden_count} filters of 1 channel, "
                f"got {filter_count} of {filter_channels}"
            )
        geometry = Geometry.of(size, filter_size, stride, padding)
        for name, values, limit in (
            ("the filter size", geometry.filter, MAX_FILTER_SIZE),
            ("stride", geometry.stride, MAX_STRIDE),
        ):
            if max(values) > limit:
                raise ValueError(f"{name} must be at most {limit}, got {values}")
        channels = Channels(
            input=0 if expand_weight is None else input_count,
            hidden=hidden_count,
            output=count_filters("project_weight", project_weight, hidden_count),
            taps=math.prod(filter_size),
        )
        return cls(batch=batch, channels=channels, geometry=geometry, axes=axes)

    @property
    def output_shape(self) -> tuple[int, ...]:
        channel_count = self.channels.output or self.channels.hidden
        extents = self.batch, *self.geometry.output_size, channel_count
        return tuple(extents[self.axes.index(axis)] for axis in range(4))


def compute_depthwise(x: HostArray, weight: HostArray, geometry: Geometry) -> Any:
    """`x` is channels-last, and `weight` has its filters first."""
    padded = np.pad(x, [(0, 0), *geometry.padding, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, geometry.filter, (1, 2))
    windows = windows[:, :: geometry.stride[0], :: geometry.stride[1]]
    return np.einsum("nhwcrs,crs->nhwc", windows, weight.reshape(-1, *geometry.filter))
