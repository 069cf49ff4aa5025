"""The search space: the cost model's ranking, and the neighbors of the fastest kernels so far."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from algorithms.problems import BaseProblem
from algorithms.typed.kernel import KernelClass
from concepts import ConstraintError
from reflect import records
from tilewright.selection.choice import Choice

_SPLIT_COUNTS = sorted({base << power for base in (1, 3) for power in range(11)})
_MAX_SPLIT_VARIANTS = 6
_VARIED_KERNEL_COUNT = 3


class SearchSpace:
    """Yields candidates that support `problem`, each at most once, starting from `seeds`."""

    def __init__(self, problem: BaseProblem, seeds: Sequence[Choice]) -> None:
        self._problem, self._seeds = problem, seeds
        self._seen: set[Choice] = set()
        self._get_variants = functools.cache(self._compute_variants)

    def take_candidates(self, count: int, ranking: Sequence[Choice]) -> list[Choice]:
        """Up to `count` candidates, given the verified kernels from fastest to slowest.

        Seeds alternate with variants of `ranking[0]`. Variants of the runners-up come last.
        """
        variants = [*self._get_variants(ranking[0])] if ranking else []
        interleaved = itertools.chain(
            *itertools.zip_longest(*map(self._filter_unseen, [self._seeds, *variants]))
        )
        runners_up = ranking[1:_VARIED_KERNEL_COUNT]
        fallbacks = (c for base in runners_up for group in self._get_variants(base) for c in group)
        candidates: list[Choice] = []
        for choice in itertools.chain(interleaved, fallbacks):
            if choice is not None and choice not in self._seen:
                self._seen.add(choice)
                candidates.append(choice)
                if len(candidates) == count:
                    break
        return candidates

    def _filter_unseen(self, choices: Sequence[Choice]) -> list[Choice]:
        return [choice for choice in choices if choice not in self._seen]

    def _compute_variants(self, choice: Choice) -> tuple[list[Choice], list[Choice]]:
        """The neighbors of `choice`, and `choice` with other split-K counts."""
        neighbors = self._rank_supported(
            [Choice(k, choice.split_k) for k in enumerate_neighbors(choice.kernel)]
        )
        if not self._problem.can_split:
            return neighbors, []
        splits = self._rank_supported([Choice(choice.kernel, count) for count in _SPLIT_COUNTS])
        # Counts beyond the number of steps along k give the same launch and estimate.
        distinct = {split.estimate(self._problem): split for split in reversed(splits)}
        return neighbors, list(reversed(distinct.values()))[:_MAX_SPLIT_VARIANTS]

    def _rank_supported(self, choices: Sequence[Choice]) -> list[Choice]:
        supporting = (choice for choice in choices if choice.supports(self._problem))
        return sorted(supporting, key=lambda choice: choice.estimate(self._problem))


def enumerate_neighbors(kernel: KernelClass) -> Iterator[KernelClass]:
    """The kernels within the family's limits that halve or double one integer or flip a flag."""
    family, algorithm = kernel.family, kernel.traits.algorithm
    values = {
        path: functools.reduce(getattr, path.split("."), algorithm)
        for path, _ in records.flatten_fields(family.descriptor)
    }
    for path, value in values.items():
        new_values: list[int] = [not value] if type(value) is bool else []
        if type(value) is int and value > 0:
            new_values = [2 * value, value // 2] if value > 1 else [2]
        for new_value in new_values:
            try:
                descriptor = records.build_record(family.descriptor, values | {path: new_value})
                yield family.build(kernel.signature, descriptor).Instance
            except (ConstraintError, ValueError):  # A descriptor may validate itself.
                continue
