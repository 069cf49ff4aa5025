"""Layer normalization and RMS normalization over trailing axes."""

from collections.abc import Iterable
from typing import Any

from algorithms.families.common.streaming.axes import FloatingPoint
from algorithms.families.common.streaming.partition import ReductionTile, check_tile
from algorithms.families.common.streaming.passes import PASS_SOURCE_FILES, Passes, launch_passes
from algorithms.host_array import HostArray
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.lazy_modules import np
from algorithms.typed.tensor import AnyTensor, Tensor
from concepts import Strided

_LAYER_NORM = Passes(function_name="normalize", pass_count=3, reduction_count=3, operation_count=14)
_RMS_NORM = Passes(function_name="normalize", pass_count=2, reduction_count=1, operation_count=8)


class DeviceNormalization[T: FloatingPoint, W: FloatingPoint](KernelTemplate[ReductionTile]):
    """Without `is_centered` the mean is not subtracted, which is RMS normalization."""

    source_files = (*PASS_SOURCE_FILES, "normalization.cl")

    @staticmethod
    def limits(traits: ReductionTile) -> Iterable[str]:
        return check_tile(traits)

    def run(
        self,
        x: Tensor[T, Strided],
        weight: Tensor[W, Strided] | None = None,
        bias: Tensor[W, Strided] | None = None,
        epsilon: float = 1e-5,
        is_centered: bool = True,
    ) -> Tensor[T, Strided]:
        if not x.shape:
            raise ValueError("x must have at least one axis")
        axes = _get_normalized_axes(x, weight, bias)
        expected = x.shape[max(axes[0], 0) :]
        tensors: dict[str, AnyTensor | None] = {"weight": weight, "bias": bias}
        for name, tensor in tensors.items():
            if tensor is not None and tensor.shape != expected:
                raise ValueError(
                    f"{name} must have shape {expected}, the trailing axes of x {x.shape}; "
                    f"got {tensor.shape}"
                )
        passes, constants = _LAYER_NORM if is_centered else _RMS_NORM, {"is_centered": is_centered}
        return launch_passes(self, passes, x, axes, tensors, constants, epsilon=epsilon)

    @staticmethod
    def compute_reference(
        x: HostArray,
        weight: HostArray | None,
        bias: HostArray | None,
        epsilon: float,
        is_centered: bool,
    ) -> Any:
        axes = tuple(_get_normalized_axes(x, weight, bias))
        if x.size:
            x = x - np.mean(x, axes, keepdims=True) if is_centered else x
            x = x / np.sqrt(np.mean(x * x, axes, keepdims=True) + epsilon)
        return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def _get_normalized_axes(
    x: AnyTensor | HostArray, *parameters: AnyTensor | HostArray | None
) -> range:
    """The trailing axes of `x` that the first given parameter has, or else the last one."""
    count = next((len(each.shape) for each in parameters if each is not None), 1)
    return range(len(x.shape) - max(count, 1), len(x.shape))
