"""The partition of a convolution's channels among work-groups, for `channel_blocking.cl`."""

import attrs

from algorithms.families.common.stencil import Stencil
from algorithms.placement import ceil_div


@attrs.frozen(kw_only=True)
class ChannelBlocking:
    """A work-group takes one block of `vectors` vectors of `width` output channels.

    Channels are numbered across the groups. The `block_size` work-items of a work-group form
    `slice_count` slices, each of which processes different pixels.
    """

    stencil: Stencil
    width: int
    vectors: int
    slice_count: int
    block_size: int

    @property
    def block_count(self) -> int:
        return ceil_div(self.stencil.channel_count, self.vectors * self.width)

    @property
    def has_partial_block(self) -> bool:
        return self.stencil.channel_count % (self.vectors * self.width) > 0

    @property
    def filter_size(self) -> int:
        """The weights of one output channel in one stride phase."""
        return self.stencil.tap_count * self.stencil.input_channels_per_group

    @property
    def vector_bytes(self) -> int:
        return self.width * self.stencil.contraction.accumulation.size

    @property
    def filter_bytes(self) -> int:
        """The local memory for one block's filters, whose pitch is an odd number of vectors."""
        return self.stencil.phase_count * self.filter_size * (self.vectors | 1) * self.vector_bytes

    @property
    def staging_unroll_count(self) -> int:
        """A GPU needs several loads in flight for each work-item. A CPU does not."""
        return 16 if self.block_size > 1 else 1
