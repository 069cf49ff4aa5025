"""The GEMM commands of hipblaslt-bench and rocblas-bench.

BLAS matrices are column-major. D = op(A)·op(B) is parsed as Dᵀ = op(B)ᵀ·op(A)ᵀ, which is the same
memory with a row-major result: the product that a framework asked the BLAS library for.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import attrs

from algorithms import Problem
from algorithms.placement import Placement
from concepts import (
    BF8,
    BF16,
    FP8,
    FP16,
    FP32,
    FP64,
    I8,
    I32,
    Add,
    Auxiliary,
    Bilinear,
    Clamp,
    ColumnMajor,
    DataType,
    ElementwiseOperation,
    Gelu,
    GemmSignature,
    Layout,
    PassThrough,
    Relu,
    RowMajor,
    Scale,
    Sigmoid,
    Silu,
    chain,
)
from tilewright.problems.flags import Flags, FlagTable, split_assignments
from tilewright.problems.jobs import Job, make_bias_placement, make_matrix_placement
from tilewright.problems.settings import Settings

_COMMON_SUPPORTED = """
    sizem,m=128 sizen,n=128 sizek,k=128 batch_count,batch=1 alpha=1 alphai=0 beta=0 betai=0
    a_type b_type c_type d_type compute_type=f32_r any_stride?=0 iters,i=10 cold_iters,j=2
"""
_COMMON_IGNORED = """
    verify?,v initialization HMM? device workspace solution_index log_function_name?
