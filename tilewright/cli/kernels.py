"""The commands that inspect kernels: `instances`, `describe`, `diff` and `source`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from algorithms import (
    ConvProblem,
    Operation,
    Problem,
    WinogradBuilder,
    instances,
)
from algorithms.ck.short_strings import ShortString
from algorithms.kernel_templates.family import TemplateFamily
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import TARGETS
from algorithms.problems import BaseProblem
from algorithms.typed.kernel import KernelClass
from algorithms.typed.kernel_family import AnyKernelFamily, KernelFamily
from reflect import Difference, describe, diff, families, format_value
from tilewright.cli.kernel_names import resolve_choice, resolve_name
from tilewright.cli.output import Report, print_status
from tilewright.cli.template_kernels import find_template_kernels, make_sample_problem
from tilewright.problems.commands import parse, parse_problem
from tilewright.problems.key_value import OPERATION_NAMES, OPERATIONS
from tilewright.problems.values import select_option
from tilewright.profiling.profiler import get_profiled_kernels
from tilewright.selection.requests import resolve_target
from tilewright.selection.samples import make_sample_problems


def select_families[F: AnyKernelFamily](name: str | None, kind: type[F]) -> list[F]:
    families_by_name = {family.name.lower(): family for family in families(kind)}
    if name:
        return [select_option("--family", name.lower(), families_by_name)]
    return list(families_by_name.values())


def find_shipped_kernels(
    operation_name: str | None, dtype: str, layout: str | None, rank: int
) -> Iterator[KernelClass]:
    operations = list(Operation)
    if operation_name:
        operations = [select_option("--operation", operation_name, OPERATIONS)]
    elif layout:
        is_matrix = set(layout.lower()) <= set("rc")
        operations = [each for each in operations if (each is Operation.GEMM) == is_matrix]
    for operation in operations:
        sizes = f"c=1 k=1 filter=1 size={'x'.join('1' * rank)}" if operation.direction else "1x1x1"
        layout_setting = f"layout={layout}" if layout else ""
        text = f"{OPERATION_NAMES[operation]} {sizes} dtype={dtype} {layout_setting}"
        signature = parse_problem(text).signature
        assert signature is not None
        yield from instances(signature)
        if operation.direction:
            permitting = parse_problem(f"{text} allow_winograd=1").signature
            if WinogradBuilder.admits_signature(permitting):
                yield from WinogradBuilder.instances(permitting)
    if not (operation_name or layout):
        yield from find_template_kernels(dtype)


def find_supporting_kernels(text: str, device: str | None) -> Iterator[KernelClass]:
    for job in parse(text):
        problem = job.problem_to_tune.with_device(device)
        yield from (kernel for kernel in get_profiled_kernels(problem) if kernel.supports(problem))


def list_kernels(
    kernels: Iterable[KernelClass], family: str | None, match: str, short: bool
) -> Report:
    selected_families = select_families(family, KernelFamily)
    records = [
        {
            "family": kernel.family.name,
            "kernel": kernel.instance_string(),
            "name": kernel.instance_string("short"),
        }
        for kernel in kernels
        if kernel.family in selected_families
    ]
    records = [k for k in records if match in k["kernel"] or match in k["name"]]
    if not records:
        print_status("no shipped kernel matches")
    text = "\n".join(kernel["name" if short else "kernel"] for kernel in records)
    return Report({"instances": records}, text, bool(records))


def describe_kernel(text: str) -> Report:
    resolved = resolve_name(text)
    if not isinstance(resolved, ShortString):
        description = describe(resolved)
        return Report(description.as_dict(), description.detailed())
    document = _make_document(resolved)
    lines = (f"  {name}: {value}" for name, value in document["traits"].items())
    title = f"{resolved.name}, decoded from a short string that no shipped kernel has"
    return Report(document, "\n".join((title, *lines)))


def diff_kernels(first_text: str, second_text: str) -> Report:
    first, second = resolve_name(first_text), resolve_name(second_text)
    if isinstance(first, ShortString) or isinstance(second, ShortString):
        # A short string omits traits, so only those that both sides specify can be compared.
        left, right = (
            {"family": document["family"], **document["traits"]}
            for document in map(_make_document, (first, second))
        )
        pairs = {name: (value, right[name]) for name, value in left.items() if name in right}
        difference = Difference({name: pair for name, pair in pairs.items() if pair[0] != pair[1]})
    else:
        difference = diff(first, second)
    return Report({"changes": dict(difference.changes)}, str(difference))


def _make_document(kernel: type[Any] | ShortString) -> dict[str, Any]:
    if not isinstance(kernel, ShortString):
        return describe(kernel).as_dict()
    traits = json.loads(json.dumps(kernel.traits, default=format_value))
    return {"family": kernel.family_name, "traits": traits}


def generate_source(
    text: str, problem_text: str | None, target_name: str | None, device: str | None
) -> Report:
    if target_name and device:
        raise ValueError("give --target or --device, not both")
    target = resolve_target(target_name, "--target") if target_name else resolve(device).target
    explicit_problem = parse_problem(problem_text).with_device(target) if problem_text else None
    choice = resolve_choice(text, explicit_problem)
    kernel = choice.kernel
    problems: Sequence[BaseProblem]
    if isinstance(kernel.family, TemplateFamily):
        problems = [explicit_problem or make_sample_problem(kernel)]
    elif isinstance(explicit_problem, Problem | ConvProblem):
        problems = [attrs.evolve(explicit_problem, signature=None, operands=None)]
    else:
        problems = [explicit_problem] if explicit_problem else make_sample_problems(kernel)
    problems = [problem.with_split(choice.split_k) for problem in problems]
    # Without --target or --device, fall back to any target that supports the kernel.
    targets = [target] if target_name or device else [target, *TARGETS.values()]
    supported = ((p, t) for t in targets for p in problems if kernel.supports(p, t))
    problem, target = next(supported, (problems[0], target))
    code = kernel.source(problem, target)
    return Report({"kernel": choice.name(), "target": target.name, "source": code}, code)
