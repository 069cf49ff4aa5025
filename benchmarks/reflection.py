"""What the typed layer costs, beside its budgets. Run it with `python -m benchmarks.reflection`."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import attrs

from algorithms import ConvBuilder, FwdXdlV3, tables
from concepts import FP16, GKYXC, NHWGC, NHWGK, ConvSignature, Forward
from reflect import InstanceTraits

ROOT = Path(__file__).parent.parent
SIGNATURE = ConvSignature(
    spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK
)

_IMPORT = """
import time
start = time.perf_counter()
import concepts, reflect, algorithms
print(time.perf_counter() - start)
"""
_PREAMBLE = """
from algorithms import *
from concepts import *
from benchmarks.reflection import SIGNATURE, v3
"""
_PLUGIN_PREAMBLE = """
from algorithms import ConvBuilder, Portable
from concepts import FP16, GKYXC, NHWGC, NHWGK, ConvSignature, Forward
from reflect import InstanceTraits
SIGNATURE = ConvSignature(
    spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK
)
"""


def v3(number: int) -> FwdXdlV3:
    """A valid V3 algorithm, a different one for each number."""
    first: FwdXdlV3 = tables()["device_grouped_conv_fwd_xdl_f16_comp_instances"].algorithms[0]
    return attrs.evolve(first, num_groups_to_merge=number + 2)


def subscriptions() -> Iterator[tuple[str, float, float]]:
    algorithms = [v3(number) for number in range(10_000)]
    stamps = [time.perf_counter()]
    for algorithm in algorithms:
        kernel = ConvBuilder[SIGNATURE, algorithm].Instance
        stamps.append(time.perf_counter())
    first = statistics.median(end - start for start, end in itertools.pairwise(stamps))
    repeated = timeit.repeat(lambda: ConvBuilder[SIGNATURE, algorithm], number=1000)
    traits = timeit.repeat(lambda: InstanceTraits[kernel], number=1000)
    yield "first subscription of a V3 kernel", first, 200e-6
    yield "repeated subscription", min(repeated) / 1000, 30e-6
    yield "InstanceTraits[K]", min(traits) / 1000, 1e-6
    yield "10,000 distinct kernels", stamps[-1] - stamps[0], 3


def import_seconds() -> float:
    """With compiled bytecode, as in an installed package."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-E", "-X", f"pycache_prefix={directory}", "-c", _IMPORT]
        return min(float(subprocess.check_output(command, cwd=ROOT)) for _ in range(6))


def mypy_seconds() -> float:
    """For a new file of 500 instantiations, with the library already in mypy's cache."""
    lines = (f"K{n} = ConvBuilder[SIGNATURE, v3({n})].Instance\n" for n in range(500))
    with tempfile.TemporaryDirectory() as directory:
        sample = Path(directory, "sample.py")
        command = [sys.executable, "-m", "mypy", "--cache-dir", directory, str(sample)]
        for text in _PREAMBLE, _PREAMBLE + "".join(lines):
            sample.write_text(text)
            start = time.perf_counter()
            environment = os.environ | {"MYPYPATH": str(ROOT)}
            subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE)
    return time.perf_counter() - start


def measure_plugin_seconds() -> float:
    """The CPU time that the plugin adds to checking 500 constant instantiations, import included.

    The library is in mypy's cache and has bytecode. Each side's time is the minimum of three runs.
    """
    lines = (
        f"K{n} = ConvBuilder[SIGNATURE, Portable({4 * n + 4}, 64, 16, 4, 4)].Instance\n"
        for n in range(500)
    )
    # The last line proves that the plugin evaluates the declarations.
    text = _PLUGIN_PREAMBLE + "".join(lines) + "reveal_type(InstanceTraits[K499].m_per_block)\n"
    environment = os.environ | {"MYPYPATH": str(ROOT), "PYTHONPATH": str(ROOT)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    best_seconds = []
    for setting, expected_type in ("", b'"int"'), ("plugins = tilewright.mypy", b"Literal[2000]"):
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "mypy.ini").write_text(f"[mypy]\n{setting}\n")
            environment["PYTHONPYCACHEPREFIX"] = directory
            command, seconds = [sys.executable, "-m", "mypy", "sample.py"], []
            for run in range(4):  # The first fills the cache.
                Path(directory, "sample.py").write_text(text + "\n" * run)
                start = _get_child_cpu_seconds()
                output = subprocess.check_output(command, cwd=directory, env=environment)
                seconds.append(_get_child_cpu_seconds() - start)
                if expected_type not in output:
                    raise RuntimeError(f"expected the type {expected_type!r}, found {output!r}")
            best_seconds.append(min(seconds[1:]))
    return best_seconds[1] - best_seconds[0]


def _get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _with_unit(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def main() -> None:
    rows = [
        *subscriptions(),
        ("importing concepts, reflect and algorithms", import_seconds(), 0.15),
        ("mypy on 500 instantiations", mypy_seconds(), 5),
        ("the mypy plugin on 500 instantiations (CPU)", measure_plugin_seconds(), 1),
    ]
    print(f"{'':44}{'measured':>10}{'budget':>10}")
    for name, seconds, budget in rows:
        verdict = "" if seconds < budget else "  over"
        print(f"{name:44}{_with_unit(seconds):>10}{_with_unit(budget):>10}{verdict}")


if __name__ == "__main__":
    main()
