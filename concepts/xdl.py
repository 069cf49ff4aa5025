"""Concepts for CK's kernels that are built on matrix instructions: Xdl, V3 and Wmma."""

from typing import Protocol

from concepts.checker import Concept
from concepts.enums import (
    ConvSpecialization,
    GemmSpecialization,
    PipelineScheduler,
    PipelineVersion,
)


class MNKDescriptor(Concept, Protocol):
    """One extent for each dimension of a GEMM."""

    @property
    def m(self) -> int: ...
    @property
    def n(self) -> int: ...
    @property
    def k(self) -> int: ...


class ThreadBlockDescriptor(Concept, Protocol):
    """The size of a work-group, and the tile that it computes."""

    @property
    def block_size(self) -> int: ...
    @property
    def tile_size(self) -> MNKDescriptor: ...


class GridwiseXdlGemmDescriptor(Concept, Protocol):
    """The tile of one matrix instruction, and how many of them a wave holds."""

    @property
    def m_per_xdl(self) -> int: ...
    @property
    def n_per_xdl(self) -> int: ...
    @property
    def m_xdl_per_wave(self) -> int: ...
    @property
    def n_xdl_per_wave(self) -> int: ...


class GridwiseFwdXdlGemmDescriptor(Concept, Protocol):
    """`ak1` and `bk1` are the numbers of consecutive k elements stored contiguously in A and B."""

    @property
    def ak1(self) -> int: ...
    @property
    def bk1(self) -> int: ...
    @property
    def xdl_params(self) -> GridwiseXdlGemmDescriptor: ...


class GridwiseBwdXdlGemmDescriptor(Concept, Protocol):
    @property
    def k1(self) -> int: ...
    @property
    def xdl_params(self) -> GridwiseXdlGemmDescriptor: ...


class GridwiseWmmaGemmDescriptor(Concept, Protocol):
    @property
    def k1(self) -> int: ...
    @property
    def m_per_wmma(self) -> int: ...
    @property
    def n_per_wmma(self) -> int: ...
    @property
    def m_wmma_per_wave(self) -> int: ...
    @property
    def n_wmma_per_wave(self) -> int: ...
    @property
    def pipeline_version(self) -> PipelineVersion: ...


class BlockGemmDescriptor(Concept, Protocol):
    """How the main loop overlaps its loads with its arithmetic."""

    @property
    def pipeline_version(self) -> PipelineVersion: ...
    @property
    def scheduler(self) -> PipelineScheduler: ...


class SpecifiesThreadBlock(Concept, Protocol):
    @property
    def thread_block(self) -> ThreadBlockDescriptor: ...


class SpecifiesGridwiseFwdXdlGemm(Concept, Protocol):
    @property
    def gridwise_gemm(self) -> GridwiseFwdXdlGemmDescriptor: ...


class SpecifiesGridwiseBwdXdlGemm(Concept, Protocol):
    @property
    def gridwise_gemm(self) -> GridwiseBwdXdlGemmDescriptor: ...


class SpecifiesGridwiseWmmaGemm(Concept, Protocol):
    @property
    def gridwise_gemm(self) -> GridwiseWmmaGemmDescriptor: ...


class SpecifiesBlockGemm(Concept, Protocol):
    @property
    def block_gemm(self) -> BlockGemmDescriptor: ...


class SpecifiesFwdConvSpecialization(Concept, Protocol):
    @property
    def fwd_specialization(self) -> ConvSpecialization: ...


class SpecifiesBwdDataConvSpecialization(Concept, Protocol):
    @property
    def bwd_data_specialization(self) -> ConvSpecialization: ...


class SpecifiesBwdWeightConvSpecialization(Concept, Protocol):
    @property
    def bwd_weight_specialization(self) -> ConvSpecialization: ...


class SpecifiesGemmSpecialization(Concept, Protocol):
    @property
    def gemm_specialization(self) -> GemmSpecialization: ...


class SpecifiesGemmPadding(Concept, Protocol):
    @property
    def do_pad_gemm_m(self) -> bool: ...
    @property
    def do_pad_gemm_n(self) -> bool: ...


class SpecifiesNumPrefetchStages(Concept, Protocol):
    @property
    def num_gemm_k_prefetch_stages(self) -> int: ...


class SpecifiesNumGroupsToMerge(Concept, Protocol):
    @property
    def num_groups_to_merge(self) -> int: ...


class SpecifiesLoopScheduler(Concept, Protocol):
    @property
    def loop_scheduler(self) -> PipelineScheduler: ...


class SpecifiesTransposeTransfer(Concept, Protocol):
    @property
    def max_transpose_transfer_src_scalar_per_vector(self) -> int: ...
    @property
    def max_transpose_transfer_dst_scalar_per_vector(self) -> int: ...
