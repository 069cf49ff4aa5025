"""The operators `tilewright::conv1d`, `conv2d` and `conv3d`, and those of their two gradients.

Each direction's gradients are the other two directions, so derivatives of any order work.

Every operator ends with the parameters `stride, padding, dilation, groups`. The first three have
one entry for each spatial axis. `padding` may have two: all the left sides, then all the right.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import conv_backward_flop, register_flop_formula

import tilewright as tw
from algorithms.geometry import PaddingPairs, check_filter_fits, compute_output_size
from tilewright.torch.autocast import register_autocast
from tilewright.torch.dispatch import define_operator
from tilewright.torch.fallback import is_gradient_supported
from tilewright.torch.memory_format import is_conv_channels_last
from tilewright.torch.planned_calls import TensorCall
from tilewright.torch.tensors import check_operands, convert_to_dense

_PARAMETER_SCHEMA = "SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups"

type _Gradients = tuple[Tensor | None, ...]


def _describe_forward(
    input: Tensor, weight: Tensor, bias: Tensor | None, *parameters: Any
) -> TensorCall:
    out = _allocate_output(input, weight, bias, *parameters)
    keywords = _build_keywords(*parameters)
    return TensorCall(tw.conv, out, {"x": input, "w": weight, "bias": bias, **keywords})


def _describe_backward_data(
    dy: Tensor, weight: Tensor, shape: Sequence[int], channels_last: bool, *parameters: Any
) -> TensorCall:
    out = _allocate_result(dy, weight, shape, channels_last)
    keywords = _build_keywords(*parameters) | {"input_shape": out.shape}
    return TensorCall(tw.conv_backward_data, out, {"dy": dy, "w": weight, **keywords})


def _describe_backward_weight(
    input: Tensor, dy: Tensor, shape: Sequence[int], channels_last: bool, *parameters: Any
) -> TensorCall:
    out = _allocate_result(input, dy, shape, channels_last)
    keywords = _build_keywords(*parameters) | {"weight_shape": out.shape}
    return TensorCall(tw.conv_backward_weight, out, {"x": input, "dy": dy, **keywords})


def _build_keywords(
    stride: Sequence[int], padding: Sequence[int], dilation: Sequence[int], groups: int
) -> dict[str, Any]:
    """Converts an operator's parameters to the keyword arguments of the array functions."""
    pairs = tuple(zip(padding[: len(stride)], padding[-len(stride) :], strict=True))
    return {"stride": (*stride,), "padding": pairs, "dilation": (*dilation,), "groups": groups}


