"""The packages work under `-X lazy_imports=all`, which defers the side effects of imports."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="requires lazy imports")

PROGRAMS = {
    "concepts": "from concepts import get_operation; print(get_operation('Chain(Add,Relu)'))",
    "reflect": """
from algorithms import from_string
from reflect import describe, families
print(describe(from_string("GPU_Reference_Forward_2D_fp16_NHWGC_GKYXC_NHWGK")), families())
""",
    "algorithms": """
from algorithms import instances
from concepts import FP16, GemmSignature
print(instances(GemmSignature(FP16)))
""",
    "tilewright": """
import numpy as np
import tilewright as tw
print(tw.explain("gemm 8x8x8").winner.name)
print(tw.matmul(np.ones((2, 2), np.float32), np.ones((2, 2), np.float32), activation="relu"))
""",
}


def run_python(*arguments):
    process = subprocess.run(
        [sys.executable, *arguments], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("package", PROGRAMS)
def test_lazy_imports_give_the_same_output(package):
    program = PROGRAMS[package]
    assert run_python("-X", "lazy_imports=all", "-c", program) == run_python("-c", program)
