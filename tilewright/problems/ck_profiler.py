"""ckProfiler's GEMM and convolution commands, whose arguments are positional numeric codes."""

import re
from collections.abc import Sequence
from typing import Any

import attrs

from algorithms import ConvProblem, Problem
from algorithms.placement import Placement
from algorithms.problems.conv import make_conv_signature
from algorithms.problems.layouts import CHANNELS_FIRST, CHANNELS_LAST, get_conv_layouts
from concepts import (
    BF8,
    BF16,
    FP8,
    FP16,
    FP32,
    I8,
    BackwardData,
    BackwardWeight,
    ColumnMajor,
    Direction,
    Forward,
    GemmSignature,
    RowMajor,
)
from tilewright.problems.flags import Flags, FlagTable, is_flag
from tilewright.problems.jobs import Job, make_matrix_placement, with_strides
from tilewright.problems.settings import CONV_SPLITS, GEMM_SPLITS, make_settings
from tilewright.problems.values import parse_integer, select_option

type _SplitCounts = tuple[int | None, ...]


@attrs.frozen
class _Operation:
    """`data_types` and `layouts` are indexed by CK's code.

    Each entry is for A, B and C, or for input, weight and output. A string in `data_types` is the
    reason why that code is unsupported. `split_k_sweep` lists the counts that a split-K argument
    of 0 or less selects, and is empty if there is no such argument.
    """

    data_types: Sequence[Any]
    layouts: Sequence[Any]
    direction: type[Direction] | None = None
    split_k_sweep: _SplitCounts = ()


_FP32, _FP16, _BF16, _I8, _FP8 = ((data_type,) * 3 for data_type in (FP32, FP16, BF16, I8, FP8))
_TF32 = _FP32  # The tensors are fp32, and are multiplied at full precision here.
_FP8_COMPUTE, _INT4 = "rounds its operands to 8 bits", "has packed int4 operands"
_UNIFORM_TYPES = _FP32, _FP16, _BF16, _I8
_SPLIT_K_TYPES = *_UNIFORM_TYPES, (FP8, FP16, FP16), (FP16, FP8, FP16), _FP8_COMPUTE
_GEMM_LAYOUTS = [(a, b, RowMajor) for a in (RowMajor, ColumnMajor) for b in (RowMajor, ColumnMajor)]
_CONV_LAYOUTS = ("GN*C", "GK*C", "GN*K"), CHANNELS_LAST, ("NGC*", "GK*C", "NGK*"), CHANNELS_FIRST

OPERATIONS = {
    "gemm": _Operation((*_UNIFORM_TYPES, _FP8), _GEMM_LAYOUTS),
    "gemm_splitk": _Operation(_SPLIT_K_TYPES, _GEMM_LAYOUTS, split_k_sweep=GEMM_SPLITS),
    "gemm_universal": _Operation(
        (*_SPLIT_K_TYPES, (FP8, FP8, BF16), _INT4, _INT4),
        _GEMM_LAYOUTS,
        split_k_sweep=(1, 2, 4, 8, 16, 19, 32, 38),
    ),
    "grouped_conv_fwd": _Operation(
        (*_UNIFORM_TYPES, _FP8, (BF8, BF8, FP8), (FP8, BF8, FP8), (BF8, FP8, FP8), _TF32),
        _CONV_LAYOUTS,
        Forward,
    ),
    "grouped_conv_bwd_data": _Operation(
        (_FP32, _FP16, _BF16, _TF32), _CONV_LAYOUTS, BackwardData, CONV_SPLITS
    ),
    "grouped_conv_bwd_weight": _Operation(
        (_FP32, _FP16, (BF16, FP32, BF16), _FP8_COMPUTE, _I8, _BF16, _TF32),
        (("GNC*", "GKC*", "GNK*"), *_CONV_LAYOUTS),
        BackwardWeight,
        CONV_SPLITS,
    ),
}

# These select among CK's own instances, so they do not affect the problem.
_FLAGS = FlagTable(
    supported="", ignored="instance=0 list-instances?=0 raw-invocation?=0", unsupported=""
)
_RUN_ARGUMENTS = "verify", "init", "print", "time"
_PER_AXIS_ARGUMENTS = "filter", "input", "stride", "dilation", "left pad", "right pad"


class _ArgumentReader:
    """Consumes the positional arguments that follow the operation's name."""

    def __init__(self, operation_name: str, tokens: Sequence[str]) -> None:
        self.operation_name, self._tokens, self._index = operation_name, tokens, 0

    def read_integer(
        self, name: str, minimum: int | None = None, default: int | None = None
    ) -> int:
        if self._index == len(self._tokens):
            if default is None:
                raise ValueError(f"{self.operation_name} lacks argument {self._index + 1}, {name}")
            return default
        token = self._tokens[self._index]
        self._index += 1
        return parse_integer(f"{name} (argument {self._index})", token, minimum)

    def read_option(self, name: str, options: Sequence[Any]) -> Any:
        code = self.read_integer(name)
        option = select_option(name, code, dict(enumerate(options)))
        if isinstance(option, str):
            raise ValueError(f"{name} {code} {option}, which is not supported")
        return option

    def skip_keyword(self, keyword: str) -> bool:
        is_next = keyword in self._tokens[self._index : self._index + 1]
        self._index += is_next
        return is_next

    def require_end(self) -> None:
        if extra := self._tokens[self._index :]:
            raise ValueError(f"{self.operation_name} has extra arguments: {' '.join(extra)}")


