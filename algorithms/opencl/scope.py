"""The `scope` variable of kernel templates: a contraction's index arithmetic as C expressions.

An operand is named "a", "b" or "out". Its place is a struct of addresses and window coordinates.
"""

import functools
import struct

import attrs

from algorithms.contraction import (
    DIMENSIONS,
    Affine,
    Axis,
    Contraction,
    Dimension,
    DynamicInt,
    View,
)
from algorithms.opencl import arithmetic
from algorithms.opencl.conversions import Conversion, format_c_type
from algorithms.opencl.operation_code import OperationCode
from algorithms.opencl.struct_layout import has_tail_padding
from algorithms.placement import ceil_div
from concepts import BF16, FP32, FP64, I32, DataType, ElementwiseOperation, PassThrough


@attrs.frozen
class TensorAccess:
    """How a vector of one tensor's elements is read or written, along one dimension."""

    name: str
    conversion: Conversion
    is_contiguous: bool
    is_aligned: bool


class Scope:
    """Formats a contraction's numbers as C, and collects those that become kernel arguments."""

    def __init__(self, contraction: Contraction) -> None:
        self.contraction = contraction
        self.sizes: dict[str, int] = {}
        self.epilogue_type = arithmetic.get_epilogue_type(contraction)
        self.operands = {
            "a": contraction.a,
            "b": contraction.b,
            **{f"d{index}": view for index, view in enumerate(contraction.ds)},
            "e": contraction.e,
        }
        self.parameters: dict[int, type[DataType]] = {}
        for name in "abe":
            self.parameters |= self.get_operation_code(name).parameter_types
        data_types = self.epilogue_type, *(view.data_type for view in contraction.views)
        self.uses_fp64 = FP64 in data_types

    @functools.cached_property
    def index_type(self) -> str:
        """32 bits where they suffice. The margin is for tiles that extend past an edge."""
        contraction = self.contraction
        axes = [axis for d in DIMENSIONS for axis in contraction.get_axes(d)]
        axes.append(Axis("part", contraction.parts))
        max_offsets = [
            abs(form.start) + sum(abs(form.get_step(axis)) * (axis.extent - 1) for axis in axes)
            for view in contraction.views
            for form in (view.address, *view.windows)
        ]
        largest = max(*max_offsets, *map(contraction.extent, DIMENSIONS))
        return "int" if largest < 2**30 else "long"

    @property
    def has_call_padding(self) -> bool:
        """Whether the last parameter in `Call` ends off the struct's 8-byte alignment."""
        return has_tail_padding(map(format_c_type, self.parameters.values()))

    def pack_sizes(self) -> bytes:
        code = "I" if self.index_type == "int" else "Q"
        mask = 2 ** (8 * struct.calcsize(code)) - 1
        values = [value & mask for value in self.sizes.values()] or [0]
        return struct.pack(f"={len(values)}{code}", *values)

    def format_number(self, name: str, value: int) -> str:
        if not isinstance(value, DynamicInt):
            return str(value)
        self.sizes[name] = value
        return f"job->sizes.{name}"

    def format_quotient(self, dividend: str, name: str, divisor: int) -> str:
        """Division by a run-time size is a multiplication (Granlund and Montgomery, 1994)."""
        if self.index_type == "long" or not isinstance(divisor, DynamicInt):
            return f"(uindex_t){dividend} / {self.format_number(name, divisor)}"
        shift = max(divisor - 1, 0).bit_length()
        magic = self.format_number(
            f"{name}_magic", DynamicInt(ceil_div(2 ** (31 + shift), divisor or 1))
        )
        bits = self.format_number(f"{name}_shift", DynamicInt(shift))
        return f"(uint)((ulong)((uint){dividend} << 1) * (uint){magic} >> 32) >> {bits}"

    def forms(self, operand: str) -> dict[str, Affine]:
        """The fields of the operand's place: addresses, then window coordinates."""
        view = self.view_at(operand)
        addresses = {"at": view.address}
        if operand == "out":
            addresses |= {f"d{i}": d.address for i, d in enumerate(self.contraction.ds)}
        return addresses | {f"w{i}": window for i, window in enumerate(view.windows)}

    def view_at(self, operand: str) -> View:
        return self.contraction.e if operand == "out" else self.operands[operand]

    def get_axes(self, operand: str, dimension: Dimension) -> tuple[Axis, ...]:
        c = self.contraction
        return c.get_fused_axes(
            (*c.ds, c.e) if operand == "out" else [self.operands[operand]], dimension
        )

    def get_fastest_axis(self, dimension: Dimension) -> Axis:
        return self.contraction.get_axes(dimension)[-1]

    def format_step(self, operand: str, field: str, axis: str) -> str:
        return self.format_number(
            f"{operand}_{field}_{axis}", self.forms(operand)[field].steps.get(axis, 0)
        )

    def decompose_index(self, operand: str, dimension: Dimension, index: str) -> dict[str, str]:
        """The constants to declare, which split a flat `index` into one index for each axis."""
        slowest, *others = self.get_axes(operand, dimension)
        constants = {}
        for axis in reversed(others):
            is_fused = axis not in self.contraction.get_axes(dimension)
            size_name = f"{operand}_to_{axis.name}" if is_fused else axis.name
            quotient = f"above_{axis.name}"
            constants[quotient] = self.format_quotient(index, size_name, axis.extent)
            extent = self.format_number(size_name, axis.extent)
            constants[axis.name], index = f"{index} - {quotient} * {extent}", quotient
        return constants | {slowest.name: index}

    def format_offsets(self, operand: str, dimension: Dimension) -> list[str]:
        """Each field's sum over the dimension's axes. Those of g include the field's start."""
        offsets = []
        for field, form in self.forms(operand).items():
            terms = [
                f"{axis.name} * {self.format_step(operand, field, axis.name)}".removesuffix(" * 1")
                for axis in self.get_axes(operand, dimension)
                if form.get_step(axis)
            ]
            if dimension == "g" and (form.start or isinstance(form.start, DynamicInt)):
                terms.append(self.format_number(f"{operand}_{field}_start", form.start))
            offsets.append(" + ".join(terms) or "0")
        return offsets

    def format_window_limits(self, operand: str) -> list[str]:
        windows = enumerate(self.view_at(operand).windows)
        return [self.format_number(f"{operand}_limit{i}", window.limit) for i, window in windows]

    def get_conversion(self, name: str, width: int = 1) -> Conversion:
        """`name` is a key of `operands`."""
        value_type = self.contraction.accumulation if name in ("a", "b") else self.epilogue_type
        return Conversion(self.operands[name].data_type, value_type, width)

    def get_operation_code(self, name: str, width: int = 1) -> OperationCode:
        view = self.operands[name]
        return OperationCode(
            view.operation,
            self.get_conversion(name).value_type,
            width,
            view.first_parameter,
            arithmetic.get_input_magnitude(self.contraction, view),
            inlines_transcendentals=self.contraction.inlines_transcendentals,
        )

    def get_epilogue_accesses(
        self, width: int, dimension: Dimension, is_index_aligned: bool
    ) -> list[TensorAccess]:
        """One for each auxiliary tensor, then the result's."""
        c = self.contraction
        return [
            TensorAccess(
                name,
                self.get_conversion(name, width),
                is_contiguous=width == 1 or c.is_contiguous(view, dimension),
                is_aligned=is_index_aligned and c.get_vector_width(view, dimension, width) == width,
            )
            for name, view in self.operands.items()
            if name not in ("a", "b")
        ]

    @property
    def rounds_accumulators_to_odd(self) -> bool:
        """Whether converting int32 to bf16 through float would otherwise round twice."""
        c = self.contraction
        return (c.accumulation, self.epilogue_type, c.e.data_type) == (I32, FP32, BF16)

    @staticmethod
    def get_halved_widths(width: int) -> list[tuple[int, int]]:
        """The levels of a tree reduction over a vector's lanes, as (width, half) pairs."""
        return [(2 * half, half) for half in (8, 4, 2, 1) if half < width]

    @staticmethod
    def stages(view: View) -> tuple[type[ElementwiseOperation], ...]:
        """The stages of the view's operation. The identity has none."""
        return () if view.operation is PassThrough else view.operation.stages