def check_forward_arguments(
    input: Tensor, weight: Tensor, bias: Tensor | None, *parameters: Any
) -> None:
    """Raises `ValueError` for inconsistent shapes or parameters, which may be symbolic."""
    stride, padding, dilation, groups = _build_keywords(*parameters).values()
    for name, values, minimum in (
        ("stride", stride, 1),
        ("padding", parameters[1], 0),
        ("dilation", dilation, 1),
        ("groups", (groups,), 1),
    ):
        for value in values:
            if value < minimum:
                raise ValueError(f"{name} must be at least {minimum}, got {value}")
    if weight.numel() == 0 or weight.shape[0] % groups != 0:
        raise ValueError(
            f"weight must be non-empty, with a multiple of groups={groups} output channels, "
            f"got shape {tuple(weight.shape)}"
        )
    if input.shape[1] != weight.shape[1] * groups:
        raise ValueError(
            f"input has {input.shape[1]} channels, but a weight of shape {tuple(weight.shape)} "
            f"with groups={groups} expects {weight.shape[1] * groups}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"bias must have shape ({weight.shape[0]},), got {tuple(bias.shape)}")
    check_filter_fits(input.shape[2:], weight.shape[2:], padding, dilation)


def _allocate_output(
    input: Tensor, weight: Tensor, bias: Tensor | None, *parameters: Any
) -> Tensor:
    check_operands(input=input, weight=weight, bias=bias)
    check_forward_arguments(input, weight, bias, *parameters)
    stride, padding, dilation, groups = _build_keywords(*parameters).values()
    size = compute_output_size(input.shape[2:], weight.shape[2:], stride, padding, dilation)
    channels_last = is_conv_channels_last(input, weight, stride, padding, dilation, groups)
    return _allocate_result(input, weight, (input.shape[0], weight.shape[0], *size), channels_last)


def _allocate_result(
    a: Tensor, b: Tensor, shape: Sequence[int], channels_last: bool, *_: Any
) -> Tensor:
    check_operands(a=a, b=b)
    order = (0, *range(2, len(shape)), 1) if channels_last else range(len(shape))
    return torch.empty_permuted(shape, tuple(order), dtype=a.dtype, device=a.device)


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.parameters = *map(tuple, inputs[-4:-1]), inputs[-1]


def _compute_gradients(
    input: Tensor, weight: Tensor, dy: Tensor, parameters: Any, mask: Sequence[bool]
) -> _Gradients:
    """Returns the gradients of `input` and `weight`, each only if its entry in `mask` is true."""
    keywords = _build_keywords(*parameters)
    if not all(map(is_gradient_supported, (input, weight, dy))):
        return _compute_pytorch_gradients(input, weight, dy, mask, **keywords)
    channels_last = is_conv_channels_last(input, weight, **keywords)
    return (
        backward_data(dy, weight, input.shape, channels_last, *parameters) if mask[0] else None,
        backward_weight(input, dy, weight.shape, channels_last, *parameters) if mask[1] else None,
    )


def _compute_pytorch_gradients(
    input: Tensor,
    weight: Tensor,
    dy: Tensor,
    mask: Sequence[bool],
    stride: Sequence[int],
    padding: PaddingPairs,
    dilation: Sequence[int],
    groups: int,
) -> _Gradients:
    # ATen's convolution has no asymmetric padding, so the input is padded explicitly.
    sides = [side for pair in reversed(padding) for side in pair]
    padded, zeros = torch.constant_pad_nd(input, sides), [0] * len(stride)
    dx, dw, _ = torch.ops.aten.convolution_backward(
        dy, padded, weight, None, stride, zeros, dilation, False, zeros, groups, [*mask, False]
    )
    return (
        torch.constant_pad_nd(dx, [-side for side in sides]) if mask[0] else None,
        dw if mask[1] else None,
    )


def _differentiate_forward(ctx: Any, dy: Tensor) -> _Gradients:
    (input, weight), mask, dy = ctx.saved_tensors, ctx.needs_input_grad, convert_to_dense(dy)
    dx, dw = _compute_gradients(input, weight, dy, ctx.parameters, mask[:2])
    return dx, dw, dy.sum((0, *range(2, dy.ndim))) if mask[2] else None, *[None] * 4


def _differentiate_backward_data(ctx: Any, ddx: Tensor) -> _Gradients:
    (dy, weight), mask = ctx.saved_tensors, ctx.needs_input_grad
    ddy = FORWARD[dy.ndim - 2](ddx, weight, None, *ctx.parameters) if mask[0] else None
    _, dw = _compute_gradients(ddx, weight, dy, ctx.parameters, (False, mask[1]))
    return ddy, dw, *[None] * 6


def _differentiate_backward_weight(ctx: Any, ddw: Tensor) -> _Gradients:
    (input, dy), mask = ctx.saved_tensors, ctx.needs_input_grad
    dx, _ = _compute_gradients(input, ddw, dy, ctx.parameters, (mask[0], False))
    ddy = FORWARD[dy.ndim - 2](input, ddw, None, *ctx.parameters) if mask[1] else None
    return dx, ddy, *[None] * 6


def _count_flops(output_shape: Sequence[int], weight_shape: Sequence[int]) -> int:
    """Returns the FLOP count of the forward direction, which equals that of backward data."""
    return 2 * math.prod(output_shape) * math.prod(weight_shape[1:])


def _count_backward_weight_flops(
    input_shape: Sequence[int], dy_shape: Sequence[int], *arguments: Any, out_shape: Sequence[int]
) -> int:
    """Uses PyTorch's formula, so that totals agree. It overcounts by a factor of `groups`."""
    stride, padding, dilation, groups = arguments[-4:]
    parameters = None, stride, padding, dilation, False, None, groups, (False, True)
    flop_count: int = conv_backward_flop(  # type: ignore[call-arg]
        dy_shape, input_shape, out_shape, *parameters, out_val=(None, out_shape)
    )
    return flop_count


def _define_operator(
    name: str,
    arguments: str,
    describe_call: Callable[..., TensorCall],
    allocate: Callable[..., Tensor],
    differentiate: Callable[..., _Gradients],
    count_flops: Callable[..., int],
) -> Callable[..., Tensor]:
    schema = f"({arguments}, {_PARAMETER_SCHEMA}) -> Tensor"
    operator = define_operator(name, schema, describe_call, allocate, _save_context, differentiate)
    register_flop_formula(getattr(torch.ops.tilewright, name))(count_flops)
    return operator


FORWARD = {
    rank: _define_operator(
        f"conv{rank}d",
        "Tensor input, Tensor weight, Tensor? bias",
        _describe_forward,
        _allocate_output,
        _differentiate_forward,
        lambda input, weight, *_, out_shape: _count_flops(out_shape, weight),
    )
    for rank in (1, 2, 3)
}
for _rank in FORWARD:
    register_autocast(f"conv{_rank}d")
backward_data = _define_operator(
    "conv_backward_data",
    "Tensor dy, Tensor weight, SymInt[] input_shape, bool channels_last",
    _describe_backward_data,
    _allocate_result,
    _differentiate_backward_data,
    lambda dy, weight, *_, out_shape: _count_flops(dy, weight),
)
backward_weight = _define_operator(
    "conv_backward_weight",
    "Tensor input, Tensor dy, SymInt[] weight_shape, bool channels_last",
    _describe_backward_weight,
    _allocate_result,
    _differentiate_backward_weight,
    _count_backward_weight_flops,
)
