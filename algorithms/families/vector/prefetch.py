"""Which tensors the vector engine prefetches in software."""

import sys

import attrs

from algorithms.contraction import Dimension, DynamicInt, View
from algorithms.families.vector.blocking import CACHE_LINE_BYTES, Blocking
from algorithms.placement import ceil_div

MIN_PREFETCHING_REGISTER_BLOCKS = 8
"""The k loops of so many register blocks of rows can prefetch a whole block of a prepacked b."""

# The k indices that a microkernel multiplies in the time that a prefetch from memory takes.
_PREFETCH_LATENCY_DEPTH = 256


@attrs.frozen(kw_only=True)
class PrefetchPlan:
    """The parameters of prefetch.cl.

    - `a_dimension`: the dimension along which a is contiguous, if it is a matrix that is packed.
    - `a_stride_axis`: the name of the axis whose stride is then a's leading dimension.
    - `a_row_count`: the rows of an indirect a that each panel's k loop prefetches.
      The panels of a tile then cover a register block.
    - `row_distance`: how many rows ahead those are, and the outputs of a shallow k block.
    - `covers_b`: whether the k loop prefetches the next block of a prepacked b.
    - `output_names`: e and each auxiliary tensor of e's size, if they are contiguous along n.
    """

    a_dimension: Dimension | None
    a_stride_axis: str
    a_row_count: int
    row_distance: int
    lanes_per_line: int
    covers_b: bool
    min_register_blocks: int = MIN_PREFETCHING_REGISTER_BLOCKS
    output_names: tuple[str, ...]


def plan_prefetch(blocking: Blocking, has_single_k_block: bool) -> PrefetchPlan:
    c, descriptor, indirect = blocking.contraction, blocking.descriptor, blocking.indirect_access

    def has_unit_stride(view: View, dimension: Dimension) -> bool:
        return c.is_contiguous(view, dimension) and c.is_linear(view, dimension)

    def get_static_extent(dimension: Dimension) -> int:
        return sys.maxsize if isinstance(extent := c.extent(dimension), DynamicInt) else extent

    output_names = ["e"] if has_unit_stride(c.e, "n") else []
    for index, auxiliary in enumerate(c.ds):
        if has_unit_stride(auxiliary, "n") and auxiliary.address.get_step(c.m[-1]):
            output_names.append(f"d{index}")
    load_dimension = blocking.a_load_dimension
    strided_dimension: Dimension = "m" if load_dimension == "k" else "k"
    is_matrix = has_unit_stride(c.a, load_dimension) and c.is_linear(c.a, strided_dimension)
    n, k = get_static_extent("n"), get_static_extent("k")
    panel_count = ceil_div(min(n, descriptor.n_per_block), descriptor.columns)
    # The hardware prefetcher follows a stem's image, whose rows share cache lines.
    prefetches_rows = (
        indirect is not None
        and indirect.is_contiguous
        and (indirect.is_single_segment or not indirect.constant_segment_length)
    )
    is_b_one_block = has_single_k_block and n <= descriptor.n_per_block
    return PrefetchPlan(
        a_dimension=load_dimension if is_matrix and not indirect else None,
        a_stride_axis=c.get_axes(strided_dimension)[-1].name,
        a_row_count=ceil_div(descriptor.rows, panel_count) if prefetches_rows else 0,
        row_distance=descriptor.rows * ceil_div(_PREFETCH_LATENCY_DEPTH, k * panel_count),
        lanes_per_line=CACHE_LINE_BYTES // c.accumulation.size,
        covers_b=blocking.is_b_prepacked and not is_b_one_block,
        output_names=tuple(output_names),
    )
