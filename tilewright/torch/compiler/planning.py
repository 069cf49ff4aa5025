"""From steps to plans, through the array functions and their selection."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import attrs

from algorithms.placement import Placement
from algorithms.problems import BaseProblem
from algorithms.runtime.backend import BuildError
from algorithms.runtime.plan import Plan
from algorithms.scheduling.copies import schedule_copy
from algorithms.scheduling.schedule import Schedule
from concepts import Add, chain
from tilewright.ops.calls import ArrayCall
from tilewright.profiling.trials import get_build_thread_count
from tilewright.selection.candidates import get_offered_kernels
from tilewright.selection.planning import plan_best_kernel
from tilewright.selection.ranking import rank_by_estimate, rank_choices
from tilewright.torch.compiler.ir import WEIGHT_NAMES, Step, Value


class BoundStep(NamedTuple):
    """A step as a plan takes it. A copy has no problem."""

    step: Step
    problem: BaseProblem | None
    operands: list[Value]
    parameters: Sequence[float]


def bind_step(step: Step) -> BoundStep:
    if step.is_copy:
        return BoundStep(step, None, step.inputs + step.outputs, ())
    call = _describe_call(step)
    inputs, outputs = [*call.inputs.values()], [*call.outputs.values()]
    problem, _ = call.build_problem(inputs, outputs)
    main_inputs = inputs[: problem.input_count - problem.auxiliary_count]
    constants = [
        role for role, x in zip(problem.roles, main_inputs, strict=False) if x.buffer.constant
    ]
    problem = attrs.evolve(problem, constants=frozenset(constants)).with_device(outputs[0].device)
    return BoundStep(step, problem, inputs + outputs, call.parameters)


def _describe_call(step: Step) -> ArrayCall:
    keywords: dict[str, Any] = step.tensors | step.settings
    keywords["out"] = step.outputs[0] if len(step.outputs) == 1 else tuple(step.outputs)
    if step.input_operation:
        keywords["input_ops"] = step.input_operation, *[None] * (len(step.tensors) > 1)
    make_call: Callable[..., ArrayCall] = step.function.__wrapped__
    if step.is_pointwise:
        return make_call(step.epilogue, keywords.pop("x"), *step.auxiliaries, **keywords)
    if step.has_epilogue:
        keywords["epilogue"] = step.epilogue, *step.auxiliaries
        if step.function in WEIGHT_NAMES and (bias := keywords.pop("bias", None)):
            keywords["epilogue"] = chain(Add(), step.epilogue), bias, *step.auxiliaries
    return make_call(**keywords)


def is_supported(step: Step) -> bool:
    try:
        problem = _get_problem(step)
    except (ValueError, TypeError):  # The array function refuses the operands.
        return False
    return any(kernel.supports(problem) for kernel in get_offered_kernels(problem))


def estimate_seconds(step: Step) -> float:
    """By the cost model of the step's best kernel. It is infinite if no kernel supports it."""
    problem = _get_problem(step)
    return min((choice.estimate(problem) for choice in rank_by_estimate(problem)), default=math.inf)


def _get_problem(step: Step) -> BaseProblem:
    problem = bind_step(step).problem
    assert problem is not None  # Only a copy has none.
    return problem


def build_plans(steps: Sequence[BoundStep]) -> list[Plan]:
    """Builds in parallel. Equal steps share a plan, in this region and in later ones."""
    if not steps:
        return []
    keys = [
        (BoundStep, step.problem or tuple(operand.form for operand in step.operands))
        for step in steps
    ]
    distinct, device = dict(zip(keys, steps, strict=True)), steps[0].operands[0].device
    plans: dict[object, Plan] = {key: plan for key in distinct if (plan := device.plans.get(key))}
    schedules = {key: _schedule_step(step) for key, step in distinct.items() if key not in plans}
    thread_count = get_build_thread_count()
    device.prebuild_programs(
        {x for _, each in schedules.values() for x in each.sources}, thread_count
    )

    def build_plan(key: Any) -> Plan:
        name, schedule = schedules[key]
        try:
            plan = Plan(name, device, schedule)
        except BuildError:
            if (problem := distinct[key].problem) is None:
                raise
            plan = plan_best_kernel(problem, device, ()).plan  # It tries the other families.
        device.plans.insert(key, plan)
        return plan

    with ThreadPoolExecutor(thread_count, "tilewright-build") as pool:
        plans.update(zip(schedules, pool.map(build_plan, schedules), strict=True))
    return [plans[key] for key in keys]


def _schedule_step(step: BoundStep) -> tuple[str, Schedule]:
    """The name of the step's best kernel, and its schedule."""
    first = step.operands[0]
    if step.problem is None:
        source, destination = map(Placement.from_array, step.operands)
        return "copy", schedule_copy(source, destination, first.data_type, first.device.target)
    problem = step.problem.with_device(first.device.default_queue_device)
    choice = next(rank_choices(problem))
    return choice.kernel.instance_string(), choice.kernel.schedule(
        problem.with_split(choice.split_k), first.device
    )
