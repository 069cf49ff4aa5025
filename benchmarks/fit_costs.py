"""Fits the cost models' coefficients to recorded timings. It needs no device.

    python -m benchmarks.fit_costs            # reports only
    python -m benchmarks.fit_costs --write    # also rewrites the cost.toml files

Every fifth problem is held out of the fit. "error" is the median factor between estimate and
measured time. "regret" is the time of the kernel with the lowest estimate ÷ the best time.

The coefficients also choose the split-K count, and a timing holds for the count that was chosen
when it was recorded. Record again after `--write`.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.fitting import (
    DEFAULT_REGULARIZATION,
    compute_log_errors,
    fit_coefficients,
    override_coefficients,
    write_coefficients,
)
from benchmarks.recordings import (
    TIMINGS_DIRECTORY,
    ProblemTimings,
    compute_regret,
    list_recordings,
    read_recording,
)

_HOLDOUT_PERIOD = 5


def print_accuracy(title: str, subsets: Mapping[str, Sequence[ProblemTimings]]) -> None:
    print(f"{title:28} problems   error  mean regret  within 10%  worst regret")
    for name, problems in subsets.items():
        errors = compute_log_errors([timing for timings in problems for timing in timings])
        error, regret = np.exp(np.median(np.abs(errors))), compute_regret(problems)
        print(
            f"  {name:26} {len(problems):8} {error:7.2f} {regret.geometric_mean:12.3f} "
            f"{regret.near_best_fraction:11.0%} {regret.worst:13.2f}  {regret.worst_problem}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="*", type=Path, help="default: benchmarks/timings/*.json")
    parser.add_argument("--write", action="store_true", help="rewrite the cost.toml files")
    parser.add_argument(
        "--regularization",
        type=float,
        default=DEFAULT_REGULARIZATION,
        help="the weight of the penalty on changes to the current values (default: %(default)s)",
    )
    parser.add_argument(
        "--match", default="", help="fit only the coefficients whose family.name has this pattern"
    )
    parser.add_argument(
        "--relative", action="store_true", help="fit only the ratios among a problem's kernels"
    )
    arguments = parser.parse_args()
    if not arguments.regularization > 0:
        parser.error(f"--regularization must be positive, found {arguments.regularization}")
    if not (paths := arguments.paths or list_recordings()):
        parser.error(f"{TIMINGS_DIRECTORY} has no recording; run benchmarks.record_timings")
    subsets: dict[str, Sequence[ProblemTimings]] = {}
    training: list[ProblemTimings] = []
    for path in paths:
        if len(problems := read_recording(path)) < 2:
            parser.error(f"{path}: expected at least 2 problems, found {len(problems)}")
        fitted = [timings for index, timings in enumerate(problems) if index % _HOLDOUT_PERIOD]
        training += fitted
        subsets[f"{path.stem}, fitted"] = fitted
        subsets[f"{path.stem}, held out"] = problems[::_HOLDOUT_PERIOD]
    print_accuracy("Before", subsets)
    values = fit_coefficients(
        [t for timings in training for t in timings],
        arguments.regularization,
        arguments.match,
        arguments.relative,
    )
    with override_coefficients(values):
        print_accuracy("After", subsets)
    changed = {c: value for c, value in values.items() if value != c.value}
    print(f"The timings depend on {len(values)} coefficients, of which {len(changed)} change")
    for c, value in changed.items():
        print(f"  {c.qualified_name}: {c.value:g} -> {value:g}")
    if arguments.write:
        write_coefficients(changed)


if __name__ == "__main__":
    main()