"""
HIPBLASLT_FLAGS = FlagTable(
    supported=f"""{_COMMON_SUPPORTED}
        function,f=matmul precision,r=f16_r transA=N transB=N lda=0 ldb=0 ldc=0 ldd=0
        stride_a=0 stride_b=0 stride_c=0 stride_d=0 splitk=0 activation_type=none
        bias_vector?=0 bias_type=default bias_source=d bias_stride=0
        scaleA?=0 scaleB?=0 scaleC?=0 scaleD?=0
    """,
    ignored=f"""{_COMMON_IGNORED}
        api_method algo_method requested_solution print_kernel_info? rotating use_gpu_timer? flush?
        skip_slow_solution_ratio wgm ulp? c_equal_d? use_user_args? batch_mode scale_type aux_type
        lde stride_e activation_arg1 activation_arg2 sm_count_target streamk_tile_scheduling
        hybrid_assignment_policy uniform_summation_order cotenant-cus cotenant-max-occupancy
        adaptive? adaptive_warmup_time adaptive_sample_time adaptive_measure_time
        adaptive_max_measure_time adaptive_min_iters adaptive_max_iters adaptive_noise_threshold
        adaptive_stability_threshold adaptive_stability_window adaptive_stability_interval
    """,
    unsupported="""
        grouped_gemm?=0 gradient?=0 use_e?=0 swizzleA?=0 swizzleB?=0 scaleAlpha_vector?=0
        amaxScaleA?=0 amaxScaleB?=0 amaxD?=0 int4_encoding=signed
        compute_input_typeA compute_input_typeB dump_matrix?=0 yaml data
    """,
)
ROCBLAS_FLAGS = FlagTable(
    supported=f"""{_COMMON_SUPPORTED}
        function,f precision,r=f32_r transposeA=N transposeB=N lda=128 ldb=128 ldc=128 ldd=128
        stride_a=16384 stride_b=16384 stride_c=16384 stride_d=16384
    """,
    ignored=f"""{_COMMON_IGNORED}
        test,t algo flags atomics_allowed? atomics_not_allowed? outofplace? fortran? api math_mode
        log_datatype? use_hipblaslt flush_batch_count flush_memory_size parallel_devices
    """,
    unsupported="yaml data",
)

_ROCBLAS_FUNCTIONS = dict.fromkeys(
    f"gemm{batching}{suffix}"
    for batching in ("", "_batched", "_strided_batched")
    for suffix in ("", "_ex")
)
# hipblaslt-bench itself substitutes the FNUZ encodings for the OCP ones on some devices.
_DATA_TYPES: dict[str, type[DataType]] = {
    **{"f64_r": FP64, "f32_r": FP32, "f16_r": FP16, "bf16_r": BF16, "i32_r": I32, "i8_r": I8},
    **{"f8_r": FP8, "bf8_r": BF8, "f8_fnuz_r": FP8, "bf8_fnuz_r": BF8},
    **{"d": FP64, "s": FP32, "h": FP16},
}
# The default accumulation type is used for all of these, including the reduced-precision modes.
_COMPUTE_TYPES = dict.fromkeys(
    prefix + name
    for prefix in ("", "c_")
    for name in ("f64_r", "f32_r", "f16_r", "i32_r", "xf32_r", "f32_bf16_r", "f32_f16_r")
) | dict.fromkeys("dshx")
_ACTIVATIONS: dict[str, type[ElementwiseOperation]] = {
    "none": PassThrough,
    "relu": Relu,
    "gelu": Gelu,
    "swish": Silu,
    "sigmoid": Sigmoid,
    "clamp": Clamp,
}
_TRANSPOSED_LAYOUTS: dict[str, type[Layout]] = {
    **dict.fromkeys("Nn", RowMajor),
    **dict.fromkeys("TtCc", ColumnMajor),
}
_BOOLEANS = {"0": False, "1": True, "false": False, "true": True}


@attrs.frozen
class _Matrix:
    """One transposed operand, with the stride between the matrices of a batch."""

    data_type: type[DataType]
    layout: type[Layout]
    placement: Placement
    batch_stride: int

    @property
    def packed_batch_stride(self) -> int:
        outer_axis = 0 if self.layout is RowMajor else 1
        return self.placement.shape[outer_axis] * self.placement.strides[outer_axis]

    def make_batched_placement(self, batch: tuple[int, ...]) -> Placement:
        strides = (*[self.batch_stride] * len(batch), *self.placement.strides)
        return Placement.from_array(Placement((*batch, *self.placement.shape), strides))


def find_other_rocblas_operation(tokens: Sequence[str]) -> str | None:
    pairs = itertools.pairwise(split_assignments(tokens))
    function = next((value for flag, value in pairs if flag in ("-f", "--function")), None)
    return None if function in _ROCBLAS_FUNCTIONS else function


def parse_rocblas_jobs(tokens: Sequence[str]) -> list[Job]:
    flags = Flags(ROCBLAS_FLAGS, tokens)
    flags.get_option("function", _ROCBLAS_FUNCTIONS)
    function = flags["function"]
    a, b, c, d = _parse_matrices(flags, "transpose")
    if "strided" not in function:  # An array of pointers becomes a contiguous batch.
        a, b, c, d = (attrs.evolve(x, batch_stride=x.packed_batch_stride) for x in (a, b, c, d))
    result = d if function.endswith("_ex") else c
    batch_count = flags.get_integer("batch_count", 1) if "batched" in function else 1
    problem = _build_problem(flags, a, b, _remove_overlap(c), _remove_overlap(result), batch_count)
    return [Job(problem, _parse_settings(flags))]


def parse_hipblaslt_jobs(tokens: Sequence[str]) -> list[Job]:
    flags = Flags(HIPBLASLT_FLAGS, tokens)
    flags.get_option("function", {"matmul": None})
    a, b, c, d = _parse_matrices(flags, "trans")
    if not flags.get_option("any_stride", _BOOLEANS):
        a, b = _remove_overlap(a), _remove_overlap(b)
    # Only scalar scales (mode 1) are supported. A's and B's fold into alpha, and C's into beta.
    has_scale = {name: flags.get_option(f"scale{name}", _BOOLEANS) for name in "ABCD"}
    bias_type = None
    if flags.get_option("bias_vector", _BOOLEANS):
        flags.get_option("bias_source", dict.fromkeys("dD"))
        bias_type = flags.get_option("bias_type", {"default": d.data_type, **_DATA_TYPES})
    final_stages = [flags.get_option("activation_type", _ACTIVATIONS)()]
    if has_scale["D"]:
        final_stages.append(Scale())
    problem = _build_problem(
        flags,
        *(a, b, _remove_overlap(c), _remove_overlap(d), flags.get_integer("batch_count", 1)),
        has_input_scale=has_scale["A"] or has_scale["B"],
        bias_type=bias_type,
        final_stages=final_stages,
    )
    return [Job(problem, _parse_settings(flags, flags.get_integer("splitk") or None))]


def _parse_matrices(flags: Flags, transpose_prefix: str) -> list[_Matrix]:
    """op(A)ᵀ, op(B)ᵀ, Cᵀ and Dᵀ. Both programs raise a leading dimension that is too small."""
    m, n, k = (flags.get_integer(f"size{name}", 1) for name in "mnk")
    flags.get_option("compute_type", _COMPUTE_TYPES)
    matrices = []
    for name, shape in {"a": (k, m), "b": (n, k), "c": (n, m), "d": (n, m)}.items():
        type_flag = f"{name}_type" if flags[f"{name}_type"] else "precision"
        layout: type[Layout] = RowMajor
        if name in "ab":
            layout = flags.get_option(transpose_prefix + name.upper(), _TRANSPOSED_LAYOUTS)
        placement = make_matrix_placement(shape, layout, flags.get_integer(f"ld{name}"))
        data_type = flags.get_option(type_flag, _DATA_TYPES)
        matrices.append(_Matrix(data_type, layout, placement, flags.get_integer(f"stride_{name}")))
    return matrices


def _remove_overlap(matrix: _Matrix) -> _Matrix:
    return attrs.evolve(matrix, batch_stride=max(matrix.batch_stride, matrix.packed_batch_stride))


def _build_problem(
    flags: Flags,
    a: _Matrix,
    b: _Matrix,
    c: _Matrix,
    d: _Matrix,
    batch_count: int,
    *,
    has_input_scale: bool = False,
    bias_type: type[DataType] | None = None,
    final_stages: Sequence[ElementwiseOperation] = (),
) -> Problem:
    """`alpha` and `beta` select the epilogue. Their values are not part of a problem."""
    for name in "alphai", "betai":
        if flags.get_float(name):
            raise ValueError(f"{flags.labels[name]} {flags[name]} is not supported")
    batch = (batch_count,) if batch_count > 1 else ()
    result = d.make_batched_placement(batch)
    has_alpha = flags.get_float("alpha") != 1 or has_input_scale
    stages: list[ElementwiseOperation] = []
    auxiliaries: list[tuple[type[DataType], Placement]] = []
    if flags.get_float("beta"):
        stages.append(Bilinear())
        auxiliaries.append((c.data_type, c.make_batched_placement(batch)))
    elif has_alpha:
        stages.append(Scale())
    if bias_type:
        stages.append(Add())
        bias = make_bias_placement(result.shape, flags.get_integer("bias_stride"))
        auxiliaries.append((bias_type, bias))
    layouts: tuple[Any, Any, Any] = b.layout, a.layout, RowMajor
    signature: Any = GemmSignature(
        b.data_type,
        *layouts,
        b_data_type=a.data_type,
        c_data_type=d.data_type,
        c_operation=type(chain(*stages, *final_stages)),
        auxiliaries=tuple(Auxiliary(RowMajor, data_type) for data_type, _ in auxiliaries),
    )
    operands = (
        b.make_batched_placement(batch),
        a.make_batched_placement(batch),
        *(placement for _, placement in auxiliaries),
        result,
    )
    (row_count, k), (_, column_count) = b.placement.shape, a.placement.shape
    return Problem(row_count, column_count, k, signature, batch=batch, operands=operands)


def _parse_settings(flags: Flags, split_k: int | None = None) -> Settings:
    # Timing needs at least one iteration, so --iters 0 selects the default.
    warmup, iterations = flags.get_integer("cold_iters"), flags.get_integer("iters") or 10
    return Settings(splits=(split_k,), warmup=warmup, iterations=iterations)
