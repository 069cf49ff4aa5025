"""The layout copy that changes the contiguous axis, by transposing tiles in registers."""

from typing import NamedTuple

import attrs

from algorithms.contraction import Contraction
from algorithms.opencl.generation import Launch, generate
from algorithms.opencl.shuffles import RegisterExchange, plan_register_transpose
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div

REGISTER_TILE_SIZE = 8
_BLOCK_TILE_SIZE = 64
_REGISTER_TILES_PER_BLOCK = (_BLOCK_TILE_SIZE // REGISTER_TILE_SIZE) ** 2


class RowAccess(NamedTuple):
    """Loads or stores a row of a register tile, in vectors of `width` elements."""

    width: int
    is_aligned: bool

    @property
    def swizzles(self) -> dict[int, str]:
        """For each vector's offset in the row, the selector of its components, such as ".s23"."""
        if self.width == REGISTER_TILE_SIZE:
            return {0: ""}
        return {
            offset: ".s" + "".join(map(str, range(offset, offset + self.width)))
            for offset in range(0, REGISTER_TILE_SIZE, self.width)
        }


class TileAccess(NamedTuple):
    """How a register tile is copied. With `is_guarded`, each vector has a bounds check."""

    load: RowAccess
    store: RowAccess
    is_guarded: bool


@attrs.frozen(kw_only=True)
class TransposeParameters:
    """A GPU copies every tile by `guarded_access`. A CPU uses `full_access` for interior tiles."""

    is_gpu: bool
    full_access: TileAccess
    guarded_access: TileAccess
    exchanges: tuple[RegisterExchange, ...]
    tile_size: int = REGISTER_TILE_SIZE
    block_tile_size: int = _BLOCK_TILE_SIZE


def make_transpose_launch(c: Contraction, may_pad: bool, target: Target) -> Launch:
    """Copies a, which is contiguous along m, to e, which is contiguous along n."""
    size = REGISTER_TILE_SIZE
    padded = c.pad_dimension("n", size) if may_pad else c
    load_width = c.get_vector_width(c.a, "m", size)
    store_width = padded.get_vector_width(c.e, "n", size)
    parameters = TransposeParameters(
        is_gpu=target.is_gpu,
        full_access=TileAccess(
            RowAccess(size, is_aligned=load_width == size),
            RowAccess(size, is_aligned=store_width == size),
            is_guarded=False,
        ),
        guarded_access=TileAccess(
            RowAccess(load_width, is_aligned=True),
            RowAccess(store_width, is_aligned=True),
            is_guarded=True,
        ),
        exchanges=plan_register_transpose(size),
    )
    m_tile_count = ceil_div(c.extent("m"), _BLOCK_TILE_SIZE)
    n_tile_count = ceil_div(c.extent("n"), _BLOCK_TILE_SIZE)
    return generate(
        "scheduling/copies/transpose.cl",
        c,
        parameters,
        groups=(c.extent("g") * m_tile_count * n_tile_count,),
        block=(_REGISTER_TILES_PER_BLOCK if target.is_gpu else 1,),
    )
