"""A template of your own, and not a GEMM: the softmax of each row of a matrix."""

from collections.abc import Iterator
from typing import Any, Protocol

import attrs
import numpy as np

from algorithms import Tensor
from algorithms.opencl import programs
from concepts import FP32, FP64, Concept, DataType, RowMajor
from reflect import Built, Family, HasTraits, Template, Traits, describe, register, specialize

SOURCE = """
kernel void softmax(global const REAL *x, long start, long pitch, long width, global REAL *y) {
    local REAL tops[BLOCK], sums[BLOCK];
    const int item = get_local_id(0);
    x += start + get_group_id(0) * pitch, y += get_group_id(0) * width;
    REAL top = -INFINITY, own = 0, sum = 0;
    for (long i = item; i < width; i += BLOCK) top = fmax(top, x[i]);
    tops[item] = top;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < BLOCK; i++) top = fmax(top, tops[i]);
    for (long i = item; i < width; i += BLOCK) own += exp(x[i] - top);
    sums[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < BLOCK; i++) sum += sums[i];
    for (long i = item; i < width; i += BLOCK) y[i] = exp(x[i] - top) / sum;
}"""


@attrs.frozen
class SoftmaxSignature[T: DataType]:
    data_type: type[T]


class SoftmaxAlgorithm(Concept, Protocol):
    @property
    def block_size(self) -> int: ...


@attrs.frozen
class BlockPerRow:
    block_size: int


class SoftmaxTraits(Traits):
    data_type: type[DataType]
    block_size: int


class Softmax[T: DataType](HasTraits[SoftmaxTraits], metaclass=Template):
    def run(self, x: Tensor[T, RowMajor]) -> Tensor[T, RowMajor]:
        if not isinstance(x, Tensor.of(self.traits.data_type, RowMajor)):
            raise TypeError(f"{self.instance_string()} cannot take {x}")
        (rows, width), device, block = x.shape, x.array.device, self.traits.block_size
        real = "double" if self.traits.data_type is FP64 else "float"
        source = f"#define REAL {real}\n#define BLOCK {block}{SOURCE}"
        kernel, y = programs.kernel(device, source, "softmax"), x.empty(x.shape, device)
        sizes = map(np.int64, (x.array.offset, x.array.strides[0], width))
        kernel(device.queue, (rows * block,), (block,), x.array.buffer, *sizes, y.array.buffer)
        return y


class SoftmaxFamily(Family[SoftmaxSignature[Any], SoftmaxAlgorithm, Softmax[Any]]):
    name = "Softmax"
    signature_type, concept = SoftmaxSignature, SoftmaxAlgorithm
    descriptor, traits = BlockPerRow, SoftmaxTraits

    def __getitem__[T: DataType](
        self, key: tuple[SoftmaxSignature[T], SoftmaxAlgorithm]
    ) -> Built[Softmax[T]]:
        return super().__getitem__(key)  # Only to carry T from the signature to the kernel.

    def interface(self, signature: SoftmaxSignature[Any]) -> type:
        return specialize(Softmax, signature.data_type)

    def limits(self, traits: SoftmaxTraits) -> Iterator[str]:
        if traits.data_type not in (FP32, FP64):
            yield f"data_type: expected FP32 or FP64, found {traits.data_type.__name__}"
        if not 1 <= traits.block_size <= 256:
            yield f"block_size: expected 1 to 256, found {traits.block_size}"


SoftmaxBuilder = register(SoftmaxFamily())

if __name__ == "__main__":
    K = SoftmaxBuilder[SoftmaxSignature(FP32), BlockPerRow(64)].Instance
    x = np.random.default_rng(0).standard_normal((5, 1000), np.float32)
    y = K().run(Tensor[FP32, RowMajor].from_numpy(x)).numpy()
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    print(K.instance_string(), describe(K).detailed(), sep="\n")
