"""The variables of wgmma.cl."""

import attrs

from algorithms.contraction import DynamicInt
from algorithms.families.common.tensor_core.epilogue_store import EpilogueStore
from algorithms.families.common.tensor_core.hardware import SWIZZLE_BYTES, WARPGROUP_SIZE
from algorithms.families.common.tensor_core.hopper import WGMMA_K_BYTES, WGMMA_M, WgmmaInstruction
from algorithms.families.common.tensor_core.mainloop import Mainloop
from algorithms.families.common.tensor_core.tile_loader import TileLoader
from algorithms.families.common.tensor_core.tile_scheduler import TileScheduler
from algorithms.families.wgmma.pipeline import RegisterAllocation, WgmmaPipeline
from algorithms.families.wgmma.stride_phases import has_empty_phase
from algorithms.families.wgmma.tma import TENSOR_MAP_BYTES, TmaLoad


@attrs.frozen(kw_only=True)
class WgmmaParameters:
    tile_count: int
    """Over all split-K parts."""
    mainloop: Mainloop
    scheduler: TileScheduler
    store: EpilogueStore
    instruction: WgmmaInstruction
    register_allocation: RegisterAllocation | None
    consumer_count: int
    m_block_count: int
    """The blocks of 64 rows that each consumer warpgroup computes."""
    a_k_block_bytes: int
    b_k_block_bytes: int
    """The distance in a stage between the operands of consecutive instructions along k."""
    cp_async_loaders: tuple[TileLoader, ...]
    tma_loads: tuple[TmaLoad, ...]
    tma_element_type: int
    """The tensor map's code for the unsigned type of the operands' size."""
    has_synchronous_copies: bool
    full_arrival_count: int
    skips_taps: bool
    may_skip_all_steps: bool
    defers_epilogue: bool
    deferred_chunk_count: int
    tensor_maps_bytes: int = 2 * TENSOR_MAP_BYTES
    """Of one work-group."""
    resident: int = 1
    ptx: bool = True


def make_parameters(pipeline: WgmmaPipeline) -> WgmmaParameters:
    c, tile, mainloop = pipeline.contraction, pipeline.descriptor, pipeline.mainloop
    m_block_count = tile.m_per_block // (WGMMA_M * tile.consumers)
    has_synchronous_copies = any(loader.copy.is_synchronous for loader in mainloop.loaders)
    staging = pipeline.epilogue.staging
    return WgmmaParameters(
        tile_count=DynamicInt(pipeline.scheduler.tile_count * c.parts),
        mainloop=mainloop,
        scheduler=pipeline.scheduler,
        store=pipeline.epilogue,
        instruction=WgmmaInstruction(
            contraction=c,
            column_count=tile.n_per_block,
            is_a_k_major=mainloop.a.is_k_major,
            is_b_k_major=mainloop.b.is_k_major,
        ),
        register_allocation=pipeline.register_allocation,
        consumer_count=tile.consumers,
        m_block_count=m_block_count,
        a_k_block_bytes=_get_k_block_bytes(mainloop.a),
        b_k_block_bytes=_get_k_block_bytes(mainloop.b),
        cp_async_loaders=pipeline.cp_async_loaders,
        tma_loads=pipeline.tma_loads,
        tma_element_type=c.a.data_type.size - 1,
        has_synchronous_copies=has_synchronous_copies,
        full_arrival_count=WARPGROUP_SIZE * tile.producers * (2 if has_synchronous_copies else 1),
        skips_taps=pipeline.skips_taps,
        may_skip_all_steps=pipeline.skips_taps and (c.parts > 1 or has_empty_phase(c)),
        defers_epilogue=pipeline.defers_epilogue,
        deferred_chunk_count=m_block_count * staging.chunk_count if staging else 0,
    )


def _get_k_block_bytes(loader: TileLoader) -> int:
    if loader.is_k_major:
        return WGMMA_K_BYTES
    return WGMMA_K_BYTES // loader.copy.element_bytes * SWIZZLE_BYTES
