"""Replaces functions in the graph that Dynamo captured, before AOTAutograd decomposes them into
operators that no lowering serves."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true


def rewrite_functions(module: fx.GraphModule) -> None:
    replacements: dict[Any, Any] = {
        F.interpolate: interpolate,
        F.adaptive_avg_pool2d: adaptive_avg_pool2d,
    }
    for function, replacement in replacements.items():
        for node in module.graph.find_nodes(op="call_function", target=function):
            node.target = replacement
    module.recompile()


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """For a channels-last input, PyTorch would set the result's strides with `as_strided_`."""
    sizes = output_size if isinstance(output_size, list | tuple) else [output_size]
    is_global = all(isinstance(size, int) and size == 1 for size in sizes)
    if not (is_global and suggest_memory_format(input) == torch.channels_last):
        return F.adaptive_avg_pool2d(input, output_size)
    pooled = input.movedim(1, -1).mean((1, 2), keepdim=True).movedim(-1, 1)
    return pooled.clone(memory_format=torch.channels_last)  # As in eager mode, it is no view.


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    """Nearest-neighbour upsampling by whole factors is a broadcast, and needs no indexing."""
    expected: Tensor = F.interpolate(input, size, scale_factor, mode, *args, **kwargs)
    scales = scale_factor if isinstance(scale_factor, list | tuple) else [scale_factor or 1]
    pairs = [*zip(input.shape[2:], expected.shape[2:], strict=True)]
    if not (
        mode == "nearest"
        and all(isinstance(scale, int | float) and scale.is_integer() for scale in scales)
        and all(statically_known_true(after % before == 0) for before, after in pairs)
    ):
        return expected
    batch_size, channel_count = input.shape[:2]
    source = [extent for before, _ in pairs for extent in (before, 1)]
    repeated = [extent for before, after in pairs for extent in (before, after // before)]
    pixels = torch.movedim(input, 1, -1).reshape(batch_size, *source, channel_count)
    pixels = pixels.expand(batch_size, *repeated, channel_count)
    result = pixels.reshape(batch_size, *expected.shape[2:], channel_count).movedim(-1, 1)
    return result.clone(memory_format=suggest_memory_format(expected))
