"""The descriptor of each of CK's families, composed of mixins."""

import attrs

from algorithms.ck.mixins import (
    BlockGemm_,
    BwdXdlGemm_,
    ConvSpecializationBwdData_,
    ConvSpecializationBwdWeight_,
    ConvSpecializationFwd_,
    DlThreadCluster_,
    DlThreadConfig_,
    DlTransfer_,
    FwdXdlGemm_,
    GemmSpecialization_,
    Prefetch_,
    ThreadBlock_,
    TileBlockGemm_,
    TileConvSpecialization_,
    TileOptimizations_,
    TileThreadBlock_,
    TileTransfer_,
    Transfer4D_,
    Transfer_,
    TransposeParams_,
    WmmaGemm_,
)


@attrs.frozen(kw_only=True, slots=False)
class FwdXdl(ThreadBlock_, FwdXdlGemm_, Transfer_, ConvSpecializationFwd_, Prefetch_):
    """Describes DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle."""


@attrs.frozen(kw_only=True, slots=False)
class FwdXdlV3(ThreadBlock_, FwdXdlGemm_, Transfer_, ConvSpecializationFwd_, BlockGemm_):
    """Describes DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3."""

    num_groups_to_merge: int = 1


@attrs.frozen(kw_only=True, slots=False)
class FwdWmma(ThreadBlock_, WmmaGemm_, Transfer_, ConvSpecializationFwd_, Prefetch_):
    """Describes DeviceGroupedConvFwdMultipleD_Wmma_CShuffle."""


@attrs.frozen(kw_only=True, slots=False)
class FwdDl(ThreadBlock_, ConvSpecializationFwd_, DlThreadConfig_, DlThreadCluster_, DlTransfer_):
    """Describes DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK."""


@attrs.frozen(kw_only=True, slots=False)
class BwdDataXdl(
    ThreadBlock_, FwdXdlGemm_, Transfer_, ConvSpecializationBwdData_, Prefetch_, TransposeParams_
):
    """Describes DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle."""


@attrs.frozen(kw_only=True, slots=False)
class BwdWeightXdl(
    ThreadBlock_, BwdXdlGemm_, Transfer4D_, ConvSpecializationBwdWeight_, TransposeParams_
):
    """Describes DeviceGroupedConvBwdWeight_Xdl_CShuffle."""


@attrs.frozen(kw_only=True, slots=False)
class Tile(
    TileThreadBlock_, TileTransfer_, TileBlockGemm_, TileOptimizations_, TileConvSpecialization_
):
    """Describes grouped convolution kernels from CK Tile, in all three directions."""


@attrs.frozen(kw_only=True, slots=False)
class GemmXdlSplitK(ThreadBlock_, BwdXdlGemm_, Transfer4D_, GemmSpecialization_, BlockGemm_):
    """Describes DeviceGemmXdlSplitKCShuffle. Its scheduler is CK's loop scheduler."""
