"""Seeded random GEMMs and convolutions, independent of the benchmark suite."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

from algorithms.problems import BaseProblem
from tilewright.problems.commands import parse_problem

KINDS = (
    *("gemm", "dense", "depthwise", "pointwise", "grouped", "network_conv"),
    *("gemm", "dense", "stem", "depthwise", "network_gemm", "network_conv"),
)
_GPU_DATA_TYPES = "fp16", "fp16", "fp16", "fp16", "bf16", "fp32", "i8"
_CPU_DATA_TYPES = "fp32", "fp32", "fp32", "fp32", "bf16", "i8"
_DEGENERATE_PROBABILITY = 0.08
_CONV_OPERATIONS = "conv", "conv", "conv_backward_data", "conv_backward_weight"


class SizeLimits(NamedTuple):
    """A problem's FLOP or bytes reach `min_fraction` of their limit, and neither exceeds it."""

    max_ops: float
    max_bytes: float
    min_fraction: float


# Even the slowest candidate is quick to time, and the host's overhead is a small part of the best.
_GPU_LIMITS = SizeLimits(2e11, 128e6, 0.02)
_CPU_LIMITS = SizeLimits(1e9, 16e6, 0.02)


def generate_problems(is_gpu: bool, seed: int = 0) -> Iterator[BaseProblem]:
    """Never ends and never repeats. The kinds alternate, so that any prefix is balanced."""
    rng, seen = random.Random(seed), set[str]()
    for kind in itertools.cycle(KINDS):
        data_type = rng.choice(_GPU_DATA_TYPES if is_gpu else _CPU_DATA_TYPES)
        problem = sample_problem(rng, kind, data_type, _GPU_LIMITS if is_gpu else _CPU_LIMITS)
        if (text := problem.format_text()) not in seen:
            seen.add(text)
            yield problem


def sample_problem(
    rng: random.Random, kind: str, data_type: str, limits: SizeLimits
) -> BaseProblem:
    """`kind` is one of `KINDS`."""
    samplers = {
        "gemm": _sample_gemm,
        "network_gemm": _sample_network_gemm,
        "network_conv": _sample_network_conv,
    }
    while True:
        text = samplers[kind](rng) if kind in samplers else _sample_conv(rng, kind)
        problem = parse_problem(f"{text} dtype={data_type}")
        fraction = max(problem.num_ops() / limits.max_ops, problem.num_bytes() / limits.max_bytes)
        if limits.min_fraction <= fraction <= 1:
            return problem


def sample_size(rng: random.Random, low: int, high: int) -> int:
    """Log-uniform, and mostly a multiple of 8 or 32. A few are a prime, or 1 or 2 despite `low`."""
    size = round(math.exp(rng.uniform(math.log(low), math.log(high))))
    if rng.random() < _DEGENERATE_PROBABILITY:
        return rng.choice((1, 2, _find_previous_prime(size), _find_previous_prime(size)))
    multiple = rng.choice((1, 8, 8, 32, 32))
    return size // multiple * multiple or size


def _find_previous_prime(limit: int) -> int:
    """The largest prime up to `limit`, or 2."""
    odd_primes = (
        number
        for number in range(limit, 2, -1)
        if all(number % divisor for divisor in range(2, math.isqrt(number) + 1))
    )
    return next(odd_primes, 2)


def _sample_gemm(rng: random.Random) -> str:
    m, n, k = (sample_size(rng, low, 8192) for low in (1, 8, 16))
    batch = rng.choice(("", "", "", " batch=8", " batch=48"))
    return (
        f"gemm m={m} n={n} k={k} layout={rng.choice(('rr', 'rr', 'rc', 'rc', 'cr', 'cc'))}{batch}"
    )


def _sample_network_gemm(rng: random.Random) -> str:
    """A transformer's projection, MLP, classifier or attention product."""
    width = rng.choice((96, 192, 384, 512, 768, 1024, 2048, 4096))
    batch, tokens = rng.choice((1, 1, 8, 32, 256)), rng.choice((1, 49, 77, 128, 197, 512, 3136))
    heads = f"batch={batch * max(width // 64, 1)}"
    layers = (
        f"m={batch * tokens} n={width * rng.choice((1, 3, 4))} k={width} layout=rc",
        f"m={batch * tokens} n={width} k={4 * width} layout={rng.choice(('rc', 'rr'))}",
        f"m={4 * width} n={width} k={batch * tokens} layout=cr",
        f"m={batch} n=1000 k={width} layout=rc",
        f"m={tokens} n={tokens} k=64 layout=rc {heads}",
        f"m={tokens} n=64 k={tokens} layout=rr {heads}",
    )
    return f"gemm {rng.choice(layers)}"


