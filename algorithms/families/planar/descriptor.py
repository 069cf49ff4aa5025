"""The algorithm descriptor of the planar family."""

import attrs


@attrs.frozen(kw_only=True)
class Planar:
    """A work-item processes one block of `block_rows` × `block_columns` output pixels at a time.

    Its register tile has `rows` × `vectors` vectors of `width` adjacent pixels, for each of
    `filters` output channels of one group.
    """

    width: int = 8
    rows: int = 8
    vectors: int = 1
    filters: int = 1
    block_rows: int = 32
    block_columns: int = 128
