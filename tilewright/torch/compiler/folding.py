"""Folding of frozen per-channel arithmetic, such as batch norm, into weights and biases."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from algorithms.placement import Placement
from concepts import Add
from concepts.primitives import ArithMul, ArithSub
from tilewright.ops.convolution import conv_transpose
from tilewright.ops.gemm import matmul
from tilewright.torch.compiler.builder import Builder, get_channels_last_order
from tilewright.torch.compiler.ir import (
    WEIGHT_NAMES,
    Step,
    Value,
    covers_storage,
    find_only_reader,
    find_readers,
    get_memory_order,
    read_constant,
    reindex_values,
)

_AFFINE_OPERATIONS: dict[type, Callable[..., Tensor]] = {
    Add: torch.add,
    ArithSub: torch.sub,
    ArithMul: torch.mul,
}

type _Operations = list[tuple[Callable[..., Tensor], Value]]


def fold_affine_steps(builder: Builder, steps: list[Step]) -> list[Step]:
    """Narrower types than float32 are left alone, because their weights would round twice."""
    readers, folded = find_readers(steps), set[Step]()
    for step in steps:
        weight = step.tensors.get(WEIGHT_NAMES.get(step.function, ""))
        if not (weight and weight.buffer.constant and weight.data_type.size >= 4):
            continue
        axis = step.outputs[0].ndim - 1 if step.function is matmul else 1
        operations: _Operations = []
        if bias := step.tensors.get("bias"):
            if step.function is matmul:
                bias = _get_channel_vector(bias.broadcast_to(step.outputs[0].shape), axis)
            if not (bias and bias.buffer.constant):
                continue
            operations.append((torch.add, bias))
        first_count = len(operations)
        while (reader := find_only_reader(step, readers)) and (
            match := _match_affine(step, reader)
        ):
            operand, output = match
            vector = _get_channel_vector(operand, axis)
            # Infinite weights would turn an infinite result into NaN.
            if vector is None or not read_constant(vector).isfinite().all():
                break
            operations.append((_AFFINE_OPERATIONS[type(reader.epilogue)], vector))
            step.outputs, step.origins = [output], step.origins + reader.origins
            folded.add(reader)
        if len(operations) > first_count:
            _fold_operations(builder, step, operations)
    return [step for step in steps if step not in folded]


def _match_affine(step: Step, reader: Step) -> list[Value] | None:
    """The constant operand and the output of an affine `reader`, in the index space of `step`."""
    written, read = step.outputs[0], reader.inputs[0]
    is_affine = reader.is_pointwise and type(reader.epilogue) in _AFFINE_OPERATIONS
    if not (is_affine and read.buffer is written.buffer and covers_storage(read)):
        return None
    (operand,), (output,) = reader.auxiliaries, reader.outputs
    if not operand.buffer.constant or output.data_type is not written.data_type:
        return None
    return reindex_values((operand, output), read, written)


def _get_channel_vector(value: Value, axis: int) -> Value | None:
    strides = [*Placement.from_array(value).strides]
    stride = strides.pop(axis)
    return None if any(strides) else value.view([value.shape[axis]], [stride])


def _fold_operations(builder: Builder, step: Step, operations: _Operations) -> None:
    functions, vectors = zip(*operations, strict=True)
    weight_name = WEIGHT_NAMES[step.function]
    weight, groups = step.tensors[weight_name], step.settings.get("groups", 1)
    is_transposed, is_matrix = step.function is conv_transpose, step.function is matmul

    def compute_bias(*vectors: Tensor) -> Tensor:
        bias = torch.zeros_like(vectors[0], dtype=torch.float64)
        for function, vector in zip(functions, vectors, strict=True):
            bias = function(bias, vector)
        return bias

    def compute_weight(weight: Tensor, *factors: Tensor) -> Tensor:
        scale = functools.reduce(torch.mul, (each.double() for each in factors)).to(weight.dtype)
        if is_matrix:
            return weight * scale
        spatial = [1] * (weight.ndim - 2)
        if is_transposed:
            grouped = torch.unflatten(weight, 0, (groups, -1)) * scale.view(groups, 1, -1, *spatial)
            return grouped.flatten(0, 1)
        return weight * scale.view(-1, 1, *spatial)

    dtype = weight.buffer.dtype
    step.tensors["bias"] = builder.derive_constant(compute_bias, functions, vectors, dtype)
    if factors := [vector for function, vector in operations if function is torch.mul]:
        order = get_memory_order(weight) if is_matrix else get_channels_last_order(weight.ndim)
        step.tensors[weight_name] = builder.derive_constant(
            compute_weight, (step.function, groups), [weight, *factors], dtype, order
        )
