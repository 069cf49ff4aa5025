"""Kernel families, their descriptors and builders, and the interfaces that their kernels share."""

from algorithms.builders import BUILT_IN_FAMILIES, ConvBuilder, GemmBuilder, build, instances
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
from algorithms.ck.families.dl import FwdDlBuilder
from algorithms.ck.families.tile import TileBuilder
from algorithms.ck.families.xdl_backward import BwdDataXdlBuilder, BwdWeightXdlBuilder
from algorithms.ck.families.xdl_forward import FwdWmmaBuilder, FwdXdlBuilder, FwdXdlV3Builder
from algorithms.ck.families.xdl_split_k import GemmXdlSplitKBuilder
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
from algorithms.ck.parts import (
    MNK,
    AccessOrder,
    BlockGemm,
    BlockTransfer,
    BlockTransfer4D,
    DlBlockTransfer,
    DlEpilogue,
    DlThreadCluster,
    DlThreadConfig,
    DlTransfer,
    Epilogue,
    GridwiseBwdXdlGemm,
    GridwiseFwdXdlGemm,
    GridwiseWmmaGemm,
    InputTransfer,
    InputTransfer4D,
    LdsTransfer,
    OutputTransfer,
    ThreadBlock,
    ThreadCluster,
    TileBlockGemm,
    TileOptimizations,
    TileThreadBlock,
    TileTransfer,
    Transfer,
    Transfer4D,
    XdlParams,
)
from algorithms.ck.short_strings import instances_matching
from algorithms.ck.tables import tables
from algorithms.families.direct import Direct, DirectBuilder
from algorithms.families.gemv import Gemv, GemvBuilder
from algorithms.families.mma import Mma, MmaBuilder
from algorithms.families.patch import Patch, PatchBuilder
from algorithms.families.planar import Planar, PlanarBuilder
from algorithms.families.portable import Portable, PortableBuilder
from algorithms.families.reference import Reference, ReferenceBuilder
from algorithms.families.rolling import Rolling, RollingBuilder
from algorithms.families.vector import Vector, VectorBuilder
from algorithms.families.wgmma import Wgmma, WgmmaBuilder
from algorithms.families.winograd import Winograd, WinogradBuilder
from algorithms.kernel_templates.choices import Choices
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.kernel_templates.tracing import flatten
from algorithms.pickle_migration import register_stored_module_names
from algorithms.problems import AnyProblem, ConvProblem, Problem
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel, ContractionKernel
from algorithms.typed.interfaces import ConvBackwardData, ConvBackwardWeight, ConvForward, Gemm
from algorithms.typed.tensor import AnyTensor, Tensor
from algorithms.typed.traits import ContractionTraits, Operation
from reflect import from_string

# Using a name forces its import, which registers the families under `-X lazy_imports=all` too.
_ = BUILT_IN_FAMILIES
register_stored_module_names()

__all__ = [
    "MNK",
    "AccessOrder",
    "AnyKernel",
    "AnyProblem",
    "AnyTensor",
    "BlockGemm",
    "BlockGemm_",
    "BlockTransfer",
    "BlockTransfer4D",
    "BwdDataXdl",
    "BwdDataXdlBuilder",
    "BwdWeightXdl",
    "BwdWeightXdlBuilder",
    "BwdXdlGemm_",
    "Choices",
    "ContractionFamily",
    "ContractionKernel",
    "ContractionTraits",
    "ConvBackwardData",
    "ConvBackwardWeight",
    "ConvBuilder",
    "ConvForward",
    "ConvProblem",
    "ConvSpecializationBwdData_",
    "ConvSpecializationBwdWeight_",
    "ConvSpecializationFwd_",
    "Direct",
    "DirectBuilder",
    "DlBlockTransfer",
    "DlEpilogue",
    "DlThreadCluster",
    "DlThreadCluster_",
    "DlThreadConfig",
    "DlThreadConfig_",
    "DlTransfer",
    "DlTransfer_",
    "Epilogue",
    "FwdDl",
    "FwdDlBuilder",
    "FwdWmma",
    "FwdWmmaBuilder",
    "FwdXdl",
    "FwdXdlBuilder",
    "FwdXdlGemm_",
    "FwdXdlV3",
    "FwdXdlV3Builder",
    "Gemm",
    "GemmBuilder",
    "GemmSpecialization_",
    "GemmXdlSplitK",
    "GemmXdlSplitKBuilder",
    "Gemv",
    "GemvBuilder",
    "GridwiseBwdXdlGemm",
    "GridwiseFwdXdlGemm",
    "GridwiseWmmaGemm",
    "InputTransfer",
    "InputTransfer4D",
    "KernelTemplate",
    "LdsTransfer",
    "Mma",
    "MmaBuilder",
    "Operation",
    "OutputTransfer",
    "Patch",
    "PatchBuilder",
    "Planar",
    "PlanarBuilder",
    "Portable",
    "PortableBuilder",
    "Prefetch_",
    "Problem",
    "Reference",
    "ReferenceBuilder",
    "Rolling",
    "RollingBuilder",
    "Tensor",
    "ThreadBlock",
    "ThreadBlock_",
    "ThreadCluster",
    "Tile",
    "TileBlockGemm",
    "TileBlockGemm_",
    "TileBuilder",
    "TileConvSpecialization_",
    "TileOptimizations",
    "TileOptimizations_",
    "TileThreadBlock",
    "TileThreadBlock_",
    "TileTransfer",
    "TileTransfer_",
    "Transfer",
    "Transfer4D",
    "Transfer4D_",
    "Transfer_",
    "TransposeParams_",
    "Vector",
    "VectorBuilder",
    "Wgmma",
    "WgmmaBuilder",
    "Winograd",
    "WinogradBuilder",
    "WmmaGemm_",
    "XdlParams",
    "build",
    "flatten",
    "from_string",
    "instances",
    "instances_matching",
    "tables",
]
