"""The top-level algorithm concept of each of CK's kernel families."""

from typing import Protocol

from concepts.checker import Concept
from concepts.dl import SpecifiesDlThreadCluster, SpecifiesDlThreadConfig, SpecifiesDlTransfer
from concepts.enums import ConvAlgorithmSpecialization
from concepts.tile import (
    SpecifiesTileBlockGemm,
    SpecifiesTileConvSpecialization,
    SpecifiesTileOptimizations,
    SpecifiesTileThreadBlock,
    SpecifiesTileTransfer,
)
from concepts.transfers import SpecifiesTransfer, SpecifiesTransfer4D
from concepts.xdl import (
    SpecifiesBlockGemm,
    SpecifiesBwdDataConvSpecialization,
    SpecifiesBwdWeightConvSpecialization,
    SpecifiesFwdConvSpecialization,
    SpecifiesGemmPadding,
    SpecifiesGemmSpecialization,
    SpecifiesGridwiseBwdXdlGemm,
    SpecifiesGridwiseFwdXdlGemm,
    SpecifiesGridwiseWmmaGemm,
    SpecifiesLoopScheduler,
    SpecifiesNumGroupsToMerge,
    SpecifiesNumPrefetchStages,
    SpecifiesThreadBlock,
    SpecifiesTransposeTransfer,
)


class ConvAlgorithmDescriptor(Concept, Protocol):
    """Every class satisfies this concept, as in CK."""


class ReferenceAlgorithm(Concept, Protocol):
    """`specialization` is a marker, because an empty Protocol would match every class."""

    @property
    def specialization(self) -> ConvAlgorithmSpecialization: ...


class FwdXdlAlgorithm(
    SpecifiesThreadBlock,
    SpecifiesGridwiseFwdXdlGemm,
    SpecifiesTransfer,
    SpecifiesFwdConvSpecialization,
    SpecifiesGemmSpecialization,
    SpecifiesNumPrefetchStages,
    SpecifiesNumGroupsToMerge,
    SpecifiesLoopScheduler,
    Protocol,
):
    """For DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle."""


class FwdXdlV3Algorithm(
    SpecifiesThreadBlock,
    SpecifiesGridwiseFwdXdlGemm,
    SpecifiesTransfer,
    SpecifiesFwdConvSpecialization,
    SpecifiesGemmSpecialization,
    SpecifiesBlockGemm,
    Protocol,
):
    """For DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3. `num_groups_to_merge` is optional."""


class FwdWmmaAlgorithm(
    SpecifiesThreadBlock,
    SpecifiesGridwiseWmmaGemm,
    SpecifiesTransfer,
    SpecifiesFwdConvSpecialization,
    SpecifiesGemmSpecialization,
    SpecifiesNumPrefetchStages,
    SpecifiesNumGroupsToMerge,
    SpecifiesLoopScheduler,
    Protocol,
):
    """For DeviceGroupedConvFwdMultipleD_Wmma_CShuffle."""


class FwdDlAlgorithm(
    SpecifiesThreadBlock,
    SpecifiesFwdConvSpecialization,
    SpecifiesGemmSpecialization,
    SpecifiesDlThreadConfig,
    SpecifiesDlThreadCluster,
    SpecifiesDlTransfer,
    Protocol,
):
    """For DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK."""


class BwdDataXdlAlgorithm(
    SpecifiesThreadBlock,
    SpecifiesGridwiseFwdXdlGemm,
    SpecifiesTransfer,
    SpecifiesBwdDataConvSpecialization,
    SpecifiesGemmPadding,
    SpecifiesNumPrefetchStages,
    SpecifiesNumGroupsToMerge,
    SpecifiesLoopScheduler,
    SpecifiesTransposeTransfer,
    Protocol,
):
    """For DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle."""


class BwdWeightXdlAlgorithm(
    SpecifiesThreadBlock,
    SpecifiesGridwiseBwdXdlGemm,
    SpecifiesTransfer4D,
    SpecifiesBwdWeightConvSpecialization,
    SpecifiesTransposeTransfer,
    Protocol,
):
    """For DeviceGroupedConvBwdWeight_Xdl_CShuffle."""


class TileAlgorithm(
    SpecifiesTileThreadBlock,
    SpecifiesTileTransfer,
    SpecifiesTileBlockGemm,
    SpecifiesTileOptimizations,
    SpecifiesTileConvSpecialization,
    Protocol,
):
    """For CK Tile's grouped convolution kernels, in all three directions."""


class GemmXdlSplitKAlgorithm(
    SpecifiesThreadBlock,
    SpecifiesGridwiseBwdXdlGemm,
    SpecifiesTransfer4D,
    SpecifiesGemmSpecialization,
    SpecifiesBlockGemm,
    Protocol,
):
    """For DeviceGemmXdlSplitKCShuffle."""
