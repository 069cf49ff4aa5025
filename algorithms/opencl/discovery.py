"""Finding OpenCL hardware, and reading the properties that kernel generation needs."""

import functools
import os
import sys
from pathlib import Path

import pyopencl as cl

from algorithms.opencl import dot_products, drivers, processes
from algorithms.opencl.target import Target


class NoDeviceError(RuntimeError):
    """No OpenCL runtime offers a device."""


def register_intel_runtime() -> None:
    """Add Intel's runtime to `OCL_ICD_FILENAMES`, which the first platform query reads."""
    # Intel's wheel installs an .icd file with a wrong path.
    intel_library = Path(sys.prefix, "lib", "libintelocl.so")
    libraries = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    if intel_library.exists() and str(intel_library) not in libraries:
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*libraries, str(intel_library)])


def find_hardware() -> list[cl.Device]:
    """Return all devices, best first: GPUs by size, then CPUs, then software rasterizers."""
    processes.disable_main_preload()
    existing_threads = processes.list_unnamed_threads()  # Listing devices starts PoCL's workers.
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:  # The loader reports an empty list as an error.
        platforms = []
    devices = [hardware for platform in platforms for hardware in platform.get_devices()]
    if "POCL_AFFINITY" not in os.environ and any(p.name == drivers.POCL for p in platforms):
        processes.pin_threads(processes.list_unnamed_threads() - existing_threads)
    if not devices:
        raise NoDeviceError(
            "no OpenCL device was found. Install your GPU's driver; or, for a CPU, tilewright's "
            "`cpu` extra (x86-64) or PoCL (Debian and Ubuntu: apt install pocl-opencl-icd)"
        )
    return sorted(devices, key=_get_rank)


def read_identity(hardware: cl.Device) -> drivers.DriverIdentity:
    platform = hardware.platform
    version = f"{platform.version} {hardware.driver_version}"
    return drivers.DriverIdentity(platform.name, hardware.name.strip(), version)


def read_target(hardware: cl.Device) -> Target:
    is_gpu, sm = _is_gpu(hardware), 0
    if "cl_nv_device_attribute_query" in hardware.extensions:
        sm = 10 * hardware.compute_capability_major_nv + hardware.compute_capability_minor_nv
    cache = hardware.global_mem_cache_size
    has_avx512 = not is_gpu and hardware.native_vector_width_float == 16
    may_have_bf16_dot = has_avx512 and dot_products.is_bf16_dot_fast_on_host()
    may_have_byte_dot = has_avx512 and dot_products.is_byte_dot_on_host()
    probe_bf16_dot = functools.partial(dot_products.probe_bf16_dot, read_identity(hardware))
    probe_byte_dot = functools.partial(dot_products.probe_byte_dot, read_identity(hardware))
    return Target(
        name=hardware.name.strip(),
        is_gpu=is_gpu,
        compute_units=hardware.max_compute_units,
        # Hopper reports 48 KB, but accepts static local arrays of up to 226 KB.
        local_bytes=226 * 1024 if sm == 90 else hardware.local_mem_size,
        max_work_group=_read_max_work_group(hardware),
        max_buffer_bytes=hardware.max_mem_alloc_size,
        vector_bytes=4 * min(max(hardware.native_vector_width_float, 4), 16),
        cache_bytes=cache if is_gpu else _get_core_cache_bytes(cache, hardware.local_mem_size),
        has_fp64=bool(hardware.double_fp_config),
        has_bf16_dot=probe_bf16_dot if may_have_bf16_dot else False,
        has_byte_dot=probe_byte_dot if may_have_byte_dot else False,
        sm=sm,
        # Before CUDA 12.5, whose driver is 555, a tensor map took its strides in another unit.
        supports_tensor_maps=sm == 90 and int(hardware.driver_version.partition(".")[0]) >= 555,
    )


def takes_host_pointers(hardware: cl.Device) -> bool:
    """Whether any host address can be a kernel argument, with no buffer around it."""
    try:
        return bool(hardware.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM)
    except (AttributeError, cl.Error):  # OpenCL 1.2 has no such query.
        return False


def _is_gpu(hardware: cl.Device) -> bool:
    return bool(hardware.type & cl.device_type.GPU)


def _read_max_work_group(hardware: cl.Device) -> int:
    """Mesa 22's rusticl reports 1024, yet gives each kernel a CL_KERNEL_WORK_GROUP_SIZE of 32."""
    if hardware.platform.name == "rusticl" and hardware.driver_version.startswith("22."):
        return 32
    return hardware.max_work_group_size


def _get_rank(hardware: cl.Device) -> tuple[bool, bool, int]:
    is_rasterizer = drivers.is_software_rasterizer(hardware.name)
    return is_rasterizer, not _is_gpu(hardware), -hardware.max_compute_units


def _get_core_cache_bytes(reported: int, local_bytes: int) -> int:
    """Return a core's L2 size. PoCL reports the shared L3 as the cache, and L2 as local memory."""
    return min(max(reported if reported <= 2**21 else local_bytes, 2**18), 2**21)
