"""Runs each type checker once over a directory, and reads its errors from its JSON output."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Diagnostic(NamedTuple):
    path: str
    line: int
    message: str


def run_module(directory, *arguments):
    process = subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=directory,
        env=os.environ | {"MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    # Status 1 means that errors were found, but also that the module is not installed.
    assert process.returncode in (0, 1), process.stdout + process.stderr
    assert process.stdout, process.stderr
    return process.stdout


def run_mypy(directory):
    output = run_module(
        directory, "mypy", "--strict", "--follow-imports=silent", "--output=json", "."
    )
    for entry in map(json.loads, output.splitlines()):
        if entry["severity"] == "error":
            yield Diagnostic(entry["file"], entry["line"], entry["message"])


def run_pyright(directory):
    (directory / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(ROOT)]}))
    # With --outputjson, the package's launcher does not ask PyPI for a newer version.
    output = run_module(directory, "pyright", "--outputjson", "--pythonpath", sys.executable)
    for entry in json.loads(output)["generalDiagnostics"]:
        if entry["severity"] == "error":
            yield Diagnostic(entry["file"], entry["range"]["start"]["line"] + 1, entry["message"])


def run_ty(directory):
    options = "--python", sys.prefix, "--extra-search-path", ROOT, "--output-format=gitlab"
    for entry in json.loads(run_module(directory, "ty", "check", *options)):
        if entry["severity"] not in ("info", "minor"):
            location = entry["location"]
            line = location["positions"]["begin"]["line"]
            yield Diagnostic(location["path"], line, entry["description"])


def run_pyrefly(directory):
    (directory / "pyrefly.toml").touch()  # Without a configuration, pyrefly checks less.
    options = "--python-interpreter-path", sys.executable, "--search-path", ROOT
    output = run_module(directory, "pyrefly", "check", *options, "--output-format=json")
    for entry in json.loads(output)["errors"]:
        if entry["severity"] == "error":
            yield Diagnostic(entry["path"], entry["line"], entry["description"])


RUNNERS = {"mypy": run_mypy, "pyright": run_pyright, "ty": run_ty, "pyrefly": run_pyrefly}
