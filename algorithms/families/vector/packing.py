"""The parameters of load_table.cl and packing.cl, which pack one operand."""

import attrs

from algorithms.contraction import Dimension, DynamicInt, View
from algorithms.families.vector.blocking import Blocking
from algorithms.opencl.shuffles import RegisterExchange, plan_register_transpose

_MASK_TYPES = {1: "char", 2: "short", 4: "int", 8: "long"}
_BF16_SHIFT = 16
_MIN_PREFETCH_LINES = 8


@attrs.frozen(kw_only=True)
class OperandPacking:
    """Packing loads vectors along `load_dimension`. A line is one index of `line_dimension`.

    - `name`: "a" or "b".
    - `table_length`: the capacity of the load table, in indices of `load_dimension`.
    - `transposes`: whether the packed block is contiguous along `line_dimension`.
    - `prefetches`: whether packing prefetches the lines that follow.
    - `tracks_exponents`: whether packing finds the minimum bf16 exponent; see exponents.cl.
    """

    name: str
    blocking: Blocking
    view: View
    load_dimension: Dimension
    line_dimension: Dimension
    table_length: int
    transposes: bool
    prefetches: bool
    tracks_exponents: bool = False

    @property
    def has_split_vectors(self) -> bool:
        """Whether a vector can span the end of a contiguous axis, and so take two loads."""
        c = self.blocking.contraction
        *outer_axes, axis = c.get_fused_axes([self.view], self.load_dimension)
        is_multiple = not isinstance(axis.extent, DynamicInt) and axis.extent % self._width == 0
        is_contiguous = c.is_contiguous(self.view, self.load_dimension)
        return is_contiguous and bool(outer_axes) and not is_multiple

    @property
    def mask_type(self) -> str:
        """The C type of the `select` mask that blends the two loads of a split vector."""
        lane_bytes = self.blocking.contraction.accumulation.size // self.blocking.k_per_lane
        return f"{_MASK_TYPES[lane_bytes]}{self._width}"

    @property
    def element_type(self) -> str:
        """The C type of one of the values that share a lane."""
        return "uchar" if self.blocking.k_per_lane == 4 else "ushort"

    @property
    def paired_value_shift(self) -> int:
        """The position of a paired element's bits within its value as an `acc_t`."""
        return 0 if self.blocking.contraction.accumulation.is_integer else _BF16_SHIFT

    @property
    def entries_per_vector(self) -> int:
        """The number of table entries that one packed vector combines."""
        return self.blocking.k_per_lane if self.load_dimension == "k" else 1

    @property
    def lines_per_vector(self) -> int:
        """The number of lines that one packed vector combines."""
        return self.blocking.k_per_lane if self.line_dimension == "k" else 1

    @property
    def indices_per_vector(self) -> int:
        """The number of indices of `load_dimension` in one packed vector."""
        return self._width * self.entries_per_vector

    @property
    def vectors_per_step(self) -> int:
        """The number of vectors that are packed at once. A transposition takes a square."""
        return self._width if self.transposes else 1

    @property
    def lines_per_step(self) -> int:
        return self.vectors_per_step * self.lines_per_vector

    @property
    def prefetch_distance(self) -> int:
        """In lines."""
        return max(self._width, _MIN_PREFETCH_LINES) * self.blocking.k_per_lane

    @property
    def transpose_exchanges(self) -> tuple[RegisterExchange, ...]:
        return plan_register_transpose(self._width)

    @property
    def _width(self) -> int:
        return self.blocking.descriptor.width


def plan_a_packing(blocking: Blocking, is_matrix: bool) -> OperandPacking:
    """Packed rows of a are contiguous along k. `is_matrix` says whether a has constant strides."""
    transposes = blocking.a_load_dimension == "m"
    return OperandPacking(
        name="a",
        blocking=blocking,
        view=blocking.contraction.a,
        load_dimension=blocking.a_load_dimension,
        line_dimension="k" if transposes else "m",
        table_length=blocking.a_block_rows if transposes else blocking.descriptor.k_per_block,
        transposes=transposes,
        prefetches=transposes and is_matrix,
    )


def plan_b_packing(blocking: Blocking, tracks_exponents: bool) -> OperandPacking:
    """Packed panels of b are contiguous along n."""
    c, descriptor = blocking.contraction, blocking.descriptor
    transposes = blocking.b_load_dimension == "k"
    return OperandPacking(
        name="b",
        blocking=blocking,
        view=c.b,
        load_dimension=blocking.b_load_dimension,
        line_dimension="n" if transposes else "k",
        table_length=descriptor.k_per_block if transposes else descriptor.n_per_block,
        transposes=transposes,
        prefetches=not transposes and c.is_linear(c.b, "k"),
        tracks_exponents=tracks_exponents,
    )
