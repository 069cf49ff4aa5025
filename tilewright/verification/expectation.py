"""The values that a problem's outputs must have, for given inputs."""

import functools
import itertools
from collections.abc import Sequence

import attrs
import numpy as np

from algorithms.host_array import HostArray
from algorithms.problems import BaseProblem, ReferenceSample
from concepts import (
    FP32,
    FP64,
    I32,
    DataType,
    ElementwiseOperation,
    PassThrough,
    TensorSpec,
    Verdict,
)
from tilewright.accuracy import check_accuracy
from tilewright.verification.device_operations import apply_operation

THOROUGH, QUICK = 2**21, 2**17
"""The most values of an output that are compared."""


@attrs.frozen(eq=False)
class _ExpectedOutput:
    sample: ReferenceSample
    values: HostArray
    magnitudes: HostArray
    data_type: type[DataType]
    accumulation: type[DataType]

    def check_output(self, output: HostArray, tolerance: float) -> Verdict:
        return check_accuracy(
            output[self.sample.index].astype(np.float64),
            self.values,
            self.magnitudes,
            depth=self.sample.term_count,
            data_type=self.data_type,
            accumulation=self.accumulation,
            tolerance=tolerance,
            position=self._to_output_index,
        )

    def _to_output_index(self, sample_index: tuple[int, ...]) -> tuple[int, ...]:
        if not self.sample.index:
            return sample_index
        grid = np.broadcast_arrays(*self.sample.index)
        rank = grid[0].ndim
        return (*(int(axis[sample_index[:rank]]) for axis in grid), *sample_index[rank:])


class ExpectedOutputs:
    """The problem's float64 reference, between its operands' elementwise operations.

    `inputs` have canonical axes, and `parameters` holds the values of each operand's operation
    and then of each inner operation. With `integer_valued` inputs the accumulation is exact, which
    makes the check stricter.
    """

    def __init__(
        self,
        problem: BaseProblem,
        inputs: Sequence[HostArray],
        parameters: Sequence[Sequence[float]],
        *,
        max_outputs: int = THOROUGH,
        integer_valued: bool = False,
    ) -> None:
        specs, self._accumulation = problem.specs, problem.accumulation_data_type
        main_count = len(inputs) - problem.auxiliary_count
        output_slots = slice(len(inputs), len(specs))
        self._may_wrap = all(
            s.data_type is I32 for s in (*specs[:main_count], *specs[output_slots])
        )
        self._apply_operation = functools.partial(
            apply_operation,
            accumulation=self._accumulation,
            may_wrap=self._may_wrap,
            device=problem.device,
        )
        main_inputs, auxiliaries = list(inputs[:main_count]), iter(inputs[main_count:])
        for slot, spec in enumerate(specs[:main_count]):
            if spec.operation is not PassThrough:
                main_inputs[slot] = self._apply_operation(
                    spec.operation,
                    parameters[slot],
                    inputs[slot],
                    (),
                    result_type=self._accumulation,
                )
                integer_valued = False
        self._is_exact = integer_valued or self._accumulation.is_integer
        inner_functions = [
            functools.partial(self._apply_inner_operation, *pair)
            for pair in zip(problem.inner_operations, parameters[len(specs) :], strict=True)
        ]
        problem = problem.with_inner_functions(inner_functions)
        samples = problem.compute_reference(main_inputs, max_outputs)
        self._outputs = [
            self._apply_epilogue(
                sample, spec, values, [*itertools.islice(auxiliaries, spec.operation.arity)]
            )
            for sample, spec, values in zip(
                samples, specs[output_slots], parameters[output_slots], strict=True
            )
        ]

    def check_outputs(self, outputs: Sequence[HostArray], tolerance: float = 0) -> Verdict:
        pairs = zip(self._outputs, outputs, strict=True)
        objections = (
            f"output {index}: {text}" if len(outputs) > 1 else text
            for index, (expected, output) in enumerate(pairs)
            for text in expected.check_output(output, tolerance).objections
        )
        return Verdict(tuple(objections))

    def _apply_inner_operation(
        self, operation: type[ElementwiseOperation], parameters: Sequence[float], values: HostArray
    ) -> HostArray:
        if operation is PassThrough:
            return values
        result_type = self._accumulation
        result = self._apply_operation(operation, parameters, values, (), result_type=result_type)
        return result.astype(np.float64)

    def _apply_epilogue(
        self,
        sample: ReferenceSample,
        spec: TensorSpec,
        parameters: Sequence[float],
        auxiliaries: Sequence[HostArray],
    ) -> _ExpectedOutput:
        accumulation, data_type, values = self._accumulation, spec.data_type, sample.values
        if accumulation.is_integer and self._may_wrap:
            values = values.astype(np.int64).astype(np.int32).astype(np.float64)
        magnitudes = abs(values) if self._is_exact else sample.compute_magnitudes()
        has_operation = spec.operation is not PassThrough
        is_narrowed = data_type is not accumulation or magnitudes.max(initial=0) >= 2**31
        if has_operation or (data_type.is_integer and is_narrowed):
            ds = [d[sample.index] for d in auxiliaries]
            float_type = FP64 if FP64 in (accumulation, data_type) else FP32
            result_type = data_type if data_type.is_integer else float_type
            values = self._apply_operation(
                spec.operation, parameters, values, ds, result_type=result_type
            ).astype(np.float64)
            magnitudes = magnitudes + sum(abs(x.astype(np.float64)) for x in (values, *ds))
        # Integer sums are exact, but an epilogue that converts them to floating point is not.
        if accumulation.is_integer and has_operation and not data_type.is_integer:
            accumulation = FP32
        return _ExpectedOutput(sample, values, magnitudes, data_type, accumulation)
