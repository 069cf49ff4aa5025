"""The PROBLEM argument of `explain`, `profile` and `tune`."""

from collections.abc import Sequence

from tilewright.problems.commands import EXAMPLES, parse
from tilewright.problems.jobs import Job


def parse_jobs(tokens: Sequence[str]) -> list[Job]:
    if not tokens:
        raise ValueError(f"give a PROBLEM, such as one of these:\n{EXAMPLES}")
    return parse(" ".join(tokens))
