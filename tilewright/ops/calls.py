"""The array functions' adapter to the launch path: build the problem, then select its kernel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import DeviceArray
from algorithms.runtime.binding import bind_operands
from algorithms.runtime.execution import Call, PlanEntry, check_distinct_elements, execute_call
from algorithms.runtime.prepacked import ConstantArray
from algorithms.typed.kernel import Kernel, KernelClass
from tilewright.selection.planning import plan_best_kernel


@attrs.define
class ArrayCall(Call):
    """A call of an array function. Without a `kernel`, selection picks one."""

    kernel: KernelClass | None

    def build_problem(
        self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]
    ) -> tuple[BaseProblem, Sequence[DeviceArray]]:
        """Checks the operands. Returns the problem and its outputs, which need have no buffers."""
        raise NotImplementedError

    def make_plan(self, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray]) -> PlanEntry:
        kernel: object = self.kernel
        is_class = isinstance(kernel, type) and issubclass(kernel, Kernel)
        if kernel is not None and not (is_class and hasattr(kernel, "signature")):
            raise TypeError(
                f"kernel must be a kernel class, such as a builder's Instance; got {kernel!r}"
            )
        problem, outputs = self.build_problem(inputs, outputs)
        problem = _mark_constants(problem, inputs)
        if self.kernel is None:
            return plan_best_kernel(problem, inputs[0].device, outputs)
        return self.plan_forced_kernel(problem, outputs)

    def plan_forced_kernel(self, problem: BaseProblem, outputs: Sequence[DeviceArray]) -> PlanEntry:
        assert self.kernel is not None
        return PlanEntry(self.kernel.plan(problem, outputs[0].device), outputs)

    def get_problem(self) -> BaseProblem:
        """The problem, with its device, that the call would solve. Nothing is built or run."""
        if self.kernel is not None:
            raise TypeError("kernel= forces a kernel, which leaves nothing to choose")
        binding = bind_operands(self.inputs, self.outputs, self.device)
        for name, output in zip(self.outputs, binding.outputs, strict=True):
            check_distinct_elements(name, output)
        problem, _ = self.build_problem(binding.inputs, binding.outputs)
        problem = _mark_constants(problem, binding.inputs)
        return problem.with_device(binding.inputs[0].device.default_queue_device)


def _mark_constants(problem: BaseProblem, inputs: Sequence[DeviceArray]) -> BaseProblem:
    roles = [problem.roles[slot] for slot, x in enumerate(inputs) if isinstance(x, ConstantArray)]
    return attrs.evolve(problem, constants=roles) if roles else problem


def array_function[**P](make_call: Callable[P, ArrayCall]) -> Callable[P, Any]:
    """Turns a function that describes a call into one that runs it.

    Overloads above the decorated function give the result's type for each kind of array.
    The result's attribute `get_problem` takes the same arguments, for `explain` and `tune`.
    """

    @functools.wraps(make_call)
    def run_call(*args: P.args, **kwargs: P.kwargs) -> Any:
        outputs = execute_call(make_call(*args, **kwargs))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def get_problem(*args: P.args, **kwargs: P.kwargs) -> BaseProblem:
        return make_call(*args, **kwargs).get_problem()

    vars(run_call)["get_problem"] = get_problem
    return run_call
