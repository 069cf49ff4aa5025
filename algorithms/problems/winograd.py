"""The convolutions that Winograd's algorithm may compute, and its error bound."""

from collections.abc import Iterator

from algorithms.geometry import Geometry
from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.problems.base import join_values
from algorithms.problems.sampling import Index
from concepts import AnySignature

ERROR_FACTOR = 32
"""The factor by which the constant of Winograd's error bound exceeds that of the direct one."""

NEIGHBORHOOD_SIZE = 9
"""The side of the square around an output's filter window that covers any patch of its tile."""


def check_signature(signature: AnySignature) -> Iterator[str]:
    """The objections to a convolution's signature, other than to its direction."""
    if not signature.allow_winograd:
        yield "signature: it needs allow_winograd=True, because its error bound is weaker"
    if (rank := len(signature.a.layout.axes) - 3) != 2:
        yield f"signature: expected a 2D convolution, found {rank}D"
    if signature.a.data_type.is_integer or signature.b.data_type.is_integer:
        yield "signature: the operands must have floating-point types"


def check_geometry(geometry: Geometry, groups: int) -> Iterator[str]:
    for name, values, expected in (
        ("filter", geometry.filter, 3),
        ("stride", geometry.stride, 1),
        ("dilation", geometry.dilation, 1),
        ("groups", (groups,), 1),
    ):
        if set(values) != {expected}:
            yield f"{name}: expected {expected}, found {join_values(values)}"


def sample_magnitudes(
    source: HostArray, weights: HostArray, geometry: Geometry, is_forward: bool, index: Index
) -> HostArray:
    """What replaces |A|·|B| in the error bound, for the outputs at `index`.

    The arrays and `index` are those of `conv_reference.sample_image`. A tile's rounding errors
    reach all its outputs, so each input channel contributes its largest magnitude in the output's
    neighborhood times the sum of the magnitudes of its taps.
    """
    _, images, columns, *pixel = (axis.ravel() for axis in index)
    maxima = abs(source[0].astype(np.float64 if source.itemsize == 8 else np.float32))
    output_size = geometry.output_size if is_forward else geometry.size
    for axis, (left, _), extent in zip((2, 3), geometry.padding, output_size, strict=True):
        first_center = 1 - left if is_forward else left - 1
        maxima = _pool_maxima(maxima.swapaxes(0, axis), first_center, extent).swapaxes(0, axis)
    filter_norms = abs(weights[0, columns].astype(np.float64)).sum((2, 3))
    magnitudes: HostArray = ERROR_FACTOR * (maxima[images, :, pixel[0], pixel[1]] @ filter_norms.T)
    return magnitudes[None]


def _pool_maxima(magnitudes: HostArray, first_center: int, count: int) -> HostArray:
    """The maxima of `count` consecutive neighborhoods along axis 0, with zeros beyond its ends."""
    maxima = np.zeros_like(magnitudes, shape=(count, *magnitudes.shape[1:]))
    radius = NEIGHBORHOOD_SIZE // 2
    for shift in range(first_center - radius, first_center + radius + 1):
        begin, end = max(-shift, 0), min(count, len(magnitudes) - shift)
        if begin < end:
            window = maxima[begin:end]
            np.maximum(window, magnitudes[begin + shift : end + shift], out=window)
    return maxima
