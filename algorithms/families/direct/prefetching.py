"""What a CPU prefetches for the next tile in a row, if one work-group takes all the channels."""

import attrs

from algorithms.families.direct.tiling import DirectTiling
from algorithms.placement import ceil_div


@attrs.frozen
class RowPrefetch:
    """A contiguous range of a row, which has `vector_length` elements for each vector of a tile.

    `index` is the weight of the row's last tap for the image, and a column of n for the output.
    """

    index: int
    vector_length: int


def make_image_prefetches(tiling: DirectTiling) -> tuple[RowPrefetch, ...]:
    """The rows under the last rows of the filter, which the previous output row did not read."""
    stencil, descriptor = tiling.stencil, tiling.descriptor
    *_, row_stride, column_stride = 1, *stencil.strides
    last_taps = range(stencil.tap_count - 1, -1, -stencil.taps[-1].extent)[:row_stride]
    if column_stride > stencil.taps[-1].extent:
        return ()  # Much of the range would never be read.
    pixel_count = descriptor.pixels * column_stride
    length = ceil_div(pixel_count * stencil.input_channel_count, descriptor.vectors)
    return tuple(RowPrefetch(tap * stencil.input_channels_per_group, length) for tap in last_taps)


def make_output_prefetches(tiling: DirectTiling) -> tuple[RowPrefetch, ...]:
    """One row for each stride phase of the axes before the last."""
    stencil, descriptor = tiling.stencil, tiling.descriptor
    if descriptor.sums_lanes:
        return ()  # The output has few channels.
    indices = [index for index, phase in enumerate(stencil.phases) if phase[-1] == 0]
    length = descriptor.pixels * descriptor.width * stencil.phase_count // len(indices)
    return tuple(RowPrefetch(i * stencil.output_channels_per_group, length) for i in indices)
