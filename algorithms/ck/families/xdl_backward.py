"""CK's backward-data and backward-weight convolutions."""

from collections.abc import Iterator

from algorithms.ck import limits
from algorithms.ck.descriptors import BwdDataXdl, BwdWeightXdl
from algorithms.ck.limits import WaveTile
from algorithms.ck.pipelines import Pipeline, make_gridwise_pipeline
from algorithms.ck.shuffle import ShuffleFamily, make_xdl_wave_tile
from algorithms.ck.spellings import (
    A_VECTOR,
    B_VECTOR,
    BLOCK,
    C_VECTOR,
    COMPUTE,
    LAYOUTS,
    OPERATIONS,
    SHUFFLES,
    TRANSFER,
    TRANSPOSES,
    XDL,
)
from algorithms.ck.traits import BwdDataXdlTraits, BwdWeightXdlTraits
from algorithms.families.common.limits import check_one_of
from algorithms.typed.traits import Operation
from concepts import (
    BackwardData,
    BackwardWeight,
    BwdDataXdlAlgorithm,
    BwdWeightXdlAlgorithm,
    ConvSpecialization,
)


class BwdDataXdlFamily(ShuffleFamily[BwdDataXdlAlgorithm, BwdDataXdlTraits, BackwardData]):
    name = "BwdDataXdl"
    concept = BwdDataXdlAlgorithm
    descriptor = BwdDataXdl
    traits = BwdDataXdlTraits
    operations = (Operation.BACKWARD_DATA,)
    ck_name = "DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle"
    fields = (
        f"spatial_dim {LAYOUTS} a_data_type b_data_type acc_data_type ds_data_type e_data_type "
        f"{OPERATIONS} conv_specialization do_pad_gemm_m do_pad_gemm_n num_gemm_k_prefetch_stages "
        f"{BLOCK} k_per_block ak1 bk1 {XDL} {TRANSFER} num_gemm_k_prefetch_stages loop_scheduler "
        f"{COMPUTE} {TRANSPOSES}"
    )
    short_fields = (
        f"{BLOCK} k_per_block ak1 bk1 conv_specialization {XDL} {A_VECTOR} {B_VECTOR} {SHUFFLES}"
    )

    def get_wave_tile(self, traits: BwdDataXdlTraits) -> WaveTile:
        return make_xdl_wave_tile(traits, traits.ak1, traits.bk1)

    def get_pipeline(self, traits: BwdDataXdlTraits) -> Pipeline:
        return make_gridwise_pipeline(traits.num_gemm_k_prefetch_stages)

    def get_padded_dimensions(self, traits: BwdDataXdlTraits) -> str:
        return "M" * traits.do_pad_gemm_m + "N" * traits.do_pad_gemm_n + "K"

    def check_descriptor(self, traits: BwdDataXdlTraits) -> Iterator[str]:
        allowed = ConvSpecialization.DEFAULT, ConvSpecialization.FILTER_1X1_STRIDE1_PAD0
        yield from super().check_descriptor(traits)
        yield from limits.check_loop_scheduler("loop_scheduler", traits.loop_scheduler)
        yield from check_one_of("bwd_data_specialization", traits.conv_specialization, allowed)

    def short_string(self, traits: BwdDataXdlTraits) -> str:
        return f"{self.ck_name}_v1<{self.format_short_fields(traits)}>"


class BwdWeightXdlFamily(ShuffleFamily[BwdWeightXdlAlgorithm, BwdWeightXdlTraits, BackwardWeight]):
    name = "BwdWeightXdl"
    concept = BwdWeightXdlAlgorithm
    descriptor = BwdWeightXdl
    traits = BwdWeightXdlTraits
    operations = (Operation.BACKWARD_WEIGHT,)
    ck_name = "DeviceGroupedConvBwdWeight_Xdl_CShuffle"
    # CK lists input, weight and output, which are the GEMM's B, E and A.
    fields = (
        "spatial_dim b_layout e_layout a_layout b_data_type e_data_type a_data_type acc_data_type "
        "b_elementwise_operation cde_elementwise_operation a_elementwise_operation "
        f"conv_specialization {BLOCK} k0_per_block k1 {XDL} {TRANSFER} {COMPUTE} {TRANSPOSES}"
    )
    short_fields = (
        f"{BLOCK} k0_per_block conv_specialization k1 m_xdl_per_wave n_xdl_per_wave "
        f"{A_VECTOR} a_block_transfer_dst_scalar_per_vector_k1 "
        f"{B_VECTOR} b_block_transfer_dst_scalar_per_vector_k1 {SHUFFLES} {C_VECTOR}"
    )

    def get_wave_tile(self, traits: BwdWeightXdlTraits) -> WaveTile:
        return make_xdl_wave_tile(traits, traits.k1, traits.k1)

    def check_descriptor(self, traits: BwdWeightXdlTraits) -> Iterator[str]:
        allowed = [s for s in ConvSpecialization if s is not ConvSpecialization.FILTER_3x3]
        yield from super().check_descriptor(traits)
        yield from check_one_of("bwd_weight_specialization", traits.conv_specialization, allowed)


BwdDataXdlBuilder = BwdDataXdlFamily()
BwdWeightXdlBuilder = BwdWeightXdlFamily()
