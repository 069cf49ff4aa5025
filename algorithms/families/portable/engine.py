"""The portable engine, for any OpenCL 1.2 device: local-memory tiles and register blocking."""

import math
from collections.abc import Iterator

import attrs

from algorithms.contraction import Contraction, Dimension, DynamicInt
from algorithms.families.portable.cost import estimate_tile_cost
from algorithms.families.portable.shuffle import ShufflePasses, make_shuffle_passes
from algorithms.families.portable.tile_loader import TileLoader, make_tile_loaders
from algorithms.families.portable.tiling import Tiling
from algorithms.opencl.engine import Engine, Workload, check_block_size
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div, round_up
from algorithms.scheduling import split_k

_MAX_VECTOR_WIDTH = 16  # of OpenCL C


@attrs.frozen
class PipelineStage:
    """One K step of the unrolled main loop. It prefetches the tile at `prefetch_offset`."""

    index: int
    prefetch_offset: int  # in tiles, from the iteration's first


@attrs.frozen(kw_only=True)
class PortableParameters:
    """The variables of `portable.cl`."""

    tiling: Tiling
    loaders: tuple[TileLoader, TileLoader]
    shuffle: ShufflePasses | None
    stages: tuple[PipelineStage, ...]
    stage_count: int
    wave_size: int
    waves_per_k_slice: int
    guarded_dimensions: tuple[Dimension, ...]  # of m and n, those whose stores have a bounds check
    local_element_count: int
    store_width: int
    block_length: int | None  # terms in a block of a long sum; None if the sum is not blocked
    is_gpu: bool


@attrs.frozen
class PortableEngine(Engine):
    """With `may_transpose`, M and N are swapped whenever the result is contiguous along M."""

    tiling: Tiling
    may_transpose: bool = False

    def prepare(self, contraction: Contraction) -> Contraction:
        simplified = contraction.simplify()
        if self.may_transpose and simplified.is_contiguous(simplified.e, "m"):
            return simplified.transpose()
        return simplified

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        tiling = self.tiling
        yield from check_block_size(tiling.block_size, target)
        tile_sizes: dict[Dimension, int]
        tile_sizes = {"m": tiling.m.tile_size, "n": tiling.n.tile_size, "k": tiling.tile_k}
        for dimension, size in tile_sizes.items():
            name, extent = dimension.upper(), contraction.extent(dimension)
            if not tiling.is_padded(dimension) and extent % size:
                yield f"GEMM {name} = {extent} is not padded, so must be a multiple of {size}"

    def get_local_bytes(self, contraction: Contraction, target: Target) -> int:
        loaders = make_tile_loaders(self.tiling, contraction)
        return self._count_local_elements(loaders) * contraction.accumulation.size

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        loaders = make_tile_loaders(self.tiling, contraction)
        cost = estimate_tile_cost(self.tiling, loaders, contraction.accumulation, target)
        return Workload(
            tiles=self._count_tiles(contraction),
            slots=target.compute_units * cost.resident_groups,
            k_step=self.tiling.tile_k,
            step_seconds=cost.step_cycles * target.cycle_seconds,
            tile_seconds=cost.epilogue_cycles * target.cycle_seconds,
            block_length=self._get_block_length(contraction),
        )

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        return generate(
            "families/portable/portable.cl",
            contraction,
            self._make_parameters(contraction, target),
            groups=(self._count_tiles(contraction) * contraction.parts,),
            block=(self.tiling.block_size,),
            k_step=self.tiling.tile_k,
        )

    def _make_parameters(self, contraction: Contraction, target: Target) -> PortableParameters:
        tiling, stage_count = self.tiling, self._stage_count
        loaders, shuffle = make_tile_loaders(tiling, contraction), make_shuffle_passes(tiling)
        block_length = self._get_block_length(contraction)
        part_terms = round_up(ceil_div(contraction.extent("k"), contraction.parts), tiling.tile_k)
        is_long = part_terms + contraction.parts > contraction.summation.max_chain_length
        adjacent_outputs = shuffle.n.slice_length if shuffle else tiling.n.fragment_size
        return PortableParameters(
            tiling=tiling,
            loaders=loaders,
            shuffle=shuffle,
            stages=tuple(PipelineStage(i, i + stage_count) for i in range(stage_count)),
            stage_count=stage_count,
            wave_size=tiling.m.lane_count * tiling.n.lane_count,
            waves_per_k_slice=tiling.m.wave_count * tiling.n.wave_count,
            guarded_dimensions=tuple(x.dimension for x in loaders if x.has_row_guard),
            local_element_count=self._count_local_elements(loaders),
            store_width=math.gcd(
                tiling.store_width, _MAX_VECTOR_WIDTH, adjacent_outputs, contraction.n[-1].extent
            ),
            block_length=DynamicInt(block_length) if is_long and block_length > 1 else None,
            is_gpu=target.is_gpu,
        )

    @property
    def _stage_count(self) -> int:
        """K steps in one iteration of the main loop."""
        return max(self.tiling.prefetch_stages, 1)

    def _get_block_length(self, contraction: Contraction) -> int:
        return split_k.get_block_length(contraction, self.tiling.tile_k * self._stage_count)

    def _count_tiles(self, contraction: Contraction) -> int:
        m_tiles = ceil_div(contraction.extent("m"), self.tiling.m.tile_size)
        n_tiles = ceil_div(contraction.extent("n"), self.tiling.n.tile_size)
        return contraction.extent("g") * m_tiles * n_tiles

    def _count_local_elements(self, loaders: tuple[TileLoader, TileLoader]) -> int:
        """The shuffle reuses the memory of the operands' tiles."""
        tile_elements = self.tiling.buffer_count * sum(x.element_count for x in loaders)
        shuffle = make_shuffle_passes(self.tiling)
        return max(tile_elements, shuffle.element_count if shuffle else 0)
