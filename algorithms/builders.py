"""The built-in families, the builders that pick one for an algorithm, and their shipped kernels."""

from typing import Any, overload

from algorithms.ck.families.dl import FwdDlBuilder
from algorithms.ck.families.tile import TileBuilder
from algorithms.ck.families.xdl_backward import BwdDataXdlBuilder, BwdWeightXdlBuilder
from algorithms.ck.families.xdl_forward import FwdWmmaBuilder, FwdXdlBuilder, FwdXdlV3Builder
from algorithms.ck.families.xdl_split_k import GemmXdlSplitKBuilder
from algorithms.families.direct.family import DirectBuilder
from algorithms.families.elementwise.family import DeviceElementwise
from algorithms.families.gemv.family import GemvBuilder
from algorithms.families.inverted_residual.family import (
    DeviceExpandDepthwise,
    DeviceInvertedResidual,
)
from algorithms.families.mlp.family import DeviceMlp
from algorithms.families.mma.family import MmaBuilder
from algorithms.families.normalization.family import DeviceNormalization
from algorithms.families.patch.family import PatchBuilder
from algorithms.families.planar.family import PlanarBuilder
from algorithms.families.pooling.family import DevicePool
from algorithms.families.portable.family import PortableBuilder
from algorithms.families.reduction.family import DeviceReduce
from algorithms.families.reduction.statistics import DeviceStatistics, DeviceSumProducts
from algorithms.families.reference.family import ReferenceBuilder
from algorithms.families.rolling.family import RollingBuilder
from algorithms.families.softmax.family import DeviceSoftmax
from algorithms.families.vector.family import VectorBuilder
from algorithms.families.wgmma.family import WgmmaBuilder
from algorithms.families.winograd.family import WinogradBuilder
from algorithms.kernel_templates.problem import TemplateSignature
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.contraction_kernel import AnyKernel
from algorithms.typed.interfaces import ConvBackwardData, ConvBackwardWeight, ConvForward, Gemm
from algorithms.typed.kernel import KernelClass
from algorithms.typed.kernel_family import find_instances, get_families_for
from algorithms.typed.traits import Operation
from concepts import (
    AnySignature,
    BackwardData,
    BackwardWeight,
    BwdDataXdlAlgorithm,
    BwdWeightXdlAlgorithm,
    ConvSignature,
    DirectAlgorithm,
    Forward,
    FwdDlAlgorithm,
    FwdWmmaAlgorithm,
    FwdXdlAlgorithm,
    FwdXdlV3Algorithm,
    GemmSignature,
    GemmXdlSplitKAlgorithm,
    GemvAlgorithm,
    MmaAlgorithm,
    PatchAlgorithm,
    PlanarAlgorithm,
    PortableAlgorithm,
    ReferenceAlgorithm,
    RollingAlgorithm,
    TileAlgorithm,
    VectorAlgorithm,
    WgmmaAlgorithm,
    WinogradAlgorithm,
)
from concepts.signatures import L1, L2, L3, M1, M2, M3, T1, T2, T3, Op1, Op2, Op3, T
from reflect import Built, choose_family, families, register, split_key

# The order decides which family an algorithm gets if it satisfies several concepts.
BUILT_IN_FAMILIES = (
    DirectBuilder,
    FwdDlBuilder,
    GemvBuilder,
    MmaBuilder,
    PatchBuilder,
    PlanarBuilder,
    PortableBuilder,
    ReferenceBuilder,
    RollingBuilder,
    TileBuilder,
    VectorBuilder,
    WgmmaBuilder,
    WinogradBuilder,
    BwdDataXdlBuilder,
    BwdWeightXdlBuilder,
    FwdXdlV3Builder,
    FwdXdlBuilder,
    FwdWmmaBuilder,
    GemmXdlSplitKBuilder,
)
# Defining a template registers its family. With lazy imports that happens here, in the same order.
BUILT_IN_TEMPLATES = (
    DeviceElementwise,
    DeviceInvertedResidual,
    DeviceExpandDepthwise,
    DeviceMlp,
    DeviceNormalization,
    DevicePool,
    DeviceReduce,
    DeviceStatistics,
    DeviceSumProducts,
    DeviceSoftmax,
)

for _family in BUILT_IN_FAMILIES:
    register(_family)

