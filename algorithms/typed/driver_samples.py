"""Small problems on which to verify an engine, with their operands and NumPy's result."""

import math
from collections.abc import Iterator
from typing import Any

import attrs

from algorithms.contraction import DIMENSIONS, Contraction, Dimension, View
from algorithms.geometry import Geometry, compute_effective_filter_size
from algorithms.host_array import HostArray
from algorithms.lazy_modules import np
from algorithms.lowering import lower
from algorithms.placement import Placement
from algorithms.problems import AnyProblem, Problem
from algorithms.runtime.numpy_types import NUMPY_TYPES
from concepts import PassThrough

_MAX_SAMPLE_BYTES = 2**28
_MAX_GATHERED_ELEMENTS = 2**25
_MAX_NONZERO_TERMS = 512


def enumerate_samples(problem: AnyProblem) -> Iterator[AnyProblem]:
    """Yield problems with the types and axis orders of `problem`, and no elementwise operation.

    The first has several tiles and a tail along each dimension, however small `problem` is. The
    later ones are closer to `problem`, for engines that accept only certain sizes.
    """
    signature: Any = problem.signature
    operations = {name: PassThrough for name in vars(signature) if name.endswith("_operation")}
    unfused = attrs.evolve(
        problem, signature=attrs.evolve(signature, auxiliaries=(), **operations), operands=None
    )
    a, b, *_, result = problem.placements
    for sample in _resize(unfused, 16, True), _resize(unfused, 256, False), unfused:
        pairs = zip(sample.shapes, (a, b, result), strict=True)
        operands = tuple(Placement.packed(shape, original.order) for shape, original in pairs)
        sample = attrs.evolve(sample, operands=operands)
        if sample.num_bytes() <= _MAX_SAMPLE_BYTES and all(map(_is_small, lower(sample))):
            yield sample


def make_operands(sample: AnyProblem) -> tuple[HostArray, HostArray]:
    """Return the buffers of a and b: small integers, which accumulate exactly in any order."""
    random = np.random.default_rng(0)
    term_count = sample.num_ops() // 2 // math.prod(sample.shapes[-1])
    operands = []
    for slot, density in enumerate((_MAX_NONZERO_TERMS / max(term_count, 1), 1)):
        dtype, size = NUMPY_TYPES[sample.specs[slot].data_type], sample.placements[slot].span
        values = random.integers(0 if dtype.kind == "u" else -1, 2, size, np.int8)
        operands.append((values * (random.random(size, np.float32) < density)).astype(dtype))
    return operands[0], operands[1]


def compute_result(sample: AnyProblem, a: HostArray, b: HostArray) -> HostArray:
    """Return the result's flat buffer, computed from the flat buffers `a` and `b`."""
    result = np.zeros(sample.placements[-1].span, np.float32)
    for c in lower(sample):
        accumulators = _gather(a, c, c.a, ("g", "m", "k")) @ _gather(b, c, c.b, ("g", "k", "n"))
        addresses, is_inside = _compute_addresses(c, c.e, ("g", "m", "n"))
        result[addresses[is_inside]] = accumulators[is_inside]
    dtype = NUMPY_TYPES[sample.specs[-1].data_type]
    if dtype.kind in "iu":
        result = result.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return result.astype(dtype)


def _resize(problem: AnyProblem, period: int, may_grow: bool) -> AnyProblem:
    """Extents keep their remainder modulo `period`, on which vector widths and tails depend."""

    def resize(extent: int, minimum: int, step: int, may_grow: bool = may_grow) -> int:
        resized = minimum + (extent - minimum) % step
        return resized if may_grow and extent > 1 else min(extent, resized)

    if isinstance(problem, Problem):
        m, n, k = (resize(extent, 136, period) for extent in (problem.m, problem.n, problem.k))
        return attrs.evolve(problem, m=m, n=n, k=k, batch=tuple(min(x, 2) for x in problem.batch))

    def resize_image(geometry: Geometry) -> Iterator[int]:
        filter_size = compute_effective_filter_size(geometry.filter, geometry.dilation)
        for axis, filter_extent in enumerate(filter_size):
            is_row = axis == len(geometry.size) - 1
            step = geometry.stride[axis] * (period // 2 if is_row else 2)
            minimum = max(filter_extent - sum(geometry.padding[axis]), 1) + step
            yield resize(geometry.size[axis], minimum, step)

    groups, in_channels, out_channels = (
        resize(count, 64, 2 * period, may_grow=False)
        for count in (
            problem.groups,
            problem.in_channels // problem.groups,
            problem.out_channels // problem.groups,
        )
    )
    return attrs.evolve(
        problem,
        batch=min(problem.batch, 2),
        groups=groups,
        in_channels=groups * in_channels,
        out_channels=groups * out_channels,
        geometry=attrs.evolve(problem.geometry, size=tuple(resize_image(problem.geometry))),
    )


def _is_small(contraction: Contraction) -> bool:
    g, m, n, k = map(contraction.extent, DIMENSIONS)
    return g * max(m * k, k * n, m * n) <= _MAX_GATHERED_ELEMENTS


def _gather(
    memory: HostArray, contraction: Contraction, view: View, dimensions: tuple[Dimension, ...]
) -> HostArray:
    addresses, is_inside = _compute_addresses(contraction, view, dimensions)
    values: HostArray = memory.astype(np.float32).take(addresses, mode="clip") * is_inside
    return values


def _compute_addresses(
    contraction: Contraction, view: View, dimensions: tuple[Dimension, ...]
) -> tuple[HostArray, HostArray]:
    """Return each element's address, and a mask that is false for padding."""
    axes = [axis for dimension in dimensions for axis in contraction.get_axes(dimension)]
    indices = np.indices([axis.extent for axis in axes], sparse=True)
    addresses, *coordinates = (
        sum(
            (index * int(form.get_step(axis)) for index, axis in zip(indices, axes, strict=True)),
            np.array(form.start),
        ).reshape([contraction.extent(dimension) for dimension in dimensions])
        for form in (view.address, *view.windows)
    )
    is_inside = np.ones(addresses.shape, bool)
    for coordinate, window in zip(coordinates, view.windows, strict=True):
        is_inside &= (coordinate >= 0) & (coordinate < window.limit)
    return addresses, is_inside
