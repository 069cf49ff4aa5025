"""How an mma kernel uses local memory and registers for one contraction."""

from functools import cached_property

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.tensor_core.epilogue_store import EpilogueStore, make_epilogue_store
from algorithms.families.common.tensor_core.hardware import REGISTERS_PER_SM
from algorithms.families.common.tensor_core.mainloop import Mainloop, make_mainloop
from algorithms.families.common.tensor_core.tile_scheduler import TileScheduler
from algorithms.families.mma.descriptor import K_STEP_BYTES, Mma

_OVERHEAD_REGISTERS = 100  # of a thread, for fragments and addresses
_MAX_OCCUPANCY = 4


@attrs.frozen(slots=False)
class MmaPipeline:
    descriptor: Mma
    contraction: Contraction

    @cached_property
    def mainloop(self) -> Mainloop:
        k_step = K_STEP_BYTES // self.contraction.a.data_type.size
        return make_mainloop(self.contraction, self.descriptor, k_step, self.descriptor.block_size)

    @property
    def scheduler(self) -> TileScheduler:
        tile = self.descriptor
        return TileScheduler(self.contraction, tile.m_per_block, tile.n_per_block)

    @property
    def epilogue(self) -> EpilogueStore:
        """Its staging buffers reuse the mainloop's stages."""
        return make_epilogue_store(
            self.contraction,
            column_count=self.descriptor.n_per_block // self.descriptor.n_warps,
            max_bytes_per_warp=self.mainloop.local_bytes // self.descriptor.warp_count,
            has_stmatrix=False,
        )

    @property
    def occupancy(self) -> int:
        """The work-groups that fit an SM's registers."""
        thread_registers = self.descriptor.accumulator_count + _OVERHEAD_REGISTERS
        group_count = REGISTERS_PER_SM // (thread_registers * self.descriptor.block_size)
        return max(min(group_count, _MAX_OCCUPANCY), 1)
