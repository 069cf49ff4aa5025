"""CK's split-K GEMM. CK adds the parts atomically; here they are reduced from a workspace."""

from collections.abc import Iterable, Iterator

from algorithms.ck import limits
from algorithms.ck.descriptors import GemmXdlSplitK
from algorithms.ck.limits import WaveTile
from algorithms.ck.pipelines import Pipeline, make_gridwise_pipeline
from algorithms.ck.shuffle import ShuffleFamily, make_xdl_wave_tile
from algorithms.ck.traits import GemmXdlSplitKTraits
from algorithms.families.common.limits import check_one_of
from algorithms.problems import AnyProblem, Problem
from algorithms.typed.contraction_family import ContractionFamily
from algorithms.typed.traits import Operation
from concepts import AnyGemmSignature, GemmXdlSplitKAlgorithm, PipelineVersion
from reflect import Spelling


class GemmXdlSplitKFamily(
    ShuffleFamily[GemmXdlSplitKAlgorithm, GemmXdlSplitKTraits, AnyGemmSignature]
):
    name = "GemmXdlSplitK"
    concept = GemmXdlSplitKAlgorithm
    descriptor = GemmXdlSplitK
    traits = GemmXdlSplitKTraits
    operations = (Operation.GEMM,)

    def get_wave_tile(self, traits: GemmXdlSplitKTraits) -> WaveTile:
        return make_xdl_wave_tile(traits, traits.k1, traits.k1)

    def get_pipeline(self, traits: GemmXdlSplitKTraits) -> Pipeline:
        return make_gridwise_pipeline(1, traits.pipeline_version)

    def get_padded_dimensions(self, traits: GemmXdlSplitKTraits) -> str:
        return traits.gemm_specialization.padded

    def check_descriptor(self, traits: GemmXdlSplitKTraits) -> Iterator[str]:
        versions = PipelineVersion.V1, PipelineVersion.V2
        yield from super().check_descriptor(traits)
        yield from limits.check_loop_scheduler("block_gemm.scheduler", traits.loop_scheduler)
        yield from check_one_of("block_gemm.pipeline_version", traits.pipeline_version, versions)

    def check_problem_sizes(
        self, traits: GemmXdlSplitKTraits, problem: AnyProblem
    ) -> Iterator[str]:
        assert isinstance(problem, Problem)
        yield from super().check_problem_sizes(traits, problem)
        is_k_padded = "K" in self.get_padded_dimensions(traits)
        if not is_k_padded and problem.k % (problem.k_batch * traits.k_per_block):
            yield (
                f"GEMM K = {problem.k} is not padded, so must be a multiple of "
                f"{problem.k_batch} parts × {traits.k_per_block}"
            )

    def spellings(self) -> Iterable[Spelling]:
        """CK has only a short string for this kernel."""
        return ContractionFamily.spellings(self)

    def short_string(self, traits: GemmXdlSplitKTraits) -> str:
        layouts = "".join(tensor.layout.__name__[0] for tensor in traits.signature.tensors)
        return (
            f"GemmXdlSplitKCShuffle_{traits.gemm_specialization}_{layouts}_B{traits.block_size}"
            f"_Vec{traits.a_block_transfer_src_scalar_per_vector}"
            f"x{traits.b_block_transfer_src_scalar_per_vector}"
            f"x{traits.c_block_transfer_scalar_per_vector}"
            f"_{traits.m_per_block}x{traits.n_per_block}x{traits.k0_per_block}x{traits.k1} "
            f"LoopScheduler: {traits.loop_scheduler}, PipelineVersion: {traits.pipeline_version}"
        )


GemmXdlSplitKBuilder = GemmXdlSplitKFamily()
