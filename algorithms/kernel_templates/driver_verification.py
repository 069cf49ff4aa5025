"""Verifying a template's kernel on an untested driver, before this process builds it."""

from typing import Any

import attrs

from algorithms.kernel_templates.problem import TemplateProblem
from algorithms.lazy_modules import np
from algorithms.placement import Placement
from algorithms.runtime.backend import Backend, ProbeData, VerificationError
from algorithms.runtime.numpy_types import NUMPY_TYPES

_POISON_BYTE = 0x7B
_RELATIVE_TOLERANCES = {1: 0.25, 2: 2e-2, 4: 1e-3, 8: 1e-3}
"""By the result's size in bytes. They tell a miscompiled kernel from rounding, and no more."""


def verify_template(kernel: Any, problem: TemplateProblem, device: Backend) -> None:
    """Runs the problem with packed operands and no elementwise operations, in a child process."""
    signature, input_count = kernel.get_signature(), len(problem.tensor_names)
    placements = problem.placements[:input_count] + problem.placements[problem.input_count :]
    operands = tuple(Placement.packed(each.shape, each.order) for each in placements)
    sample = attrs.evolve(problem, signature=signature, operands=operands)
    plain_kernel = kernel.family.build(signature, kernel.traits.algorithm).Instance
    failure = device.run_probe(
        [plain_kernel.schedule(sample, device)],
        lambda: _make_probe_data(sample),
        is_size_specific=device.is_software_rasterizer,
    )
    if failure:
        name = kernel.instance_string("short")
        raise VerificationError(f"{name} failed verification on {device}: {failure}")


def _make_probe_data(sample: TemplateProblem) -> ProbeData:
    random, dtypes = np.random.default_rng(0), [NUMPY_TYPES[s.data_type] for s in sample.specs]
    operands = [*zip(sample.placements, dtypes, strict=True)]
    inputs = [random.integers(1, 4, p.shape).astype(t) for p, t in operands[: sample.input_count]]
    sample.adjust_test_inputs(inputs)
    buffers = [
        x.transpose(p.order).ravel() for x, p in zip(inputs, sample.placements, strict=False)
    ]
    for placement, dtype in operands[sample.input_count :]:
        buffers.append(np.full(placement.span * dtype.itemsize, _POISON_BYTE, np.uint8))
    values = sample.compute_reference(inputs, 0)[-1].values.transpose(sample.placements[-1].order)
    scale = abs(values[np.isfinite(values)]).max(initial=0)
    tolerance = _RELATIVE_TOLERANCES[dtypes[-1].itemsize] * scale + (dtypes[-1].kind in "iu")
    return ProbeData(buffers, values.astype(dtypes[-1]).ravel(), tolerance, sample.scalars)
