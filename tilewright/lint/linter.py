"""Lints files: imports them, and then checks the kernels that they declare against targets."""

from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from algorithms.opencl.target import Target
from tilewright.lint.declarations import record_declarations
from tilewright.lint.findings import Finding
from tilewright.lint.importing import Importer, find_python_files
from tilewright.lint.targets import check_target


@attrs.frozen
class LintResult:
    """`unchecked` has the declarations for which a target's verdict is unknown."""

    findings: list[Finding]
    unchecked: list[Finding]
    file_count: int
    kernel_count: int


def lint_paths(
    paths: Sequence[Path], targets: Sequence[Target], preload: Callable[[], object] = lambda: None
) -> LintResult:
    """Runs the top-level code of each module in this process, after `preload`."""
    files = find_python_files(paths)
    importer = Importer(files)
    with record_declarations() as declarations:
        importer.import_files(preload)
    findings, unchecked = importer.recovery.findings, set()
    for file, line, kernel in declarations:
        name = kernel.instance_string("short")
        for target in targets:
            try:
                verdict = check_target(kernel, target)
            except Exception as error:  # From the engine of a user's family.
                findings.add(Finding.from_exception(file, line, error))
                continue
            if verdict is None:
                message = f"{name} was not checked for {target.name}: no sample problem suits it"
                unchecked.add(Finding(file, line, "target", message))
            elif not verdict:
                message = f"{name} cannot run on {target.name}: {'; '.join(verdict.objections)}"
                findings.add(Finding(file, line, "target", message))
    kernel_count = len({declaration.kernel for declaration in declarations})
    return LintResult(sorted(findings), sorted(unchecked), len(files), kernel_count)
