"""The command `explain`. With `--target`, it needs no device."""

from collections.abc import Sequence

from tilewright.cli.output import Report
from tilewright.cli.problem_arguments import parse_jobs
from tilewright.selection.explain import explain
from tilewright.selection.requests import resolve_target


def explain_problems(
    tokens: Sequence[str], target_name: str | None, device: str | None, include_all: bool
) -> Report:
    if target_name is not None and device is not None:
        raise ValueError("give --target or --device, not both")
    target = None if target_name is None else resolve_target(target_name, "--target")
    explanations = [
        explain(job.problem_to_tune, target=target, device=device) for job in parse_jobs(tokens)
    ]
    text = "\n\n".join(
        explanation.detailed() if include_all else str(explanation) for explanation in explanations
    )
    document = {"explanations": [explanation.as_dict() for explanation in explanations]}
    return Report(document, text, all(explanation.winner for explanation in explanations))
