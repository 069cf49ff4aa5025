"""The parameters of a patch kernel."""

import attrs

from algorithms.families.common.tensor_core.hardware import WARPGROUP_SIZE


@attrs.frozen(kw_only=True)
class Patch:
    """`warpgroups` multiply patches of the image, with a mainloop of `stages` stages.

    Every `merged_groups` groups are computed as one whose filter is block-diagonal, and every
    `merged_rows` × `merged_columns` output pixels as one with more channels. Each multiprocessor
    runs `groups_per_unit` work-groups.
    """

    warpgroups: int = 4
    stages: int = 3
    merged_groups: int = 1
    groups_per_unit: int = 1
    merged_rows: int = 1
    merged_columns: int = 1

    @property
    def block_size(self) -> int:
        return WARPGROUP_SIZE * self.warpgroups
