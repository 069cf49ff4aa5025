"""The parameters of a wgmma kernel."""

import attrs

from algorithms.families.common.tensor_core.hardware import WARPGROUP_SIZE

K_STEP_BYTES = 128
"""The extent of a pipeline stage along k."""


@attrs.frozen(kw_only=True)
class Wgmma:
    """`producers` warpgroups fill `stages` pipeline stages, which `consumers` warpgroups multiply.

    With `transposed`, the kernel computes the transpose of the result, so that the tile's short
    side can lie along m. With `repack`, an operand that does not allow 16-byte loads is first
    copied to a workspace that does.
    """

    m_per_block: int = 128
    n_per_block: int = 256
    consumers: int = 2
    producers: int = 1
    stages: int = 4
    transposed: bool = False
    repack: bool = False

    @property
    def warpgroup_count(self) -> int:
        return self.consumers + self.producers

    @property
    def block_size(self) -> int:
        return WARPGROUP_SIZE * self.warpgroup_count

    @property
    def accumulator_count(self) -> int:
        """For each consumer thread."""
        return self.m_per_block * self.n_per_block // (WARPGROUP_SIZE * self.consumers)
