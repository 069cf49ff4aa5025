"""The `devices` and `check` commands."""

import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from algorithms import ContractionFamily, Operation, WinogradBuilder
from algorithms.opencl import devices as opencl
from algorithms.problems import BaseProblem
from tilewright.cli.kernels import select_families
from tilewright.cli.output import Report, format_table, print_status
from tilewright.problems.commands import parse_problem
from tilewright.problems.key_value import OPERATION_NAMES
from tilewright.problems.settings import Settings
from tilewright.profiling.profiler import profile
from tilewright.selection.choice import Choice

# No tile size divides these sizes. The second convolution is for depthwise-only families.
_GEMM_SIZES = ("m=200 n=136 k=328",)
_CONV_SIZES = (
    "n=2 c=64 k=72 size=15x13 filter=3 padding=1",
    "n=2 c=24 k=24 groups=24 size=15x13 filter=3 padding=1",
)


def describe_device(device: opencl.Device) -> dict[str, Any]:
    return {
        "name": device.name,
        "kind": "GPU" if device.target.is_gpu else "CPU",
        "compute_units": device.target.compute_units,
        "memory_bytes": device.hardware.global_mem_size,
        "platform": device.platform,
        "driver": device.driver,
    }


def list_devices() -> Report:
    available = opencl.devices()
    try:
        default = opencl.resolve()
    except ValueError:  # The listing must still work, because it shows the valid names.
        default = None
        print_status("TILEWRIGHT_DEVICE matches none of these devices")
    records = [
        {"index": i, "default": d is default, **describe_device(d)} for i, d in enumerate(available)
    ]
    rows = (
        (
            *("*" * d["default"], d["index"], d["kind"], d["name"], d["compute_units"]),
            *(d["memory_bytes"] / 2**30, d["platform"]),
        )
        for d in records
    )
    return Report(
        {"devices": records},
        format_table(("", "#", "kind", "name", "units", "GiB", "platform"), rows),
    )


def check_engines(family_name: str | None, device_name: str | None) -> Report:
    device, checks = opencl.resolve(device_name), []
    for family in select_families(family_name, ContractionFamily):
        print_status(f"checking {family.name}")
        checks += [_check_operation(family, operation, device) for operation in family.operations]
    versions = {name: version(name) for name in ("tilewright", "pyopencl", "numpy")}
    versions |= {"python": platform.python_version(), "system": platform.platform()}
    columns = "family", "operation", "status", "detail"
    lines = (
        ", ".join(f"{name} {number}" for name, number in versions.items()),
        f"{device.name} on {device.platform}, {device.driver}\n",
        format_table(columns, ([check[column] for column in columns] for check in checks)),
    )
    statuses = {check["status"] for check in checks}
    document = {"versions": versions, "device": describe_device(device), "checks": checks}
    return Report(document, "\n".join(lines), "ok" in statuses and "FAILED" not in statuses)


def _check_operation(
    family: ContractionFamily[Any, Any, Any], operation: Operation, device: opencl.Device
) -> dict[str, Any]:
    record = {"family": family.name, "operation": OPERATION_NAMES[operation]}
    reasons: list[str] = []
    for choice, problem in _enumerate_test_cases(family, operation, device):
        if verdict := choice.supports(problem):
            (trial,) = profile(problem, [choice], Settings(time=False)).trials
            status = "FAILED" if trial.failure else "ok"
            detail = str(trial) if trial.failure else choice.name("short")
            test_case = {"kernel": choice.name(), "problem": problem.format_text()}
            return record | {"status": status, "detail": detail} | test_case
        reasons += verdict.objections
    return record | {"status": "skipped", "detail": next(iter(reasons), "it ships no such kernel")}


def _enumerate_test_cases(
    family: ContractionFamily[Any, Any, Any], operation: Operation, device: opencl.Device
) -> Iterator[tuple[Choice, BaseProblem]]:
    """The dispatcher's candidates first, then the other shipped kernels."""
    name = OPERATION_NAMES[operation]
    permission = "allow_winograd=1" if family is WinogradBuilder else ""
    problems = [
        parse_problem(f"{name} {sizes} {dtype} {permission}").with_device(device)
        for dtype in ("fp16", "fp32")
        for sizes in (_CONV_SIZES if operation.direction else _GEMM_SIZES)
    ]
    for problem in problems:
        yield from ((Choice(kernel), problem) for kernel in family.candidates(problem, device))
    for problem in problems:
        if problem.signature and family.admits_signature(problem.signature):
            yield from ((Choice(kernel), problem) for kernel in family.instances(problem.signature))
