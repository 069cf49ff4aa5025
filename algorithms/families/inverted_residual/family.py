"""A 1×1 expansion, a depthwise convolution and a 1×1 projection, fused depth-first."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from algorithms.families.common.depth_first import launches
from algorithms.families.common.depth_first.blocking import DepthFirstTile
from algorithms.families.common.depth_first.cost import estimate_slowdown
from algorithms.families.common.depth_first.launches import StorageType
from algorithms.families.inverted_residual import tiling
from algorithms.families.inverted_residual.shapes import BlockShapes, compute_depthwise
from algorithms.geometry import Padding
from algorithms.host_array import HostArray
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.kernel_templates.tracing import flatten
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import ElementwiseOperation, Strided

type _HostFunction = Callable[[HostArray], HostArray]

_SOURCE_FILES = (*launches.SOURCE_FILES, "depthwise.cl", "inverted_residual.cl")


class DeviceInvertedResidual[T: StorageType, W: StorageType, B: StorageType](
    KernelTemplate[DepthFirstTile]
):
    """The expansion and the projection are optional."""

    source_files = _SOURCE_FILES

    def run(
        self,
        x: Tensor[T, Strided],
        expand_weight: Tensor[W, Strided] | None,
        depthwise_weight: Tensor[W, Strided],
        project_weight: Tensor[W, Strided] | None,
        expand_bias: Tensor[B, Strided] | None = None,
        depthwise_bias: Tensor[B, Strided] | None = None,
        project_bias: Tensor[B, Strided] | None = None,
        expand_activation: ElementwiseOperation | None = None,
        depthwise_activation: ElementwiseOperation | None = None,
        stride: int | Sequence[int] = 1,
        padding: Padding = 0,
        channels_last: bool = False,
    ) -> Tensor[T, Strided]:
        weights = expand_weight, depthwise_weight, project_weight
        shapes = BlockShapes.parse(x, weights, stride, padding, channels_last)
        y = self.empty(type(x), shapes.output_shape, shapes.axes)
        biases = expand_bias, depthwise_bias, project_bias
        activations = expand_activation, depthwise_activation
        _launch_block(self, shapes, x, weights, biases, activations, y, None)
        return y

    @staticmethod
    def compute_reference(
        x: HostArray,
        expand_weight: HostArray | None,
        depthwise_weight: HostArray,
        project_weight: HostArray | None,
        expand_bias: HostArray | None,
        depthwise_bias: HostArray | None,
        project_bias: HostArray | None,
        expand_activation: _HostFunction,
        depthwise_activation: _HostFunction,
        stride: int | Sequence[int],
        padding: Padding,
        channels_last: bool,
    ) -> Any:
        weights = expand_weight, depthwise_weight, project_weight
        shapes = BlockShapes.parse(x, weights, stride, padding, channels_last)
        x = x.transpose(shapes.axes)
        if expand_weight is not None:
            x = x @ expand_weight.reshape(len(expand_weight), -1).T
            x = expand_activation(launches.add_bias(x, expand_bias))
        x = compute_depthwise(x, depthwise_weight, shapes.geometry)
        x = depthwise_activation(launches.add_bias(x, depthwise_bias))
        if project_weight is not None:
            x = x @ project_weight.reshape(len(project_weight), -1).T
            x = launches.add_bias(x, project_bias)
        return x if channels_last else x.transpose(0, 3, 1, 2)

    @staticmethod
    def make_test_inputs(**arguments: Any) -> dict[str, Any]:
        weights = {name: value for name, value in arguments.items() if name.endswith("_weight")}
        return launches.scale_test_weights(weights, k_axes=[1, 2, 3])


class DeviceExpandDepthwise[T: StorageType, W: StorageType, B: StorageType](
    KernelTemplate[DepthFirstTile]
):
    """The block without its projection. It also returns each image's mean of each channel."""

    source_files = _SOURCE_FILES

    def run(
        self,
        x: Tensor[T, Strided],
        expand_weight: Tensor[W, Strided] | None,
        depthwise_weight: Tensor[W, Strided],
        expand_bias: Tensor[B, Strided] | None = None,
        depthwise_bias: Tensor[B, Strided] | None = None,
        expand_activation: ElementwiseOperation | None = None,
        depthwise_activation: ElementwiseOperation | None = None,
        stride: int | Sequence[int] = 1,
        padding: Padding = 0,
        channels_last: bool = False,
    ) -> tuple[Tensor[T, Strided], Tensor[T, Strided]]:
        weights = expand_weight, depthwise_weight, None
        shapes = BlockShapes.parse(x, weights, stride, padding, channels_last)
        y = self.empty(type(x), shapes.output_shape, shapes.axes)
        mean = self.empty(type(x), (x.shape[0], shapes.channels.hidden))
        biases, activations = (
            (expand_bias, depthwise_bias, None),
            (expand_activation, depthwise_activation),
        )
        _launch_block(self, shapes, x, weights, biases, activations, y, mean)
        return y, mean

    @staticmethod
    def compute_reference(**arguments: Any) -> Any:
        y = DeviceInvertedResidual.compute_reference(
            project_weight=None, project_bias=None, **arguments
        )
        return y, y.mean((1, 2) if arguments["channels_last"] else (2, 3))

    make_test_inputs = staticmethod(DeviceInvertedResidual.make_test_inputs)


