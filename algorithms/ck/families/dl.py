"""CK's forward convolution without matrix instructions."""

from collections.abc import Iterator

from algorithms.ck import limits, rules
from algorithms.ck.descriptors import FwdDl
from algorithms.ck.family import CkFamily
from algorithms.ck.parts import DlBlockTransfer
from algorithms.ck.spellings import BLOCK, LAYOUTS, OPERATIONS
from algorithms.ck.traits import FwdDlTraits
from algorithms.families.common.limits import check_one_of
from algorithms.families.portable.tiling import ThreadLayout, TileCopy, Tiling
from algorithms.problems import AnyProblem
from algorithms.typed.traits import Operation
from concepts import DlBlockTransferDescriptor, Forward, FwdDlAlgorithm, get_member_types

_TRANSFER_MEMBERS = tuple(get_member_types(DlBlockTransferDescriptor))
_REPEAT_COUNT = 2  # Each work-item holds two fragments along M and two along N.


class FwdDlFamily(CkFamily[FwdDlAlgorithm, FwdDlTraits, Forward]):
    name = "FwdDl"
    concept = FwdDlAlgorithm
    descriptor = FwdDl
    traits = FwdDlTraits
    operations = (Operation.FORWARD,)
    ck_name = "DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK"
    fields = (
        f"spatial_dim a_data_type b_data_type ds_data_type e_data_type acc_data_type {LAYOUTS} "
        f"{OPERATIONS} conv_specialization gemm_specialization {BLOCK} "
        "k0_per_block k1 m1_per_thread n1_per_thread k_per_thread m1_xs n1_xs "
        + " ".join(f"{operand}_{name}" for operand in "ab" for name in _TRANSFER_MEMBERS)
        + " c_src_dst_access_order c_src_dst_vector_dim c_dst_scalar_per_vector"
    )
    short_fields = f"{BLOCK} k0_per_block conv_specialization k1"

    def check_descriptor(self, traits: FwdDlTraits) -> Iterator[str]:
        transfer, block_size = traits.algorithm.transfer, traits.block_size
        if min(*traits.m1_xs, *traits.n1_xs) < 1:
            yield f"thread_cluster: all of {traits.m1_xs} and {traits.n1_xs} must be at least 1"
            return
        m, n = _make_thread_layouts(traits)
        context = f"({m.thread_count}×{n.thread_count} work-items)"
        expected_size = m.thread_count * n.thread_count
        yield from check_one_of("thread_block.block_size", block_size, (expected_size,), context)
        for axis, layout, size in ("m", m, traits.m_per_block), ("n", n, traits.n_per_block):
            context = (
                f"({layout.repeat_count} fragments of {layout.fragment_size} "
                f"for {layout.thread_count} work-items)"
            )
            path = f"thread_block.tile_size.{axis}"
            yield from check_one_of(path, size, (layout.tile_size,), context)
        for name, size in ("a", traits.m_per_block), ("b", traits.n_per_block):
            tile, operand = (traits.k0_per_block, 1, size, traits.k1), getattr(transfer, name)
            yield from _check_block_transfer(f"transfer.{name}", operand, tile, block_size)
        yield from limits.check_divisor(
            "thread_config.k_per_thread", traits.k_per_thread, traits.k0_per_block, "k0_per_block"
        )
        path, width = "transfer.c.dst_scalar_per_vector", traits.c_dst_scalar_per_vector
        yield from limits.check_divisor(path, width, n.fragment_size, "n1_per_thread")
        order = traits.c_src_dst_access_order
        yield from limits.check_permutation("transfer.c.src_dst_access_order", order, 6)

    def check_problem_sizes(self, traits: FwdDlTraits, problem: AnyProblem) -> Iterator[str]:
        transfer = traits.algorithm.transfer
        a, b = _make_tile_copy(transfer.a), _make_tile_copy(transfer.b)
        widths = a.load_width, b.load_width, traits.c_dst_scalar_per_vector
        return rules.check_vector_widths(widths, problem)

    def make_tiling(self, traits: FwdDlTraits) -> Tiling:
        m, n = _make_thread_layouts(traits)
        return Tiling(
            m=m,
            n=n,
            tile_k=traits.k_per_block,
            a=_make_tile_copy(traits.algorithm.transfer.a),
            b=_make_tile_copy(traits.algorithm.transfer.b),
            store_width=traits.c_dst_scalar_per_vector,
            buffer_count=2,
            unroll_factor=traits.k_per_thread * traits.k1,
            padded_dimensions=traits.gemm_specialization.padded,
        )

    def inert(self, traits: FwdDlTraits) -> dict[str, str]:
        along_n = "results are stored row by row, along N"
        along_k = "vector loads are always along K"
        return super().inert(traits) | {
            "tile_size_k": "k0_per_block and k1 give the tile's K",
            "a_src_vector_tensor_contiguous_dim_order": along_k,
            "b_src_vector_tensor_contiguous_dim_order": along_k,
            "c_src_dst_access_order": along_n,
            "c_src_dst_vector_dim": along_n,
        }


def _make_thread_layouts(traits: FwdDlTraits) -> tuple[ThreadLayout, ThreadLayout]:
    (m_waves, m_lanes), (n_waves, n_lanes) = traits.m1_xs, traits.n1_xs
    return (
        ThreadLayout(_REPEAT_COUNT, m_waves, m_lanes, traits.m1_per_thread),
        ThreadLayout(_REPEAT_COUNT, n_waves, n_lanes, traits.n1_per_thread),
    )


def _check_block_transfer(
    path: str, transfer: DlBlockTransfer, tile: tuple[int, ...], block_size: int
) -> Iterator[str]:
    lengths, cluster = transfer.thread_slice_lengths, transfer.thread_cluster_lengths
    if tuple(s * c for s, c in zip(lengths, cluster, strict=True)) != tile:
        yield f"{path}: the slice {lengths} times the cluster {cluster} must be the tile, {tile}"
    yield from limits.check_cluster_size(f"{path}.thread_cluster_lengths", cluster, block_size)
    for name in _TRANSFER_MEMBERS:
        values = getattr(transfer, name)
        if name.endswith("order"):
            yield from limits.check_permutation(f"{path}.{name}", values, 4)
        elif min(values) < 1:
            yield f"{path}.{name}: all of {values} must be at least 1"
        elif "vector" in name and any(s % v for s, v in zip(lengths, values, strict=True)):
            yield f"{path}.{name}: {values} does not divide the slice, {lengths}"


def _make_tile_copy(transfer: DlBlockTransfer) -> TileCopy:
    """Dl's tile is (k0, 1, mn, k1). The engine omits the axis of length 1."""
    k0_threads, _, row_threads, k1_threads = transfer.thread_cluster_lengths
    k0_width, _, _, k1_width = transfer.src_vector_tensor_lengths
    k1 = k1_threads * transfer.thread_slice_lengths[3]
    access_order = transfer.src_access_order
    return TileCopy(
        cluster=(k0_threads, row_threads, k1_threads),
        cluster_order=tuple(max(a - 1, 0) for a in transfer.thread_cluster_arrange_order if a != 1),
        vector_axis="k",
        # A vector that spans all of k1 is contiguous with the next k0.
        load_width=k0_width * k1 if k1_width == k1 else k1_width,
        k1=k1,
        store_width=transfer.dst_vector_tensor_lengths[3],
        is_k_outermost=access_order.index(0) < access_order.index(2),
        has_padding=False,
    )


FwdDlBuilder = FwdDlFamily()
