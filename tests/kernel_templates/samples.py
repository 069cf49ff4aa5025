"""Small templates that between them use every feature of the short form."""

import math
from typing import Annotated

import attrs
import numpy as np

import tilewright as tw
from algorithms import Choices, KernelTemplate, Tensor, flatten
from concepts import FP32, DataType, Packed1D, Strided


@attrs.frozen
class Tile:
    block_size: Annotated[int, Choices(1, 24)]
    vector_width: Annotated[int, Choices(4, 1)]

    @property
    def step(self) -> int:
        return self.block_size * self.vector_width


class Axpy[T: DataType, U: DataType](KernelTemplate[Tile]):
    """alpha * x + y, where y is optional and broadcasts."""

    source_text = """
kernel void axpy(input x, input y, output z, real alpha) {
    const index_t i = get_global_id(0) * VECTOR_WIDTH;
    realv value = alpha * x_loadv(i, 0);
#if HAS_Y
    value += y_loadv(i, 0);
#endif
    z_storev(i, value);
}"""

    @staticmethod
    def limits(traits):
        if traits.step == 1:
            yield "step: expected more than 1"

    def run(
        self, x: Tensor[T, Strided], y: Tensor[U, Strided] | None = None, alpha: float = 1
    ) -> Tensor[T, Strided]:
        z, axes = self.empty_like(x), range(len(x.shape))
        groups = math.ceil(math.prod(x.shape) / self.traits.step)
        views = {"x": flatten(x, axes), "y": y and flatten(y, axes, shape=x.shape)}
        self.launch(
            "axpy", groups, self.traits.block_size, **views, z=flatten(z, axes), alpha=alpha
        )
        return z

    @staticmethod
    def compute_reference(x, y, alpha):
        return alpha * x + (0 if y is None else y)


class SumAndMax[T: DataType](KernelTemplate[Tile]):
    """Two launches around a workspace, and two outputs."""

    source_text = """
kernel void reduce_parts(input x, workspace parts, index_t length) {
    const index_t begin = get_group_id(0) * length, end = min(begin + length, x_size(0));
    real sum = 0, largest = -INFINITY;
    for (index_t i = begin + get_local_id(0); i < end; i += BLOCK_SIZE)
        sum += x_load(i), largest = max_nan(largest, x_load(i));
    sum = group_sum(sum), largest = group_max(largest);
    if (get_local_id(0) == 0)
        parts_store(0, get_group_id(0), sum), parts_store(1, get_group_id(0), largest);
}

kernel void combine_parts(input parts, output sum, output largest, real scale) {
    real total = 0, top = -INFINITY;
    for (index_t i = 0; i < parts_size(1); i += VECTOR_WIDTH) {
        total += sum_lanes(parts_loadv(0, i, 0));
        top = max_nan(top, max_lanes(parts_loadv(1, i, -INFINITY)));
    }
    sum_store(0, total * scale);
    largest_store(0, top);
}"""

    def run(
        self, x: Tensor[T, Packed1D], *, part_count: int = 5, is_mean: bool = False
    ) -> tuple[Tensor[FP32, Strided], Tensor[T, Strided]]:
        self.require(part_count <= 64, "at most 64 parts")
        parts = self.empty(Tensor[FP32, Strided], (2, part_count))
        total, largest = self.empty(Tensor[FP32, Strided], ()), self.empty(Tensor[T, Strided], ())
        length, block = math.ceil(x.shape[0] / part_count), self.traits.block_size
        self.launch(
            "reduce_parts", part_count, block, x=x, parts=parts, length=length, seconds=1 / block
        )
        scale = 1 / x.shape[0] if is_mean else 1
        self.launch("combine_parts", 1, 1, parts=parts, sum=total, largest=largest, scale=scale)
        return total, largest

    @staticmethod
    def compute_reference(x, part_count, is_mean):
        return np.mean(x) if is_mean else np.sum(x), np.max(x)


axpy = tw.make_array_function(Axpy)
sum_and_max = tw.make_array_function(SumAndMax)
