"""The fields of CK's short strings, beyond the `short_fields` of the families implemented here."""

import re

from algorithms.ck.spellings import A_VECTOR, B_VECTOR, BLOCK, C_VECTOR, SHUFFLES, XDL

_WAVES = "m_xdl_per_wave n_xdl_per_wave"
_VECTORS = (
    f"{A_VECTOR} a_block_transfer_dst_scalar_per_vector_k1 "
    f"{B_VECTOR} b_block_transfer_dst_scalar_per_vector_k1"
)
_TILE_K = f"{BLOCK} k_per_block conv_specialization"
_TILE_K0 = f"{BLOCK} k0_per_block conv_specialization k1"
_FORWARD = f"{_TILE_K} {XDL} {A_VECTOR} {B_VECTOR} {C_VECTOR} {SHUFFLES}"
_BACKWARD_DATA = f"{BLOCK} k0_per_block k1 {_WAVES} {_VECTORS}"
_CONV_2D_LAYOUTS = "Input_N_Hi_Wi_C_Weight_K_Y_X_C_Output_N_Ho_Wo_K"

# A kernel has one entry for each field count that CK's versions have printed.
FIELDS_BY_NAME = {
    "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle": (_FORWARD,),
    "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3": (f"{_FORWARD} num_groups_to_merge",),
    "DeviceGroupedConvFwdMultipleD_Xdl_CShuffle": (
        _TILE_K,
        f"{_TILE_K} {XDL} {A_VECTOR} {B_VECTOR} {SHUFFLES}",
        _FORWARD,
    ),
    "DeviceGroupedConvFwdMultipleD_Xdl_CShuffle_Large_Tensor": (_FORWARD,),
    "DeviceGroupedConvBwdWeightTwoStage_Xdl_CShuffle": (
        f"{_TILE_K} k1 {_WAVES} {_VECTORS} {SHUFFLES} {C_VECTOR} num_groups_to_merge",
    ),
    f"DeviceConv2dFwdXdl_{_CONV_2D_LAYOUTS}": (f"{_TILE_K0} {XDL} {_VECTORS}",),
    f"DeviceConv2dFwdXdl_C_Shuffle_{_CONV_2D_LAYOUTS}": (
        f"{_TILE_K0} {_WAVES} {_VECTORS} {SHUFFLES} {C_VECTOR}",
    ),
    f"DeviceConv2dBwdDataXdl_{_CONV_2D_LAYOUTS}": (_BACKWARD_DATA,),
    "DeviceConvNdBwdDataNwcKxcNwk_Xdl": (_BACKWARD_DATA,),
    "DeviceGemmXdl": (
        f"{BLOCK} k0_per_block k1 {XDL}",
        f"{BLOCK} k0_per_block k1 {XDL} {_VECTORS}",
    ),
    "DeviceGemm_Xdl_CShuffle": (
        f"{BLOCK} k_per_block ak1 bk1",
        f"gemm_specialization {BLOCK} k_per_block ak1 bk1 {XDL} {A_VECTOR} {B_VECTOR} {SHUFFLES}",
    ),
    "DeviceGemmXdlUniversal": ("gemm_specialization layouts",),
}

# Any other label is used as the trait's name.
FIELDS_BY_LABEL = {
    "": "conv_specialization",
    "BlkGemmPipelineScheduler": "pipeline_scheduler",
    "BlkGemmPipelineVersion": "pipeline_version",
    "PipelineVersion": "pipeline_version",
    "LoopScheduler": "loop_scheduler",
    "NumPrefetch": "num_gemm_k_prefetch_stages",
    "ABlockTransferSrcScalarPerVector": A_VECTOR,
    "BBlockTransferSrcScalarPerVector": B_VECTOR,
    "BlkSize": "block_size",
    "BlkTile": "m_per_block n_per_block k_per_block",
    "WaveTile": "m_per_xdl n_per_xdl",
    "WaveMap": _WAVES,
    "VmemReadVec": f"{A_VECTOR} {B_VECTOR}",
    "KBatch": "split_k",
    "SplitK": "split_k",
}

SPLIT_K_PATTERN = re.compile(
    r"GemmXdlSplitKCShuffle_(?P<gemm_specialization>[A-Za-z]+)_(?P<layouts>[RC]{3})"
    rf"_B(?P<block_size>\d+)_Vec(?P<{A_VECTOR}>\d+)x(?P<{B_VECTOR}>\d+)x(?P<{C_VECTOR}>\d+)"
    r"_(?P<m_per_block>\d+)x(?P<n_per_block>\d+)x(?P<k0_per_block>\d+)x(?P<k1>\d+)"
)
