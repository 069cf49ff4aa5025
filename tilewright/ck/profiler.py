"""Profiler functions with ckProfiler's parameters. Each prints its report and returns it."""

from collections.abc import Iterable
from typing import Any

import attrs

from algorithms import AnyKernel, ConvProblem, Problem
from algorithms.runtime.backend import DeviceLike
from concepts import (
    BackwardData,
    BackwardWeight,
    DataType,
    Direction,
    Forward,
    GemmSignature,
    MatrixLayout,
)
from tilewright.problems.jobs import with_strides
from tilewright.problems.settings import CONV_SPLITS, GEMM_SPLITS, make_settings
from tilewright.profiling.profiler import Profile, profile


def profile_gemm_splitk(
    a_data_type: type[DataType],
    b_data_type: type[DataType],
    acc_data_type: type[DataType],
    c_data_type: type[DataType],
    a_layout: type[MatrixLayout],
    b_layout: type[MatrixLayout],
    c_layout: type[MatrixLayout],
    do_verification: bool,
    init_method: int,
    do_log: bool,
    time_kernel: bool,
    m: int,
    n: int,
    k: int,
    stride_a: int = -1,
    stride_b: int = -1,
    stride_c: int = -1,
    k_batch: int = 1,
    n_warmup: int = 1,
    n_iter: int = 10,
    instance_index: int = -1,
    *,
    kernels: Iterable[AnyKernel] | None = None,
    device: DeviceLike = None,
) -> Profile:
    """The result is true if a kernel ran and none failed. A negative stride means packed."""
    layouts, types = (a_layout, b_layout, c_layout), (a_data_type, b_data_type, c_data_type)
    signature: Any = GemmSignature(
        a_data_type, *layouts, *types, accumulation_data_type=acc_data_type
    )
    problem = with_strides(Problem(m, n, k, signature, device), (stride_a, stride_b, stride_c))
    flags = do_verification, init_method, do_log, time_kernel
    settings = make_settings(flags, (k_batch,) if k_batch > 0 else GEMM_SPLITS, n_warmup, n_iter)
    return _print_report(profile(problem, kernels, settings, instance_index))


@attrs.frozen
class _ConvProfiler:
    direction: type[Direction]

    def __call__(
        self,
        problem: ConvProblem,
        do_verification: bool = True,
        init_method: int = 1,
        do_log: bool = False,
        time_kernel: bool = True,
        split_k: int = 1,
        n_warmup: int = 1,
        n_iter: int = 10,
        instance_index: int = -1,
        *,
        kernels: Iterable[AnyKernel] | None = None,
    ) -> Profile:
        """Types and layouts are those of the problem's signature: by default fp32, NHWGC."""
        if problem.signature and problem.direction is not self.direction:
            actual, expected = problem.direction.__name__, self.direction.__name__
            raise ValueError(f"the problem's direction is {actual}, not {expected}")
        flags = do_verification, init_method, do_log, time_kernel
        settings = make_settings(
            flags, (split_k,) if split_k > 0 else CONV_SPLITS, n_warmup, n_iter
        )
        problem = problem.with_default_signature(self.direction)
        return _print_report(profile(problem, kernels, settings, instance_index))


profile_grouped_conv_fwd = _ConvProfiler(Forward)
profile_grouped_conv_bwd_data = _ConvProfiler(BackwardData)
profile_grouped_conv_bwd_weight = _ConvProfiler(BackwardWeight)


def _print_report(result: Profile) -> Profile:
    print(result)
    return result
