"""The steps that each depth-first template's `run` takes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from algorithms.families.common.depth_first.blocking import (
    Blocking,
    Channels,
    DepthFirstTile,
    get_row_count,
)
from algorithms.families.common.depth_first.cost import estimate_packing_seconds
from algorithms.host_array import HostArray
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.kernel_templates.tracing import TensorView
from algorithms.placement import ceil_div
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import BF16, FP16, FP32, FP64, I32, Packed1D

type StorageType = FP32 | FP16 | BF16
type DepthFirstKernel = KernelTemplate[DepthFirstTile]

SOURCE_FILES = tuple(
    f"../common/depth_first/{name}.cl" for name in ("packing", "prefetch", "microkernel", "rows")
)

_MAX_PRIVATE_BYTES = 3 * 2**20
_MIN_MICROKERNEL_ROWS = 4
_PACKING_GRAIN_ELEMENTS = 2**14
_PACKING_ROW_COUNT = 16


def make_blocking(kernel: DepthFirstKernel, channels: Channels) -> Blocking:
    """Declines a GPU, arithmetic in fp64, and register tiles that the CPU cannot hold."""
    target, traits, signature = kernel.target, kernel.traits, kernel.signature
    kernel.require(not target.is_gpu, "it runs only on CPUs; on a GPU, call conv or matmul")
    kernel.require(
        {FP64, I32}.isdisjoint((*signature.auxiliary_data_types, *signature.out_data_types)),
        "it computes in fp32, so the result and the epilogue's arrays cannot be fp64 or int32",
    )
    vector_count = max(traits.expansion_vectors, traits.projection_vectors)
    kernel.require(
        get_row_count(vector_count, target) >= _MIN_MICROKERNEL_ROWS,
        f"a register tile of {vector_count} vectors needs more than "
        f"{target.vector_registers} registers",
    )
    kernel.require(
        channels.output or traits.projection_vectors == 2,
        "without a projection, projection_vectors must be 2",
    )
    return Blocking(
        channels=channels,
        target=target,
        expansion_vectors=traits.expansion_vectors,
        projection_vectors=traits.projection_vectors,
        chunk_channels=traits.chunk_channels,
    )


def require_private_memory(kernel: DepthFirstKernel, vector_count: int) -> None:
    kernel.require(
        vector_count * kernel.target.vector_bytes <= _MAX_PRIVATE_BYTES,
        f"the channels of its smallest tile exceed {_MAX_PRIVATE_BYTES:,} bytes of private memory",
    )


def allocate_vectors(kernel: DepthFirstKernel, vector_count: int) -> Tensor[FP32, Packed1D]:
    """A workspace that is never empty, so that its size does not change the source."""
    width = kernel.target.vector_bytes // 4
    return kernel.empty(Tensor[FP32, Packed1D], [max(vector_count, 1) * width])


def pack_weights(
    kernel: DepthFirstKernel, weight: TensorView, panel_vectors: int
) -> Tensor[FP32, Packed1D]:
    """Launches packing.cl. The view has the indices (k, channel)."""
    shape, width = weight.broadcast_shape, kernel.target.vector_bytes // 4
    k_count, channel_count = (math.prod(shape[i] for i in group) for group in weight.axis_groups)
    panel_count = ceil_div(channel_count, panel_vectors * width)
    panels = allocate_vectors(kernel, panel_count * k_count * panel_vectors)
    # Where the channels are contiguous, a work-group reads a few long rows.
    is_row_major = weight.tensor.placement.strides[weight.axis_groups[1][0]] == 1
    k_block = min(k_count, _PACKING_ROW_COUNT) if is_row_major else k_count
    panel_block = ceil_div(_PACKING_GRAIN_ELEMENTS, k_block * panel_vectors * width)
    kernel.launch(
        "pack_panels",
        (ceil_div(panel_count, panel_block), ceil_div(k_count, k_block)),
        (1, 1),
        vector_width=width,
        # The kernel reads no trait, so all instances can share its program.
        constants=dict.fromkeys(kernel.family.algorithm_parameters, 0),
        seconds=estimate_packing_seconds(k_count * channel_count, kernel.target),
        weight=weight,
        panels=panels,
        panel_vectors=panel_vectors,
        panel_block=panel_block,
        k_block=k_block,
        panel_count=panel_count,
    )
    return panels


def check_bias(name: str, bias: AnyTensor | None, channel_count: int) -> None:
    if bias is not None and bias.shape != (channel_count,):
        raise ValueError(f"{name} must have shape {(channel_count,)}, got {bias.shape}")


def add_bias(values: HostArray, bias: HostArray | None) -> Any:
    return values if bias is None else values + bias


def scale_test_weights(
    weights: Mapping[str, HostArray | None], k_axes: Sequence[int]
) -> dict[str, Any]:
    """Weights that keep the activations' variance near 1, where activation functions curve."""
    return {
        name: weight / math.sqrt(math.prod(weight.shape[axis] for axis in k_axes))
        for name, weight in weights.items()
        if weight is not None
    }
