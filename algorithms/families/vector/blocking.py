"""How a descriptor's blocks apply to one contraction. The cost model and templates share this."""

import math
from functools import cached_property

import attrs

from algorithms.contraction import Axis, Contraction, Dimension, View
from algorithms.families.vector.descriptor import K_STEP, Vector
from algorithms.families.vector.indirect_access import IndirectAccess, find_indirect_access
from algorithms.families.vector.paired_products import count_products_per_lane
from algorithms.opencl.arithmetic import get_limb_pairs
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from algorithms.scheduling.split_k import WORKSPACE_LIMIT

CACHE_LINE_BYTES = 64
_PAIRED_K_STEP = 2 * K_STEP
_MAX_INDIRECT_ROWS = 8  # Each row's pointer takes a general-purpose register.
_MIN_TRANSPOSED_ROWS = 16  # One cache line of fp32.
_MIN_GATHER_EXTENT = 16
_POSITION_BYTES = 32  # An address and three window coordinates.

# b is not prepacked if that takes so many bytes and so many times its own memory.
_LARGE_PREPACKED_BYTES = 2**24
_MAX_PREPACKED_EXPANSION = 8

# With so many rows of a, prepacking b in every call is faster than packing it in every tile.
_MIN_PREPACKING_ROWS = 2048
MIN_GATHERED_PREPACKING_ROWS = 256

# The padding of the kernel's private arrays, which keeps their rows out of the same cache sets.
A_ROW_PADDING_LANES = 16
B_PANEL_PADDING_ROWS = 1
ACCUMULATOR_ROW_PADDING_VECTORS = 2


