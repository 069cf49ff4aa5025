"""Concepts for CK Tile's convolution kernel."""

from typing import Protocol

from concepts.checker import Concept
from concepts.enums import PipelineScheduler, PipelineVersion, TileConvSpecialization
from concepts.xdl import MNKDescriptor


class TileThreadBlockDescriptor(Concept, Protocol):
    @property
    def tile_size(self) -> MNKDescriptor: ...


class TileTransferDescriptor(Concept, Protocol):
    """The widths of global loads and stores."""

    @property
    def a_scalar_per_vector(self) -> int: ...
    @property
    def b_scalar_per_vector(self) -> int: ...
    @property
    def c_scalar_per_vector(self) -> int: ...


class TileBlockGemmDescriptor(Concept, Protocol):
    """The waves along each axis, the tile of one matrix instruction, and the pipeline."""

    @property
    def warps(self) -> MNKDescriptor: ...
    @property
    def warp_tile(self) -> MNKDescriptor: ...
    @property
    def double_smem_buffer(self) -> bool: ...
    @property
    def num_wave_groups(self) -> int: ...
    @property
    def pipeline_version(self) -> PipelineVersion: ...
    @property
    def scheduler(self) -> PipelineScheduler: ...


class TileOptimizationsDescriptor(Concept, Protocol):
    @property
    def num_groups_to_merge(self) -> int: ...
    @property
    def split_image(self) -> bool: ...
    @property
    def explicit_gemm(self) -> bool: ...


class SpecifiesTileThreadBlock(Concept, Protocol):
    @property
    def thread_block(self) -> TileThreadBlockDescriptor: ...


class SpecifiesTileTransfer(Concept, Protocol):
    @property
    def transfer(self) -> TileTransferDescriptor: ...


class SpecifiesTileBlockGemm(Concept, Protocol):
    @property
    def block_gemm(self) -> TileBlockGemmDescriptor: ...


class SpecifiesTileOptimizations(Concept, Protocol):
    @property
    def optimizations(self) -> TileOptimizationsDescriptor: ...


class SpecifiesTileConvSpecialization(Concept, Protocol):
    @property
    def specialization(self) -> TileConvSpecialization: ...
