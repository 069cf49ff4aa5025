"""Identifying a device's driver, and whether the test suite has run on it."""

import re

import attrs

INTEL_CPU = "Intel(R) OpenCL"
POCL = "Portable Computing Language"

_TESTED_CPU_PLATFORMS = (INTEL_CPU, POCL)
_SOFTWARE_RASTERIZERS = re.compile(
    "llvmpipe|softpipe|lavapipe|swiftshader|Microsoft Basic Render", re.IGNORECASE
)


@attrs.frozen
class DriverIdentity:
    """Finds a device again in another process, and keys what is stored about it."""

    platform: str
    device_name: str
    version: str


def is_tested_driver(platform: str, is_cpu: bool, sm: int) -> bool:
    """Intel's and PoCL's platforms also serve accelerators, which are untested."""
    if platform in _TESTED_CPU_PLATFORMS:
        return is_cpu
    return platform == "Oclgrind" or (platform == "NVIDIA CUDA" and sm == 90)


def is_software_rasterizer(device_name: str) -> bool:
    return _SOFTWARE_RASTERIZERS.search(device_name) is not None
