"""CK Tile's grouped convolutions, in all three directions."""

from collections.abc import Iterator

from algorithms.ck import limits, rules, spellings
from algorithms.ck.descriptors import Tile
from algorithms.ck.family import CkFamily
from algorithms.ck.pipelines import BLOCK_PIPELINES
from algorithms.ck.traits import XDL_WAVE_SIZE, TileTraits
from algorithms.families.portable.tiling import Tiling, make_wave_layouts
from algorithms.problems import AnyProblem
from algorithms.typed import signature_fields
from algorithms.typed.traits import CONVOLUTIONS
from concepts import Direction, PipelineVersion, TileAlgorithm
from reflect import Spelling

_PIPELINE_NAMES = {
    PipelineVersion.V1: "BASIC_V1",
    PipelineVersion.V2: "MEMORY",
    PipelineVersion.V3: "COMPUTE_V3",
    PipelineVersion.V4: "COMPUTE_V4",
    PipelineVersion.V5: "COMPUTE_V5",
}


class TileFamily(CkFamily[TileAlgorithm, TileTraits, Direction]):
    name = "Tile"
    concept = TileAlgorithm
    descriptor = Tile
    traits = TileTraits
    operations = CONVOLUTIONS
    ck_name = "GroupedConvolution{}Kernel"
    fields = (
        "spatial_dim conv_specialization {} {} ds_layout {} "
        "a_scalar_per_vector b_scalar_per_vector c_scalar_per_vector "
        "num_groups_to_merge split_image explicit_gemm m_per_block n_per_block k_per_block "
        "m_warp n_warp k_warp m_warp_tile n_warp_tile k_warp_tile a_data_type b_data_type "
        "pipeline_version pipeline_scheduler double_smem_buffer num_wave_groups "
        "acc_data_type e_data_type ds_data_type cde_elementwise_operation"
    )
    short_fields = (
        "block_size m_per_block n_per_block k_per_block conv_specialization "
        "a_scalar_per_vector b_scalar_per_vector c_scalar_per_vector pipeline_version"
    )

    def check_descriptor(self, traits: TileTraits) -> Iterator[str]:
        gemm, tile = traits.algorithm.block_gemm, traits.algorithm.thread_block.tile_size
        for axis in "mnk":
            shapes = tile, gemm.warps, gemm.warp_tile
            size, warp_count, warp_length = (getattr(shape, axis) for shape in shapes)
            if size % (warp_count * warp_length):
                path = f"thread_block.tile_size.{axis}"
                yield f"{path}: {size} is not a multiple of {warp_count} warps × {warp_length}"
        warp_tile = traits.m_warp_tile, traits.n_warp_tile
        yield from limits.check_instruction_shape("block_gemm.warp_tile", warp_tile, XDL_WAVE_SIZE)
        yield from limits.check_block_pipeline(traits.pipeline_version, traits.pipeline_scheduler)

    def check_problem_sizes(self, traits: TileTraits, problem: AnyProblem) -> Iterator[str]:
        widths = traits.a_scalar_per_vector, traits.b_scalar_per_vector, traits.c_scalar_per_vector
        return rules.check_vector_widths(widths, problem)

    def make_tiling(self, traits: TileTraits) -> Tiling:
        wave_counts = traits.m_warp, traits.n_warp
        warp_tile = traits.m_warp_tile, traits.n_warp_tile
        repeat_counts = (
            traits.m_per_block // (traits.m_warp * traits.m_warp_tile),
            traits.n_per_block // (traits.n_warp * traits.n_warp_tile),
        )
        m, n = make_wave_layouts(XDL_WAVE_SIZE, warp_tile, wave_counts, repeat_counts)
        pipeline = BLOCK_PIPELINES[traits.pipeline_version]
        return Tiling(
            m=m,
            n=n,
            tile_k=traits.k_per_block,
            a=traits.a_scalar_per_vector,
            b=traits.b_scalar_per_vector,
            store_width=traits.c_scalar_per_vector,
            k_waves=traits.k_warp,
            prefetch_stages=pipeline.prefetch_stages,
            buffer_count=2 if traits.double_smem_buffer else pipeline.buffer_count,
            unroll_factor=2 * pipeline.unroll_factor,
        )

    def spellings(self) -> Iterator[Spelling]:
        for operation in self.operations:
            layouts = signature_fields.to_tensor_order(signature_fields.LAYOUTS, operation)
            name, fields = self.ck_name.format(operation), self.fields.format(*layouts)
            yield from spellings.make_spellings(
                name, operation, self.parameters, fields, token_overrides=_PIPELINE_NAMES
            )

    def short_string(self, traits: TileTraits) -> str:
        return f"{self.ck_name.format(traits.operation)}<{self.format_short_fields(traits)}>"

    def inert(self, traits: TileTraits) -> dict[str, str]:
        inert = super().inert(traits) | {
            "k_warp_tile": "without a matrix instruction, each multiply-add takes one k",
            "num_wave_groups": "all waves run the same pipeline phase",
            "split_image": "large images use 64-bit indices instead",
            "explicit_gemm": "a pointwise convolution is always lowered to a plain GEMM",
        }
        if traits.pipeline_version is PipelineVersion.V4:
            inert["double_smem_buffer"] = "pipeline v4 is always double-buffered"
        return inert


TileBuilder = TileFamily()
