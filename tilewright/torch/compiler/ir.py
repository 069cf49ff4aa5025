"""A region's intermediate representation: calls of array functions on views of storages.

A value is a `DeviceArray` whose buffer is a `Storage`. Sizes are concrete, and the layouts are
the compiler's own, whatever eager PyTorch would use.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor

from algorithms.placement import Placement
from algorithms.runtime.arrays import DeviceArray
from concepts import ElementwiseOperation, Node, PassThrough, make_operation
from tilewright.ops.convolution import conv, conv_transpose
from tilewright.ops.elementwise import elementwise
from tilewright.ops.gemm import matmul

type Value = DeviceArray

WEIGHT_NAMES: dict[Any, str] = {conv: "w", conv_transpose: "w", matmul: "b"}
"""The functions that add a `bias` before their epilogue, and the name of each one's weight."""


@attrs.frozen
class Constant:
    """Frozen data. Equal keys mean equal data, and `compute` gives it from its first element."""

    key: Hashable
    compute: Callable[[], Tensor]


@attrs.define(eq=False)
class Storage:
    """`size` elements: a region's input or output, a constant, or else a part of the arena."""

    size: int
    dtype: torch.dtype
    constant: Constant | None = None
    is_input: bool = False
    is_output: bool = False

    @property
    def byte_count(self) -> int:
        return self.size * self.dtype.itemsize


@attrs.define(eq=False, kw_only=True)
class Step:
    """`function(**tensors, **settings)`, whose first output passes through `epilogue`.

    The `auxiliaries` of the epilogue have the shape of that output.
    `origins` names the ATen operators that it computes.
    """

    function: Any
    tensors: dict[str, Value]
    outputs: list[Value]
    origins: list[str]
    settings: dict[str, Any] = attrs.Factory(dict)
    epilogue: ElementwiseOperation = attrs.Factory(PassThrough)
    auxiliaries: list[Value] = attrs.Factory(list)
    input_operation: ElementwiseOperation | None = None  # of the first tensor

    @property
    def inputs(self) -> list[Value]:
        return [*self.tensors.values(), *self.auxiliaries]

    @property
    def is_pointwise(self) -> bool:
        """Then `epilogue` is all that it computes, over `inputs`."""
        return self.function is elementwise

    @property
    def has_epilogue(self) -> bool:
        return type(self.epilogue) is not PassThrough

    @property
    def is_copy(self) -> bool:
        is_cast = self.inputs[0].data_type is not self.outputs[0].data_type
        return self.is_pointwise and not self.has_epilogue and not is_cast


class OperandTable:
    """Numbers the distinct values that an epilogue reads. The first is its accumulator."""

    def __init__(self, accumulator: Value) -> None:
        self.values = [accumulator]
        self._nodes = {get_view_key(accumulator): Node.from_accumulator()}

    def get_node(self, value: Value) -> Node:
        key = get_view_key(value)
        if key not in self._nodes:
            self._nodes[key] = Node.from_auxiliary(len(self.values) - 1)
            self.values.append(value)
        return self._nodes[key]

    def set_epilogue(self, step: Step, result: Node) -> None:
        step.epilogue, step.auxiliaries = make_operation(result), self.values[1:]
        if step.is_pointwise:
            step.tensors = {"x": self.values[0]}


def is_pointwise_convolution(step: Step) -> bool:
    """Whether the step multiplies each pixel by one matrix."""
    if step.function is not conv:
        return False
    settings = step.settings
    factors = settings["groups"], *settings["stride"], *step.tensors["w"].shape[2:]
    return max(factors) == 1 and not any(map(any, settings["padding"]))


def get_view_key(value: Value) -> Hashable:
    """Equal for two values that address the same elements in the same order."""
    return value.buffer, value.offset, Placement.from_array(value)


def get_memory_order(value: Value) -> tuple[int, ...]:
    return Placement.from_array(value).order


def covers_storage(value: Value) -> bool:
    """Whether `value` addresses each element of its storage exactly once."""
    is_injective = not Placement.from_array(value).has_internal_overlap
    return is_injective and math.prod(value.shape) == value.buffer.size


def apply_view(value: Value, function: Callable[[Tensor], Any]) -> Any:
    """The value, or the list of values, that a view operator of PyTorch gives."""
    storage = torch.empty(value.buffer.size, dtype=value.buffer.dtype, device="meta")
    result = function(storage.as_strided(value.shape, value.strides, value.offset))
    views = [
        value.view(view.shape, view.stride(), int(view.storage_offset()) - value.offset)
        for view in ([result] if isinstance(result, Tensor) else result)
    ]
    return views[0] if isinstance(result, Tensor) else views


def try_reshape(value: Value, shape: Sequence[int]) -> Value | None:
    """A view with `shape`, or None if the strides do not permit one."""
    try:
        reshaped: Value = apply_view(value, lambda tensor: tensor.view(shape))
    except RuntimeError:
        return None
    return reshaped


def reindex_values(values: Iterable[Value], read: Value, written: Value) -> list[Value] | None:
    """Moves `values` from the index space of `read` to that of `written`, if views can.

    Both must cover the same storage.
    """
    read_order, written_order = get_memory_order(read), get_memory_order(written)
    inverse_order = [written_order.index(axis) for axis in range(written.ndim)]
    results = []
    for value in values:
        reshaped = try_reshape(value.transpose(read_order), written.transpose(written_order).shape)
        if reshaped is None:
            return None
        results.append(reshaped.transpose(inverse_order))
    return results


def read_constant(value: Value) -> Tensor:
    data: Tensor = value.buffer.constant.compute()
    return data.as_strided(value.shape, value.strides, int(data.storage_offset()) + value.offset)


def get_constant_key(value: Value) -> Hashable:
    return value.buffer.constant.key, value.offset, value.shape, value.strides


def find_readers(steps: Iterable[Step]) -> dict[Storage, list[Step]]:
    readers: dict[Storage, list[Step]] = {}
    for step in steps:
        for storage in dict.fromkeys(value.buffer for value in step.inputs):
            readers.setdefault(storage, []).append(step)
    return readers


def find_only_reader(step: Step, readers: dict[Storage, list[Step]]) -> Step | None:
    """The one step that reads the first output, if nothing else needs that storage."""
    output = step.outputs[0]
    found = readers.get(output.buffer, [])
    if len(found) != 1 or output.buffer.is_output or not covers_storage(output):
        return None
    return found[0]
