"""The command line on a user's templates and families."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PROBLEM = "Axpy x=6x8 y=8 fp16"


@pytest.fixture
def run(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    return lambda *arguments, **keywords: cli(
        "--import", "tests.kernel_templates.samples", *arguments, **keywords
    )


def run_process(directory, *arguments):
    command = sys.executable, "-m", "tilewright", *arguments
    search_path = os.pathsep.join(map(str, (EXAMPLES.parent, directory)))
    environment = os.environ | {"PYTHONPATH": search_path}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def test_kernels_are_listed_described_and_printed(run):
    first, second, _ = run("instances", "--family", "axpy", "--dtype", "fp32,bf16").stdout.split()
    assert (first, second) == ("Axpy_fp32_bf16_1_4", "Axpy_fp32_bf16_24_4")
    assert "DeviceSoftmax" not in run("instances", "--dtype", "int8").stdout
    assert run("instances", "--problem", PROBLEM, "--short").stdout.count("Axpy<") == 3
    assert run("describe", "Axpy<24, 4>", "--json").document["instance_string"].endswith("16_24_4")
    assert run("diff", first, second, "--json").document["changes"] == {"block_size": [1, 24]}
    assert "#define HAS_Y 1" in run("source", second, "--target", "h100").stdout
    assert "#define HAS_Y 0" in run("source", "Axpy<24, 4>", "--problem", "Axpy x=3").stdout
    assert "takes a" in run("source", first, "--problem", "gemm 4x4x4", status=1).stderr


def test_problems_are_explained_profiled_tuned_and_listed(run, tmp_path):
    assert "Axpy<1, 4>" in run("explain", *PROBLEM.split(), "--target", "h100").stdout
    profile = run("profile", PROBLEM, "--kernel", "Axpy<24, 1>", "--json").document
    assert profile["results"][0]["best"]["kernel"] == "Axpy_fp16_fp16_24_1"
    (tmp_path / "problems.txt").write_text(f"{PROBLEM}\nAxpy is a template.\n{PROBLEM}\n")
    tuning = run("tune", "--file", tmp_path / "problems.txt", "--seconds", 0.01, "--json").document
    assert [result["count"] for result in tuning["results"]] == [2]
    assert [entry["stale"] for entry in run("store", "list", "--json").document["entries"]] == [
        None
    ]


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("no_such_module", None, "cannot import no_such_module: ModuleNotFoundError"),
        ("missing.py", None, "cannot import missing.py: FileNotFoundError"),
        ("raises.py", "\n1 / 0", "raises.py:2: ZeroDivisionError"),
        ("exits.py", "raise SystemExit(0)", "exits.py:1: SystemExit"),
        ("in valid.py", "def", "SyntaxError"),
        ("./kernel.cl", "", "is not a Python file"),
    ],
)
def test_a_failed_import_is_an_error(run, tmp_path, monkeypatch, name, source, message):
    monkeypatch.chdir(tmp_path)
    if source is not None:
        (tmp_path / name).write_text(source)
    assert message in run("--import", name, "devices", status=1).stderr
    assert "Usage" in run("--import", name, "devices", "--help").stdout


def test_a_file_runs_once_even_if_it_has_a_loaded_modules_name(run, tmp_path):
    for name in "imported_once.py", "json.py":
        (tmp_path / name).write_text("print('imported')")
        result = run("--import", tmp_path / name, "--import", tmp_path / name, "devices", "--json")
        assert result.stderr == "imported\n"


def test_entry_points_and_files_serve_templates_and_long_form_families(tmp_path):
    for name in "own_kernel.py", "rms_norm.cl":
        shutil.copy(EXAMPLES / name, tmp_path)
    (metadata := tmp_path / "kernels-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: kernels\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[tilewright.templates]\nbroken = no_such_module\nnorm = own_kernel:RmsNorm\n"
    )
    names = "RmsNorm_fp16_1_8", "Softmax_fp32_64"
    process = run_process(tmp_path, "--import", EXAMPLES / "softmax.py", "diff", *names)
    assert process.returncode == 0, process.stderr
    assert "warning: cannot import the entry point broken = no_such_module" in process.stderr
    process = run_process(tmp_path, "--import", "own_kernel.py", "lint", "own_kernel.py")
    assert (process.returncode, process.stdout.strip()) == (0, ""), process.stderr
