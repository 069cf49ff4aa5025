"""The traits of CK's families. The names are CK's, in snake case and without the `k`."""

from typing import Any

from algorithms.ck.descriptors import (
    BwdDataXdl,
    BwdWeightXdl,
    FwdDl,
    FwdWmma,
    FwdXdl,
    FwdXdlV3,
    GemmXdlSplitK,
    Tile,
)
from algorithms.typed.traits import ContractionTraits
from concepts import (
    ConvSpecialization,
    DataType,
    GemmSpecialization,
    PipelineScheduler,
    PipelineVersion,
    TileConvSpecialization,
)
from reflect import member

XDL_WAVE_SIZE = 64


def _make_tuple_member(part: str, names: str) -> Any:
    """A trait that is the tuple of the space-separated `names` under the path `part`."""
    return member(*(f"{part}.{name}" for name in names.split()))


class CkTraits(ContractionTraits):
    """Common to all of CK's families. Their compute types are their data types."""

    m_per_block: int = member("thread_block.tile_size.m")
    n_per_block: int = member("thread_block.tile_size.n")

    @property
    def a_compute_data_type(self) -> type[DataType]:
        return self.signature.a.data_type

    @property
    def b_compute_data_type(self) -> type[DataType]:
        return self.signature.b.data_type

    @property
    def c_shuffle_data_type(self) -> type[DataType]:
        return self.signature.e.data_type


class ShuffleTraits(CkTraits):
    """For the families that store their result through the C shuffle."""

    block_size: int = member("thread_block.block_size")

    a_thread_cluster_lengths: tuple[int, ...] = _make_tuple_member(
        "transfer.a.block_transfer", "k0 m_n k1"
    )
    a_thread_cluster_arrange_order: tuple[int, ...] = member(
        "transfer.a.block_transfer_access_order.order"
    )
    a_block_transfer_src_access_order: tuple[int, ...] = member("transfer.a.src_access_order.order")
    a_block_transfer_src_vector_dim: int = member("transfer.a.lds_transfer.src_vector_dim")
    a_block_transfer_src_scalar_per_vector: int = member(
        "transfer.a.lds_transfer.src_scalar_per_vector"
    )
    a_block_transfer_dst_scalar_per_vector_k1: int = member(
        "transfer.a.lds_transfer.lds_dst_scalar_per_vector"
    )
    a_block_lds_extra_m: bool = member("transfer.a.lds_transfer.lds_padding")
    a_direct_load: bool = member("transfer.a.lds_transfer.is_direct_load")

    b_thread_cluster_lengths: tuple[int, ...] = _make_tuple_member(
        "transfer.b.block_transfer", "k0 m_n k1"
    )
    b_thread_cluster_arrange_order: tuple[int, ...] = member(
        "transfer.b.block_transfer_access_order.order"
    )
    b_block_transfer_src_access_order: tuple[int, ...] = member("transfer.b.src_access_order.order")
    b_block_transfer_src_vector_dim: int = member("transfer.b.lds_transfer.src_vector_dim")
    b_block_transfer_src_scalar_per_vector: int = member(
        "transfer.b.lds_transfer.src_scalar_per_vector"
    )
    b_block_transfer_dst_scalar_per_vector_k1: int = member(
        "transfer.b.lds_transfer.lds_dst_scalar_per_vector"
    )
    b_block_lds_extra_n: bool = member("transfer.b.lds_transfer.lds_padding")
    b_direct_load: bool = member("transfer.b.lds_transfer.is_direct_load")

    c_shuffle_m_xdl_per_wave_per_shuffle: int = member(
        "transfer.c.epilogue.m_xdl_per_wave_per_shuffle"
    )
    c_shuffle_n_xdl_per_wave_per_shuffle: int = member("transfer.c.epilogue.n_per_wave_per_shuffle")
    c_thread_cluster_lengths: tuple[int, ...] = _make_tuple_member(
        "transfer.c.thread_cluster_dims", "m_block m_wave_per_xdl n_block n_wave_per_xdl"
    )
    c_block_transfer_scalar_per_vector: int = member("transfer.c.epilogue.scalar_per_vector")


