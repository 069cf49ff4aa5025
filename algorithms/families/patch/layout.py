"""The layout of an image patch in local memory.

A patch is the input of a tile of 8 × 8 output pixels, halo included. Each pixel is one swizzled
line, and each filter tap's operand is a shifted view of the patch. The swizzle depends on the
absolute address, so a view may start on any line.
"""

import math

from algorithms.contraction import Dimension, Window
from algorithms.families.common.async_copy import AsyncCopy
from algorithms.families.common.conv_axes import ConvAxes
from algorithms.families.common.tensor_core.hardware import SWIZZLE_BYTES, SWIZZLE_ELEMENTS
from algorithms.placement import ceil_div, round_up

TILE_SIDE = 8
TILE_PIXELS = TILE_SIDE * TILE_SIDE
ELEMENT_BYTES = 2

ROW_AXIS, COLUMN_AXIS = -2, -1
"""Indices among the spatial axes."""


class PatchLayout(ConvAxes):
    """The tap dimension's axes are (outer taps, rows, columns, channels).

    The inner taps, along rows and columns, share a patch. Each outer tap has its own.
    """

    @property
    def image_operand(self) -> str:
        return "a" if self.pixel_dimension == "m" else "b"

    @property
    def output_channel_dimension(self) -> Dimension:
        """The dimension of the channels that do not index the image."""
        return "n" if self.pixel_dimension == "m" else "m"

    @property
    def channel_count(self) -> int:
        """The image's channels at each tap."""
        axes = self.contraction.get_axes(self.tap_dimension)[len(self.pixels) :]
        return math.prod(axis.extent for axis in axes)

    @property
    def loaded_channel_count(self) -> int:
        """Less than `channel_count` if taps that are folded into the channels end before it."""
        channel = self.contraction.get_axes(self.tap_dimension)[-1]
        if self.get_window(COLUMN_AXIS).get_step(channel) <= 0:
            return self.channel_count
        limits = (w.limit for w in self.image.windows if w.is_tail and w.get_step(channel))
        return min(limits, default=self.channel_count)

    @property
    def has_unloaded_channels(self) -> bool:
        return self.loaded_channel_count < self.channel_count

    @property
    def column_tap_count(self) -> int:
        return self.taps[COLUMN_AXIS].extent

    @property
    def inner_tap_count(self) -> int:
        return self.taps[ROW_AXIS].extent * self.column_tap_count

    @property
    def outer_tap_count(self) -> int:
        return math.prod(tap.extent for tap in self.taps[:ROW_AXIS])

    def get_window(self, axis: int) -> Window:
        """The image's coordinate along `ROW_AXIS` or `COLUMN_AXIS`."""
        return self.image.windows[len(self.pixels) + axis]

    def get_stride(self, axis: int) -> int:
        return self.get_window(axis).get_step(self.pixels[axis])

    def get_dilation(self, axis: int) -> int:
        return self.get_window(axis).get_step(self.taps[axis])

    @property
    def height(self) -> int:
        halo = (self.taps[ROW_AXIS].extent - 1) * self.get_dilation(ROW_AXIS)
        return (TILE_SIDE - 1) * self.get_stride(ROW_AXIS) + 1 + halo

    @property
    def width(self) -> int:
        return TILE_SIDE + (self.column_tap_count - 1) * self.get_dilation(COLUMN_AXIS)

    @property
    def lines_per_tile_row(self) -> int:
        """The distance between the inputs of vertically adjacent output pixels."""
        return self.get_stride(ROW_AXIS) * self.width

    @property
    def line_bytes(self) -> int:
        """Channels that do not fit a line of 128 bytes lie in further planes."""
        pixel_bytes = ELEMENT_BYTES * self.channel_count
        return next((size for size in (32, 64) if size >= pixel_bytes), SWIZZLE_BYTES)

    @property
    def plane_bytes(self) -> int:
        """Whole multiples of 128 bytes: wgmma runs at half speed on tiles that start between."""
        return round_up(self.height * self.width * self.line_bytes, SWIZZLE_BYTES)

    @property
    def patch_bytes(self) -> int:
        return ceil_div(self.channel_count, SWIZZLE_ELEMENTS) * self.plane_bytes

    def get_byte_offset(self, inner_tap: int, channel: int = 0) -> int:
        """The start of the view for an inner tap and a channel."""
        row, column = divmod(inner_tap, self.column_tap_count)
        line = row * self.get_dilation(ROW_AXIS) * self.width
        line += column * self.get_dilation(COLUMN_AXIS)
        plane, in_line = divmod(channel, SWIZZLE_ELEMENTS)
        return plane * self.plane_bytes + line * self.line_bytes + in_line * ELEMENT_BYTES

    @property
    def image_copy(self) -> AsyncCopy:
        c, dimension = self.contraction, self.tap_dimension
        vector_width = c.get_vector_width(self.image, dimension, 8, across_axes=True)
        return AsyncCopy(c, self.image_operand, dimension, vector_width)

    @property
    def image_row_pitch(self) -> int:
        """The elements between two rows of the image in global memory."""
        return self.image.address.get_step(self.pixels[ROW_AXIS]) // self.get_stride(ROW_AXIS)

    @property
    def row_window_index(self) -> int:
        return len(self.pixels) + ROW_AXIS

    @property
    def row_tile_count(self) -> int:
        return ceil_div(self.pixels[ROW_AXIS].extent, TILE_SIDE)

    @property
    def column_tile_count(self) -> int:
        return ceil_div(self.pixels[COLUMN_AXIS].extent, TILE_SIDE)

    @property
    def tile_count(self) -> int:
        """Over all images of the batch, and all slices of a volume."""
        outer_axes = self.contraction.get_axes(self.pixel_dimension)[:ROW_AXIS]
        slice_count = math.prod(axis.extent for axis in outer_axes)
        return slice_count * self.row_tile_count * self.column_tile_count