def find_other_operation(tokens: Sequence[str]) -> str | None:
    return None if tokens[0] in OPERATIONS else tokens[0]


def is_continuation(tokens: Sequence[str]) -> bool:
    return all(re.fullmatch(r"-?\d+|all", token) for token in tokens)


def parse_jobs(tokens: Sequence[str]) -> list[Job]:
    operation = select_option("ckProfiler's operation", tokens[0], OPERATIONS)
    flag_index = next((i for i, token in enumerate(tokens) if is_flag(token)), len(tokens))
    Flags(_FLAGS, tokens[flag_index:])
    reader = _ArgumentReader(tokens[0], tokens[1:flag_index])
    data_types = reader.read_option("type", operation.data_types)
    layouts = reader.read_option("layout", operation.layouts)
    if operation.direction is Forward:  # Kernels derive the index width from the sizes.
        reader.read_option("index width", (32, 64))
    run_arguments = [reader.read_integer(name, minimum=0) for name in _RUN_ARGUMENTS]
    problem: Problem | ConvProblem
    if operation.direction is None:
        problem = _read_gemm(reader, data_types, layouts)
    else:
        problem = _read_conv(reader, operation.direction, data_types, layouts)
    split_counts = _read_split_counts(reader, operation)
    warmup, iterations = 1, 10
    if operation.direction is None:
        warmup = reader.read_integer("warm-up", default=warmup)
        iterations = reader.read_integer("iterations", default=iterations)
    if reader.operation_name == "gemm_universal":  # The profiler sizes its own rotating buffers.
        reader.read_integer("rotating buffer size", minimum=0, default=0)
    reader.require_end()
    return [Job(problem, make_settings(run_arguments, split_counts, warmup, iterations))]


def _read_gemm(reader: _ArgumentReader, data_types: Any, layouts: Any) -> Problem:
    m, n, k = (reader.read_integer(name, minimum=1) for name in "MNK")
    stride_a, stride_b, stride_c = (reader.read_integer(f"Stride{name}") for name in "ABC")
    signature: Any = GemmSignature(data_types[0], *layouts, *data_types)
    if reader.operation_name == "gemm_universal" and m % 8 == 0 and n % 8 != 0:
        # CK swaps M with N and StrideA with StrideB here, which can leave a stride too small.
        problem = Problem(n, m, k, signature)
        strides = stride_b, stride_a, stride_c
        placements = map(make_matrix_placement, problem.shapes, layouts, strides)
        return attrs.evolve(problem, operands=tuple(map(Placement.from_array, placements)))
    return with_strides(Problem(m, n, k, signature), (stride_a, stride_b, stride_c))


def _read_conv(
    reader: _ArgumentReader, direction: type[Direction], data_types: Any, layouts: Any
) -> ConvProblem:
    rank = select_option("the rank", reader.read_integer("rank"), {1: 1, 2: 2, 3: 3})
    groups, batch, filters, channels = (reader.read_integer(name, minimum=1) for name in "GNKC")
    filter, size, stride, dilation, left, right = (
        [reader.read_integer(name, minimum=0 if "pad" in name else 1) for _ in range(rank)]
        for name in _PER_AXIS_ARGUMENTS
    )
    type_fields = ("input_data_type", "weight_data_type", "output_data_type")
    signature = make_conv_signature(
        direction,
        data_types[0],
        get_conv_layouts(layouts, rank),
        **dict(zip(type_fields, data_types, strict=True)),
    )
    return ConvProblem.sized(
        *(batch, groups * channels, groups * filters, size, filter),
        stride=stride,
        padding=list(zip(left, right, strict=True)),
        dilation=dilation,
        groups=groups,
        signature=signature,
    )


def _read_split_counts(reader: _ArgumentReader, operation: _Operation) -> _SplitCounts:
    """The split-K counts to profile, in which None is the kernel's own choice."""
    direction = operation.direction
    if not operation.split_k_sweep:
        return (None,)
    if direction is BackwardWeight and reader.skip_keyword("all"):
        return (None, *operation.split_k_sweep)
    # Backward data has no split-K argument in older versions of CK.
    count = reader.read_integer("split-K", default=1 if direction is BackwardData else None)
    if (direction, count) in ((BackwardData, 0), (BackwardWeight, -1)):
        return (None,)
    return (count,) if count > 0 else operation.split_k_sweep
