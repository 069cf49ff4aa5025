"""Hopper's warpgroup-level matrix multiply-accumulate instruction, wgmma."""

import itertools
from collections.abc import Iterator

import attrs

from algorithms.contraction import Contraction
from algorithms.families.common.tensor_core.hardware import (
    format_operand_types,
    get_accumulator_constraint,
)
from algorithms.opencl.target import Target

HOPPER_SM = 90
WGMMA_M = 64
WGMMA_K_BYTES = 32


def check_hopper(target: Target) -> Iterator[str]:
    if target.sm != HOPPER_SM:
        yield f"the kernel needs an NVIDIA GPU of compute capability 9.0, and this is {target.name}"


@attrs.frozen(kw_only=True)
class WgmmaInstruction:
    """A 64 × `column_count` wgmma with both operands in local memory, for hopper.cl."""

    contraction: Contraction
    column_count: int
    is_a_k_major: bool
    is_b_k_major: bool

    @property
    def accumulator_count(self) -> int:
        """For each thread of the warpgroup."""
        return self.column_count // 2

    @property
    def opcode(self) -> str:
        suffix = "k32.s32" if self.contraction.accumulation.is_integer else "k16.f32"
        types = format_operand_types(self.contraction)
        return f"wgmma.mma_async.sync.aligned.m{WGMMA_M}n{self.column_count}{suffix}.{types}"

    @property
    def accumulator_constraint(self) -> str:
        return get_accumulator_constraint(self.contraction)

    @property
    def accumulator_lines(self) -> list[str]:
        """The accumulators' placeholders in inline assembly, split into source lines."""
        placeholders = [f"%{index}," for index in range(self.accumulator_count)]
        placeholders[-1] = placeholders[-1].removesuffix(",")
        return ["".join(line) for line in itertools.batched(placeholders, 16)]

    @property
    def input_placeholders(self) -> tuple[str, ...]:
        """Those of a's descriptor, b's descriptor and the flag that keeps the accumulators."""
        return tuple(f"%{self.accumulator_count + index}" for index in range(3))

    @property
    def immediates(self) -> str:
        """The scale factors and transpose flags, which integer instructions do not take."""
        if self.contraction.accumulation.is_integer:
            return ""
        return f", 1, 1, {not self.is_a_k_major:d}, {not self.is_b_k_major:d}"
