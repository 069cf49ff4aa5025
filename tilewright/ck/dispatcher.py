"""Selecting a registry's kernel for a problem, and running it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from algorithms import AnyProblem
from concepts import Verdict
from tilewright.ck.instances import KernelInstance, TypedInstance, get_identifier
from tilewright.ck.registry import Registry
from tilewright.selection.choice import parse_split_suffix
from tilewright.selection.explanation import (
    INVALID_PROBLEM,
    NO_KERNEL,
    Declined,
    Explanation,
    RankedKernel,
)

type Heuristic = Callable[[AnyProblem], Iterable[str]]
"""Returns identifiers, best first. A suffix `+N` sets the split-K count, unless it is fixed."""


class SelectionStrategy(StrEnum):
    FIRST_FIT = "FirstFit"
    HEURISTIC = "Heuristic"


class DispatchError(RuntimeError):
    """No kernel supports the problem, or the result failed validation."""


class Selection(NamedTuple):
    instance: KernelInstance
    split_k: int | None
    by_heuristic: bool


class Dispatcher:
    """The `run` methods read `a` and `b`, write `c`, and return the elapsed milliseconds."""

    SelectionStrategy = SelectionStrategy

    def __init__(self, registry: Registry | None = None) -> None:
        self.registry = Registry.instance() if registry is None else registry
        self._follows_heuristic = False
        self._heuristic: Heuristic = lambda problem: ()

    def set_strategy(self, strategy: str) -> None:
        self._follows_heuristic = SelectionStrategy(strategy) is SelectionStrategy.HEURISTIC

    def set_heuristic(self, heuristic: Heuristic) -> None:
        """Set `heuristic` and switch to its strategy, with first-fit selection as the fallback."""
        self._heuristic, self._follows_heuristic = heuristic, True

    def enumerate_selections(self, problem: AnyProblem) -> Iterator[Selection]:
        """Yield every kernel that supports `problem`, best first."""
        seen = set()
        for selection in self._enumerate_candidates(problem):
            instance, split_k, _ = selection
            if (key := (get_identifier(instance), split_k)) not in seen:
                seen.add(key)
                if instance.supports(problem.with_split(split_k)):
                    yield selection

    def select_kernel(self, problem: AnyProblem) -> KernelInstance | None:
        """Return the best kernel, or None if `problem` is invalid or no kernel supports it."""
        selection = self._select_first(problem)
        return selection.instance if selection else None

    def run(self, a: Any, b: Any, c: Any, problem: AnyProblem) -> float:
        return self.run_fused(a, b, c, (), problem)

    def run_fused(
        self, a: Any, b: Any, c: Any, ds: Sequence[Any] | None, problem: AnyProblem
    ) -> float:
        """`ds` are the auxiliary tensors of the kernel's epilogue."""
        if (selection := self._select_first(problem)) is None:
            raise DispatchError(self._format_no_kernel_error(problem))
        return _run_instance(selection.instance, a, b, c, ds, problem.with_split(selection.split_k))

    def run_explicit(
        self, kernel_id: str, a: Any, b: Any, c: Any, ds: Sequence[Any] | None, problem: AnyProblem
    ) -> float:
        identifier, split_k = parse_split_suffix(kernel_id)
        if (instance := self.registry.lookup(identifier)) is None:
            raise DispatchError(f"the registry has no kernel {identifier!r}")
        problem = problem.with_split(split_k)
        if objections := _find_objections(instance, problem):
            headline = f"{instance.get_name()} cannot run {problem.format_text()}:"
            raise DispatchError("\n  ".join((headline, *objections)))
        return _run_instance(instance, a, b, c, ds, problem)

    def validate(
        self,
        a: Any,
        b: Any,
        c: Any,
        ds: Sequence[Any] | None,
        problem: AnyProblem,
        tolerance: float = 1e-3,
    ) -> bool:
        """Return whether `c` is correct within the relative `tolerance`. No kernel is launched."""
        instance = self.select_kernel(problem)
        return instance is not None and bool(
            instance.validate(a, b, c, ds or (), problem, tolerance)
        )

    def explain(self, problem: AnyProblem) -> Explanation:
        if not problem.is_valid():
            return Explanation(problem.format_text(), None, INVALID_PROBLEM, (), ())
        selections = list(self.enumerate_selections(problem))
        ranked_kernels = [_make_ranked_kernel(selection, problem) for selection in selections]
        declined = (*self._find_declined(problem), *self.registry.find_withheld(problem))
        if not selections:
            return Explanation(problem.format_text(), None, NO_KERNEL, (), declined)
        reason = "the heuristic's choice" if selections[0].by_heuristic else "the first fit"
        return Explanation(
            problem.format_text(), ranked_kernels[0], reason, tuple(ranked_kernels[1:]), declined
        )

    def _format_no_kernel_error(self, problem: AnyProblem) -> str:
        reasons = dict.fromkeys(text for d in self._find_declined(problem) for text in d.objections)
        headline = f"no kernel can run {problem.format_text()}:"
        return "\n  ".join((headline, *(reasons or ["the registry is empty"])))

    def _select_first(self, problem: AnyProblem) -> Selection | None:
        return next(self.enumerate_selections(problem), None) if problem.is_valid() else None

    def _enumerate_candidates(self, problem: AnyProblem) -> Iterator[Selection]:
        for name in self._heuristic(problem) if self._follows_heuristic else ():
            identifier, split_k = parse_split_suffix(name)
            if (instance := self.registry.lookup(identifier)) is not None:
                yield Selection(instance, None if problem.fixed_split else split_k, True)
        offered = self.registry.get_offered(problem)
        if problem.prefer_persistent:
            offered.sort(key=lambda instance: not instance.get_key().algorithm.persistent)
        yield from (Selection(instance, None, False) for instance in offered)

    def _find_declined(self, problem: AnyProblem) -> Iterator[Declined]:
        for instance in self.registry.get_offered(problem):
            if objections := _find_objections(instance, problem):
                family_name = isinstance(instance, TypedInstance) and instance.kernel.family.name
                yield Declined(
                    family_name or instance.get_name(), get_identifier(instance), objections
                )


def _find_objections(instance: KernelInstance, problem: AnyProblem) -> tuple[str, ...]:
    if not problem.is_valid():
        return (INVALID_PROBLEM,)
    verdict = instance.supports(problem)
    if isinstance(verdict, Verdict):
        return verdict.objections
    return () if verdict else ("it does not support the problem",)


def _make_ranked_kernel(selection: Selection, problem: AnyProblem) -> RankedKernel:
    instance, split_k, _ = selection
    estimate, suffix = None, f"+{split_k}" if split_k else ""
    if isinstance(instance, TypedInstance):
        estimate = instance.kernel.estimate(problem.with_split(split_k))
    return RankedKernel(get_identifier(instance) + suffix, instance.get_name() + suffix, estimate)


def _run_instance(
    instance: KernelInstance, a: Any, b: Any, c: Any, ds: Sequence[Any] | None, problem: AnyProblem
) -> float:
    milliseconds = instance.run(a, b, c, ds or (), problem)
    if problem.enable_validation:
        verdict = instance.validate(a, b, c, ds or (), problem, 0)
        if not verdict:
            raise DispatchError(f"{instance.get_name()} failed validation: {verdict}")
    return milliseconds
