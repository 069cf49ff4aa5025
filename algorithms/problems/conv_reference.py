"""A convolution's float64 sums at a sample of its outputs. Arrays have canonical axes."""

import itertools
import math
from typing import Any

from algorithms.geometry import Geometry
from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.placement import ceil_div
from algorithms.problems.sampling import Index, sample_grid

_IMAGE_PERIOD = 3


def sample_image(
    source: HostArray, weights: HostArray, geometry: Geometry, is_forward: bool, max_outputs: int
) -> tuple[Index, HostArray]:
    """Forward or backward data. The second axis of `weights` is the result's channel."""
    (group_count, batch, *_), size = (
        source.shape,
        geometry.output_size if is_forward else geometry.size,
    )
    extents = [group_count, batch * math.prod(size), weights.shape[1]]
    groups, rows, columns = sample_grid(extents, math.prod(weights.shape[2:]), max_outputs)
    image, *pixel = np.unravel_index(rows[..., 0], (batch, *size))
    filters = weights[groups[..., 0], columns[:, 0]].astype(np.float64)
    total = np.zeros((groups.size, rows.size, columns.size))
    for tap in np.ndindex(geometry.filter):
        coordinates, is_inside = [], np.ones(image.shape, bool)
        for axis, position in enumerate(pixel):
            shift = tap[axis] * geometry.dilation[axis] - geometry.padding[axis][0]
            if is_forward:
                coordinate, remainder = position * geometry.stride[axis] + shift, 0
            else:
                coordinate, remainder = divmod(position - shift, geometry.stride[axis])
            is_inside &= (
                (remainder == 0) & (coordinate >= 0) & (coordinate < source.shape[3 + axis])
            )
            coordinates.append(coordinate)
        (hits,) = np.nonzero(is_inside[0])
        key: Any = (groups[..., 0], image[:, hits], slice(None), *(c[:, hits] for c in coordinates))
        total[:, hits] += source[key].astype(np.float64) @ filters[(..., *tap)].mT
    return (groups, image[..., None], columns, *(p[..., None] for p in pixel)), total


def repeat_images(dy: HostArray, x: HostArray) -> None:
    """Makes the batch periodic, so that `sample_weight_gradient` sums over one period only."""
    for operand, image in itertools.product((dy, x), range(_IMAGE_PERIOD, x.shape[1])):
        operand[:, image] = operand[:, image % _IMAGE_PERIOD]


def sample_weight_gradient(
    dy: HostArray, x: HostArray, geometry: Geometry, max_outputs: int
) -> tuple[Index, HostArray]:
    batch = x.shape[1]
    if all(np.array_equal(y[:, _IMAGE_PERIOD:], y[:, :-_IMAGE_PERIOD]) for y in (dy, x)):
        dy, x = dy[:, :_IMAGE_PERIOD], x[:, :_IMAGE_PERIOD]
    repeat_counts = np.bincount(np.arange(batch) % x.shape[1])
    # Each cell of the grid is a whole filter. Slices cost far less to read than gathered rows.
    extents, tap_count = [len(x), dy.shape[2], x.shape[2]], math.prod(geometry.filter)
    index = sample_grid(extents, dy[0, :, 0].size // 8, max_outputs // tap_count)
    groups, rows, columns = (axis.ravel() for axis in index)
    # With the axes (groups, channels, batch, *size).
    dy = dy[groups[:, None], :, rows] * repeat_counts.reshape(-1, *[1] * (dy.ndim - 3)).astype(
        np.float64
    )
    x = x[groups[:, None], :, columns].astype(np.float64)
    total = np.zeros((len(groups), len(rows), len(columns), *geometry.filter))
    for tap in np.ndindex(geometry.filter):
        slices = [_get_tap_slices(geometry, axis, index) for axis, index in enumerate(tap)]
        left, right = (
            y[(..., *key)] for y, key in zip((dy, x), zip(*slices, strict=True), strict=True)
        )
        total[(..., *tap)] = (
            left.reshape(*left.shape[:2], -1) @ right.reshape(*right.shape[:2], -1).mT
        )
    return index, total


def _get_tap_slices(geometry: Geometry, axis: int, tap: int) -> tuple[slice, slice]:
    """The output and input positions along `axis` that `tap` pairs, outside the padding."""
    stride, shift = geometry.stride[axis], tap * geometry.dilation[axis] - geometry.padding[axis][0]
    first = max(ceil_div(-shift, stride), 0)
    end = max(min(ceil_div(geometry.size[axis] - shift, stride), geometry.output_size[axis]), first)
    return slice(first, end), slice(first * stride + shift, end * stride + shift, stride)
