"""The launch of prepack.cl, which packs all of b before the tiles run."""

import attrs

from algorithms.contraction import Affine, Axis, Contraction, DynamicInt, View
from algorithms.families.vector.blocking import Blocking
from algorithms.opencl.engine import Prepacking
from algorithms.opencl.generation import generate
from algorithms.placement import MAX_ALIGNMENT, round_up


@attrs.frozen(kw_only=True)
class PrepackParameters:
    """The variables of prepack.cl. `columns` is NR."""

    columns: int
    k_per_lane: int
    panel_rows: DynamicInt


def make_prepacking(blocking: Blocking, slot: int) -> Prepacking:
    """The launch depends on neither m nor the cache block, so problems can share its result."""
    parameters = PrepackParameters(
        columns=blocking.descriptor.columns,
        k_per_lane=blocking.k_per_lane,
        panel_rows=DynamicInt(blocking.prepacked_panel_rows),
    )
    launch = generate(
        "families/vector/prepack.cl",
        _make_copy_contraction(blocking.contraction, slot),
        parameters,
        groups=(blocking.prepacked_panel_count,),
        block=(1,),
    )
    return Prepacking(launch, round_up(blocking.prepacked_bytes, MAX_ALIGNMENT))


def _make_copy_contraction(c: Contraction, slot: int) -> Contraction:
    """Reads b and writes `slot`. Its sizes and strides are dynamic, so layers share a program."""

    def make_dynamic(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return tuple(axis.with_extent(DynamicInt(axis.extent)) for axis in axes)

    steps = {name: DynamicInt(step) for name, step in c.b.address.steps.items()}
    source = attrs.evolve(c.b, address=Affine(DynamicInt(c.b.address.start), steps))
    packed = View(
        slot=slot, data_type=c.accumulation, address=Affine(0, {}), alignment=MAX_ALIGNMENT
    )
    return attrs.evolve(
        c,
        g=make_dynamic(c.g),
        m=(Axis("row", 1),),
        n=make_dynamic(c.n),
        k=make_dynamic(c.k),
        a=source,
        b=source,
        ds=(),
        e=packed,
    )
