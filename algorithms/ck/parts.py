"""The components of CK's descriptors. Each has exactly the members of its concept."""

import attrs

from concepts import PipelineScheduler, PipelineVersion

Int4 = tuple[int, int, int, int]


@attrs.frozen
class MNK:
    m: int
    n: int
    k: int


@attrs.frozen
class ThreadBlock:
    """In kernels that split K, `tile_size.k` is in units of `k1`: it is CK's K0PerBlock."""

    block_size: int
    tile_size: MNK


@attrs.frozen
class XdlParams:
    m_per_xdl: int
    n_per_xdl: int
    m_xdl_per_wave: int
    n_xdl_per_wave: int


@attrs.frozen
class GridwiseFwdXdlGemm:
    ak1: int
    bk1: int
    xdl_params: XdlParams


@attrs.frozen
class GridwiseBwdXdlGemm:
    k1: int
    xdl_params: XdlParams


@attrs.frozen
class GridwiseWmmaGemm:
    k1: int
    m_per_wmma: int
    n_per_wmma: int
    m_wmma_per_wave: int
    n_wmma_per_wave: int
    pipeline_version: PipelineVersion


@attrs.frozen
class BlockGemm:
    pipeline_version: PipelineVersion
    scheduler: PipelineScheduler


@attrs.frozen
class BlockTransfer:
    k0: int
    m_n: int
    k1: int


@attrs.frozen
class BlockTransfer4D(BlockTransfer):
    k_batch_size: int = 1


@attrs.frozen
class ThreadCluster:
    m_block: int
    m_wave_per_xdl: int
    n_block: int
    n_wave_per_xdl: int


@attrs.frozen
class LdsTransfer:
    src_vector_dim: int
    src_scalar_per_vector: int
    lds_dst_scalar_per_vector: int
    is_direct_load: bool
    lds_padding: bool


@attrs.frozen
class Epilogue:
    m_xdl_per_wave_per_shuffle: int
    n_per_wave_per_shuffle: int
    scalar_per_vector: int


@attrs.frozen
class AccessOrder:
    order: tuple[int, int, int] | Int4


@attrs.frozen
class InputTransfer:
    block_transfer: BlockTransfer
    lds_transfer: LdsTransfer
    block_transfer_access_order: AccessOrder
    src_access_order: AccessOrder


@attrs.frozen
class InputTransfer4D(InputTransfer):
    block_transfer: BlockTransfer4D
    lds_transfer: LdsTransfer
    block_transfer_access_order: AccessOrder
    src_access_order: AccessOrder


@attrs.frozen
class OutputTransfer:
    thread_cluster_dims: ThreadCluster
    epilogue: Epilogue


@attrs.frozen
class Transfer:
    a: InputTransfer
    b: InputTransfer
    c: OutputTransfer


@attrs.frozen
class Transfer4D(Transfer):
    a: InputTransfer4D
    b: InputTransfer4D
    c: OutputTransfer


@attrs.frozen
class TileThreadBlock:
    tile_size: MNK


@attrs.frozen
class TileTransfer:
    a_scalar_per_vector: int
    b_scalar_per_vector: int
    c_scalar_per_vector: int


@attrs.frozen
class TileBlockGemm:
    warps: MNK
    warp_tile: MNK
    double_smem_buffer: bool
    num_wave_groups: int
    pipeline_version: PipelineVersion
    scheduler: PipelineScheduler


@attrs.frozen
class TileOptimizations:
    num_groups_to_merge: int = 1
    split_image: bool = False
    explicit_gemm: bool = False


@attrs.frozen
class DlThreadConfig:
    k0_per_block: int
    k1: int
    m1_per_thread: int
    n1_per_thread: int
    k_per_thread: int


@attrs.frozen
class DlThreadCluster:
    m1_xs: tuple[int, int]
    n1_xs: tuple[int, int]


@attrs.frozen
class DlBlockTransfer:
    thread_slice_lengths: Int4
    thread_cluster_lengths: Int4
    thread_cluster_arrange_order: Int4
    src_access_order: Int4
    src_vector_tensor_lengths: Int4
    src_vector_tensor_contiguous_dim_order: Int4
    dst_vector_tensor_lengths: Int4


@attrs.frozen
class DlEpilogue:
    src_dst_access_order: tuple[int, int, int, int, int, int]
    src_dst_vector_dim: int
    dst_scalar_per_vector: int


@attrs.frozen
class DlTransfer:
    a: DlBlockTransfer
    b: DlBlockTransfer
    c: DlEpilogue
