"""Verifying an engine on an untested driver, before this process builds any of its programs."""

import functools
from collections.abc import Callable, Iterable

import attrs

from algorithms.lazy_modules import np
from algorithms.opencl.engine import Engine
from algorithms.problems import AnyProblem
from algorithms.runtime.backend import Backend, ProbeData, VerificationError
from algorithms.scheduling import scheduler
from algorithms.typed import driver_samples

_POISON_BYTE = 0x7B  # It fills the result, so that an element that is not written is a mismatch.
_INEXACT_TOLERANCE = 0.01  # The expected values are whole numbers.


def verify_engine(
    engine: Engine,
    name: str,
    problem: AnyProblem,
    device: Backend,
    find_objections: Callable[[AnyProblem], Iterable[str]],
) -> None:
    """Raises `VerificationError` unless the engine is correct on a small sample of `problem`.

    `name` is the kernel's, and `find_objections` gives its family's objections to a sample.
    """

    def is_supported(sample: AnyProblem) -> bool:
        return not (
            any(find_objections(sample)) or scheduler.find_objections(engine, sample, device.target)
        )

    def run_probe(variants: list[AnyProblem], is_size_specific: bool = False) -> str:
        schedules = [scheduler.make_schedule(engine, x, device.target) for x in variants]
        make_data = functools.partial(_make_probe_data, variants[0])
        return device.run_probe(schedules, make_data, is_size_specific)

    supported = filter(is_supported, driver_samples.enumerate_samples(problem))
    failure = "it supports no small problem without elementwise operations"
    if sample := next(supported, None):
        # Split-K generates other code, which any later problem may use.
        variants = (attrs.evolve(sample, k_batch=count, auto_split=False) for count in (1, 2))
        failure = run_probe(list(filter(is_supported, variants)) or [sample])
        # llvmpipe silently ends a work-item's loops after 65,535 iterations in all.
        if not failure and device.is_software_rasterizer and _is_larger(problem, sample):
            full_size = next((x for x in supported if x.shapes == problem.shapes), None)
            failure = (
                "a software rasterizer truncates long loops, and the problem is too large to check"
            )
            if full_size:
                failure = run_probe([full_size], is_size_specific=True)
    if failure:
        raise VerificationError(f"{name} failed verification on {device}: {failure}")


def _is_larger(problem: AnyProblem, sample: AnyProblem) -> bool:
    shapes = zip(problem.shapes, sample.shapes, strict=True)
    return any(np.greater(shape, sample_shape).any() for shape, sample_shape in shapes)


def _make_probe_data(sample: AnyProblem) -> ProbeData:
    a, b = driver_samples.make_operands(sample)
    expected = driver_samples.compute_result(sample, a, b)
    tolerance = 0 if sample.is_exact_on_integers else _INEXACT_TOLERANCE
    return ProbeData([a, b, np.full(expected.nbytes, _POISON_BYTE, np.uint8)], expected, tolerance)
