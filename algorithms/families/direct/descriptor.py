"""The algorithm descriptor of the direct family."""

import attrs

MAX_TILE_PIXELS = 256
"""The upper bound on `rows` × `pixels`."""


@attrs.frozen(kw_only=True)
class Direct:
    """A work-group takes `vectors` vectors of `width` channels, and a partition of the pixels.

    A work-item computes a tile of `rows` × `pixels` outputs at a time. In backward weight it
    accumulates `rows` rows of the filter over `pixels` pixels. Each compute unit runs
    `groups_per_unit` work-groups of at most `block_size` work-items, which should be 1 on a CPU.

    With `sums_lanes`, the vectors hold a group's input channels, and except in backward weight are
    reduced across their lanes. That suits layers with few output channels.
    """

    width: int = 1
    vectors: int = 16
    pixels: int = 1
    rows: int = 1
    block_size: int = 128
    groups_per_unit: int = 4
    sums_lanes: bool = False
