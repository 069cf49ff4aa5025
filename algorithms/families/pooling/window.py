"""A pooling window, parsed by PyTorch's rules, and its float64 reference."""

from collections.abc import Sequence
from typing import Any

from algorithms.geometry import Geometry, PerAxis, check_filter_fits, parse_per_axis
from algorithms.host_array import HostArray
from algorithms.lazy_modules import np


def get_spatial_axes(rank: int, channels_last: bool) -> range:
    return range(1, rank - 1) if channels_last else range(2, rank)


def parse_window(
    shape: Sequence[int],
    size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    channels_last: bool,
) -> Geometry:
    extents = tuple(shape[axis] for axis in get_spatial_axes(len(shape), channels_last))
    if not 1 <= (rank := len(extents)) <= 3:
        raise ValueError(f"x must have a batch, a channel and 1 to 3 spatial axes, got {shape}")
    if 0 in extents:
        raise ValueError(f"the spatial axes of x must not be empty, got {extents}")
    size = parse_per_axis("size", size, rank, minimum=1)
    padding = parse_per_axis("padding", padding, rank, minimum=0)
    if any(2 * each > taps for each, taps in zip(padding, size, strict=True)):
        raise ValueError(f"padding {padding} must be at most half of size {size}")
    # A kernel visits every tap, so a window that is mostly padding could take unbounded time.
    if any(taps > 64 and taps > 2 * n + 1 for taps, n in zip(size, extents, strict=True)):
        limits = tuple(max(2 * extent + 1, 64) for extent in extents)
        raise ValueError(f"size {size} must be at most {limits} for an image of size {extents}")
    stride = parse_per_axis("stride", size if stride is None else stride, rank, minimum=1)
    pairs, dilation = tuple((each, each) for each in padding), (1,) * rank
    check_filter_fits(extents, size, pairs, dilation)
    return Geometry(extents, size, stride, pairs, dilation)  # The extents may be symbolic.


def reduce_windows(x: HostArray, window: Geometry, axes: Sequence[int], is_max: bool) -> Any:
    """The maximum or the sum of each window, one axis at a time."""
    parameters = zip(axes, window.filter, window.stride, window.padding, strict=True)
    for axis, size, stride, padding in parameters:
        widths = [padding if each == axis else (0, 0) for each in range(x.ndim)]
        x = np.pad(x, widths, constant_values=-np.inf if is_max else 0)
        windows = np.lib.stride_tricks.sliding_window_view(x, size, axis)
        windows = windows[(*[slice(None)] * axis, slice(None, None, stride))]
        x = windows.max(-1) if is_max else windows.sum(-1)
    return x