class XdlTraits(ShuffleTraits):
    m_per_xdl: int = member("gridwise_gemm.xdl_params.m_per_xdl")
    n_per_xdl: int = member("gridwise_gemm.xdl_params.n_per_xdl")
    m_xdl_per_wave: int = member("gridwise_gemm.xdl_params.m_xdl_per_wave")
    n_xdl_per_wave: int = member("gridwise_gemm.xdl_params.n_xdl_per_wave")


class _FullKTraits(XdlTraits):
    k_per_block: int = member("thread_block.tile_size.k")
    ak1: int = member("gridwise_gemm.ak1")
    bk1: int = member("gridwise_gemm.bk1")


class _SplitKTraits(XdlTraits):
    k0_per_block: int = member("thread_block.tile_size.k")
    k1: int = member("gridwise_gemm.k1")
    a_thread_cluster_lengths: tuple[int, ...] = _make_tuple_member(
        "transfer.a.block_transfer", "k_batch_size k0 m_n k1"
    )
    b_thread_cluster_lengths: tuple[int, ...] = _make_tuple_member(
        "transfer.b.block_transfer", "k_batch_size k0 m_n k1"
    )

    @property
    def k_per_block(self) -> int:
        return self.k0_per_block * self.k1


class _Forward:
    conv_specialization: ConvSpecialization = member("fwd_specialization")
    gemm_specialization: GemmSpecialization


class _Prefetch:
    num_gemm_k_prefetch_stages: int
    num_groups_to_merge: int
    loop_scheduler: PipelineScheduler


class _Transposes:
    max_transpose_transfer_src_scalar_per_vector: int
    max_transpose_transfer_dst_scalar_per_vector: int


class FwdXdlTraits(_FullKTraits, _Forward, _Prefetch):
    algorithm: FwdXdl


class FwdXdlV3Traits(_FullKTraits, _Forward):
    algorithm: FwdXdlV3
    pipeline_version: PipelineVersion = member("block_gemm.pipeline_version")
    pipeline_scheduler: PipelineScheduler = member("block_gemm.scheduler")
    num_groups_to_merge: int


class FwdWmmaTraits(ShuffleTraits, _Forward, _Prefetch):
    algorithm: FwdWmma
    k_per_block: int = member("thread_block.tile_size.k")
    k1: int = member("gridwise_gemm.k1")
    m_per_wmma: int = member("gridwise_gemm.m_per_wmma")
    n_per_wmma: int = member("gridwise_gemm.n_per_wmma")
    m_wmma_per_wave: int = member("gridwise_gemm.m_wmma_per_wave")
    n_wmma_per_wave: int = member("gridwise_gemm.n_wmma_per_wave")
    pipeline_version: PipelineVersion = member("gridwise_gemm.pipeline_version")


class BwdDataXdlTraits(_FullKTraits, _Prefetch, _Transposes):
    algorithm: BwdDataXdl
    conv_specialization: ConvSpecialization = member("bwd_data_specialization")
    do_pad_gemm_m: bool
    do_pad_gemm_n: bool


class BwdWeightXdlTraits(_SplitKTraits, _Transposes):
    algorithm: BwdWeightXdl
    conv_specialization: ConvSpecialization = member("bwd_weight_specialization")


class GemmXdlSplitKTraits(_SplitKTraits):
    algorithm: GemmXdlSplitK
    gemm_specialization: GemmSpecialization
    pipeline_version: PipelineVersion = member("block_gemm.pipeline_version")
    loop_scheduler: PipelineScheduler = member("block_gemm.scheduler")


