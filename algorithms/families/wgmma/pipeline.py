"""How a wgmma kernel uses local memory, registers and TMA for one contraction."""

import math
from functools import cached_property
from typing import NamedTuple

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.tensor_core.epilogue_store import EpilogueStore, make_epilogue_store
from algorithms.families.common.tensor_core.hardware import (
    REGISTER_GRANULARITY,
    WARPGROUP_SIZE,
    WARPS_PER_WARPGROUP,
    get_registers_per_thread,
)
from algorithms.families.common.tensor_core.mainloop import Mainloop, make_mainloop
from algorithms.families.common.tensor_core.tile_loader import TileLoader
from algorithms.families.common.tensor_core.tile_scheduler import TileScheduler
from algorithms.families.wgmma.descriptor import K_STEP_BYTES, Wgmma
from algorithms.families.wgmma.stride_phases import can_skip_taps
from algorithms.families.wgmma.tma import TmaLoad, supports_tma
from algorithms.opencl.target import Target
from algorithms.placement import round_up

_ALIGNMENT_BYTES = 1024  # The padding that aligns the stages also holds the mbarriers.
_MIN_TMA_STEPS = 20  # for each work-group. Fewer do not amortise building the tensor maps.

_MAX_THREAD_REGISTERS = 248
_MIN_PRODUCER_REGISTERS = {1: 56, 2: 48}  # by the number of producers. With fewer, they spill.
# A consumer thread's registers, other than those for accumulators, outputs and the residual.
_PREFERRED_OVERHEAD_REGISTERS = 56
_RESIDUAL_OVERHEAD_REGISTERS = 48
_DEFERRED_OVERHEAD_REGISTERS = 40


class RegisterAllocation(NamedTuple):
    """The registers of each thread, as `setmaxnreg` sets them."""

    consumer: int
    producer: int


def get_k_step(contraction: Contraction) -> int:
    return K_STEP_BYTES // contraction.a.data_type.size


@attrs.frozen(slots=False)
class WgmmaPipeline:
    descriptor: Wgmma
    contraction: Contraction
    target: Target

    @cached_property
    def mainloop(self) -> Mainloop:
        c, thread_count = self.contraction, WARPGROUP_SIZE * self.descriptor.producers
        return make_mainloop(c, self.descriptor, get_k_step(c), thread_count)

    @cached_property
    def skips_taps(self) -> bool:
        return can_skip_taps(self.contraction, self.descriptor.n_per_block, self.mainloop.k_step)

    @cached_property
    def scheduler(self) -> TileScheduler:
        """Concurrent tiles cover a square of the output, which minimises their L2 footprint.

        Stride phases take unequal times, so there each work-group gets every phase of its rows.
        """
        tile_m, tile_n = self.descriptor.m_per_block, self.descriptor.n_per_block
        band_height = self.target.compute_units
        if not self.skips_taps:
            band_height = 2 ** round(math.log2(max(band_height * tile_n / tile_m, 1)) / 2)
        return TileScheduler(self.contraction, tile_m, tile_n, band_height)

    @cached_property
    def tma_loads(self) -> tuple[TmaLoad, ...]:
        step_count = self.scheduler.tile_count * self.contraction.extent("k") / self.mainloop.k_step
        is_amortised = step_count >= _MIN_TMA_STEPS * self.target.compute_units
        if not (self.target.supports_tensor_maps and is_amortised):
            return ()
        operands = (self.mainloop.a, False), (self.mainloop.b, self.skips_taps)
        loaders = [loader for loader, skips in operands if supports_tma(loader, skips)]
        return tuple(TmaLoad(loader, index) for index, loader in enumerate(loaders))

    @property
    def cp_async_loaders(self) -> tuple[TileLoader, ...]:
        """The loaders of the operands that TMA does not load."""
        tma_operands = {load.loader.operand for load in self.tma_loads}
        return tuple(each for each in self.mainloop.loaders if each.operand not in tma_operands)

    @property
    def local_bytes(self) -> int:
        staging_bytes = self._consumer_warp_count * self.epilogue.bytes_per_warp
        return _ALIGNMENT_BYTES + self.mainloop.local_bytes + staging_bytes

    @cached_property
    def epilogue(self) -> EpilogueStore:
        """It prefetches as many chunks of a residual as fit the registers."""
        free_bytes = self.target.local_bytes - _ALIGNMENT_BYTES - self.mainloop.local_bytes
        epilogue = make_epilogue_store(
            self.contraction,
            self.descriptor.n_per_block,
            free_bytes // self._consumer_warp_count,
            may_transpose=True,
        )
        staging = epilogue.staging
        if staging is None or not staging.has_residual:
            return epilogue
        free_registers = self._spare_consumer_registers - _RESIDUAL_OVERHEAD_REGISTERS
        distance = max(min(free_registers // staging.chunk_register_count, staging.chunk_count), 1)
        return attrs.evolve(epilogue, staging=attrs.evolve(staging, prefetch_distance=distance))

    @property
    def defers_epilogue(self) -> bool:
        """Whether a tile is stored during the next tile's mainloop."""
        if self.epilogue.staging is None or self.epilogue.has_residual:
            return False
        required = self._output_registers + _DEFERRED_OVERHEAD_REGISTERS
        return required <= self._spare_consumer_registers

    @property
    def register_allocation(self) -> RegisterAllocation | None:
        """None if an equal share is enough for the consumers."""
        tile = self.descriptor
        preferred = tile.accumulator_count + _PREFERRED_OVERHEAD_REGISTERS
        if self.defers_epilogue or self.epilogue.has_residual:
            preferred += self._output_registers
        consumer = min(round_up(preferred, REGISTER_GRANULARITY), self._max_consumer_registers)
        equal_share = get_registers_per_thread(tile.warpgroup_count)
        if consumer <= equal_share:
            return None
        producer = equal_share - (consumer - equal_share) * tile.consumers // tile.producers
        return RegisterAllocation(consumer, producer - producer % REGISTER_GRANULARITY)

    @property
    def _consumer_warp_count(self) -> int:
        return WARPS_PER_WARPGROUP * self.descriptor.consumers

    @property
    def _output_registers(self) -> int:
        """A consumer thread's registers for a 16-bit tile, less the chunk that is staged."""
        assert self.epilogue.staging is not None
        return self.descriptor.accumulator_count // 2 - self.epilogue.staging.chunk_register_count

    @property
    def _spare_consumer_registers(self) -> int:
        return self._max_consumer_registers - self.descriptor.accumulator_count

    @property
    def _max_consumer_registers(self) -> int:
        tile = self.descriptor
        equal_share = get_registers_per_thread(tile.warpgroup_count)
        released = (equal_share - _MIN_PRODUCER_REGISTERS[tile.producers]) * tile.producers
        count = equal_share + released // tile.consumers
        return min(count - count % REGISTER_GRANULARITY, _MAX_THREAD_REGISTERS)
