"""The base of the Xdl and Wmma families: wave tiles, block transfers and the C shuffle."""

from collections.abc import Iterator
from typing import TypeVar

import attrs

from algorithms.ck import limits, rules
from algorithms.ck.family import CkFamily
from algorithms.ck.limits import WaveTile
from algorithms.ck.parts import InputTransfer
from algorithms.ck.pipelines import Pipeline
from algorithms.ck.traits import XDL_WAVE_SIZE, ShuffleTraits, XdlTraits
from algorithms.families.portable.tiling import Shuffle, TileCopy, Tiling, make_wave_layouts
from algorithms.problems import AnyProblem
from algorithms.typed.contraction_family import Alg, Serves_contra
from reflect import Outline, format_value

Tr = TypeVar("Tr", bound=ShuffleTraits)

# More unrolling would only lengthen the build.
_MAX_UNROLLED_MULTIPLY_ADDS = 128
_MAX_UNROLL_FACTOR = 4

_TRAIT_LABELS = {
    "conv_specialization": "Convolution specialization",
    "pipeline_version": "Pipeline version",
    "pipeline_scheduler": "Pipeline scheduler",
    "loop_scheduler": "Loop scheduler",
    "num_gemm_k_prefetch_stages": "Prefetch stages",
    "num_groups_to_merge": "Groups to merge",
}


def make_xdl_wave_tile(traits: XdlTraits, a_k1: int, b_k1: int) -> WaveTile:
    shape = traits.m_per_xdl, traits.n_per_xdl
    repeat_counts = traits.m_xdl_per_wave, traits.n_xdl_per_wave
    return WaveTile(XDL_WAVE_SIZE, shape, repeat_counts, (a_k1, b_k1), "gridwise_gemm.xdl_params")