# What type checkers accept. At run time the builders also know every registered family.
type UniversalAlgorithm = (
    ReferenceAlgorithm
    | PortableAlgorithm
    | VectorAlgorithm
    | GemvAlgorithm
    | WgmmaAlgorithm
    | MmaAlgorithm
)
type ForwardAlgorithm = (
    UniversalAlgorithm
    | DirectAlgorithm
    | PatchAlgorithm
    | PlanarAlgorithm
    | RollingAlgorithm
    | TileAlgorithm
    | WinogradAlgorithm
    | FwdXdlV3Algorithm
    | FwdXdlAlgorithm
    | FwdWmmaAlgorithm
    | FwdDlAlgorithm
)
type BackwardDataAlgorithm = (
    UniversalAlgorithm
    | DirectAlgorithm
    | PatchAlgorithm
    | PlanarAlgorithm
    | RollingAlgorithm
    | TileAlgorithm
    | WinogradAlgorithm
    | BwdDataXdlAlgorithm
)
type BackwardWeightAlgorithm = (
    UniversalAlgorithm
    | DirectAlgorithm
    | PatchAlgorithm
    | PlanarAlgorithm
    | RollingAlgorithm
    | TileAlgorithm
    | BwdWeightXdlAlgorithm
)
type GemmAlgorithm = UniversalAlgorithm | GemmXdlSplitKAlgorithm


def build(signature: AnySignature, algorithm: object) -> Built[Any]:
    """What both builders do, without the static checks."""
    operation = Operation.of(signature)
    candidates = [
        family for family in families(ContractionFamily) if operation in family.operations
    ]
    return choose_family(candidates, algorithm).build(signature, algorithm)


def _build_from_subscript(builder: type, kind: type[Any], key: object) -> Built[Any]:
    signature, algorithm = split_key(builder.__name__, key)
    if not isinstance(signature, kind):
        raise TypeError(f"{builder.__name__} takes a {kind.__name__} first, not {signature!r}")
    return build(signature, algorithm)


class _ConvBuilderMeta(type):
    @overload
    def __getitem__(
        cls,
        key: tuple[
            ConvSignature[Any, Forward, T, L1, L2, L3, T1, T2, T3, Op1, Op2, Op3],
            ForwardAlgorithm,
        ],
    ) -> Built[ConvForward[T1, L1, L2, L3, T2, T3, Op1, Op2, Op3]]: ...
    @overload
    def __getitem__(
        cls,
        key: tuple[
            ConvSignature[Any, BackwardData, T, L1, L2, L3, T1, T2, T3, Op1, Op2, Op3],
            BackwardDataAlgorithm,
        ],
    ) -> Built[ConvBackwardData[T1, L1, L2, L3, T2, T3, Op1, Op2, Op3]]: ...
    @overload
    def __getitem__(
        cls,
        key: tuple[
            ConvSignature[Any, BackwardWeight, T, L1, L2, L3, T1, T2, T3, Op1, Op2, Op3],
            BackwardWeightAlgorithm,
        ],
    ) -> Built[ConvBackwardWeight[T1, L1, L2, L3, T2, T3, Op1, Op2, Op3]]: ...
    def __getitem__(cls, key: Any) -> Built[Any]:
        return _build_from_subscript(cls, ConvSignature, key)


class _GemmBuilderMeta(type):
    # Without overloads, pyrefly drops the type parameters' defaults from a signature that is
    # constructed inside the subscript, and then accepts operands of any data type.
    @overload
    def __getitem__(
        cls, key: tuple[GemmSignature[T, M1, M2, M3, T1, T2, T3, Op1, Op2, Op3], UniversalAlgorithm]
    ) -> Built[Gemm[T1, M1, M2, M3, T2, T3, Op1, Op2, Op3]]: ...
    @overload
    def __getitem__(
        cls, key: tuple[GemmSignature[T, M1, M2, M3, T1, T2, T3, Op1, Op2, Op3], GemmAlgorithm]
    ) -> Built[Gemm[T1, M1, M2, M3, T2, T3, Op1, Op2, Op3]]: ...
    def __getitem__(cls, key: Any) -> Built[Any]:
        return _build_from_subscript(cls, GemmSignature, key)


# Classes at run time and variables to type checkers, since mypy would otherwise take
# `built = ConvBuilder[sig, alg]` for a type alias.
ConvBuilder = _ConvBuilderMeta("ConvBuilder", (), {"__doc__": "`ConvBuilder[sig, alg].Instance`"})
GemmBuilder = _GemmBuilderMeta("GemmBuilder", (), {"__doc__": "`GemmBuilder[sig, alg].Instance`"})


@overload
def instances(signature: AnySignature) -> tuple[AnyKernel, ...]: ...
@overload
def instances(signature: TemplateSignature) -> tuple[KernelClass, ...]: ...
def instances(signature: object) -> tuple[Any, ...]:
    """The shipped kernel classes that fit a signature, from every registered family."""
    if not get_families_for(signature):
        expected = "a ConvSignature or a GemmSignature, or a template's signature"
        raise TypeError(f"instances takes {expected}, not {signature!r}")
    return find_instances(signature)
