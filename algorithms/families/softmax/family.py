"""Softmax along one axis."""

from collections.abc import Iterable
from typing import Any

from algorithms.families.common.streaming.axes import FloatingPoint, parse_axis
from algorithms.families.common.streaming.partition import ReductionTile, check_tile
from algorithms.families.common.streaming.passes import PASS_SOURCE_FILES, Passes, launch_passes
from algorithms.host_array import HostArray
from algorithms.kernel_templates.template import KernelTemplate
from algorithms.lazy_modules import np
from algorithms.typed.tensor import Tensor
from concepts import Strided

_PASSES = Passes(function_name="softmax", pass_count=3, reduction_count=2, operation_count=20)


class DeviceSoftmax[T: FloatingPoint](KernelTemplate[ReductionTile]):
    source_files = (*PASS_SOURCE_FILES, "softmax.cl")

    @staticmethod
    def limits(traits: ReductionTile) -> Iterable[str]:
        return check_tile(traits)

    def run(self, x: Tensor[T, Strided], axis: int = -1) -> Tensor[T, Strided]:
        return launch_passes(self, _PASSES, x, [parse_axis(axis, len(x.shape))], {}, {})

    @staticmethod
    def compute_reference(x: HostArray, axis: int) -> Any:
        powers = np.exp(x - np.max(x, axis, keepdims=True, initial=-np.inf))
        return powers / np.sum(powers, axis, keepdims=True)
