"""The memory format that PyTorch's own convolution gives its output and gradients.

Models depend on it through `view`. It is a function of the operands' strides and of the backend
that PyTorch selects for their sizes and dtype, so PyTorch is asked rather than imitated.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import guard_or_false, has_free_unbacked_symbols

from algorithms.geometry import PaddingPairs


def is_conv_channels_last(
    input: Tensor,
    weight: Tensor,
    stride: Sequence[int],
    padding: PaddingPairs,
    dilation: Sequence[int],
    groups: int,
) -> bool:
    if input.is_meta or has_free_unbacked_symbols((input, weight)):
        return False  # No backend can be selected.
    rank = len(stride)
    left_padding = [left for left, _ in padding]
    if any(guard_or_false(left != right) for left, right in padding):
        # PyTorch first copies the input with the excess padding on the right.
        size = [n + right - left for n, (left, right) in zip(input.shape[2:], padding, strict=True)]
        shape, memory_format = (*input.shape[:2], *size), suggest_memory_format(input)
        dtype, device = input.dtype, input.device
        input = torch.empty(shape, dtype=dtype, device=device, memory_format=memory_format)
    if rank == 1:
        # PyTorch makes the input contiguous, and runs a 2D convolution.
        input = input if input.is_contiguous() else input.new_empty(input.shape)
        input, weight = input.unsqueeze(2), weight.unsqueeze(2)
        stride, left_padding, dilation = (1, *stride), [0, *left_padding], (1, *dilation)
    backend = torch._C._select_conv_backend(
        input, weight, None, stride, left_padding, dilation, False, [0] * len(stride), groups
    )
    memory_format = torch._C._conv_determine_backend_memory_format(input, weight, backend)
    return memory_format != torch.contiguous_format
