"""Seeded random cases of every array function, for `benchmarks.survey`."""

import itertools
import math
import random
from collections.abc import Iterator

import attrs

from algorithms import ConvProblem, Problem
from benchmarks import template_cases
from benchmarks.cases import Case, ConvCase, GemmCase
from benchmarks.random_problems import KINDS, SizeLimits, sample_problem, sample_size
from benchmarks.template_cases import Shape, TemplateCase
from concepts import BF16, FP16, FP32, FP64, I8, DataType

_TEMPLATE_KINDS = "norm", "softmax", "reduce", "pool", "elementwise"
_GPU_DATA_TYPES = (FP16,) * 13 + (BF16,) * 3 + (FP32,) * 3 + (FP64,)
_CPU_DATA_TYPES = (FP32,) * 16 + (BF16,) * 2 + (FP16, FP64)
_INTEGER_PROBABILITY = 0.1
_GPU_LIMITS = SizeLimits(2e11, 256e6, 0)
_CPU_LIMITS = SizeLimits(4e9, 32e6, 0)
# On a CPU without instructions for a type, PyTorch's convolutions run below 1 GFLOP/s.
_CPU_EMULATED_LIMITS = SizeLimits(2e8, 4e6, 0)
_MIN_FRACTIONS = 0, 0.001, 0.01, 0.01, 0.1


def generate_cases(is_gpu: bool, seed: int) -> Iterator[tuple[Case, type[DataType]]]:
    """Never ends. The kinds alternate, so that any prefix is balanced."""
    rng = random.Random(seed)
    for kind in itertools.cycle((*KINDS, *_TEMPLATE_KINDS[:3], *KINDS, *_TEMPLATE_KINDS[3:])):
        data_type: type[DataType] = rng.choice(_GPU_DATA_TYPES if is_gpu else _CPU_DATA_TYPES)
        if "gemm" in kind and rng.random() < _INTEGER_PROBABILITY:
            data_type = I8
        limits = _CPU_LIMITS if data_type is FP32 else _CPU_EMULATED_LIMITS
        limits = _GPU_LIMITS if is_gpu else limits
        limits = limits._replace(min_fraction=rng.choice(_MIN_FRACTIONS))
        if kind in _TEMPLATE_KINDS:
            yield _sample_template_case(rng, kind, data_type, limits), data_type
        else:
            yield _sample_contraction_case(rng, kind, data_type, limits), data_type


def _sample_contraction_case(
    rng: random.Random, kind: str, data_type: type[DataType], limits: SizeLimits
) -> Case:
    while True:
        problem = sample_problem(rng, kind, data_type.name, limits)
        if isinstance(problem, ConvProblem):
            case = ConvCase.from_problem(problem)
            if case.direction == "backward_data" and rng.random() < 0.25:
                return attrs.evolve(case, name=f"{case.name} transposed", is_transposed=True)
            return case
        assert isinstance(problem, Problem)
        gemm = GemmCase.from_problem(problem)
        if data_type is not I8 or gemm.has_integer_baseline:
            return gemm


def _sample_template_case(
    rng: random.Random, kind: str, data_type: type[DataType], limits: SizeLimits
) -> TemplateCase:
    is_image = kind == "pool" or (kind != "norm" and rng.random() < 0.4)
    # The input and the output are at most equally large.
    shape = _sample_shape(rng, is_image, limits.max_bytes / 2 / data_type.size, limits.min_fraction)
    axes = range(len(shape))
    if kind == "norm":
        case = rng.choice([*template_cases.make_norm_cases(shape)])
    elif kind == "softmax":
        case = template_cases.make_softmax_case(shape, rng.choice((1, 1, 1, 0)))
    elif kind == "reduce":
        reduced = sorted(rng.sample(axes, rng.randint(1, len(shape))))
        case = template_cases.make_reduce_case(shape, rng.choice(("sum", "mean", "max")), *reduced)
    elif kind == "pool":
        size, stride, padding = rng.choice(((2, 2, 0), (3, 2, 1), (3, 1, 1), (5, 1, 2), (7, 7, 0)))
        size = min(size, min(shape[2:]) + 2 * padding)
        name = rng.choice(("max_pool", "avg_pool"))
        case = template_cases.make_pool_case(name, shape, size, stride, padding)
    else:
        name, arity = rng.choice((("relu", 0), ("gelu", 0), ("add", 1), ("add", 1), ("addcmul", 2)))
        broadcast = tuple(rng.choice((1, extent)) for extent in shape)
        others = [rng.choice((shape, broadcast)) for _ in range(arity)]
        case = template_cases.make_elementwise_case(name, shape, *others)
    return attrs.evolve(case, is_channels_last=is_image and rng.random() < 0.6)


def _sample_shape(
    rng: random.Random, is_image: bool, max_element_count: float, min_fraction: float
) -> Shape:
    while True:
        shape: Shape = sample_size(rng, 1, 131072), sample_size(rng, 4, 32768)
        if is_image:
            shape = sample_size(rng, 1, 128), sample_size(rng, 3, 2048)
            shape += (sample_size(rng, 7, 224),) * 2
        if min_fraction <= math.prod(shape) / max_element_count <= 1:
            return shape
