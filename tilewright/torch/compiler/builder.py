"""What a lowering uses to allocate values and emit steps."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algorithms.placement import Placement, get_packed_strides
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.backend import Backend
from concepts import Node
from tilewright.ops.elementwise import elementwise
from tilewright.torch.compiler.ir import (
    Constant,
    OperandTable,
    Step,
    Storage,
    Value,
    covers_storage,
    get_constant_key,
    get_memory_order,
    read_constant,
    try_reshape,
)
from tilewright.torch.compiler.options import Options
from tilewright.torch.compiler.sizes import TensorForm
from tilewright.torch.tensors import DATA_TYPES


class Builder:
    """`origin` names the operator being lowered, and `results` has the form of each result."""

    def __init__(self, device: Backend, torch_device: torch.device, options: Options) -> None:
        self.device, self.torch_device, self.options = device, torch_device, options
        self.steps: list[Step] = []
        self.origin = ""
        self.results: Sequence[Any] = ()
        # A zero-padded value's source, and each axis's padding, which a convolution takes over.
        self.zero_paddings: dict[Value, tuple[Value, Sequence[Sequence[int]]]] = {}

    @property
    def result(self) -> TensorForm:
        form: TensorForm = self.results[0]
        return form

    def make_value(self, form: TensorForm, **properties: Any) -> Value:
        """A view of a new storage, which has the `properties`."""
        storage = Storage(Placement(form.shape, form.strides).span, form.dtype, **properties)
        if storage.byte_count > (limit := self.device.target.max_buffer_bytes):
            raise ValueError(
                f"a tensor of {storage.byte_count:,} bytes exceeds the device's {limit:,}"
            )
        return DeviceArray(self.device, storage, DATA_TYPES[form.dtype], form.shape, form.strides)

    def make_constant(
        self, form: TensorForm, key: Hashable, compute: Callable[[], Tensor]
    ) -> Value:
        return self.make_value(form, constant=Constant(key, compute))

    def derive_constant(
        self,
        function: Callable[..., Tensor],
        key: Hashable,
        sources: Sequence[Value],
        dtype: torch.dtype,
        order: Sequence[int] | None = None,
    ) -> Value:
        """`function(*sources)`, computed on demand. It has the shape of the first source.

        `key` identifies the function.
        """
        shape = sources[0].shape
        strides = get_packed_strides(shape, range(len(shape)) if order is None else order)

        def compute() -> Tensor:
            data = function(*map(read_constant, sources))
            return data.new_empty_strided(shape, strides, dtype=dtype).copy_(data)

        full_key = key, strides, dtype, *map(get_constant_key, sources)
        return self.make_constant(TensorForm(shape, strides, dtype), full_key, compute)

    def make_scalar(self, number: float, dtype: torch.dtype) -> Value:
        return self.make_constant(
            TensorForm((), (), dtype),
            (repr(number), dtype),
            lambda: torch.full((), number, dtype=dtype, device=self.torch_device),
        )

    def allocate(
        self, shape: Sequence[int], dtype: torch.dtype, order: Sequence[int] | None = None
    ) -> Value:
        """An intermediate whose axes lie in `order`, slowest first."""
        strides = get_packed_strides(shape, range(len(shape)) if order is None else order)
        return self.make_value(TensorForm(tuple(shape), strides, dtype))

    def allocate_result(self, order: Sequence[int] | None = None, index: int = 0) -> Value:
        return self.allocate(self.results[index].shape, self.results[index].dtype, order)

    def emit(
        self, function: Any, tensors: dict[str, Value | None], *outputs: Value, **settings: Any
    ) -> Value:
        """Adds a call of an array function, and returns its first output."""
        self.steps.append(
            Step(
                function=function,
                tensors={name: value for name, value in tensors.items() if value is not None},
                outputs=[*outputs],
                settings=settings,
                origins=[self.origin],
            )
        )
        return outputs[0]

    def emit_pointwise(
        self,
        function: Callable[..., Node],
        *operands: Value | float,
        dtype: torch.dtype | None = None,
        output: Value | None = None,
    ) -> Value:
        """`function` gets a node for each value, and the numbers as they are.

        A new output has the type `dtype`, by default the operator's, and its largest operand's
        memory order.
        """
        values = [operand for operand in operands if isinstance(operand, DeviceArray)]
        shape = output.shape if output else np.broadcast_shapes(*(each.shape for each in values))
        first = max(values, key=_rank_layout).broadcast_to(shape)
        if output is None:
            output = self.allocate(shape, dtype or self.result.dtype, get_memory_order(first))
        table = OperandTable(first)
        nodes = [
            table.get_node(operand.broadcast_to(shape))
            if isinstance(operand, DeviceArray)
            else operand
            for operand in operands
        ]
        self.emit(elementwise, {}, output)
        table.set_epilogue(self.steps[-1], function(*nodes))
        return output

    def emit_copy(self, source: Value, destination: Value) -> Value:
        return self.emit_pointwise(lambda x: x, source, output=destination)

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        """A view if the strides permit one, and otherwise a view of a row-major copy."""
        if reshaped := try_reshape(value, shape):
            return reshaped
        copy = self.emit_copy(value, self.allocate(value.shape, value.buffer.dtype))
        return self.reshape(copy, shape)

    def export(self, value: Value, form: TensorForm, has_free_layout: bool) -> Value:
        """`value` as an output of the region, with a storage of its own.

        It has the strides of `form`, unless it `has_free_layout`.
        """
        storage, expected = value.buffer, self.make_value(form, is_output=True)
        is_claimed = storage.is_input or storage.is_output or storage.constant
        is_equivalent = Placement.from_array(value) == Placement.from_array(expected)
        if is_claimed or not covers_storage(value) or not (is_equivalent or has_free_layout):
            return self.emit_copy(value, expected)
        storage.is_output = True
        return value.view(form.shape, form.strides) if is_equivalent else value


def _rank_layout(value: Value) -> tuple[int, bool]:
    """An intermediate's layout is preferred, because the engines chose it."""
    extents = (n for n, stride in zip(value.shape, value.strides, strict=True) if stride)
    return math.prod(extents), not (value.buffer.is_input or value.buffer.constant)


def get_channels_last_order(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def align_channels(vector: Value, rank: int) -> Value:
    """A vector with one value for each channel, shaped to broadcast over `(N, C, *size)`."""
    return vector.view((*vector.shape, *[1] * (rank - 2)), (*vector.strides, *[0] * (rank - 2)))
