"""Finding NVIDIA's OpenCL compiler for a CUDA device."""

import ctypes

from algorithms.opencl.devices import Device, devices
from algorithms.opencl.discovery import NoDeviceError

_COMPILER_LIBRARY = "libnvidia-opencl.so.1"


def find_compiler_device(sm: int, pci_bus: int) -> Device:
    """The OpenCL device of compute capability `sm`; among several, the one on `pci_bus`."""
    try:
        nvidia_devices = [device for device in devices() if device.target.sm]
    except NoDeviceError:
        nvidia_devices = []
    if matches := [device for device in nvidia_devices if device.target.sm == sm]:
        return max(matches, key=lambda device: device.hardware.pci_bus_id_nv == pci_bus)
    cause = f"it lists no GPU of sm_{sm}" if nvidia_devices else _diagnose_missing_platform()
    raise NoDeviceError(f"CUDA arrays need NVIDIA's OpenCL compiler, but {cause}")


def _diagnose_missing_platform() -> str:
    try:
        ctypes.CDLL(_COMPILER_LIBRARY)
    except OSError:
        return (
            f"{_COMPILER_LIBRARY} is missing. Install the driver's OpenCL component (Debian: "
            "nvidia-opencl-icd; Ubuntu: libnvidia-compute). In a container, include `compute` in "
            "NVIDIA_DRIVER_CAPABILITIES"
        )
    return (
        "no .icd file registers it. Create /etc/OpenCL/vendors/nvidia.icd with the line "
        f"{_COMPILER_LIBRARY}, or set OCL_ICD_VENDORS to a directory with such a file"
    )
