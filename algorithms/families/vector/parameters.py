"""The parameter object of vector.cl and the templates that it includes."""

import attrs

from algorithms.contraction import Axis, Contraction, DynamicInt
from algorithms.families.vector.blocking import (
    A_ROW_PADDING_LANES,
    ACCUMULATOR_ROW_PADDING_VECTORS,
    B_PANEL_PADDING_ROWS,
    Blocking,
)
from algorithms.families.vector.descriptor import K_STEP, Vector
from algorithms.families.vector.indirect_access import IndirectAccess
from algorithms.families.vector.microkernel import Macrokernel, plan_macrokernel
from algorithms.families.vector.packing import OperandPacking, plan_a_packing, plan_b_packing
from algorithms.families.vector.prefetch import PrefetchPlan, plan_prefetch
from algorithms.placement import round_up
from concepts import I8, U8, PassThrough

_AVX512_VECTOR_BYTES = 64


@attrs.frozen(kw_only=True)
class VectorParameters:
    descriptor: Vector
    width: int

    # The output tile of one work-item. They are kernel arguments, and at most MC and NC.
    tile_rows: DynamicInt
    tile_columns: DynamicInt
    shares_rows: DynamicInt  # 1 if consecutive tiles advance along n, and 0 if along m

    # Every k block but the last has the same depth, a multiple of `block_depth_multiple`.
    max_block_depth: int
    block_depth_multiple: int
    has_single_k_block: bool

    # The private arrays.
    a_block_rows: int
    a_row_padding: int
    b_panel_padding: int
    accumulator_row_padding: int

    # Lanes of two or four k indices. Only the bf16 dot product flushes denormal numbers to zero.
    k_per_lane: int
    is_paired: bool
    pair_lane_count: int
    flushes_denormals: bool
    has_unsigned_b: bool
    offsets_a: bool  # see byte_products.cl

    a_packing: OperandPacking
    b_packing: OperandPacking
    is_b_prepacked: bool
    packs_a: bool
    prefetch: PrefetchPlan
    macrokernels: tuple[Macrokernel, ...]
    needs_compiler_barrier: bool

    # Indirect access to a.
    indirect: IndirectAccess | None
    scratch_length: int  # the elements of a work-item's zero buffer, or of its padded rows
    a_window_offsets: tuple[tuple[int, int], ...]
    checks_b_is_finite: bool
    has_linear_rows: bool
    a_inner_m_axis: Axis
    inner_k_axis: Axis

    # The epilogue.
    inner_n_axis: Axis
    has_single_n_axis: bool
    has_linear_output_rows: bool
    stores_columns: bool
    e_inner_m_axis: Axis
    has_narrow_stores: bool
    store_unroll_factor: int


def make_parameters(blocking: Blocking, tile_rows: int, tile_columns: int) -> VectorParameters:
    c, descriptor, indirect = blocking.contraction, blocking.descriptor, blocking.indirect_access
    is_paired, is_floating_point = blocking.k_per_lane > 1, not c.accumulation.is_integer
    flushes_denormals = is_paired and is_floating_point
    segment_length = _get_constant_segment_length(blocking)
    depth_multiple = segment_length or K_STEP * blocking.k_per_lane
    max_block_depth = blocking.max_block_depth // depth_multiple * depth_multiple
    k = c.extent("k")
    has_single_k_block = not isinstance(k, DynamicInt) and c.parts == 1 and k <= max_block_depth
    if blocking.max_block_depth != descriptor.k_per_block:
        max_block_depth = DynamicInt(max_block_depth)  # It then depends on K.
    # With pairs, a last k block of odd depth is packed.
    packs_a = indirect is None or (is_paired and indirect.is_single_segment)
    macrokernels = [plan_macrokernel(blocking, is_indirect=False)] if packs_a else []
    if indirect:
        macrokernels.append(plan_macrokernel(blocking, True, segment_length))
    prefetch = plan_prefetch(blocking, has_single_k_block)
    return VectorParameters(
        descriptor=descriptor,
        width=descriptor.width,
        tile_rows=DynamicInt(tile_rows),
        tile_columns=DynamicInt(tile_columns),
        shares_rows=DynamicInt(blocking.shares_rows),
        max_block_depth=max_block_depth,
        block_depth_multiple=depth_multiple,
        has_single_k_block=has_single_k_block,
        a_block_rows=blocking.a_block_rows,
        a_row_padding=A_ROW_PADDING_LANES,
        b_panel_padding=B_PANEL_PADDING_ROWS,
        accumulator_row_padding=ACCUMULATOR_ROW_PADDING_VECTORS,
        k_per_lane=blocking.k_per_lane,
        is_paired=is_paired,
        pair_lane_count=2 * descriptor.width,
        flushes_denormals=flushes_denormals,
        has_unsigned_b=c.b.data_type is U8,
        offsets_a=blocking.k_per_lane == 4 and c.a.data_type is c.b.data_type is I8,
        a_packing=plan_a_packing(blocking, is_matrix=prefetch.a_dimension is not None),
        b_packing=plan_b_packing(blocking, tracks_exponents=flushes_denormals),
        is_b_prepacked=blocking.is_b_prepacked,
        packs_a=packs_a,
        prefetch=prefetch,
        macrokernels=tuple(macrokernels),
        needs_compiler_barrier=blocking.target.vector_bytes == _AVX512_VECTOR_BYTES,
        indirect=indirect,
        scratch_length=_get_scratch_length(blocking),
        a_window_offsets=_get_a_window_offsets(c),
        checks_b_is_finite=bool(indirect and indirect.zero_count) and is_floating_point,
        has_linear_rows=c.is_linear(c.a, "m"),
        a_inner_m_axis=c.get_fused_axes([c.a], "m")[-1],
        inner_k_axis=c.k[-1],
        inner_n_axis=c.n[-1],
        has_single_n_axis=len(c.n) == 1,
        has_linear_output_rows=len(c.get_fused_axes((*c.ds, c.e), "m")) == 1,
        stores_columns=blocking.stores_columns,
        e_inner_m_axis=blocking.e_inner_m_axis,
        has_narrow_stores=descriptor.width > 8 and not blocking.stores_columns,
        store_unroll_factor=2 if c.e.operation is PassThrough else 1,
    )


def _get_scratch_length(blocking: Blocking) -> int:
    indirect, descriptor = blocking.indirect_access, blocking.descriptor
    if indirect is None:
        return 0
    if indirect.copies_padded_rows:
        k = blocking.contraction.extent("k")
        depth = descriptor.k_per_block if isinstance(k, DynamicInt) else round_up(k, K_STEP)
        return descriptor.rows * min(depth, descriptor.k_per_block)
    return min(indirect.zero_count, descriptor.k_per_block)


def _get_a_window_offsets(c: Contraction) -> tuple[tuple[int, int], ...]:
    """For each window of a, the least and the most that k adds to its coordinate."""
    spans = (
        [window.get_step(axis) * (axis.extent - 1) for axis in c.k if window.get_step(axis)]
        for window in c.a.windows
    )
    return tuple((sum(x for x in span if x < 0), sum(x for x in span if x > 0)) for span in spans)


def _get_constant_segment_length(blocking: Blocking) -> int:
    """The length of every k segment, or 0 if they differ. No k block may end within a segment."""
    indirect = blocking.indirect_access
    if indirect is None or blocking.contraction.parts > 1:
        return 0
    length = indirect.constant_segment_length
    return length if length <= blocking.max_block_depth else 0
