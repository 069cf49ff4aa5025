"""CK's mixins. Each adds a few members to an algorithm, and a setter that returns a new copy.

They have no slots, because a class cannot have several bases with slots.
"""

from typing import Self

import attrs

from algorithms.ck.parts import (
    BlockGemm,
    DlThreadCluster,
    DlThreadConfig,
    DlTransfer,
    GridwiseBwdXdlGemm,
    GridwiseFwdXdlGemm,
    GridwiseWmmaGemm,
    ThreadBlock,
    TileBlockGemm,
    TileOptimizations,
    TileThreadBlock,
    TileTransfer,
    Transfer,
    Transfer4D,
)
from concepts import (
    ConvSpecialization,
    GemmSpecialization,
    PipelineScheduler,
    TileConvSpecialization,
)


@attrs.frozen(kw_only=True, slots=False)
class ThreadBlock_:
    thread_block: ThreadBlock

    def with_thread_block(self, thread_block: ThreadBlock) -> Self:
        return attrs.evolve(self, thread_block=thread_block)


@attrs.frozen(kw_only=True, slots=False)
class FwdXdlGemm_:
    gridwise_gemm: GridwiseFwdXdlGemm

    def with_gemm_config(self, gridwise_gemm: GridwiseFwdXdlGemm) -> Self:
        return attrs.evolve(self, gridwise_gemm=gridwise_gemm)


@attrs.frozen(kw_only=True, slots=False)
class BwdXdlGemm_:
    gridwise_gemm: GridwiseBwdXdlGemm

    def with_gemm_config(self, gridwise_gemm: GridwiseBwdXdlGemm) -> Self:
        return attrs.evolve(self, gridwise_gemm=gridwise_gemm)


@attrs.frozen(kw_only=True, slots=False)
class WmmaGemm_:
    gridwise_gemm: GridwiseWmmaGemm

    def with_gemm_config(self, gridwise_gemm: GridwiseWmmaGemm) -> Self:
        return attrs.evolve(self, gridwise_gemm=gridwise_gemm)


@attrs.frozen(kw_only=True, slots=False)
class BlockGemm_:
    block_gemm: BlockGemm

    def with_block_gemm(self, block_gemm: BlockGemm) -> Self:
        return attrs.evolve(self, block_gemm=block_gemm)


@attrs.frozen(kw_only=True, slots=False)
class Transfer_:
    transfer: Transfer

    def with_transfer(self, transfer: Transfer) -> Self:
        return attrs.evolve(self, transfer=transfer)


@attrs.frozen(kw_only=True, slots=False)
class Transfer4D_:
    transfer: Transfer4D

    def with_transfer(self, transfer: Transfer4D) -> Self:
        return attrs.evolve(self, transfer=transfer)


@attrs.frozen(kw_only=True, slots=False)
class ConvSpecializationFwd_:
    fwd_specialization: ConvSpecialization = ConvSpecialization.DEFAULT
    gemm_specialization: GemmSpecialization = GemmSpecialization.MNK_PADDING

    def with_specializations(
        self, fwd_specialization: ConvSpecialization, gemm_specialization: GemmSpecialization
    ) -> Self:
        return attrs.evolve(
            self, fwd_specialization=fwd_specialization, gemm_specialization=gemm_specialization
        )


@attrs.frozen(kw_only=True, slots=False)
class ConvSpecializationBwdData_:
    bwd_data_specialization: ConvSpecialization = ConvSpecialization.DEFAULT
    do_pad_gemm_m: bool = True
    do_pad_gemm_n: bool = True

    def with_specializations(
        self, bwd_data_specialization: ConvSpecialization, do_pad_gemm_m: bool, do_pad_gemm_n: bool
    ) -> Self:
        return attrs.evolve(
            self,
            bwd_data_specialization=bwd_data_specialization,
            do_pad_gemm_m=do_pad_gemm_m,
            do_pad_gemm_n=do_pad_gemm_n,
        )


