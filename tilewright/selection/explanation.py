"""The report of a kernel selection: the ranking, and the reasons why kernels declined."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import attrs

INVALID_PROBLEM = "the problem is invalid: its sizes and k_batch must all be above 0"
NO_KERNEL = "no kernel supports the problem"

_MAX_REASONS_PER_FAMILY = 3


@attrs.frozen
class RankedKernel:
    """A kernel that supports the problem. `estimate` is the cost model's, in seconds."""

    identifier: str
    name: str
    estimate: float | None

    def __str__(self) -> str:
        if self.estimate is None:
            return self.name
        return f"{self.name}, estimated at {self.estimate * 1e3:.4g} ms"


@attrs.frozen
class Declined:
    """One kernel's objections, or its family's if `identifier` is None."""

    family: str
    identifier: str | None
    objections: tuple[str, ...]


@attrs.frozen
class Explanation:
    problem: str
    winner: RankedKernel | None
    reason: str
    runners_up: tuple[RankedKernel, ...]
    declined: tuple[Declined, ...]

    def as_dict(self) -> dict[str, Any]:
        return attrs.asdict(self)

    def detailed(self) -> str:
        """Return the report with one line per declined kernel. `str` groups them by family."""
        lines = (f"  {d.identifier or d.family}: {'; '.join(d.objections)}" for d in self.declined)
        return "\n".join((*self._format_ranking(), *lines))

    def __str__(self) -> str:
        return "\n".join((*self._format_ranking(), *self._format_summary()))

    __repr__ = __str__

    def _format_ranking(self) -> Iterator[str]:
        yield self.problem
        yield f"Winner: {self.winner or 'none'}"
        yield f"  {self.reason}"
        if self.runners_up:
            yield "Runners-up:"
            yield from (f"  {ranked_kernel}" for ranked_kernel in self.runners_up)
        if self.declined:
            yield "Declined:"

    def _format_summary(self) -> Iterator[str]:
        for family in dict.fromkeys(d.family for d in self.declined):
            members = [d for d in self.declined if d.family == family]
            if len(members) == 1:
                yield f"  {family}: {'; '.join(members[0].objections)}"
                continue
            reasons = Counter(d.objections[0] for d in members)
            yield f"  {family}:"
            yield from (
                f"    {n} × {reason}" for reason, n in reasons.most_common(_MAX_REASONS_PER_FAMILY)
            )
            if other_reasons := reasons.most_common()[_MAX_REASONS_PER_FAMILY:]:
                yield f"    {sum(n for _, n in other_reasons)} for other reasons"
