"""The algorithm descriptor of the rolling family."""

import attrs


@attrs.frozen(kw_only=True)
class Rolling:
    """A work-item takes `width` channels, and a work-group `vectors` times as many.

    Each step computes a tile of outputs: `advance` along the first spatial axis, `pixels` along the
    last and, in 3D, `rows` along the middle one. The loads are pipelined over `stages` steps. Each
    compute unit runs `groups_per_unit` work-groups of `block_size` work-items.

    With a width of 1, channels-first tensors are accessed without repacking. The spatial axis of a
    1D convolution then counts as the last.
    """

    width: int = 1
    vectors: int = 16
    advance: int = 1
    rows: int = 1
    pixels: int = 2
    stages: int = 1
    block_size: int = 128
    groups_per_unit: int = 2
