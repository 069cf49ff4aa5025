"""How the two patch kernels use local memory, registers and wgmma for one contraction."""

from abc import ABC, abstractmethod
from functools import cached_property

import attrs

from algorithms.families.common.tensor_core.epilogue_store import EpilogueStore, make_epilogue_store
from algorithms.families.common.tensor_core.hardware import (
    SWIZZLE_BYTES,
    WARPS_PER_WARPGROUP,
    get_registers_per_thread,
)
from algorithms.families.common.tensor_core.hopper import WGMMA_K_BYTES, WGMMA_M
from algorithms.families.patch.descriptor import Patch
from algorithms.families.patch.layout import ELEMENT_BYTES, TILE_PIXELS, PatchLayout
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div, round_up

WGMMA_K = WGMMA_K_BYTES // ELEMENT_BYTES

_OVERHEAD_REGISTERS = 48  # of a thread, other than its accumulators
_MAX_ACCUMULATORS = 128


def get_max_accumulators(descriptor: Patch) -> int:
    """The accumulators that fit a thread's registers."""
    register_count = get_registers_per_thread(descriptor.warpgroups * descriptor.groups_per_unit)
    return min(register_count - _OVERHEAD_REGISTERS, _MAX_ACCUMULATORS)


def get_taps_per_warpgroup(descriptor: Patch, layout: PatchLayout) -> int:
    """In backward weight."""
    return ceil_div(layout.inner_tap_count, descriptor.warpgroups)


@attrs.frozen(slots=False)
class PatchPipeline(ABC):
    descriptor: Patch
    layout: PatchLayout
    target: Target

    @property
    def slot_count(self) -> int:
        """The work-groups that run at the same time."""
        return self.target.compute_units * self.descriptor.groups_per_unit

    @property
    @abstractmethod
    def column_count(self) -> int:
        """The n of one wgmma instruction."""

    @property
    @abstractmethod
    def accumulator_count(self) -> int:
        """For each thread."""

    @property
    @abstractmethod
    def instruction_count(self) -> int:
        """The wgmma instructions of one warpgroup for one patch."""

    @property
    @abstractmethod
    def stage_bytes(self) -> int: ...

    @property
    @abstractmethod
    def local_bytes(self) -> int: ...

    @property
    @abstractmethod
    def epilogue(self) -> EpilogueStore: ...


class ForwardPipeline(PatchPipeline):
    """Forward and backward data. Each warpgroup has its own tiles and stages, beside one filter."""

    @cached_property
    def column_count(self) -> int:
        return round_up(self.layout.contraction.extent("n"), 8)

    @property
    def accumulator_count(self) -> int:
        return self.column_count // 2

    @cached_property
    def instruction_count(self) -> int:
        return self.layout.inner_tap_count * self.layout.channel_count // WGMMA_K

    @property
    def filter_bytes(self) -> int:
        k_block_count = self.layout.outer_tap_count * self.instruction_count
        return k_block_count * self.column_count * WGMMA_K_BYTES

    @property
    def stage_bytes(self) -> int:
        """A stage holds a patch, and afterwards the staging buffers of its tile."""
        staging_bytes = WARPS_PER_WARPGROUP * self.epilogue.bytes_per_warp
        return round_up(max(self.layout.patch_bytes, staging_bytes), SWIZZLE_BYTES)

    @property
    def local_bytes(self) -> int:
        return self.filter_bytes + self._total_stage_count * self.stage_bytes

    @cached_property
    def epilogue(self) -> EpilogueStore:
        max_stage_bytes = (self.target.local_bytes - self.filter_bytes) // self._total_stage_count
        max_stage_bytes -= max_stage_bytes % SWIZZLE_BYTES
        max_bytes_per_warp = max_stage_bytes // WARPS_PER_WARPGROUP
        return make_epilogue_store(self.layout.contraction, self.column_count, max_bytes_per_warp)

    @property
    def partition_count(self) -> int:
        """The work-groups that share the tiles of one convolution group."""
        available = max(self.slot_count // self.layout.contraction.extent("g"), 1)
        return min(available, ceil_div(self.layout.tile_count, self.descriptor.warpgroups))

    @property
    def _total_stage_count(self) -> int:
        return self.descriptor.stages * self.descriptor.warpgroups


class WeightGradientPipeline(PatchPipeline):
    """Backward weight. The warpgroups share each stage, and divide the inner taps."""

    @cached_property
    def taps_per_warpgroup(self) -> int:
        return get_taps_per_warpgroup(self.descriptor, self.layout)

    @cached_property
    def taps_per_instruction(self) -> int:
        """All of a warpgroup's taps, if they are evenly spaced and each fills a whole line."""
        layout, tap_count = self.layout, self.taps_per_warpgroup
        evenly_spaced_count = layout.column_tap_count
        if evenly_spaced_count == 1:
            evenly_spaced_count = layout.inner_tap_count
        fills_lines = ELEMENT_BYTES * layout.channel_count == layout.line_bytes
        return tap_count if fills_lines and evenly_spaced_count % tap_count == 0 else 1

    @property
    def column_count(self) -> int:
        return self.taps_per_instruction * self.layout.channel_count

    @property
    def accumulator_count(self) -> int:
        return self.taps_per_warpgroup * self.layout.channel_count // 2

    @property
    def instruction_count(self) -> int:
        return TILE_PIXELS // WGMMA_K * self.taps_per_warpgroup // self.taps_per_instruction

    @property
    def stage_bytes(self) -> int:
        """A stage holds a tile of the output gradient, and its patch."""
        return TILE_PIXELS * SWIZZLE_BYTES + self.layout.patch_bytes

    @property
    def local_bytes(self) -> int:
        return self.descriptor.stages * self.stage_bytes

    @property
    def epilogue(self) -> EpilogueStore:
        return EpilogueStore(self.layout.contraction, self.column_count)

    @property
    def output_tile_count(self) -> int:
        """One for each group, outer tap and block of 64 output channels."""
        c = self.layout.contraction
        return c.extent("g") * ceil_div(c.extent("m"), WGMMA_M) * self.layout.outer_tap_count
