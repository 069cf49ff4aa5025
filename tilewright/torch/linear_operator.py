"""The operator `tilewright::linear`, whose gradients are calls of the same operator."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils.flop_counter import register_flop_formula

import tilewright as tw
from tilewright.torch.autocast import register_autocast
from tilewright.torch.dispatch import define_operator
from tilewright.torch.fallback import is_gradient_supported
from tilewright.torch.planned_calls import TensorCall
from tilewright.torch.tensors import check_operands, convert_to_dense


def _describe_call(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> TensorCall:
    out = _allocate_output(input, weight, bias)
    return TensorCall(tw.matmul, out, {"a": input, "b": weight.T, "bias": bias})


def _allocate_output(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    check_operands(input=input, weight=weight, bias=bias)
    if weight.ndim != 2 or input.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            "linear takes an input (*, in_features) and a weight (out_features, in_features), "
            f"got shapes {tuple(input.shape)} and {tuple(weight.shape)}"
        )
    return input.new_empty((*input.shape[:-1], weight.shape[0]))


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    input, weight, bias = inputs
    ctx.save_for_backward(input, weight)
    ctx.bias_shape = bias.shape if bias is not None and bias.requires_grad else None


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    (input, weight), mask = ctx.saved_tensors, ctx.needs_input_grad
    # If flattening copies `dy`, the copy is faster to read, so every gradient uses it.
    input_rows, dy_rows = _flatten_rows(input), _flatten_rows(convert_to_dense(dy))
    return (
        _multiply_like(input_rows, dy_rows, weight).view(input.shape) if mask[0] else None,
        _multiply_like(weight.T, input_rows.T, dy_rows).T if mask[1] else None,
        None if ctx.bias_shape is None else dy_rows.view(dy.shape).sum_to_size(ctx.bias_shape),
    )


def _multiply_like(operand: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Returns `a @ b`, column-major if `operand` is, as PyTorch lays out the gradients of `mm`."""
    is_supported = is_gradient_supported(a) and is_gradient_supported(b)
    multiply = linear if is_supported else torch.nn.functional.linear
    row_stride, column_stride = operand.stride()
    if guard_or_false(row_stride == 1) and guard_or_false(column_stride == operand.shape[0]):
        return multiply(b.T, a, None).T
    return multiply(a, b.T, None)


def _flatten_rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


linear = define_operator(
    "linear",
    "(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
    _describe_call,
    _allocate_output,
    _save_context,
    _differentiate,
)


@register_flop_formula(torch.ops.tilewright.linear)
def _count_flops(
    input_shape: Sequence[int], weight_shape: Sequence[int], *_: Any, **__: Any
) -> int:
    return 2 * math.prod(input_shape) * weight_shape[0]


register_autocast("linear")