def _launch_block(
    kernel: launches.DepthFirstKernel,
    shapes: BlockShapes,
    x: AnyTensor,
    weights: Sequence[AnyTensor | None],
    biases: Sequence[AnyTensor | None],
    activations: Sequence[object],
    y: AnyTensor,
    mean: AnyTensor | None,
) -> None:
    channels, geometry, target = shapes.channels, shapes.geometry, kernel.target
    for stage, weight, bias in zip(
        ("expand", "depthwise", "project"), weights, biases, strict=True
    ):
        if weight is not None:
            launches.check_bias(f"{stage}_bias", bias, weight.shape[0])
        elif bias is not None:
            raise ValueError(f"{stage}_bias needs {stage}_weight, which is None")
    blocking = launches.make_blocking(kernel, channels)
    window = tiling.Window(size=geometry.filter, stride=geometry.stride)
    sizes = tiling.get_buffer_sizes(blocking, window)
    hidden_vectors = sizes["max_step_pixels"] * blocking.hidden_stride
    launches.require_private_memory(
        kernel, sizes["tile_vectors"] + sizes["ring_vectors"] + hidden_vectors
    )
    panel_widths = (
        blocking.expansion_vectors,
        blocking.expansion_vectors,
        blocking.projection_vectors,
    )
    expansion, filters, projection = (
        weight and launches.pack_weights(kernel, flatten(weight, (1, 2, 3), 0), vector_count)
        for weight, vector_count in zip(weights, panel_widths, strict=True)
    )
    batch = x.shape[0]
    tile = tiling.choose_tiling(max(batch, 1), geometry, channels, target)
    partition, partial_vectors, reduction_groups = tile.partition, 0, 0
    if channels.output and partition.part_count > 1:
        pixel_count = batch * math.prod(geometry.output_size)
        partial_vectors = partition.part_count * pixel_count * blocking.output_vectors
        reduction_groups = target.compute_units
    elif mean is not None and partition.tile_count > batch:
        partial_vectors = partition.tile_count * blocking.panel_count * blocking.expansion_vectors
        reduction_groups = batch
    arguments: dict[str, Any] = {
        "vector_width": blocking.width,
        "constants": {
            **blocking.constants,
            **sizes,
            **dict(zip(("filter_height", "filter_width"), window.size, strict=True)),
            **dict(zip(("stride_y", "stride_x"), window.stride, strict=True)),
            "depthwise_pixels": tiling.DEPTHWISE_PIXELS,
        },
        "x": flatten(x, shapes.axes[:3], shapes.axes[3]),
        "expansion": expansion,
        "filters": filters,
        "projection": projection,
        **dict(zip(("expand_bias", "depthwise_bias", "project_bias"), biases, strict=True)),
        "partials": launches.allocate_vectors(kernel, partial_vectors),
        "y": flatten(y, shapes.axes[:3], shapes.axes[3]),
        "mean": mean,
        **dict(zip(("activation", "depthwise_activation"), activations, strict=True)),
        **dict(zip(("height", "width"), geometry.size, strict=True)),
        **dict(zip(("out_height", "out_width"), geometry.output_size, strict=True)),
        "top_padding": geometry.padding[0][0],
        "left_padding": geometry.padding[1][0],
        "tile_height": tile.height,
        "tile_width": tile.width,
        "step_rows": tile.step_rows,
        "chunk_panels": tile.get_chunk_panels(blocking, window),
        "part_count": partition.part_count,
    }
    seconds = partition.estimate_seconds(channels, target)
    seconds *= estimate_slowdown(blocking, math.prod(geometry.stride))
    group_count = partition.tile_count * partition.part_count
    kernel.launch("run_block", group_count, 1, seconds=seconds, is_reduction=0, **arguments)
    if reduction_groups:
        kernel.launch("run_block", reduction_groups, 1, is_reduction=1, **arguments)
