"""Compiling NVIDIA's dialect of OpenCL C without a GPU, with clang, libclc and ptxas."""

import re
import subprocess
import sysconfig
from pathlib import Path

from algorithms.opencl.programs import edit_ptx

LIBCLC = "/usr/lib/clc/nvptx64--nvidiacl.bc"
PTXAS = Path(sysconfig.get_path("platlib"), "nvidia", "cu13", "bin", "ptxas")


def run_tool(*command):
    """Returns the standard error of a command that must succeed."""
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stderr


def compile_for_hopper(source, directory):
    """Returns ptxas's report of registers and spills."""
    return assemble_ptx(compile_to_ptx(source, directory), directory)


def compile_to_ptx(source, directory):
    source_path, ptx_path = directory / "kernel.cl", directory / "kernel.ptx"
    source_path.write_text(source)
    target = "-target", "nvptx64-nvidia-nvcl", "-march=sm_80", "-Dasm=__asm__", "-O3", "-w"
    library = "-Xclang", "-mlink-builtin-bitcode", "-Xclang", LIBCLC
    run_tool("clang-15", "-x", "cl", *target, *library, "-S", source_path, "-o", ptx_path)
    text = re.sub(
        rb"\.version .*\n\.target .*", b".version 8.5\n.target sm_90a", ptx_path.read_bytes()
    )
    # NVIDIA's front end emits the work-group size, from which ptxas derives its register limit.
    block_size = re.search(r"reqd_work_group_size\((.*?)\)", source)[1].encode()
    text = re.sub(rb"(\.entry [^)]*\))", rb"\1\n.reqntid " + block_size, text)
    return edit_ptx(text)


def assemble_ptx(ptx, directory):
    ptx_path = directory / "kernel.ptx"
    ptx_path.write_bytes(ptx)
    return run_tool(PTXAS, "-v", "-arch=sm_90a", ptx_path, "-o", directory / "kernel.cubin")
