"""The parameters of microkernel.cl and macrokernel.cl."""

import attrs

from algorithms.contraction import DynamicInt
from algorithms.families.vector.blocking import Blocking
from algorithms.placement import ceil_div

# A hardware thread that shares its core is bound by instruction dispatch, so loop overhead counts.
_MAIN_K_UNROLL = 8
_EDGE_K_UNROLL = 4


@attrs.frozen(kw_only=True)
class Microkernel:
    """Updates a register block of MR rows and `vector_count` vectors.

    - `accumulator_sets`: with 2, even and odd k have accumulators of their own. A narrow block
      otherwise has too few independent additions to hide their latency.
    - `uses_dot_product`: whether paired lanes are multiplied by `dot_pairs`.
    - `k_unroll`: the lanes that one iteration of the k loop multiplies, a power of two.
    - `prefetches`: whether the k loop prefetches; see `PrefetchPlan`.
    - `stores_results`: whether it runs the epilogue on the accumulators while they are registers.
    """

    vector_count: int
    accumulator_sets: int
    uses_dot_product: bool
    k_unroll: int = _EDGE_K_UNROLL
    prefetches: bool = False
    stores_results: bool = False


@attrs.frozen(kw_only=True)
class Macrokernel:
    """The loops that multiply rows of a by every packed panel of b.

    - `is_indirect`: whether a is read through k segments, rather than from its packed block.
    - `unrolled_lanes`: the lane count of every k segment if its loop is fully unrolled, or else 0.
    - `main`, `edges`: the microkernels for a full panel and for a narrower last one, widest first.
    - `widened`: the microkernel for bf16 values that the dot product would flush to zero.
    """

    is_indirect: bool
    unrolled_lanes: int
    main: Microkernel
    edges: tuple[Microkernel, ...]
    widened: Microkernel

    @property
    def name(self) -> str:
        return "indirect" if self.is_indirect else "packed"


def plan_macrokernel(blocking: Blocking, is_indirect: bool, segment_length: int = 0) -> Macrokernel:
    """A `segment_length` other than 0 is that of every k segment."""
    c, descriptor = blocking.contraction, blocking.descriptor
    # Compilers reorder the integer additions of an unrolled loop, and then load a twice.
    is_reassociated = blocking.k_per_lane == 2 and c.accumulation.is_integer
    main = Microkernel(
        vector_count=descriptor.vectors,
        accumulator_sets=1,
        uses_dot_product=blocking.k_per_lane > 1,
        k_unroll=1 if is_reassociated else _MAIN_K_UNROLL,
        prefetches=True,
        stores_results=blocking.stores_from_registers,
    )
    edges = (
        attrs.evolve(
            main,
            vector_count=count,
            accumulator_sets=2 if 2 * count <= descriptor.vectors else 1,
            k_unroll=_EDGE_K_UNROLL,
            stores_results=False,
        )
        for count in _list_edge_vector_counts(c.extent("n"), descriptor.width, descriptor.vectors)
    )
    return Macrokernel(
        is_indirect=is_indirect,
        unrolled_lanes=segment_length // blocking.k_per_lane,
        main=main,
        edges=tuple(edges),
        widened=Microkernel(vector_count=1, accumulator_sets=2, uses_dot_product=False),
    )


def _list_edge_vector_counts(n: int, width: int, vectors: int) -> list[int]:
    """The widths, in vectors, that the last panel can have besides `vectors`. Widest first."""
    counts = range(vectors - 1, 0, -1)
    if isinstance(n, DynamicInt):
        return list(counts)
    return [count for count in counts if count == ceil_div(n, width) % vectors]
