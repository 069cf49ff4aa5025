"""Translating the PTX of NVIDIA's OpenCL compiler to the CUDA driver's calling convention."""

import re

import attrs

from algorithms.placement import round_up

MAX_STATIC_SHARED_BYTES = 48 * 1024

_DYNAMIC_SHARED_NAME = "tilewright_dynamic_shared"
# OpenCL's runtime sets %envreg0 to 2 to the group offset, 3 to 5 to the global offset, and 6 to 8
# to the group count. CUDA sets none of them.
_ENVIRONMENT_REGISTERS = (*["0"] * 6, "%nctaid.x", "%nctaid.y", "%nctaid.z")
_ENVIRONMENT_READ = re.compile(r"mov\.[bus]32(\s+%\w+,\s*)%envreg([0-8]);")
_POINTER_QUALIFIER = re.compile(r"\s\.ptr(\s+\.global)?\s+\.align\s+\d+")
_SHARED_VARIABLE = re.compile(
    r"^[ \t]*(?:\.visible\s+|\.weak\s+)?\.shared\s+\.align\s+(?P<alignment>\d+)\s+"
    r"\.[a-z](?P<bits>\d+)\s+(?P<name>[\w$]+)(?:\[(?P<count>\d+)\])?;",
    re.MULTILINE,
)


@attrs.frozen
class CudaPtx:
    """`text` must be launched with `dynamic_shared_bytes` of dynamic shared memory."""

    text: str
    dynamic_shared_bytes: int


def translate_ptx(binary: bytes) -> CudaPtx:
    """Raises `ValueError` if `binary` is not PTX, or needs what only OpenCL's runtime provides."""
    text = binary.rstrip(b"\0").decode(errors="replace")
    if ".address_size 64" not in text:
        raise ValueError("the OpenCL compiler's binary is not 64-bit PTX")
    # The CUDA driver rejects an image whose parameters have OpenCL's pointer qualifiers.
    text = _POINTER_QUALIFIER.sub("", text).replace(", texmode_independent", "")
    text = _ENVIRONMENT_READ.sub(
        lambda read: f"mov.u32{read[1]}{_ENVIRONMENT_REGISTERS[int(read[2])]};", text
    )
    if register := re.search(r"%envreg\d+", text):
        raise ValueError(f"its PTX reads {register[0]}, which only OpenCL's runtime sets")
    return _convert_large_shared_memory(text)


def _convert_large_shared_memory(text: str) -> CudaPtx:
    """Beyond 48 KB CUDA needs dynamic shared memory, so each variable becomes an offset in it."""
    offsets, size, max_alignment = {}, 0, 1
    for variable in _SHARED_VARIABLE.finditer(text):
        alignment = int(variable["alignment"])
        offsets[variable["name"]] = offset = round_up(size, alignment)
        size = offset + int(variable["bits"]) // 8 * int(variable["count"] or 1)
        max_alignment = max(max_alignment, alignment)
    if size <= MAX_STATIC_SHARED_BYTES:
        return CudaPtx(text, 0)
    names = "|".join(map(re.escape, offsets))
    text = re.sub(
        rf"(?<![\w$%])(?:{names})(?![\w$])",
        lambda name: f"{_DYNAMIC_SHARED_NAME}+{offsets[name[0]]}",
        _SHARED_VARIABLE.sub("", text),
    )
    declaration = f".extern .shared .align {max_alignment} .b8 {_DYNAMIC_SHARED_NAME}[];"
    return CudaPtx(text.replace(".address_size 64", f".address_size 64\n{declaration}", 1), size)