@attrs.frozen(slots=False)
class Blocking:
    contraction: Contraction
    descriptor: Vector
    target: Target

    @cached_property
    def k_per_lane(self) -> int:
        """The number of consecutive k indices in a packed lane: 1, or with dot products 2 or 4."""
        c, descriptor = self.contraction, self.descriptor
        is_native = descriptor.width * c.accumulation.size == self.target.vector_bytes
        if not is_native or descriptor.k_per_block % _PAIRED_K_STEP:
            return 1
        count = count_products_per_lane((c.a, c.b), c.accumulation, self.target)
        return 2 if descriptor.k_per_block % (count * K_STEP) else count

    @cached_property
    def indirect_access(self) -> IndirectAccess | None:
        """How the microkernel reads a without packing it, or None if a is always packed."""
        if self.descriptor.rows > _MAX_INDIRECT_ROWS:
            return None
        return find_indirect_access(self.contraction, self.descriptor.k_per_block, self.k_per_lane)

    @cached_property
    def is_b_prepacked(self) -> bool:
        """Whether a launch of its own packs b, in the `prepare` phase if b is constant."""
        c = self.contraction
        has_parameters = any(stage.parameter_names for stage in c.b.operation.stages)
        if has_parameters or len(get_limb_pairs(c)) > 1:
            return False
        stored_bytes = (c.b.last + 1) * c.b.data_type.size
        max_bytes = max(_LARGE_PREPACKED_BYTES, _MAX_PREPACKED_EXPANSION * stored_bytes)
        if not c.b.is_constant:
            is_gathered = not c.is_contiguous(c.b, self.b_load_dimension)
            min_rows = MIN_GATHERED_PREPACKING_ROWS if is_gathered else _MIN_PREPACKING_ROWS
            if c.b.windows or c.extent("m") < min_rows:
                return False
            max_bytes = min(max_bytes, WORKSPACE_LIMIT)
        return self.prepacked_bytes <= min(max_bytes, self.target.max_buffer_bytes)

    @property
    def prepacked_panel_rows(self) -> int:
        """The rows of NR lanes in a prepacked panel: all of k, and then its summary."""
        return ceil_div(self.contraction.extent("k"), self.k_per_lane) + 1

    @property
    def prepacked_panel_count(self) -> int:
        c = self.contraction
        return c.extent("g") * ceil_div(c.extent("n"), self.descriptor.columns)

    @property
    def prepacked_bytes(self) -> int:
        row_bytes = self.descriptor.columns * self.contraction.accumulation.size
        return int(self.prepacked_panel_count * self.prepacked_panel_rows * row_bytes)

    @property
    def shares_rows(self) -> bool:
        """Whether consecutive tiles share rows of a, rather than panels of a larger prepacked b."""
        a = self.contraction.a
        return not self.is_b_prepacked or (a.last + 1) * a.data_type.size > self.prepacked_bytes

    @property
    def stores_from_registers(self) -> bool:
        """Whether full register blocks run the epilogue without passing through memory."""
        c = self.contraction
        return len(c.n) == 1 and c.is_contiguous(c.e, "n")

    @cached_property
    def stores_columns(self) -> bool:
        """Whether a tile is transposed for the epilogue, because e is contiguous along m."""
        c = self.contraction
        return (
            len(c.n) == 1
            and not c.is_contiguous(c.e, "n")
            and c.is_contiguous(c.e, "m")
            and self.e_inner_m_axis.extent >= self.descriptor.width
        )

    @property
    def e_inner_m_axis(self) -> Axis:
        """The rows over which e and each auxiliary tensor have one stride."""
        c = self.contraction
        return c.get_fused_axes((*c.ds, c.e), "m")[-1]

    @cached_property
    def max_block_depth(self) -> int:
        """`k_per_block`, reduced where so long a chain of additions would exceed the error bound.

        The microkernel accumulates each k block from zero, and then adds it to the running total.
        """
        summation, k_per_block = self.contraction.summation, self.descriptor.k_per_block
        if summation.term_count <= summation.max_chain_length:
            return k_per_block
        # A sixteenth of the chain is left for adding the blocks together.
        max_depth = summation.max_chain_length * 15 // 16
        return min(k_per_block, max_depth // _PAIRED_K_STEP * _PAIRED_K_STEP)

    @cached_property
    def a_load_dimension(self) -> Dimension:
        """The dimension of the vector loads that pack a. With "m", packing transposes."""
        if self.indirect_access:
            return "k"
        return self._choose_load_dimension(self.contraction.a, "k", "m")

    @cached_property
    def b_load_dimension(self) -> Dimension:
        """The dimension of the vector loads that pack b. With "k", packing transposes."""
        return self._choose_load_dimension(self.contraction.b, "n", "k")

    @property
    def a_block_rows(self) -> int:
        """The rows of a that are packed at once. Loads along m must use whole cache lines."""
        rows = self.descriptor.rows
        return rows if self.a_load_dimension == "k" else math.lcm(rows, _MIN_TRANSPOSED_ROWS)

    @property
    def private_bytes(self) -> int:
        """The size of the packed blocks, the accumulator tile and the address tables."""
        descriptor = self.descriptor
        m, n, k = descriptor.m_per_block, descriptor.n_per_block, descriptor.k_per_block
        packed_depth = k // self.k_per_lane
        lane_count = (
            self.a_block_rows * (packed_depth + A_ROW_PADDING_LANES)
            + (0 if self.is_b_prepacked else n * (packed_depth + B_PANEL_PADDING_ROWS))
            + m * (n + ACCUMULATOR_ROW_PADDING_VECTORS * descriptor.width)
        )
        return lane_count * self.contraction.accumulation.size + 2 * (n + k) * _POSITION_BYTES

    def _choose_load_dimension(
        self, view: View, packed_dimension: Dimension, other_dimension: Dimension
    ) -> Dimension:
        """Prefers the longer contiguous axis, then the gather that touches fewer cache lines.

        A tie goes to `packed_dimension`, along which the packed block is contiguous.
        """

        def score_dimension(dimension: Dimension) -> tuple[int, bool]:
            axis = self.contraction.get_axes(dimension)[-1]
            stride = view.address.get_step(axis)
            shares_cache_lines = (
                0 < abs(stride) * view.data_type.size < CACHE_LINE_BYTES
                and axis.extent >= _MIN_GATHER_EXTENT
            )
            return axis.extent if stride == 1 else 0, shares_cache_lines

        return max(packed_dimension, other_dimension, key=score_dimension)
