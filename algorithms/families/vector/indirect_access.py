"""When the microkernel can read a through row pointers instead of a packed copy.

This is the indirect convolution algorithm, with the pointers computed for each register block. A
k segment is a range of k over which the address of every row advances by one constant stride.
"""

import attrs

from algorithms.contraction import AxisKind, Contraction, DynamicInt
from concepts import PassThrough

# With shorter segments, packing is faster than setting up their pointers.
_MIN_CONTIGUOUS_SEGMENT_LENGTH = 16
_MIN_TAP_LENGTH = 8
_MIN_STRIDED_SEGMENT_LENGTH = 12
# A stem's few segments are unrolled, and whole image rows share their pointers.
_MIN_STEM_SEGMENT_LENGTH = 3
_MAX_STEM_DEPTH = 256

# With a larger stride along k, the cache lines of a segment evict each other. The limit is lower
# for a matrix, because its packing is prefetched and so costs less.
_MAX_IMAGE_STRIDE_BYTES = 2048
_MAX_MATRIX_STRIDE_BYTES = 512

_MAX_UNROLLED_SEGMENT_LENGTH = 31


@attrs.frozen(kw_only=True)
class IndirectAccess:
    """The k segments of a.

    - `max_segment_length`: the length of a segment that touches no padding.
    - `min_segment_length`: only the first and last segment of a k block can be shorter.
    - `tap_length`: the channel count of one filter tap, if rows that touch padding take one
      segment for each tap; otherwise 0.
    - `zero_count`: the length of the zero buffer that rows read instead of padding.
    - `copies_padded_rows`: whether a row that touches padding is instead read from a copy.
    - `is_contiguous`: whether the stride along k is 1.
    - `is_single_segment`: whether every k block is one contiguous segment, as in a matrix.
    """

    max_segment_length: int
    min_segment_length: int
    tap_length: int = 0
    zero_count: int = 0
    copies_padded_rows: bool = False
    is_contiguous: bool = True
    is_single_segment: bool = False

    @property
    def constant_segment_length(self) -> int:
        """The length of every segment, if it is a constant small enough to unroll; otherwise 0."""
        length = self.max_segment_length
        is_short = not isinstance(length, DynamicInt) and length <= _MAX_UNROLLED_SEGMENT_LENGTH
        return length if is_short and self.is_contiguous and not self.tap_length else 0


def find_indirect_access(
    c: Contraction, k_per_block: int, k_per_lane: int
) -> IndirectAccess | None:
    """Returns None if a needs a conversion, or if packing it is faster."""
    if k_per_lane > 1:
        return _find_paired_access(c, k_per_block)
    if c.a.data_type is not c.accumulation or c.a.operation is not PassThrough:
        return None
    if c.is_contiguous(c.a, "k"):
        return _find_contiguous_access(c, k_per_block)
    return _find_strided_access(c)


def _find_paired_access(c: Contraction, k_per_block: int) -> IndirectAccess | None:
    """Memory must already hold pairs of 16-bit values, and no segment may end within a pair."""
    if c.a.data_type.size != 2 or not c.is_contiguous(c.a, "k"):
        return None
    access = _find_contiguous_access(c, k_per_block)
    if access is None or access.is_single_segment:
        return access  # The kernel packs a last k block of odd depth.
    length = access.max_segment_length
    is_even = not isinstance(length, DynamicInt) and length % 2 == access.tap_length % 2 == 0
    return access if is_even else None


def _find_contiguous_access(c: Contraction, k_per_block: int) -> IndirectAccess | None:
    length = c.get_fused_axes([attrs.evolve(c.a, windows=())], "k")[-1].extent
    if len(c.k) == 1 and not c.a.windows:
        return IndirectAccess(
            max_segment_length=length, min_segment_length=k_per_block, is_single_segment=True
        )
    axis, windows = c.k[-1], c.a.windows
    is_stem = not isinstance(c.extent("k"), DynamicInt) and c.extent("k") <= _MAX_STEM_DEPTH
    min_length = _MIN_STEM_SEGMENT_LENGTH if is_stem else _MIN_CONTIGUOUS_SEGMENT_LENGTH
    if length < min_length:
        return None
    if windows and axis.kind in (AxisKind.BATCH, AxisKind.PIXEL):
        return None  # k traverses a padded image, so every row would touch padding.
    has_tap_segments = (
        bool(windows)
        and not any(window.get_step(axis) for window in windows)
        and axis.extent >= _MIN_TAP_LENGTH
    )
    tap_length = axis.extent if has_tap_segments else 0
    return IndirectAccess(
        max_segment_length=length,
        min_segment_length=min(min_length, _MIN_TAP_LENGTH),
        tap_length=tap_length,
        zero_count=tap_length,
        copies_padded_rows=bool(windows) and not has_tap_segments,
    )


def _find_strided_access(c: Contraction) -> IndirectAccess | None:
    """For an a that is contiguous along m, so that each k index reads another cache line."""
    stride_bytes = abs(c.a.address.get_step(c.k[-1])) * c.accumulation.size
    max_stride_bytes = (
        _MAX_MATRIX_STRIDE_BYTES if c.is_linear(c.a, "k") else _MAX_IMAGE_STRIDE_BYTES
    )
    length = c.get_fused_axes([c.a], "k")[-1].extent
    if (
        stride_bytes > max_stride_bytes
        or length < _MIN_STRIDED_SEGMENT_LENGTH
        or not c.is_contiguous(c.a, "m")
    ):
        return None
    # Where rows touch padding, each k index is a segment of its own.
    return IndirectAccess(
        max_segment_length=length,
        min_segment_length=1 if c.a.windows else _MIN_STRIDED_SEGMENT_LENGTH,
        zero_count=1 if c.a.windows else 0,
        is_contiguous=False,
    )
