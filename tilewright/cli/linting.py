"""The command `lint`."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

import attrs

from tilewright.cli.imports import import_templates
from tilewright.cli.output import Report, print_status
from tilewright.lint.linter import lint_paths
from tilewright.selection.requests import resolve_target


def report_findings(
    paths: Sequence[Path], target_names: Sequence[str], imports: Sequence[str]
) -> Report:
    targets = [resolve_target(name, "--target") for name in dict.fromkeys(target_names)]
    with contextlib.redirect_stdout(sys.stderr):  # What the modules print is not the report.
        result = lint_paths(paths, targets, lambda: import_templates(imports))
    for finding in result.unchecked:
        print_status(f"warning: {finding}")
    print_status(
        f"files: {result.file_count}, declared kernels: {result.kernel_count}, "
        f"findings: {len(result.findings)}"
    )
    return Report(attrs.asdict(result), "\n".join(map(str, result.findings)), not result.findings)
