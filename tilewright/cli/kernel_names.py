"""Resolving a full or short instance string on the command line."""

import contextlib
import itertools
from typing import Any

from algorithms import ContractionFamily, instances_matching
from algorithms.ck.short_strings import ShortString, decode_short_string, get_default_signatures
from algorithms.kernel_templates.family import TemplateFamily
from algorithms.kernel_templates.problem import TemplateProblem
from algorithms.problems import BaseProblem
from algorithms.typed.kernel import KernelClass
from concepts import ConstraintError
from reflect import InstanceStringError, from_string
from tilewright.cli.output import print_status
from tilewright.cli.template_kernels import match_short_string
from tilewright.profiling.profiler import get_profiled_kernels
from tilewright.selection.choice import Choice, parse_split_suffix


def resolve_name(text: str, problem: BaseProblem | None = None) -> type[Any] | ShortString:
    """The kernel class of any family, or the decoded short string if no shipped kernel has it.

    A short string has no types or layouts, so it takes those of `problem` or the default ones.
    """
    name, _ = parse_split_suffix(text.strip())
    try:
        return from_string(name)
    except InstanceStringError as error:
        full_string_error = error
    candidates = get_profiled_kernels(problem) if problem else ()
    matches = [kernel for kernel in candidates if kernel.instance_string("short") == name]
    if not isinstance(problem, TemplateProblem):
        matches += itertools.islice(match_short_string(name), 1)
        matches += instances_matching(name, problem.signature if problem else None)
    if matches:
        return matches[0] if problem else _report_assumed_kernel(matches[0])
    try:
        short_string = decode_short_string(name)
    except ValueError:
        if " " in name:
            raise
        raise full_string_error from None
    if " " not in name and "field_1" in short_string.traits:  # A malformed full string.
        raise full_string_error
    return short_string


def resolve_choice(text: str, problem: BaseProblem | None = None) -> Choice:
    """The kernel to run, with the split-K count of a suffix such as +4."""
    resolved = resolve_name(text, problem)
    kernel = _build_kernel(resolved, problem) if isinstance(resolved, ShortString) else resolved
    if not isinstance(kernel.family, ContractionFamily | TemplateFamily):
        raise TypeError(f"{kernel.instance_string()} is not a GEMM, convolution or template kernel")
    return Choice(kernel, parse_split_suffix(text)[1])


def _build_kernel(short_string: ShortString, problem: BaseProblem | None) -> KernelClass:
    family = short_string.family
    if not (isinstance(family, ContractionFamily) and short_string.is_complete):
        scope = " for this problem" if problem else ""
        raise ValueError(
            f"no shipped kernel{scope} has this short string, and it has too few parameters to "
            f"build a {short_string.name}"
        )
    algorithm = family.make_algorithm(short_string.traits)
    if problem:
        kernel: KernelClass = family.build(problem.signature, algorithm).Instance
        return kernel
    for signature in filter(family.admits_signature, get_default_signatures()):
        with contextlib.suppress(ConstraintError):
            return _report_assumed_kernel(family.build(signature, algorithm).Instance)
    raise ValueError(f"this {family.name} cannot be built for a default signature; add --problem")


def _report_assumed_kernel(kernel: KernelClass) -> KernelClass:
    print_status(f"interpreting the short string as {kernel.instance_string()}")
    return kernel
