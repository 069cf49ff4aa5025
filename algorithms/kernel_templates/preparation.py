"""Finding the launches of a template that depend only on the problem's constant operands."""

from algorithms.kernel_templates.problem import TemplateProblem
from algorithms.kernel_templates.source import KernelSource
from algorithms.kernel_templates.tracing import (
    OperationArgument,
    ScalarArgument,
    TensorView,
    Trace,
    TracedLaunch,
    TracedTensor,
)


def partition_launches(
    source: KernelSource, problem: TemplateProblem, trace: Trace
) -> tuple[list[TracedLaunch], list[TracedLaunch]]:
    """The launches of the schedule's `prepare` phase, and the others.

    A launch is prepared if it takes no run-time parameter, reads only constant operands, and
    writes only workspaces that no other launch writes.
    """
    if not problem.constants:
        return [], trace.launches
    inputs = zip(filter(None, trace.inputs), problem.roles, problem.specs, strict=False)
    constants = {
        tensor
        for tensor, role, spec in inputs
        if role in problem.constants and not spec.operation.parameter_names
    }
    writes = [tensor for x in trace.launches for tensor in find_written_tensors(source, x)]
    exclusive = {tensor for tensor in trace.workspaces if writes.count(tensor) == 1}
    prepare, launches = list[TracedLaunch](), list[TracedLaunch]()
    for launch in trace.launches:
        allowed = constants | (exclusive & find_written_tensors(source, launch))
        (prepare if _uses_only(launch, allowed) else launches).append(launch)
    return prepare, launches


def find_written_tensors(source: KernelSource, launch: TracedLaunch) -> set[TracedTensor]:
    kinds = source.functions[launch.function_name].parameters
    return {
        value.tensor
        for name, value in launch.arguments.items()
        if isinstance(value, TensorView) and kinds[name] != "input"
    }


def _uses_only(launch: TracedLaunch, tensors: set[TracedTensor]) -> bool:
    return all(
        value.tensor in tensors
        if isinstance(value, TensorView)
        else not isinstance(value, ScalarArgument | OperationArgument)
        for value in launch.arguments.values()
    )
