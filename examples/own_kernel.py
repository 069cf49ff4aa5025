"""A kernel of your own: RMSNorm, from one class and `rms_norm.cl`."""

import math
from typing import Annotated, Any

import attrs
import numpy as np

import tilewright as tw
from algorithms import Choices, KernelTemplate, Tensor
from concepts import DataType, Packed1D, RowMajor


@attrs.frozen
class RowTile:
    block_size: Annotated[int, Choices(1, 32, 64, 128, 256)]
    vector_width: Annotated[int, Choices(8, 16, 4, 1)]


class RmsNorm[T: DataType](KernelTemplate[RowTile]):
    source_files = "rms_norm.cl"

    def run(
        self, x: Tensor[T, RowMajor], weight: Tensor[T, Packed1D], epsilon: float = 1e-6
    ) -> Tensor[T, RowMajor]:
        if weight.shape != x.shape[-1:]:
            raise ValueError(f"weight must have shape {x.shape[-1:]}, got {weight.shape}")
        block = self.traits.block_size
        self.require(block > 1 or not self.target.is_gpu, "one work-item leaves a GPU idle")
        y, rows = self.empty_like(x), math.prod(x.shape[:-1])
        self.launch("rms_norm", rows, block, x=x, weight=weight, y=y, epsilon=epsilon)
        return y

    @staticmethod
    def compute_reference(x: Any, weight: Any, epsilon: float) -> Any:
        return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon) * weight


rms_norm = tw.make_array_function(RmsNorm)

if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, weight = random.standard_normal((512, 1001), np.float32), random.random(1001, np.float32)
    expected = RmsNorm.compute_reference(x, weight, 1e-6)
    np.testing.assert_allclose(rms_norm(x, weight), expected, rtol=1e-5)
    print(tw.tune(rms_norm, x, weight, seconds=2))  # It verifies each candidate, then times it.
    np.testing.assert_allclose(rms_norm(x, weight, epilogue="relu"), expected.clip(0), rtol=1e-5)
