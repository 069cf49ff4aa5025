"""When the dot products of x86 apply: `vpdpbusd` or `pmaddwd` for bytes, `vdpbf16ps` for bf16."""

from collections.abc import Sequence

from algorithms.contraction import View
from algorithms.opencl.target import Target
from concepts import BF16, FP32, I8, I32, U8, DataType, PassThrough, TensorSpec

_AVX2_VECTOR_BYTES = 32


def count_products_per_lane(
    operands: Sequence[TensorSpec | View], accumulation: type[DataType], target: Target
) -> int:
    """How many products of `operands` one instruction of `target` accumulates in each lane."""
    if any(operand.operation is not PassThrough for operand in operands):
        return 1
    data_types = {operand.data_type for operand in operands}
    if accumulation is I32 and data_types <= {I8, U8} and target.vector_bytes >= _AVX2_VECTOR_BYTES:
        return 4 if I8 in data_types and target.has_byte_dot else 2
    return 2 if accumulation is FP32 and data_types == {BF16} and target.has_bf16_dot else 1
