"""The tile arithmetic that the Winograd engines, their cost model and their templates share."""

from functools import cached_property

import attrs

from algorithms.contraction import Affine, Contraction, View
from algorithms.families.common.stencil import get_balanced_length
from algorithms.families.winograd.descriptor import Winograd
from algorithms.placement import MAX_ALIGNMENT, ceil_div, round_up

CACHE_LINE_BYTES = 64


@attrs.frozen(kw_only=True)
class TileParameters:
    """The variables of `tiles.cl`."""

    tile_height: int
    tile_width: int
    input_channels: int
    output_height: int
    output_width: int
    tile_row_count: int
    tile_column_count: int
    tile_count: int


@attrs.frozen(slots=False)
class Tiling:
    """A convolution's output, cut into tiles. Each tile reads a patch of the input.

    Input and output channels are the contraction's, so backward data exchanges the problem's.
    """

    descriptor: Winograd
    contraction: Contraction

    @property
    def input_channels(self) -> int:
        return self.contraction.k[-1].extent

    @property
    def output_channels(self) -> int:
        return self.contraction.extent("n")

    @property
    def position_count(self) -> int:
        """The elements of a patch, each of which has its own GEMM."""
        return (self.descriptor.tile_height + 2) * (self.descriptor.tile_width + 2)

    @cached_property
    def tile_grid(self) -> tuple[int, int]:
        """The rows and the columns of tiles in one image."""
        _, height, width = (axis.extent for axis in self.contraction.m)
        descriptor = self.descriptor
        return ceil_div(height, descriptor.tile_height), ceil_div(width, descriptor.tile_width)

    @cached_property
    def tile_count(self) -> int:
        """The tiles of the whole batch."""
        rows, columns = self.tile_grid
        return self.contraction.m[0].extent * rows * columns

    @property
    def element_bytes(self) -> int:
        return self.contraction.accumulation.size

    @property
    def has_prepacked_weights(self) -> bool:
        """Whether the weights are transformed in the prepare phase, which has no parameters."""
        weights = self.contraction.b
        has_parameters = any(stage.parameter_names for stage in weights.operation.stages)
        return weights.is_constant and not (has_parameters or self.descriptor.fused_weights)

    def make_workspace_view(self, slot: int) -> View:
        """A workspace of values of the accumulation type, which the templates address directly."""
        data_type = self.contraction.accumulation
        return View(slot=slot, data_type=data_type, address=Affine(0, {}), alignment=MAX_ALIGNMENT)

    def make_weight_contraction(self, slot: int) -> Contraction:
        """The operands of the weight transform, which reads b and writes the workspace `slot`."""
        c = self.contraction
        return attrs.evolve(c, a=c.b, ds=(), e=self.make_workspace_view(slot))

    def make_parameters(self) -> TileParameters:
        _, height, width = (axis.extent for axis in self.contraction.m)
        return TileParameters(
            tile_height=self.descriptor.tile_height,
            tile_width=self.descriptor.tile_width,
            input_channels=self.input_channels,
            output_height=height,
            output_width=width,
            tile_row_count=self.tile_grid[0],
            tile_column_count=self.tile_grid[1],
            tile_count=self.tile_count,
        )


@attrs.frozen(kw_only=True)
class Blocking:
    """The cache blocks and buffer layouts of the fused kernel, in elements.

    The transformed weights are [n block][k block][position][panel][k][column], which is the order
    in which they are read. A block's transformed inputs are
    [k block][position][row block][chunk][row][channel of the chunk].
    """

    chunk_length: int  # input channels that are adjacent in the transformed inputs
    padded_channels: int  # the input channels, in whole chunks
    k_block_length: int
    k_block_count: int
    n_block_length: int
    n_block_count: int
    input_pitch: int  # between two positions
    weight_pitch: int
    weight_block_size: int  # one n block of one k block
    input_size: int
    product_size: int

    @property
    def weight_size(self) -> int:
        return self.n_block_count * self.k_block_count * self.weight_block_size


def make_blocking(tiling: Tiling) -> Blocking:
    descriptor, positions = tiling.descriptor, tiling.position_count
    line_length = max(CACHE_LINE_BYTES // tiling.element_bytes, descriptor.width)
    # A chunk is a cache line, unless half a line needs less padding.
    chunk_length = max(line_length // 2, descriptor.width)
    if (padded_channels := round_up(tiling.input_channels, chunk_length)) % line_length == 0:
        chunk_length = line_length
    k_length = round_up(get_balanced_length(padded_channels, descriptor.k_per_block), chunk_length)
    n_length = get_balanced_length(tiling.output_channels, descriptor.n_per_block)
    n_length = round_up(n_length, descriptor.columns)
    k_block_count = ceil_div(padded_channels, k_length)

    def get_pitch(size: int) -> int:
        """An odd number of cache lines, so that the positions map to different cache sets."""
        return (ceil_div(size, line_length) | 1) * line_length

    input_pitch = get_pitch(round_up(descriptor.m_per_block, descriptor.rows) * k_length)
    weight_pitch = get_pitch(k_length * n_length)
    return Blocking(
        chunk_length=chunk_length,
        padded_channels=padded_channels,
        k_block_length=k_length,
        k_block_count=k_block_count,
        n_block_length=n_length,
        n_block_count=ceil_div(tiling.output_channels, n_length),
        input_pitch=input_pitch,
        weight_pitch=weight_pitch,
        weight_block_size=positions * weight_pitch,
        input_size=k_block_count * positions * input_pitch,
        product_size=positions * get_pitch(descriptor.m_per_block * n_length),
    )
