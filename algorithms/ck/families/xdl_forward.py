"""CK's forward convolutions on matrix instructions: Xdl, V3 and Wmma."""

from collections.abc import Iterator

import attrs

from algorithms.ck import limits, spellings
from algorithms.ck.descriptors import FwdWmma, FwdXdl, FwdXdlV3
from algorithms.ck.limits import WaveTile
from algorithms.ck.pipelines import BLOCK_PIPELINES, Pipeline, make_gridwise_pipeline
from algorithms.ck.shuffle import ShuffleFamily, make_xdl_wave_tile
from algorithms.ck.spellings import (
    A_VECTOR,
    B_VECTOR,
    BLOCK,
    C_VECTOR,
    COMPUTE,
    HEAD,
    SHUFFLES,
    TRANSFER,
    WMMA,
    XDL,
)
from algorithms.ck.traits import FwdWmmaTraits, FwdXdlTraits, FwdXdlV3Traits
from algorithms.families.common.limits import check_one_of
from algorithms.typed.traits import Operation
from concepts import Forward, FwdWmmaAlgorithm, FwdXdlAlgorithm, FwdXdlV3Algorithm, PipelineVersion
from reflect import Spelling

_WMMA_WAVE_SIZE = 32


class FwdXdlV3Family(ShuffleFamily[FwdXdlV3Algorithm, FwdXdlV3Traits, Forward]):
    name = "FwdXdlV3"
    concept = FwdXdlV3Algorithm
    descriptor = FwdXdlV3
    traits = FwdXdlV3Traits
    operations = (Operation.FORWARD,)
    accepts_channels_first = True
    ck_name = "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3"
    fields = (
        f"{HEAD} {BLOCK} k_per_block ak1 bk1 {XDL} {TRANSFER} "
        f"pipeline_scheduler pipeline_version {COMPUTE}"
    )
    short_fields = (
        f"{BLOCK} k_per_block conv_specialization {XDL} {A_VECTOR} {B_VECTOR} {C_VECTOR} {SHUFFLES}"
    )

    def get_wave_tile(self, traits: FwdXdlV3Traits) -> WaveTile:
        return make_xdl_wave_tile(traits, traits.ak1, traits.bk1)

    def get_pipeline(self, traits: FwdXdlV3Traits) -> Pipeline:
        pipeline = BLOCK_PIPELINES[traits.pipeline_version]
        return attrs.evolve(pipeline, prefetch_stages=0) if traits.a_direct_load else pipeline

    def get_padded_dimensions(self, traits: FwdXdlV3Traits) -> str:
        return traits.gemm_specialization.padded

    def check_descriptor(self, traits: FwdXdlV3Traits) -> Iterator[str]:
        yield from super().check_descriptor(traits)
        yield from limits.check_block_pipeline(traits.pipeline_version, traits.pipeline_scheduler)
        if traits.a_direct_load != traits.b_direct_load:
            yield "transfer.b.lds_transfer.is_direct_load: must agree with that of a"
        if (merged_count := traits.algorithm.num_groups_to_merge) < 1:
            yield f"num_groups_to_merge: must be at least 1, not {merged_count}"

    def spellings(self) -> Iterator[Spelling]:
        angle_only_fields = "a_direct_load num_groups_to_merge"
        return spellings.make_spellings(
            self.ck_name, Operation.FORWARD, self.parameters, self.fields, angle_only_fields
        )

    def format_short_fields(self, traits: FwdXdlV3Traits) -> str:
        return (
            f"{super().format_short_fields(traits)}, "
            f"BlkGemmPipelineScheduler: {traits.pipeline_scheduler}, "
            f"BlkGemmPipelineVersion: {traits.pipeline_version}"
        )

    def inert(self, traits: FwdXdlV3Traits) -> dict[str, str]:
        inert = super().inert(traits)
        return {name: reason for name, reason in inert.items() if "direct_load" not in name}


class FwdXdlFamily(ShuffleFamily[FwdXdlAlgorithm, FwdXdlTraits, Forward]):
    name = "FwdXdl"
    concept = FwdXdlAlgorithm
    descriptor = FwdXdl
    traits = FwdXdlTraits
    operations = (Operation.FORWARD,)
    accepts_channels_first = True
    ck_name = "DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle"
    fields = (
        f"{HEAD} num_gemm_k_prefetch_stages {BLOCK} k_per_block ak1 bk1 {XDL} {TRANSFER} "
        f"{COMPUTE} loop_scheduler num_groups_to_merge"
    )
    short_fields = f"{FwdXdlV3Family.short_fields} num_groups_to_merge"

    def get_wave_tile(self, traits: FwdXdlTraits) -> WaveTile:
        return make_xdl_wave_tile(traits, traits.ak1, traits.bk1)

    def get_pipeline(self, traits: FwdXdlTraits) -> Pipeline:
        return make_gridwise_pipeline(traits.num_gemm_k_prefetch_stages)

    def get_padded_dimensions(self, traits: FwdXdlTraits) -> str:
        return traits.gemm_specialization.padded

    def check_descriptor(self, traits: FwdXdlTraits) -> Iterator[str]:
        yield from super().check_descriptor(traits)
        yield from limits.check_loop_scheduler("loop_scheduler", traits.loop_scheduler)


class FwdWmmaFamily(ShuffleFamily[FwdWmmaAlgorithm, FwdWmmaTraits, Forward]):
    name = "FwdWmma"
    concept = FwdWmmaAlgorithm
    descriptor = FwdWmma
    traits = FwdWmmaTraits
    operations = (Operation.FORWARD,)
    ck_name = "DeviceGroupedConvFwdMultipleD_Wmma_CShuffle"
    fields = (
        f"{HEAD} num_gemm_k_prefetch_stages {BLOCK} k_per_block k1 {WMMA} {TRANSFER} "
        "loop_scheduler pipeline_version"
    )
    short_fields = f"{BLOCK} k_per_block conv_specialization k1 {WMMA}"

    def get_wave_tile(self, traits: FwdWmmaTraits) -> WaveTile:
        shape = traits.m_per_wmma, traits.n_per_wmma
        repeat_counts = traits.m_wmma_per_wave, traits.n_wmma_per_wave
        return WaveTile(
            _WMMA_WAVE_SIZE, shape, repeat_counts, (traits.k1, traits.k1), "gridwise_gemm"
        )

    def get_pipeline(self, traits: FwdWmmaTraits) -> Pipeline:
        return make_gridwise_pipeline(traits.num_gemm_k_prefetch_stages, traits.pipeline_version)

    def get_padded_dimensions(self, traits: FwdWmmaTraits) -> str:
        return traits.gemm_specialization.padded

    def check_descriptor(self, traits: FwdWmmaTraits) -> Iterator[str]:
        yield from super().check_descriptor(traits)
        yield from limits.check_loop_scheduler("loop_scheduler", traits.loop_scheduler)
        versions = [v for v in PipelineVersion if v not in (PipelineVersion.V3, PipelineVersion.V5)]
        yield from check_one_of("gridwise_gemm.pipeline_version", traits.pipeline_version, versions)

    def inert(self, traits: FwdWmmaTraits) -> dict[str, str]:
        inert = super().inert(traits)
        if traits.pipeline_version is PipelineVersion.WEIGHT_ONLY:
            inert["pipeline_version"] = "weights are not quantised, so it runs as v1"
        return inert


FwdXdlV3Builder = FwdXdlV3Family()
FwdXdlBuilder = FwdXdlFamily()
FwdWmmaBuilder = FwdWmmaFamily()
