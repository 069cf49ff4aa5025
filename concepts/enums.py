"""The enumerations in descriptors. Each value is its token in instance strings."""

from enum import StrEnum


class ConvSpecialization(StrEnum):
    """The convolutions that a kernel is restricted to."""

    DEFAULT = "Default"
    FILTER_1X1_PAD0 = "Filter1x1Pad0"
    FILTER_1X1_STRIDE1_PAD0 = "Filter1x1Stride1Pad0"
    FILTER_3x3 = "Filter3x3"
    ODD_C = "OddC"


class TileConvSpecialization(StrEnum):
    DEFAULT = "Default"
    FILTER_1X1_PAD0 = "Filter1x1Pad0"
    FILTER_1X1_STRIDE1_PAD0 = "Filter1x1Stride1Pad0"
    FILTER_3x3 = "Filter3x3"


class GemmSpecialization(StrEnum):
    """The GEMM dimensions that need not be multiples of the tile. O is for two chained GEMMs."""

    DEFAULT = "Default"
    M_PADDING = "MPadding"
    N_PADDING = "NPadding"
    K_PADDING = "KPadding"
    MN_PADDING = "MNPadding"
    MK_PADDING = "MKPadding"
    NK_PADDING = "NKPadding"
    MNK_PADDING = "MNKPadding"
    O_PADDING = "OPadding"
    MO_PADDING = "MOPadding"
    NO_PADDING = "NOPadding"
    KO_PADDING = "KOPadding"
    MNO_PADDING = "MNOPadding"
    MKO_PADDING = "MKOPadding"
    NKO_PADDING = "NKOPadding"
    MNKO_PADDING = "MNKOPadding"

    @property
    def padded(self) -> str:
        """The letters of the padded dimensions."""
        return self.removesuffix("Padding").removesuffix("Default")


GemmPadding = GemmSpecialization


class PipelineVersion(StrEnum):
    V1 = "v1"
    V2 = "v2"
    V3 = "v3"
    V4 = "v4"
    V5 = "v5"
    WEIGHT_ONLY = "WeightOnly"


class PipelineScheduler(StrEnum):
    DEFAULT = "Default"
    INTRAWAVE = "Intrawave"
    INTERWAVE = "Interwave"


class ConvAlgorithmSpecialization(StrEnum):
    LARGE_TENSOR = "LargeTensor"
    TWO_STAGE = "TwoStage"
    REFERENCE = "Reference"