class ShuffleFamily(CkFamily[Alg, Tr, Serves_contra]):
    def get_wave_tile(self, traits: Tr) -> WaveTile:
        raise NotImplementedError

    def get_pipeline(self, traits: Tr) -> Pipeline:
        return Pipeline()

    def get_padded_dimensions(self, traits: Tr) -> str:
        """The GEMM dimensions that need not be multiples of the tile."""
        return "MNK"

    def check_descriptor(self, traits: Tr) -> Iterator[str]:
        wave, transfer = self.get_wave_tile(traits), traits.algorithm.transfer
        tile, tile_k = (traits.m_per_block, traits.n_per_block), traits.k_per_block
        clusters = traits.a_thread_cluster_lengths, traits.b_thread_cluster_lengths
        yield from limits.check_wave_grid(wave, tile, traits.block_size)
        for name, cluster, row_count, k1 in zip("ab", clusters, tile, wave.k1, strict=True):
            if tile_k % k1:
                yield f"thread_block.tile_size.k: {tile_k} is not a multiple of {name}'s k1, {k1}"
                continue
            lengths, operand = (tile_k // k1, row_count, k1), getattr(transfer, name)
            yield from limits.check_input_transfer(
                f"transfer.{name}", operand, cluster, lengths, traits.block_size
            )
        yield from limits.check_output_transfer(transfer.c, wave, tile, traits.block_size)

    def check_problem_sizes(self, traits: Tr, problem: AnyProblem) -> Iterator[str]:
        widths = (
            traits.a_block_transfer_src_scalar_per_vector,
            traits.b_block_transfer_src_scalar_per_vector,
            traits.c_block_transfer_scalar_per_vector,
        )
        is_a_along_groups = traits.a_block_transfer_src_vector_dim == 1
        yield from rules.check_vector_widths(widths, problem, is_a_along_groups)
        pipeline = self.get_pipeline(traits)
        yield from rules.check_step_count(
            traits.k_per_block,
            problem,
            must_be_even=pipeline.needs_even_steps,
            prologue_steps=pipeline.prologue_steps,
        )

    def make_tiling(self, traits: Tr) -> Tiling:
        wave, pipeline = self.get_wave_tile(traits), self.get_pipeline(traits)
        transfer = traits.algorithm.transfer
        wave_counts = wave.count_waves((traits.m_per_block, traits.n_per_block))
        m, n = make_wave_layouts(
            wave.wave_size, wave.instruction_shape, wave_counts, wave.repeat_counts
        )
        unroll_factor = _MAX_UNROLLED_MULTIPLY_ADDS // (m.accumulator_count * n.accumulator_count)
        return Tiling(
            m=m,
            n=n,
            tile_k=traits.k_per_block,
            a=_make_tile_copy(transfer.a, wave.k1[0]),
            b=_make_tile_copy(transfer.b, wave.k1[1]),
            store_width=traits.c_block_transfer_scalar_per_vector,
            shuffle=Shuffle(
                (
                    traits.c_shuffle_m_xdl_per_wave_per_shuffle,
                    traits.c_shuffle_n_xdl_per_wave_per_shuffle,
                ),
                (traits.c_thread_cluster_lengths[1], traits.c_thread_cluster_lengths[3]),
            ),
            prefetch_stages=pipeline.prefetch_stages,
            buffer_count=pipeline.buffer_count,
            unroll_factor=pipeline.unroll_factor * min(max(unroll_factor, 1), _MAX_UNROLL_FACTOR),
            padded_dimensions=self.get_padded_dimensions(traits),
        )

    def inert(self, traits: Tr) -> dict[str, str]:
        reason = "as in CK, only V3 loads directly"
        inert = super().inert(traits) | {"a_direct_load": reason, "b_direct_load": reason}
        for operand in "ab":
            if getattr(traits, f"{operand}_block_transfer_src_scalar_per_vector") == 1:
                inert[f"{operand}_block_transfer_src_vector_dim"] = "the loads are scalar"
        return inert

    def outline(self, traits: Tr) -> Outline:
        wave, transfer = self.get_wave_tile(traits), traits.algorithm.transfer
        m, n, k = traits.m_per_block, traits.n_per_block, traits.k_per_block
        a_k1, b_k1 = wave.k1
        labelled = (name for name in _TRAIT_LABELS if name in self.trait_types)
        algorithm: Outline = {
            "Family": self.name,
            "Thread block size": str(traits.block_size),
            "Data tile size": _format_shape(m, n, k),
            "GEMM padding": self.get_padded_dimensions(traits) or "none",
            **{_TRAIT_LABELS[name]: format_value(getattr(traits, name)) for name in labelled},
            "Warp GEMM": {
                "Subtile size": _format_shape(*wave.instruction_shape),
                "Iterations": _format_shape(*wave.repeat_counts),
            },
            "Memory access": {
                "A tile transfer": _make_input_outline(transfer.a, (k // a_k1, m, a_k1)),
                "B tile transfer": _make_input_outline(transfer.b, (k // b_k1, n, b_k1)),
                "C tile transfer": {
                    "Shuffles": _format_shape(*attrs.astuple(transfer.c.epilogue)[:2]),
                    "Thread cluster": _format_shape(*traits.c_thread_cluster_lengths),
                    "Store width": str(traits.c_block_transfer_scalar_per_vector),
                },
            },
        }
        return {**super().outline(traits), "Algorithm": algorithm}


def _make_tile_copy(transfer: InputTransfer, k1: int) -> TileCopy:
    cluster, lds = transfer.block_transfer, transfer.lds_transfer
    # Split-K kernels have a leading KBatch axis of length 1, which the engine omits.
    first_axis = len(transfer.src_access_order.order) - 3

    def drop_k_batch_axis(order: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(axis - first_axis for axis in order if axis >= first_axis)

    access_order = drop_k_batch_axis(transfer.src_access_order.order)
    return TileCopy(
        cluster=(cluster.k0, cluster.m_n, cluster.k1),
        cluster_order=drop_k_batch_axis(transfer.block_transfer_access_order.order),
        vector_axis="mn" if lds.src_vector_dim - first_axis == 1 else "k",
        load_width=lds.src_scalar_per_vector,
        k1=k1,
        store_width=lds.lds_dst_scalar_per_vector,
        is_k_outermost=access_order.index(2) < access_order.index(1),
        has_padding=lds.lds_padding,
    )


def _make_input_outline(transfer: InputTransfer, tile: tuple[int, int, int]) -> Outline:
    cluster, lds = transfer.block_transfer, transfer.lds_transfer
    return {
        "Tile (k0×mn×k1)": _format_shape(*tile),
        "Thread cluster": _format_shape(cluster.k0, cluster.m_n, cluster.k1),
        "Cluster order": format_value(transfer.block_transfer_access_order.order),
        "Access order": format_value(transfer.src_access_order.order),
        "Vector axis": str(lds.src_vector_dim),
        "Global load width": str(lds.src_scalar_per_vector),
        "Local store width": str(lds.lds_dst_scalar_per_vector),
        "Local padding": "yes" if lds.lds_padding else "no",
        "Direct load": "yes" if lds.is_direct_load else "no",
    }


def _format_shape(*lengths: int) -> str:
    return "×".join(map(str, lengths))
