"""Checking a traced launch against its kernel's declaration and the target."""

import math
from collections.abc import Iterator

from algorithms.kernel_templates.preparation import find_written_tensors
from algorithms.kernel_templates.source import INTEGER_KINDS, TENSOR_KINDS, KernelSource
from algorithms.kernel_templates.tracing import (
    OperationArgument,
    ScalarArgument,
    TensorView,
    Trace,
    TracedLaunch,
)
from algorithms.opencl.engine import check_block_size
from algorithms.scheduling.operand_limits import check_buffer_size

_VECTOR_WIDTHS = 1, 2, 4, 8, 16
_INTEGER_BITS = {"int": 32, "long": 64, "index_t": 64}


def validate_trace(name: str, trace: Trace, source: KernelSource) -> None:
    """Raises `TypeError` for a mistake of the template's author."""
    written = set()
    for launch in trace.launches:
        if (function := source.functions.get(launch.function_name)) is None:
            known = ", ".join(source.functions)
            raise TypeError(f"{name}.run launches {launch.function_name!r}; its source has {known}")
        if mistakes := [*_find_mistakes(launch, trace, source)]:
            headline = f"{function.location}: {name}.run launches {function.name} wrongly:"
            raise TypeError("\n  ".join((headline, *mistakes)))
        written |= find_written_tensors(source, launch)
    for index, output in enumerate(trace.outputs):
        if output not in written and 0 not in output.placement.shape:
            raise TypeError(f"{name}.run returns a tensor that no launch writes, at index {index}")


def find_target_objections(trace: Trace) -> Iterator[str]:
    for launch in trace.launches:
        yield from check_block_size(math.prod(launch.block), trace.target)
    for tensor in trace.workspaces:
        yield from check_buffer_size(
            "a workspace", tensor.placement, tensor.data_type, trace.target
        )


def _find_mistakes(launch: TracedLaunch, trace: Trace, source: KernelSource) -> Iterator[str]:
    kinds = source.functions[launch.function_name].parameters
    if not (1 <= len(launch.block) == len(launch.groups) <= 3):
        yield f"groups {launch.groups} and block {launch.block} need the same 1 to 3 dimensions"
    elif min(launch.groups) < 0 or min(launch.block) < 1:
        yield f"groups {launch.groups} must not be negative, and block {launch.block} positive"
    if launch.vector_width not in _VECTOR_WIDTHS:
        yield f"vector_width: expected one of {_VECTOR_WIDTHS}, found {launch.vector_width}"
    yield from (
        f"{key}: the kernel has no such parameter" for key in launch.arguments.keys() - kinds
    )
    for key, kind in kinds.items():
        if key not in launch.arguments:
            yield f"{key}: no argument for `{kind} {key}`"
        elif mistake := _check_argument(kind, launch.arguments[key], trace):
            yield f"{key}: {mistake}"


def _check_argument(kind: str, value: object, trace: Trace) -> str | None:
    if kind == "operation":
        is_valid = isinstance(value, OperationArgument)
        return None if is_valid else f"expected an operation parameter of run, found {value!r}"
    if kind in INTEGER_KINDS:
        is_valid = isinstance(value, int) and value.bit_length() < _INTEGER_BITS[kind]
        return None if is_valid else f"expected an integer that fits `{kind}`, found {value!r}"
    if kind not in TENSOR_KINDS:
        is_valid = isinstance(value, int | float | ScalarArgument)
        return None if is_valid else f"expected a number for `{kind}`, found {value!r}"
    if value is None:
        return None
    if not isinstance(value, TensorView):
        return f"expected a tensor for `{kind}`, found {value!r}"
    if value.tensor in trace.outputs and kind != "output":
        return f"run returns this tensor, so it is an `output`, which cannot be read, not `{kind}`"
    if kind != "input" and value.tensor not in trace.allocations:
        return f"an argument of run is an `input`, which cannot be written, not `{kind}`"
    if kind != "input" and math.prod(value.broadcast_shape) != math.prod(
        value.tensor.placement.shape
    ):
        return "a tensor that is written cannot be broadcast"
    return None
