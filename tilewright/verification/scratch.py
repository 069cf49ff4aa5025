"""Scratch operands for a problem, on which kernels are verified and timed."""

import functools
import itertools
import math
import time
from collections.abc import Iterator

import numpy as np

from algorithms.host_array import HostArray
from algorithms.placement import MAX_ALIGNMENT, Placement, round_up
from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import DeviceArray, empty
from algorithms.runtime.loader import resolve_device
from algorithms.runtime.numpy_types import NUMPY_TYPES
from algorithms.runtime.plan import Plan
from algorithms.runtime.transfers import to_device
from concepts import U8, DataType, ElementwiseOperation, Verdict
from tilewright.problems.settings import Fill
from tilewright.verification.expectation import THOROUGH, ExpectedOutputs

_GUARD_ELEMENTS = 512  # elements around an operand
_PERIOD = 262_139  # A prime, so that a wrong stride never reads the same values.
_EVICTION_BYTES = 128 * 2**20  # NVIDIA's driver reports its L1 as the cache, so this is a constant.


class ScratchOperands:
    """Operands for a `problem` that has a signature, each in a flat buffer between guard regions.

    `max_outputs` limits the number of compared elements. 0 disables the comparison.
    """

    def __init__(
        self, problem: BaseProblem, fill: Fill = Fill.INTEGERS, max_outputs: int = THOROUGH
    ) -> None:
        check_memory_fit(problem)
        self.problem, self.device = problem, resolve_device(problem.device)
        operations = *(spec.operation for spec in problem.specs), *problem.inner_operations
        parameters = [tuple(_get_default_parameters(operation)) for operation in operations]
        self._parameters = (*itertools.chain(*parameters), *problem.scalar_parameters)
        lengths = [placement.span + 2 * _GUARD_ELEMENTS for placement in problem.placements]
        input_count = problem.input_count
        self._main_input_count = input_count - problem.auxiliary_count
        host_arrays = [
            np.resize(_generate_values(problem, slot, fill), lengths[slot])
            for slot in range(input_count)
        ]
        inputs = list(map(_make_host_view, host_arrays, problem.placements))
        problem.adjust_test_inputs(inputs[: self._main_input_count])
        self._expected = None
        if max_outputs:
            integer_valued = fill is not Fill.REALS and problem.is_exact_on_integers
            self._expected = ExpectedOutputs(
                problem, inputs, parameters, max_outputs=max_outputs, integer_valued=integer_valued
            )
        self._allocations = [to_device(host, self.device) for host in host_arrays]
        for spec, length in zip(problem.specs[input_count:], lengths[input_count:], strict=True):
            self._allocations.append(empty((length,), spec.data_type, self.device))
        self.arrays = list(map(_make_device_view, self._allocations, problem.placements))

    def verify_plan(self, plan: Plan) -> Verdict:
        """Run `plan` once on poisoned outputs, to detect missing and out-of-bounds writes too."""
        output_slots = range(self.problem.input_count, len(self.arrays))
        for slot in output_slots:
            allocation = self._allocations[slot]
            poison = np.full(allocation.shape, _get_poison(allocation.data_type))
            self.device.copy_to_device(allocation.buffer, poison.view(np.uint8))
        plan.run(self.arrays, self._parameters)
        if self._expected is None:
            self.device.synchronize()
            return Verdict()
        outputs = []
        for slot in output_slots:
            allocation, placement = self._allocations[slot], self.problem.placements[slot]
            host, poison = allocation.numpy(), _get_poison(allocation.data_type)
            bits = host.view(poison.dtype)
            written_count = np.count_nonzero(_make_host_view(bits, placement) != poison)
            if stray_count := np.count_nonzero(bits != poison) - written_count:
                return Verdict((f"it wrote {stray_count:,} values outside its result",))
            missing_count = math.prod(placement.shape) - written_count
            if missing_count and poison.itemsize > 1:  # A valid byte may equal the poison.
                return Verdict((f"it left {missing_count:,} values unwritten",))
            outputs.append(_make_host_view(host, placement))
        return self._expected.check_outputs(outputs)

    def time_plan(self, plan: Plan, call_count: int) -> float:
        """Return the mean wall time in seconds of `call_count` back-to-back calls.

        The time excludes the `prepare` phase, which packs the problem's constants once.
        """
        operand_sets = itertools.islice(self._operand_sets, call_count)
        queue, workspaces = plan.device.queue, plan.allocate_workspaces()
        plan.prepare(queue, self.arrays, workspaces)
        self.device.synchronize()
        start = time.perf_counter()
        for arrays in operand_sets:
            plan.launch(queue, arrays, workspaces, self._parameters)
        self.device.synchronize()
        return (time.perf_counter() - start) / call_count

    @functools.cached_property
    def _operand_sets(self) -> Iterator[list[DeviceArray]]:
        """On a GPU, enough copies of the inputs that each is evicted before its next use."""
        originals = self._allocations[: self._main_input_count]
        size = sum(x.shape[0] * x.data_type.size for x in originals)
        set_count = min(math.ceil(_EVICTION_BYTES / size), 64) if self.device.target.is_gpu else 1
        sets = [self.arrays]
        host_arrays = [original.numpy() for original in originals] if set_count > 1 else []
        for _ in range(set_count - 1):
            copies = (to_device(host, self.device) for host in host_arrays)
            views = map(_make_device_view, copies, self.problem.placements)
            sets.append([*views, *self.arrays[len(host_arrays) :]])
        return itertools.cycle(sets)


