"""The shape of a multistage mainloop: its stages, and the loaders that fill them."""

import attrs

from algorithms.contraction import Contraction, Dimension, View
from algorithms.families.common.async_copy import AsyncCopy
from algorithms.families.common.tensor_core.descriptor import TileDescriptor
from algorithms.families.common.tensor_core.tile_loader import TileLoader
from algorithms.families.common.tensor_core.vectorization import find_widest_access


@attrs.frozen(kw_only=True)
class Mainloop:
    """Each of `stage_count` stages holds one k step of a's tile, followed by one of b's."""

    stage_count: int
    a: TileLoader
    b: TileLoader

    @property
    def loaders(self) -> tuple[TileLoader, TileLoader]:
        return self.a, self.b

    @property
    def k_step(self) -> int:
        return self.a.k_step

    @property
    def stage_bytes(self) -> int:
        return self.a.stage_bytes + self.b.stage_bytes

    @property
    def local_bytes(self) -> int:
        return self.stage_count * self.stage_bytes


def make_mainloop(
    contraction: Contraction, descriptor: TileDescriptor, k_step: int, thread_count: int
) -> Mainloop:
    """`thread_count` counts the threads that load."""

    def make_loader(operand: str, view: View, dimension: Dimension, extent: int) -> TileLoader:
        access = find_widest_access(contraction, view, dimension, may_pad=False)
        return TileLoader(
            copy=AsyncCopy(contraction, operand, access.dimension, access.width),
            outer_dimension=dimension,
            tile_extent=extent,
            k_step=k_step,
            thread_count=thread_count,
        )

    return Mainloop(
        stage_count=descriptor.stages,
        a=make_loader("a", contraction.a, "m", descriptor.m_per_block),
        b=make_loader("b", contraction.b, "n", descriptor.n_per_block),
    )
