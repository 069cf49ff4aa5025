"""Building OpenCL programs, each at most once."""

import contextlib
import logging
import re
import sqlite3
import threading
import time
import weakref
from typing import Any

import pyopencl as cl

from algorithms.opencl import program_memory
from algorithms.opencl.context import DeviceContext, check_not_forked
from algorithms.opencl.program_lifetime import ProgramOwner, lock_compiler, release_unused_programs
from algorithms.runtime import binary_cache
from algorithms.runtime.backend import Backend, BuildError

_log = logging.getLogger("tilewright.programs")
_build_locks: "weakref.WeakValueDictionary[str, threading.Lock]" = weakref.WeakValueDictionary()
_lock = threading.Lock()


def kernel(device: Backend, source: str, entry: str, name: str | None = None) -> cl.Kernel:
    """Return a new `cl.Kernel` for the function `entry` of `source`, which is built if needed."""
    if not isinstance(device, DeviceContext):
        raise TypeError(f"expected an OpenCL device, got {device!r}")
    owner = device.programs.get(source) or _get_program(device, source, name or entry)
    program_memory.mark_used(device, source)
    with lock_compiler(device), _lock:
        try:
            result = cl.Kernel(owner.program, entry)
        except (OSError, sqlite3.Error) as error:
            # pyopencl keeps a cache of its own in the home directory, which may be read-only.
            _log.info("turning off pyopencl's cache: %s", error)
            cl._PYOPENCL_NO_CACHE = True
            result = cl.Kernel(owner.program, entry)
    vars(result)["program_owner"] = owner  # The kernel must not hold the last reference.
    return result


def get_build_lock(source: str) -> threading.Lock:
    """Threads that need the same program share a lock, so only the first builds it."""
    with _lock:
        return _build_locks.setdefault(source, threading.Lock())


def is_built(device: DeviceContext, source: str) -> bool:
    """Whether the program is in memory or in the binary cache."""
    return source in device.programs or bool(binary_cache.read_entry(_get_identity(device, source)))


def get_binary(device: DeviceContext, source: str, name: str) -> bytes:
    """Return the program's binary, which on NVIDIA's driver is PTX, from the cache or a build."""
    binary = binary_cache.read_entry(_get_identity(device, source))
    if not binary:
        start = time.perf_counter()
        _, _, binary = _compile_source(device, source, name)
        _store_binary(device, source, name, binary, start)
    return binary


def _get_program(device: DeviceContext, source: str, name: str) -> ProgramOwner:
    check_not_forked()  # After a fork, a lock could deadlock.
    with get_build_lock(source):
        owner: ProgramOwner | None = device.programs.get(source)
        if owner is None:
            with lock_compiler(device):
                program, size = _load_or_build(device, source, name)
            owner = ProgramOwner(program)
            program_memory.insert_program(device, source, owner, size)
            release_unused_programs()
        return owner


def _load_or_build(device: DeviceContext, source: str, name: str) -> tuple[Any, int]:
    """Return the program, and an estimate of the host memory that it holds."""
    is_gpu = device.target.is_gpu
    if binary := binary_cache.read_entry(_get_identity(device, source)):
        with contextlib.suppress(BuildError, cl.Error):
            program = _create_program(device, name, [device.hardware], [binary])
            _log.debug("loaded %s from the cache", name)
            return program, program_memory.estimate_bytes(len(binary), is_gpu, False)
    start = time.perf_counter()
    program, original_binary, binary = _compile_source(device, source, name)
    if binary != original_binary:
        program = _create_program(device, name, [device.hardware], [binary])
    _store_binary(device, source, name, binary, start)
    return program, program_memory.estimate_bytes(len(binary), is_gpu, True)


def _compile_source(device: DeviceContext, source: str, name: str) -> tuple[Any, bytes, bytes]:
    """Return the program, its binary, and that binary after `edit_ptx`."""
    program = _create_program(device, name, source)
    binary = program.get_info(cl.program_info.BINARIES)[
        program.get_info(cl.program_info.DEVICES).index(device.hardware)
    ]
    try:
        return program, binary, edit_ptx(binary, source) if device.target.sm else binary
    except ValueError as error:
        raise BuildError(f"{name} did not build on {device.name}: {error}") from error


def _store_binary(
    device: DeviceContext, source: str, name: str, binary: bytes, start_time: float
) -> None:
    _log.info("built %s in %.2f s", name, time.perf_counter() - start_time)
    binary_cache.write_entry(_get_identity(device, source), binary)


def _get_identity(device: DeviceContext, source: str) -> str:
    return "\n".join((device.name, device.driver, str(device.target.vector_bytes), source))


def _create_program(device: DeviceContext, name: str, *origin: Any) -> Any:
    """`origin` is a source, or a list of devices and a list of their binaries."""
    context = device.context
    try:
        program = cl._cl._Program(context, *origin)
    except cl.Error as error:  # A driver may reject a binary at program creation.
        raise BuildError(f"{name} did not load on {device.name}: {error}") from error
    return _build_program(program, device, name)


def edit_ptx(ptx: bytes, source: str = "") -> bytes:
    """Apply the directives that OpenCL C cannot express, and that reach the PTX as comments.

    `/*sm90a ... sm90a*/` holds instructions of sm_90a, which no build option selects.
    `/*resident 2*/` limits the registers so that 2 work-groups are resident on a multiprocessor.
    Raises `ValueError` if `ptx` lacks a directive of `source`, or the line that an edit changes.
    """
    for directive in "/*sm90a ", "/*resident ":
        if directive in source and directive.encode() not in ptx:
            raise ValueError(f"the driver's binary is not PTX with the comment {directive}...*/")
    if b"/*sm90a " in ptx:
        ptx = _replace_first(rb"\.target sm_90a?\b", b".target sm_90a", ptx)
        ptx = ptx.replace(b"/*sm90a ", b"").replace(b" sm90a*/", b"")
    if resident := re.search(rb"/\*resident (\d+)\*/", ptx):
        ptx = _replace_first(rb"\.(req|max)ntid .*", rb"\g<0>\n.minnctapersm " + resident[1], ptx)
    return ptx


def _replace_first(pattern: bytes, replacement: bytes, ptx: bytes) -> bytes:
    edited, match_count = re.subn(pattern, replacement, ptx, count=1)
    if not match_count:
        raise ValueError(f"the driver's binary is not PTX with a line matching {pattern.decode()}")
    return edited


def _build_program(program: Any, device: DeviceContext, name: str) -> Any:
    # pyopencl's own Program adds a second cache, and warns whenever the build log has any text.
    try:
        program._build(options=b"-w", devices=[device.hardware])
    except cl.Error as error:
        log = program.get_build_info(device.hardware, cl.program_build_info.LOG)
        raise BuildError(f"{name} did not build on {device.name}:\n{log}") from error
    return program