def _get_poison(data_type: type[DataType]) -> HostArray:
    """Return the poison as an unsigned integer. All bits set is NaN in every float type."""
    byte = 0x7F if data_type.is_integer else 0xFF
    return np.full(data_type.size, byte, np.uint8).view(f"u{data_type.size}")


def check_memory_fit(problem: BaseProblem) -> None:
    """Raise `ValueError` if `problem` is empty, or if its operands exceed the device's memory."""
    if not problem.is_valid():
        raise ValueError(f"every size must be at least 1 in {problem.format_text()}")
    device = resolve_device(problem.device)
    pairs = zip(problem.placements, problem.specs, strict=True)
    sizes = [
        (placement.span + 2 * _GUARD_ELEMENTS) * spec.data_type.size for placement, spec in pairs
    ]
    # A CPU's memory also holds the host's copies.
    memory_limit = device.memory_bytes // (1 if device.target.is_gpu else 2)
    for description, required, limit in (
        ("its largest operand takes", max(sizes), device.target.max_buffer_bytes),
        ("its operands take", sum(sizes), memory_limit),
    ):
        if required > limit:
            raise ValueError(
                f"the problem is too large for {device.name}: "
                f"{description} {required:,} bytes, and the limit is {limit:,}"
            )


def _generate_values(problem: BaseProblem, slot: int, fill: Fill) -> HostArray:
    data_type = problem.specs[slot].data_type
    rng = np.random.default_rng(slot)
    values: HostArray
    if slot >= problem.input_count - problem.auxiliary_count:
        # Auxiliary values are positive, because one may be a variance.
        values = rng.integers(1, 4, _PERIOD)
    elif fill is Fill.ZEROS:
        values = np.zeros(_PERIOD)
    elif not (problem.is_multilinear or data_type.is_integer):
        values = rng.standard_normal(_PERIOD)
    elif fill is Fill.REALS and not data_type.is_integer:
        values = rng.random(_PERIOD) - slot % 2 / 2
    else:
        values = rng.integers(-1, 2, _PERIOD) + (data_type is U8)
    return values.astype(NUMPY_TYPES[data_type])


def _get_default_parameters(operation: type[ElementwiseOperation]) -> Iterator[float]:
    for stage in operation.stages:
        try:
            yield from stage().parameters
        except TypeError:  # The parameters have no defaults.
            yield from [1] * len(stage.parameter_names)


def _get_start_offset(placement: Placement, size: int) -> int:
    """Return the operand's element offset in its allocation that gives `placement.alignment`."""
    start = round_up(_GUARD_ELEMENTS // 2 - placement.offset_range[0], _GUARD_ELEMENTS // 2)
    return start + placement.alignment % MAX_ALIGNMENT // size


def _make_host_view(allocation: HostArray, placement: Placement) -> HostArray:
    strides = [stride * allocation.itemsize for stride in placement.strides]
    offset = _get_start_offset(placement, allocation.itemsize) * allocation.itemsize
    return np.ndarray(
        placement.shape, allocation.dtype, allocation.view(np.uint8).data, offset, strides
    )


def _make_device_view(allocation: DeviceArray, placement: Placement) -> DeviceArray:
    return allocation.view(
        placement.shape, placement.strides, _get_start_offset(placement, allocation.data_type.size)
    )
