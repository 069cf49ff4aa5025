"""Two linear layers with an activation between them, whose hidden activations stay in cache."""

import math
from collections.abc import Callable
from typing import Any

from algorithms.families.common.depth_first import launches
from algorithms.families.common.depth_first.blocking import (
    MAX_MICROKERNEL_ROWS,
    Channels,
    DepthFirstTile,
    get_row_stride,
)
from algorithms.families.common.depth_first.cost import Partition, estimate_slowdown
from algorithms.families.common.depth_first.launches import StorageType
from algorithms.host_array import HostArray
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.kernel_templates.tracing import flatten
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from algorithms.typed.tensor import Tensor
from concepts import ElementwiseOperation, Strided

_MIN_TILE_ROWS, _MAX_TILE_ROWS = 56, 192
"""Below the minimum, a microkernel would wait for its weights."""
_CACHE_SHARE = 0.6


class DeviceMlp[T: StorageType, W: StorageType, B: StorageType](KernelTemplate[DepthFirstTile]):
    """`activation(x @ w1 + b1) @ w2 + b2`."""

    source_files = (*launches.SOURCE_FILES, "mlp.cl")

    def run(
        self,
        x: Tensor[T, Strided],
        w1: Tensor[W, Strided],
        w2: Tensor[W, Strided],
        b1: Tensor[B, Strided] | None = None,
        b2: Tensor[B, Strided] | None = None,
        activation: ElementwiseOperation | None = None,
    ) -> Tensor[T, Strided]:
        channels = _get_channels(x.shape, w1.shape, w2.shape)
        launches.check_bias("b1", b1, channels.hidden)
        launches.check_bias("b2", b2, channels.output)
        blocking, target = launches.make_blocking(self, channels), self.target
        row_vectors = sum(get_row_stride(n, target) for n in (channels.input, channels.output))
        max_tile_rows = int(_CACHE_SHARE * target.cache_bytes / (row_vectors * target.vector_bytes))
        max_tile_rows = min(max(max_tile_rows, _MIN_TILE_ROWS), _MAX_TILE_ROWS)
        launches.require_private_memory(
            self, (max_tile_rows + MAX_MICROKERNEL_ROWS) * (row_vectors + blocking.hidden_stride)
        )
        y = self.empty(type(x), (*x.shape[:-1], channels.output))
        row_axes, row_count = range(len(x.shape) - 1), math.prod(x.shape[:-1])
        partition = _choose_partition(max(row_count, 1), max_tile_rows, channels, target)
        part_count = partition.part_count
        arguments: dict[str, Any] = {
            "vector_width": blocking.width,
            "constants": {**blocking.constants, "max_tile_rows": max_tile_rows},
            "x": flatten(x, row_axes, -1),
            "expansion": launches.pack_weights(self, flatten(w1, 0, 1), blocking.expansion_vectors),
            "projection": launches.pack_weights(
                self, flatten(w2, 0, 1), blocking.projection_vectors
            ),
            "expand_bias": b1,
            "project_bias": b2,
            "partials": launches.allocate_vectors(
                self, (part_count > 1) * part_count * row_count * blocking.output_vectors
            ),
            "y": flatten(y, row_axes, -1),
            "activation": activation,
            "tile_rows": partition.output_rows,
            "part_count": part_count,
        }
        seconds = partition.estimate_seconds(channels, target) * estimate_slowdown(blocking, 1)
        group_count = partition.tile_count * part_count
        self.launch("run_mlp", group_count, 1, seconds=seconds, is_reduction=0, **arguments)
        if part_count > 1:
            self.launch("run_mlp", target.compute_units, 1, is_reduction=1, **arguments)
        return y

    @staticmethod
    def compute_reference(
        x: HostArray,
        w1: HostArray,
        w2: HostArray,
        b1: HostArray | None,
        b2: HostArray | None,
        activation: Callable[[HostArray], HostArray],
    ) -> Any:
        return launches.add_bias(activation(launches.add_bias(x @ w1, b1)) @ w2, b2)

    @staticmethod
    def make_test_inputs(w1: HostArray, w2: HostArray, **_: Any) -> dict[str, Any]:
        return launches.scale_test_weights({"w1": w1, "w2": w2}, k_axes=[0])


def _get_channels(x: tuple[int, ...], w1: tuple[int, ...], w2: tuple[int, ...]) -> Channels:
    if not x:
        raise ValueError("x must have at least one axis")
    for name, shape, source, row_count in ("w1", w1, "x", x[-1:]), ("w2", w2, "w1", w1[-1:]):
        if len(shape) != 2 or shape[:1] != row_count or 0 in shape:
            raise ValueError(
                f"{name} must be a matrix that is not empty, with a row for each of the "
                f"{row_count[0]} columns of {source}; got shape {shape}"
            )
    return Channels(input=w1[0], hidden=w1[1], output=w2[1])


def _choose_partition(
    row_count: int, max_tile_rows: int, channels: Channels, target: Target
) -> Partition:
    min_count = ceil_div(row_count, max_tile_rows)
    counts = range(min_count, min_count + target.compute_units)
    partitions = (
        Partition(
            tile_count=ceil_div(row_count, rows),
            part_count=part_count,
            input_rows=rows,
            output_rows=rows,
        )
        for rows in dict.fromkeys(ceil_div(row_count, count) for count in counts)
        for part_count in channels.enumerate_part_counts(target)
    )
    return min(partitions, key=lambda each: each.estimate_seconds(channels, target))