class FwdDlTraits(CkTraits, _Forward):
    algorithm: FwdDl
    block_size: int = member("thread_block.block_size")
    tile_size_k: int = member("thread_block.tile_size.k")
    k0_per_block: int = member("thread_config.k0_per_block")
    k1: int = member("thread_config.k1")
    m1_per_thread: int = member("thread_config.m1_per_thread")
    n1_per_thread: int = member("thread_config.n1_per_thread")
    k_per_thread: int = member("thread_config.k_per_thread")
    m1_xs: tuple[int, ...] = member("thread_cluster.m1_xs")
    n1_xs: tuple[int, ...] = member("thread_cluster.n1_xs")

    a_thread_slice_lengths: tuple[int, ...] = member("transfer.a.thread_slice_lengths")
    a_thread_cluster_lengths: tuple[int, ...] = member("transfer.a.thread_cluster_lengths")
    a_thread_cluster_arrange_order: tuple[int, ...] = member(
        "transfer.a.thread_cluster_arrange_order"
    )
    a_src_access_order: tuple[int, ...] = member("transfer.a.src_access_order")
    a_src_vector_tensor_lengths: tuple[int, ...] = member("transfer.a.src_vector_tensor_lengths")
    a_src_vector_tensor_contiguous_dim_order: tuple[int, ...] = member(
        "transfer.a.src_vector_tensor_contiguous_dim_order"
    )
    a_dst_vector_tensor_lengths: tuple[int, ...] = member("transfer.a.dst_vector_tensor_lengths")

    b_thread_slice_lengths: tuple[int, ...] = member("transfer.b.thread_slice_lengths")
    b_thread_cluster_lengths: tuple[int, ...] = member("transfer.b.thread_cluster_lengths")
    b_thread_cluster_arrange_order: tuple[int, ...] = member(
        "transfer.b.thread_cluster_arrange_order"
    )
    b_src_access_order: tuple[int, ...] = member("transfer.b.src_access_order")
    b_src_vector_tensor_lengths: tuple[int, ...] = member("transfer.b.src_vector_tensor_lengths")
    b_src_vector_tensor_contiguous_dim_order: tuple[int, ...] = member(
        "transfer.b.src_vector_tensor_contiguous_dim_order"
    )
    b_dst_vector_tensor_lengths: tuple[int, ...] = member("transfer.b.dst_vector_tensor_lengths")

    c_src_dst_access_order: tuple[int, ...] = member("transfer.c.src_dst_access_order")
    c_src_dst_vector_dim: int = member("transfer.c.src_dst_vector_dim")
    c_dst_scalar_per_vector: int = member("transfer.c.dst_scalar_per_vector")

    @property
    def k_per_block(self) -> int:
        return self.k0_per_block * self.k1


class TileTraits(CkTraits):
    algorithm: Tile
    conv_specialization: TileConvSpecialization = member("specialization")
    k_per_block: int = member("thread_block.tile_size.k")
    a_scalar_per_vector: int = member("transfer.a_scalar_per_vector")
    b_scalar_per_vector: int = member("transfer.b_scalar_per_vector")
    c_scalar_per_vector: int = member("transfer.c_scalar_per_vector")
    m_warp: int = member("block_gemm.warps.m")
    n_warp: int = member("block_gemm.warps.n")
    k_warp: int = member("block_gemm.warps.k")
    m_warp_tile: int = member("block_gemm.warp_tile.m")
    n_warp_tile: int = member("block_gemm.warp_tile.n")
    k_warp_tile: int = member("block_gemm.warp_tile.k")
    double_smem_buffer: bool = member("block_gemm.double_smem_buffer")
    num_wave_groups: int = member("block_gemm.num_wave_groups")
    pipeline_version: PipelineVersion = member("block_gemm.pipeline_version")
    pipeline_scheduler: PipelineScheduler = member("block_gemm.scheduler")
    num_groups_to_merge: int = member("optimizations.num_groups_to_merge")
    split_image: bool = member("optimizations.split_image")
    explicit_gemm: bool = member("optimizations.explicit_gemm")

    @property
    def block_size(self) -> int:
        return XDL_WAVE_SIZE * self.m_warp * self.n_warp * self.k_warp
