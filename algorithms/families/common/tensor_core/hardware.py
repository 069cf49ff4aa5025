"""Facts of NVIDIA's multiprocessors (SMs) that hold from sm_80 to sm_90."""

from algorithms.contraction import Contraction
from algorithms.opencl.target import WARP_SIZE

WARPS_PER_WARPGROUP = 4
WARPGROUP_SIZE = WARPS_PER_WARPGROUP * WARP_SIZE

REGISTERS_PER_SM = 65536
REGISTER_GRANULARITY = 8

SWIZZLE_BYTES = 128
"""The length of a line in the widest swizzle mode, which is also that of a cache line."""

SWIZZLE_ELEMENTS = SWIZZLE_BYTES // 2
"""The 16-bit elements in such a line."""


def get_registers_per_thread(warpgroup_count: int) -> int:
    """The limit when `warpgroup_count` warpgroups share an SM's registers equally."""
    register_count = REGISTERS_PER_SM // (WARPGROUP_SIZE * warpgroup_count)
    return register_count // REGISTER_GRANULARITY * REGISTER_GRANULARITY


def format_operand_types(contraction: Contraction) -> str:
    """The types of a and b as the suffix of a PTX instruction, such as "f16.f16" or "s8.u8"."""
    return f"{contraction.a.data_type.name}.{contraction.b.data_type.name}".replace("fp", "f")


def get_accumulator_constraint(contraction: Contraction) -> str:
    """The inline-assembly constraint of a register that is read and written."""
    return "+r" if contraction.accumulation.is_integer else "+f"