@attrs.frozen(kw_only=True, slots=False)
class ConvSpecializationBwdWeight_:
    bwd_weight_specialization: ConvSpecialization = ConvSpecialization.DEFAULT

    def with_specializations(self, bwd_weight_specialization: ConvSpecialization) -> Self:
        return attrs.evolve(self, bwd_weight_specialization=bwd_weight_specialization)


@attrs.frozen(kw_only=True, slots=False)
class GemmSpecialization_:
    gemm_specialization: GemmSpecialization = GemmSpecialization.MNK_PADDING

    def with_specializations(self, gemm_specialization: GemmSpecialization) -> Self:
        return attrs.evolve(self, gemm_specialization=gemm_specialization)


@attrs.frozen(kw_only=True, slots=False)
class Prefetch_:
    num_gemm_k_prefetch_stages: int = 1
    num_groups_to_merge: int = 1
    loop_scheduler: PipelineScheduler = PipelineScheduler.DEFAULT

    def with_prefetch_config(
        self,
        num_gemm_k_prefetch_stages: int,
        num_groups_to_merge: int,
        loop_scheduler: PipelineScheduler,
    ) -> Self:
        return attrs.evolve(
            self,
            num_gemm_k_prefetch_stages=num_gemm_k_prefetch_stages,
            num_groups_to_merge=num_groups_to_merge,
            loop_scheduler=loop_scheduler,
        )


@attrs.frozen(kw_only=True, slots=False)
class TransposeParams_:
    max_transpose_transfer_src_scalar_per_vector: int = 1
    max_transpose_transfer_dst_scalar_per_vector: int = 1

    def with_transpose_params(
        self,
        max_transpose_transfer_src_scalar_per_vector: int,
        max_transpose_transfer_dst_scalar_per_vector: int,
    ) -> Self:
        return attrs.evolve(
            self,
            max_transpose_transfer_src_scalar_per_vector=max_transpose_transfer_src_scalar_per_vector,
            max_transpose_transfer_dst_scalar_per_vector=max_transpose_transfer_dst_scalar_per_vector,
        )


@attrs.frozen(kw_only=True, slots=False)
class TileThreadBlock_:
    thread_block: TileThreadBlock

    def with_thread_block(self, thread_block: TileThreadBlock) -> Self:
        return attrs.evolve(self, thread_block=thread_block)


@attrs.frozen(kw_only=True, slots=False)
class TileTransfer_:
    transfer: TileTransfer

    def with_transfer(self, transfer: TileTransfer) -> Self:
        return attrs.evolve(self, transfer=transfer)


@attrs.frozen(kw_only=True, slots=False)
class TileBlockGemm_:
    block_gemm: TileBlockGemm

    def with_block_gemm(self, block_gemm: TileBlockGemm) -> Self:
        return attrs.evolve(self, block_gemm=block_gemm)


@attrs.frozen(kw_only=True, slots=False)
class TileOptimizations_:
    optimizations: TileOptimizations = attrs.Factory(TileOptimizations)

    def with_optimizations(self, optimizations: TileOptimizations) -> Self:
        return attrs.evolve(self, optimizations=optimizations)


@attrs.frozen(kw_only=True, slots=False)
class TileConvSpecialization_:
    specialization: TileConvSpecialization = TileConvSpecialization.DEFAULT

    def with_specializations(self, specialization: TileConvSpecialization) -> Self:
        return attrs.evolve(self, specialization=specialization)


@attrs.frozen(kw_only=True, slots=False)
class DlThreadConfig_:
    thread_config: DlThreadConfig

    def with_thread_config(self, thread_config: DlThreadConfig) -> Self:
        return attrs.evolve(self, thread_config=thread_config)


@attrs.frozen(kw_only=True, slots=False)
class DlThreadCluster_:
    thread_cluster: DlThreadCluster

    def with_thread_cluster(self, thread_cluster: DlThreadCluster) -> Self:
        return attrs.evolve(self, thread_cluster=thread_cluster)


@attrs.frozen(kw_only=True, slots=False)
class DlTransfer_:
    transfer: DlTransfer

    def with_transfer(self, transfer: DlTransfer) -> Self:
        return attrs.evolve(self, transfer=transfer)
