"""The operators, with the signatures of `torch.nn.functional`."""

from collections.abc import Sequence

import torch
from torch import SymInt, Tensor
from torch.autograd import forward_ad

from algorithms.geometry import PerAxis, broadcast_to_length, compute_same_padding
from tilewright.torch import conv_operators, linear_operator
from tilewright.torch.fallback import has_tangent


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns `input @ weight.T + bias`."""
    _reject_tangents(input, weight, bias)
    result: Tensor = linear_operator.linear(input, weight, bias)
    return result


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves an input (N, C, W) or (C, W)."""
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves an input (N, C, H, W) or (C, H, W)."""
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves an input (N, C, D, H, W) or (C, D, H, W)."""
    return convolve(3, input, weight, bias, stride, padding, dilation, groups)


def convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
    is_plain: bool = False,
) -> Tensor:
    """Convolves along `rank` spatial axes. Sizes and parameters may be symbolic."""
    if (
        is_plain
        and type(stride) is type(padding) is type(dilation) is tuple
        and len(stride) == len(padding) == len(dilation) == rank
        and input.ndim == weight.ndim == rank + 2
    ):  # A layer's usual call needs no conversion.
        return conv_operators.FORWARD[rank](
            input, weight, bias, stride, padding, dilation, groups, is_plain=True
        )
    _reject_tangents(input, weight, bias)
    if input.ndim not in (rank + 1, rank + 2) or weight.ndim != rank + 2:
        raise ValueError(
            f"conv{rank}d takes an input of {rank + 1} or {rank + 2} axes and a weight of "
            f"{rank + 2}, got shapes {tuple(input.shape)} and {tuple(weight.shape)}"
        )
    is_batched = input.ndim == weight.ndim
    batch = input if is_batched else input.unsqueeze(0)
    stride = _broadcast_to_axes("stride", stride, rank)
    dilation = _broadcast_to_axes("dilation", dilation, rank)
    if isinstance(padding, str):
        padding = _resolve_padding(padding, batch.shape[2:], weight.shape[2:], stride, dilation)
    else:
        padding = _broadcast_to_axes("padding", padding, rank)
    arguments = batch, weight, bias, stride, padding, dilation, groups
    # The operator checks these too, but `torch.compile` cannot catch an operator's exceptions.
    if torch.compiler.is_compiling():
        conv_operators.check_forward_arguments(*arguments)
    result: Tensor = conv_operators.FORWARD[rank](*arguments, is_plain=is_plain)
    return result if is_batched else result.squeeze(0)


def _broadcast_to_axes(name: str, value: PerAxis, rank: int) -> tuple[int, ...]:
    """As in PyTorch, a sequence of length 1 also applies to every axis."""
    if isinstance(value, (tuple, list)) and len(value) == 1:
        value = value[0]
    if isinstance(value, (int, SymInt)):  # PyTorch 2.11 cannot trace `hasattr` on a `SymInt`.
        value = (value,) * rank
    return broadcast_to_length(name, value, rank)


def _resolve_padding(
    mode: str,
    size: Sequence[int],
    filter: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> tuple[int, ...]:
    """Converts "same" or "valid" to the operators' `padding` argument."""
    if mode == "valid":
        return (0,) * len(size)
    if mode != "same":
        raise ValueError(f'padding must be numbers, "same" or "valid", got {mode!r}')
    if any(step != 1 for step in stride):
        raise ValueError(f'padding="same" needs a stride of 1, got {stride}')
    pairs = compute_same_padding(size, filter, [1] * len(size), dilation)
    return (*[left for left, _ in pairs], *[right for _, right in pairs])


def _reject_tangents(*tensors: Tensor | None) -> None:
    # A custom operator never receives a tangent, so its derivative would silently be zero.
    if forward_ad._current_level >= 0 and any(x is not None and has_tangent(x) for x in tensors):
        raise NotImplementedError(
            "the functions of tilewright.torch have no forward-mode derivatives"
        )
