"""Convolutions on the host in float64, for verification. They share no code with the kernels.

Images are (N, C, *size) and weights (K, C // groups, *filter).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from algorithms.geometry import Geometry
from algorithms.host_array import HostArray


def conv(x: HostArray, w: HostArray, geometry: Geometry, groups: int) -> HostArray:
    padded, weights = (
        _split_image_groups(_pad_image(x, geometry), groups),
        _split_weight_groups(w, groups),
    )
    y = np.zeros((len(x), groups, len(w) // groups, *geometry.output_size))
    for tap, window in _enumerate_taps(geometry):
        y += np.einsum("ngc...,gkc->ngk...", padded[window], weights[tap], optimize=True)
    return y.reshape(len(x), len(w), *geometry.output_size)


def conv_backward_data(dy: HostArray, w: HostArray, geometry: Geometry, groups: int) -> HostArray:
    gradient, weights = _split_image_groups(dy, groups), _split_weight_groups(w, groups)
    shape = len(dy), groups * w.shape[1], *geometry.size
    padded = _split_image_groups(_pad_image(np.zeros(shape), geometry), groups)
    for tap, window in _enumerate_taps(geometry):
        padded[window] += np.einsum("ngk...,gkc->ngc...", gradient, weights[tap], optimize=True)
    pairs = zip(geometry.padding, geometry.size, strict=True)
    unpadded: Any = (..., *(slice(left, left + extent) for (left, _), extent in pairs))
    return np.reshape(padded[unpadded], shape)


def conv_backward_weight(x: HostArray, dy: HostArray, geometry: Geometry, groups: int) -> HostArray:
    padded, gradient = (
        _split_image_groups(_pad_image(x, geometry), groups),
        _split_image_groups(dy, groups),
    )
    dw = np.zeros((groups, gradient.shape[2], padded.shape[2], *geometry.filter))
    pixels = "dhw"[: len(geometry.size)]
    for tap, window in _enumerate_taps(geometry):
        dw[tap] = np.einsum(
            f"ngk{pixels},ngc{pixels}->gkc", gradient, padded[window], optimize=True
        )
    return dw.reshape(dy.shape[1], *dw.shape[2:])


def _enumerate_taps(geometry: Geometry) -> Iterator[tuple[Any, Any]]:
    """Yield each filter tap's index into a weight, and the padded image's slice for that tap."""
    for tap in np.ndindex(geometry.filter):
        axes = zip(tap, geometry.dilation, geometry.stride, geometry.output_size, strict=True)
        window = (
            slice(index * dilation, index * dilation + (extent - 1) * stride + 1, stride)
            for index, dilation, stride, extent in axes
        )
        yield (..., *tap), (..., *window)


def _pad_image(image: HostArray, geometry: Geometry) -> HostArray:
    # A transposed convolution's output padding can make the right padding negative.
    pairs = [(left, max(right, 0)) for left, right in geometry.padding]
    return np.pad(image.astype(np.float64), [(0, 0), (0, 0), *pairs])


def _split_image_groups(image: HostArray, groups: int) -> HostArray:
    batch, channels, *size = image.shape
    return image.astype(np.float64).reshape(batch, groups, channels // groups, *size)


def _split_weight_groups(w: HostArray, groups: int) -> HostArray:
    return w.astype(np.float64).reshape(groups, len(w) // groups, *w.shape[1:])
