"""The distribution, installed without extras in a fresh environment outside the checkout.

The wheel is built from the sdist, so these tests cover both.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.exhaustive

ROOT = Path(__file__).parents[1]
PACKAGES = "algorithms", "concepts", "reflect", "tilewright"
SIGNATURE = """
from concepts import FP16, GKYXC, NHWGC, NHWGK, ConvSignature, Forward
signature = ConvSignature(
    spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK
)
"""

needs_pocl = pytest.mark.skipif(
    not Path("/etc/OpenCL/vendors/pocl.icd").exists(), reason="the system has no PoCL"
)


def run_command(directory, *command, status=0):
    """Run `command` without the variables that point to the checkout or its OpenCL runtime."""
    excluded = "PYTHONPATH", "MYPYPATH", "OCL_ICD_FILENAMES", "TILEWRIGHT_DEVICE"
    environment = {name: value for name, value in os.environ.items() if name not in excluded}
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_command(directory, sys.executable, "-m", "build", "--outdir", directory, ROOT)
    (built,) = directory.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    venv.create(directory, symlinks=True)
    python = directory / "bin" / "python"
    run_command(
        directory, sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", wheel
    )
    return python


def test_wheel_contains_exactly_the_package_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path for package in PACKAGES for path in (ROOT / package).rglob("*") if path.is_file())
    sources = (path for path in files if "__pycache__" not in path.parts)
    assert packed == {path.relative_to(ROOT).as_posix() for path in sources}
    assert packed > {f"{package}/py.typed" for package in PACKAGES}


def test_the_sdist_holds_the_examples_with_their_opencl_source(wheel):
    (sdist,) = wheel.parent.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    assert packed >= {"examples/own_kernel.py", "examples/rms_norm.cl"}


@needs_pocl
def test_the_demo_runs_on_the_systems_pocl(python, tmp_path):
    demo = shutil.copy(ROOT / "examples" / "demo.py", tmp_path)
    output = run_command(tmp_path, "env", "TILEWRIGHT_DEVICE=pocl", python, demo)
    assert "values match the float64 oracle" in output
    assert "on Portable Computing Language" in output


@needs_pocl
def test_the_array_functions_run_silently_on_the_default_device(python, tmp_path):
    code = "import numpy, tilewright; a = numpy.arange(4.0); print(tilewright.matmul(a, a))"
    assert run_command(tmp_path, python, "-c", code) == "14.0\n"


@needs_pocl
def test_the_command_lists_devices_and_profiles_a_problem(python, tmp_path):
    command = python.with_name("tilewright")
    device_list = run_command(tmp_path, command, "devices", "--json")
    assert "Portable Computing Language" in device_list
    problem = "conv n=2 c=16 k=16 size=8x8 filter=3x3"
    assert "Forward_NHWGC_GKYXC_NHWGK_fp32" in run_command(
        tmp_path, command, "profile", problem, "--top=1", "--device=pocl"
    )


@needs_pocl
def test_call_uses_the_tuned_kernel(python, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    code = """
import numpy, tilewright as tw
a = numpy.ones((8, 8), numpy.float32)
tw.tune(tw.matmul, a, a, seconds=0.2, progress=False)
print(tw.explain(tw.matmul, a, a).reason.partition(":")[0], tw.matmul(a, a).sum())
"""
    assert run_command(tmp_path, python, "-c", code) == "tuned 512.0\n"


def test_the_instance_tables_are_those_of_the_checkout(python, tmp_path):
    code = f"""{SIGNATURE}
from algorithms import instances
print(*(kernel.instance_string() for kernel in instances(signature)))
"""
    names = run_command(tmp_path, python, "-c", code)
    assert "Xdl" in names
    assert names == run_command(ROOT, sys.executable, "-c", code)


def test_torch_import_error_names_the_torch_extra(python, tmp_path):
    assert "`torch` extra" in run_command(
        tmp_path, python, "-c", "import tilewright.torch", status=1
    )


def test_mypy_checks_against_the_installed_annotations(python, tmp_path):
    shutil.copy(ROOT / "examples" / "demo.py", tmp_path)
    (tmp_path / "mistake.py").write_text("from demo import conv, w, x\nconv.run(w, x)\n")
    mypy = sys.executable, "-m", "mypy", "--strict", "--python-executable", python
    *errors, summary = run_command(tmp_path, *mypy, "demo.py", "mistake.py", status=1).splitlines()
    assert summary == "Found 2 errors in 1 file (checked 2 source files)"
    assert 'type "Tensor[FP16, GKYXC]"; expected "Tensor[FP16, NHWGC]"' in errors[0]
