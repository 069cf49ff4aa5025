"""The thread map that copies a rectangle of pixels to local memory, one pixel to a line."""

import attrs

from algorithms.families.common.async_copy import AsyncCopy
from algorithms.families.patch.layout import PatchLayout

_SWIZZLE_PERIOD = 8  # lines


@attrs.frozen(kw_only=True)
class PixelLoader:
    """`thread_count` threads load `height` × `width` pixels of `channel_count` channels.

    A thread keeps its column and its channels, and advances by `rows_per_pass` rows.
    """

    copy: AsyncCopy
    thread_count: int
    height: int
    width: int
    channel_count: int

    @property
    def vectors_per_pixel(self) -> int:
        return self.channel_count // self.copy.vector_width

    @property
    def vectors_per_row(self) -> int:
        return self.width * self.channel_count // self.copy.vector_width

    @property
    def rows_per_pass(self) -> int:
        return min(max(self.thread_count // self.vectors_per_row, 1), self.height)

    @property
    def loads_several_rows(self) -> bool:
        return self.rows_per_pass > 1

    @property
    def has_invariant_swizzle(self) -> bool:
        """Whether a thread's swizzle is the same in every pass, and so is computed once."""
        return self.rows_per_pass * self.width % _SWIZZLE_PERIOD == 0


def make_patch_loader(layout: PatchLayout, thread_count: int) -> PixelLoader:
    return PixelLoader(
        copy=layout.image_copy,
        thread_count=thread_count,
        height=layout.height,
        width=layout.width,
        channel_count=layout.loaded_channel_count,
    )
