"""`tilewright lint`, and `explain` for a target."""

import json
import re

import numpy as np
import pytest

import tilewright as tw
from algorithms.opencl.target import H100, TARGETS
from tests.static.cases import BAD, declare
from tests.static.support import Workspace
from tilewright.cli.options import TARGET_NAMES

MAIN = """
import pyopencl
del pyopencl.get_platforms  # Any search for a device now fails.
from tilewright.cli.app import app
app()
"""

# A comment gives the kind of each finding that is expected on its line.
MODULES = {
    "project/package/__init__": "",
    "project/package/first": f"""
        print("output of the module")
        from .second import BROKEN, WORKING
        A = {BAD}  # limit
        size = InstanceTraits[A].block_size + BROKEN.traits.block_size
        B = {declare("size")}
        assert WORKING is {declare(64)}
        invalid = GemmSignature(FP16, c_operation=Add)  # constraint
        C = GemmBuilder[invalid, Reference()]
        from_string("Portable_x")  # string
        for tile in 61, 62, 64:
            {declare("tile")}  # limit limit
        KERNELS = [
            {declare(59)},  # limit
            {declare(58)},  # limit
        ]
        BY_TILE = {{tile: {declare("tile")} for tile in (1, 2, 4)}}  # limit limit
        class Kernels:
            D = {BAD}  # limit
            E = {declare(57)}  # limit
        def build_kernel(tile):
            return {declare("tile")}
        build_kernel(55)  # limit
        with contextlib.suppress(TypeError):
            build_kernel(54)
        try:
            {BAD}
        except ConstraintError:
            pass
        if __name__ == "__main__":
            {BAD}
        @dataclasses.dataclass
        class Ordered:
            b: int
            a: int = 2
        assert dataclasses.astuple(Ordered(1)) == (1, 2)
    """,
    "project/package/second": f"BROKEN = {BAD}  # limit\nWORKING = {declare(64)}",
    "project/package/__main__": "raise SystemExit('ran')",
    "project/.hidden/skipped": BAD,
    "project/scripts/guarded": "raise SystemExit('no')  # error\nopen('ran.txt', 'w')",
    "project/scripts/importer": "import guarded",
    "project/scripts/not-a-name": f"{BAD}  # limit",
    "project/scripts/json": f"{BAD}  # limit",
    "project/scripts/syntax": "def (  # error",
    "project/tools/importer": f"{BAD}  # limit",
}


@pytest.fixture
def project(tmp_path):
    return Workspace(tmp_path)


def run_command(project, *arguments, status):
    result = project.run_python("-c", MAIN, *arguments)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def test_every_failing_declaration_is_reported_once(project):
    expected = []
    for name, text in MODULES.items():
        project.write_module(name, text)
        lines = (project.directory / f"{name}.py").read_text().splitlines()
        for number, line in enumerate(lines, 1):
            expected += [(f"{name}.py", number, kind) for kind in line.partition("# ")[2].split()]
    result = run_command(project, "lint", "project", "--json", status=1)
    findings = json.loads(result.stdout)["findings"]
    assert [(each["file"], each["line"], each["kind"]) for each in findings] == sorted(expected)
    assert "output of the module" in result.stderr
    assert not (project.directory / "ran.txt").exists()
    assert not list(project.directory.rglob("*.pyc"))


def test_the_text_format(project):
    project.write_module("kernels", BAD)
    assert run_command(project, "lint", "kernels.py", status=1).stdout == (
        "kernels.py:2: Portable cannot be built, because of its limits: m_per_item: 4 does not "
        "divide m_per_block = 63. Nearest valid values (change one): m_per_block = 60 or 64; "
        "m_per_item = 3 or 7\n"
    )


def test_a_target_rejects_only_declared_kernels_that_cannot_run_there(project):
    text = f"""
        {declare(64)}
        ConvBuilder[sig, Portable(128, 128, 16, 4, 4)]
        shipped = instances(sig)
        from_string(next(k for k in shipped if k.family.name == "Wgmma").instance_string())
    """
    project.write_module("kernels", text)
    assert run_command(project, "lint", "kernels.py", "--target", "h100", status=0).stdout == ""
    result = run_command(project, "lint", "kernels.py", "--target", "gpu", status=1)
    first, second = result.stdout.splitlines()
    assert re.match(r"kernels.py:3: Portable<.* GPU: work-group size: needs 1024, has 256", first)
    assert re.match(r"kernels.py:5: Wgmma<.* cannot run on .*NVIDIA", second)


def test_bad_arguments(project):
    assert "neither a Python file" in run_command(project, "lint", "mypy.ini", status=1).stderr
    result = run_command(project, "lint", ".", "--target", "h1000", status=1)
    assert "--target must be one of h100, " in result.stderr


def test_the_help_names_every_target():
    assert re.split(", | or ", TARGET_NAMES) == list(TARGETS)


def test_explain_for_a_target_needs_no_device(project):
    arguments = "explain", "gemm 4096x4096x4096 fp16", "--target", "h100"
    assert "Winner: Wgmma<" in run_command(project, *arguments, status=0).stdout
    assert "not both" in run_command(project, *arguments, "--device", "cpu", status=1).stderr


@pytest.mark.parametrize(
    ("target", "family"), [("a100", "Mma"), ("gpu", "Portable"), ("neon", "Vector")]
)
def test_explain_chooses_for_the_target(target, family):
    assert tw.explain("gemm 1024x1024x1024 fp16", target=target).winner.name.startswith(family)


def test_each_way_to_give_a_target():
    text, array = "gemm 256x256x256 fp16", np.ones((256, 256), np.float16)
    expected = tw.explain(text, target="h100")
    assert tw.explain(text, target=H100) == tw.explain(text, device=H100) == expected
    assert tw.explain(tw.matmul, array, array, target="h100").winner == expected.winner
    with pytest.raises(TypeError, match="not both"):
        tw.explain(text, target="h100", device="cpu")
    with pytest.raises(TypeError, match="needs a device, not the target"):
        tw.tune(text, device=H100)