def _sample_conv(rng: random.Random, kind: str) -> str:
    groups, filter_size = 1, rng.choice((2, 3, 3, 3, 3, 3, 5, 5, 7))
    channels, filters = sample_size(rng, 16, 1024), sample_size(rng, 16, 1024)
    if kind == "pointwise":
        filter_size = 1
    elif kind == "stem":
        channels, filters = rng.choice((1, 3, 3, 4)), sample_size(rng, 16, 128)
        if rng.random() < 0.25:  # The last layer of a generator or a U-Net.
            channels, filters = filters, channels
    elif kind == "depthwise":
        groups, filters = channels, channels * rng.choice((1,) * 7 + (2,))
    elif kind == "grouped":
        groups = rng.choice((2, 4, 8, 32))
        channels = filters = groups * rng.choice((2, 4, 8, 16, 24, 32))
    rank = rng.choice((1, 2, 2, 2, 2, 2, 2, 3))
    size = [sample_size(rng, *{1: (64, 4096), 2: (7, 224), 3: (7, 48)}[rank])] * rank
    if rng.random() < 0.25:
        size[0] = sample_size(rng, 1, 2 * size[0])
    stride, dilation = rng.choice(((1, 1),) * 7 + ((2, 1),) * 4 + ((1, 2),))
    if rank == 3:  # Larger filters and eight stride phases take too long to build.
        filter_size, stride = min(filter_size, 3), 1
    window = f"filter={filter_size} stride={stride} dilation={dilation}"
    return _sample_conv_operation(
        rng,
        f"n={sample_size(rng, 1, 128)} c={channels} k={filters} groups={groups} "
        f"size={'x'.join(map(str, size))} {window} padding={filter_size // 2 * dilation}",
    )


def _sample_network_conv(rng: random.Random) -> str:
    """A layer of ResNet, ResNeXt, RegNet, MobileNet, EfficientNet, ConvNeXt or a ViT."""
    stage, stride = rng.randrange(4), rng.choice((1, 1, 2))
    resnet, convnext, mobilenet = 64 << stage, 96 << stage, (24, 40, 96, 160)[stage]
    length, group_width = 56 >> stage, rng.choice((8, 16, 24))
    regnet = group_width * (3 << stage)
    layers = (  # (channels, filters, groups, input length, filter size, stride)
        (3, 64, 1, 224, 7, 2),
        (3, 32, 1, 224, 3, 2),
        rng.choice(((3, 96, 1, 224, 4, 4), (3, 768, 1, 224, 16, 16))),
        (resnet, resnet, 1, length * stride, 3, stride),
        (resnet, 4 * resnet, 1, length, 1, 1),
        (4 * resnet, resnet, 1, length * stride, 1, stride),
        (2 * resnet, 2 * resnet, 32, length * stride, 3, stride),
        (regnet, regnet, regnet // group_width, length * stride, 3, stride),
        (mobilenet, 6 * mobilenet, 1, length, 1, 1),
        (6 * mobilenet, mobilenet, 1, length, 1, 1),
        (*[6 * mobilenet] * 3, length * stride, rng.choice((3, 5)), stride),
        (*[convnext] * 3, length, 7, 1),
        (convnext // 2, convnext, 1, 2 * length, 2, 2),
    )
    channels, filters, groups, length, filter_size, stride = rng.choice(layers)
    padding = 0 if filter_size == stride else filter_size // 2
    return _sample_conv_operation(
        rng,
        f"n={rng.choice((1, 1, 8, 32, 128))} c={channels} k={filters} groups={groups} "
        f"size={length}x{length} filter={filter_size} stride={stride} padding={padding}",
    )


def _sample_conv_operation(rng: random.Random, sizes: str) -> str:
    layout = rng.choice(("last",) * 3 + ("first",))
    return f"{rng.choice(_CONV_OPERATIONS)} {sizes} layout=channels_{layout}"
