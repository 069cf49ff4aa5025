"""Layout tags as orders of canonical axes."""

from collections.abc import Sequence

from algorithms.placement import Placement
from concepts import LAYOUTS, ColumnMajor, Layout

# The layouts of input, weight and output, with * for the spatial axes.
CHANNELS_LAST = "N*GC", "GK*C", "N*GK"
CHANNELS_FIRST = "NGC*", "GKC*", "NGK*"


def get_conv_layouts(patterns: Sequence[str], rank: int) -> tuple[type[Layout], ...]:
    by_name = {layout.__name__: layout for layout in LAYOUTS}
    letters = "DHW"[-rank:], "ZYX"[-rank:], "DHW"[-rank:]
    return tuple(by_name[p.replace("*", axes)] for p, axes in zip(patterns, letters, strict=True))


def get_axis_order(layout: type[Layout], rank: int) -> tuple[int, ...]:
    """The canonical axes that a layout names, slowest first. A bias names only two."""
    letters = layout.axes
    if "G" not in letters:
        return (*range(rank - 2), rank - 1, rank - 2) if layout is ColumnMajor else (*range(rank),)
    if len(letters) == 2:
        return 0, 2
    if "N" in letters:
        canonical = "GN" + ("C" if "C" in letters else "K") + "DHW"[6 - rank :]
    else:
        canonical = "GKC" + "ZYX"[6 - rank :]
    return tuple(map(canonical.index, letters))


def get_packed_placement(layout: type[Layout], shape: tuple[int, ...]) -> Placement:
    return Placement.packed(shape, get_axis_order(layout, len(shape)))
