"""`import tilewright` loads its dependencies lazily, and detects when its packages are shadowed."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tilewright as tw

SLOW_IMPORTS = {"algorithms", "numpy", "pyopencl", "rich", "torch", "matplotlib", "distributed"}


def run_python(code, directory=None):
    environment = os.environ | {"PYTHONPATH": str(Path(tw.__file__).parent.parent)}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("code", "loaded"),
    [
        ("import tilewright", set()),
        ("from tilewright.cli.app import app; app(['--help'], standalone_mode=False)", set()),
        ("from tilewright import *", {"algorithms", "numpy", "pyopencl", "rich"}),
    ],
)
def test_imports_are_lazy(code, loaded):
    result = run_python(f"{code}; import sys; print(*sys.modules)")
    assert result.returncode == 0, result.stderr
    assert SLOW_IMPORTS & set(result.stdout.splitlines()[-1].split()) == loaded


def test_mypy_and_the_interpreter_see_the_same_names():
    tree = ast.parse(Path(tw.__file__).read_text())
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    assert {n.name: i.module for i in imports for n in i.names if n.asname} == tw._MODULES
    assert set(tw.__all__) <= set(dir(tw))


def test_a_name_is_a_plain_attribute_after_its_first_use():
    assert tw.matmul is vars(tw)["matmul"]
    with pytest.raises(AttributeError, match="no attribute 'matmull'"):
        _ = tw.matmull


@pytest.mark.parametrize("name", ["algorithms", "concepts", "reflect"])
@pytest.mark.parametrize("code", ["import tilewright", "import {}, tilewright"])
def test_import_error_names_the_shadowing_module(name, code, tmp_path):
    (tmp_path / f"{name}.py").touch()
    assert (
        f"{name}.py shadows tilewright's package" in run_python(code.format(name), tmp_path).stderr
    )
