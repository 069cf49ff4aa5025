"""Records what the compiler selects and generates, and compares that with an earlier record.

It needs no device, so it shows that a refactoring leaves the GPU engines' code as it was:

    python -m benchmarks.codegen record before/     # on the old commit
    python -m benchmarks.codegen compare before/    # on the new one

For each problem and target it records every supporting candidate's estimate, and the launches of
each family's best kernel. Sources are compared with their identifiers normalised. Those that
differ are compiled with clang 15, and compared again.
"""

import argparse
import functools
import hashlib
import itertools
import json
import math
import random
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

import concepts
from algorithms import AnyProblem, ContractionFamily, ConvProblem, Problem
from algorithms.opencl.target import AVX2, AVX512, H100, Target
from benchmarks.cases import DIRECTIONS, GemmCase, read_suite
from concepts import BF16, FP16, FP32, FP64, I8, Add, Auxiliary, Clamp, DataType, chain
from reflect import families

type Record = dict[str, dict[str, Any]]

_CONFIGURATIONS: dict[str, tuple[Target, tuple[type[DataType], ...]]] = {
    "h100": (H100, (FP16, BF16, FP32, I8)),
    "avx2": (AVX2, (FP32, I8, FP64)),
    "avx512": (attrs.evolve(AVX512, has_bf16_dot=True), (FP32, BF16, FP16)),
}
_RANDOM_PROBLEM_COUNT = 90
_LIBCLC = "/usr/lib/clc/nvptx64--nvidiacl.bc"
_STEP_NOTE = re.compile(r"^// Step .*$", re.MULTILINE)
_TOKEN = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|\.?\d[\w.]*|\w+|\S', re.DOTALL)
_BUILT_IN = re.compile(
    r"(u?(char|short|int|long)|float|double|half|bool|void|size_t)\d*|s[0-9a-f]+|lo|hi|even|odd"
    r"|(__|as_|convert_|vload|vstore|get_(global|local|group|num)_|CLK_|cl_|atomic_)\w*"
    r"|if|else|for|while|do|return|break|continue|const|static|inline|typedef|struct|sizeof|asm"
    r"|global|local|private|kernel|volatile|restrict|true|false|define|ifdef|endif|pragma|unroll"
    r"|min|max|fma|mad|clamp|select|shuffle2?|barrier|any|all|isnan|isinf|isfinite|f?abs|clz"
    r"|exp|erfc?|tanh|sqrt|always_inline|noinline|aligned|INFINITY|NAN"
)


def make_conv_signature(
    direction: str, data_type: type[DataType], rank: int, channels_first: bool, **fields: Any
) -> Any:
    image, weight = "DHW"[-rank:], "ZYX"[-rank:]
    names = (f"N{image}GC", f"GK{weight}C", f"N{image}GK")
    if channels_first:
        names = (f"NGC{image}", f"GKC{weight}", f"NGK{image}")
    tag = concepts.DIRECTIONS[DIRECTIONS.index(direction)]
    fields |= {
        role: getattr(concepts, name)
        for role, name in zip(("input", "weight", "output"), names, strict=True)
    }
    if fields.pop("is_fused", False):
        result_role = tag.roles[-1]
        result_type = concepts.I32 if data_type.is_integer else data_type
        fields[f"{result_role}_operation"] = type(chain(Add(), Clamp()))
        fields["auxiliaries"] = (Auxiliary(fields[result_role], result_type),)
    return concepts.ConvSignature(spatial_dim=rank, direction=tag, data_type=data_type, **fields)


def make_gemm_signature(data_type: type[DataType], layout: str) -> Any:
    a, b = (concepts.RowMajor if letter == "n" else concepts.ColumnMajor for letter in layout)
    signature_class: Any = concepts.GemmSignature
    return signature_class(data_type, a, b)


def generate_suite_problems(
    data_types: Sequence[type[DataType]], is_gpu: bool
) -> Iterator[tuple[str, AnyProblem]]:
    """The benchmark suite in every type, and channels-first in the first type."""
    variants = [*((data_type, False) for data_type in data_types), (data_types[0], True)]
    for data_type, channels_first in variants:
        for case in read_suite(Path(__file__).with_name("suite.json"), is_gpu):
            name = f"{case.name} {data_type.name}{' channels-first' * channels_first}"
            if not isinstance(case, GemmCase):
                rank = len(case.geometry.size)
                signature = make_conv_signature(case.direction, data_type, rank, channels_first)
                sizes = case.batch, case.channels, case.filters, case.geometry
                yield name, ConvProblem(*sizes, signature, groups=case.groups)
            elif not channels_first:
                signature = make_gemm_signature(data_type, case.layout)
                yield name, Problem(case.m, case.n, case.k, signature, batch=case.batch)


def generate_random_problems(
    data_types: Sequence[type[DataType]],
) -> Iterator[tuple[str, AnyProblem]]:
    """Small irregular problems, which reach the branches that the suite does not."""
    choose = random.Random(0).choice
    channel_counts = [(1, 16, 24), (24, 1, 1), (1, 3, 16), (6, 4, 4), (1, 72, 58), (10, 1, 2)]
    channel_counts += [(13, 1, 1), (1, 1, 8), (2, 24, 3), (3, 5, 7), (1, 64, 32), (64, 1, 1)]
    for index in range(_RANDOM_PROBLEM_COUNT):
        data_type, split_k = choose([data_types[0], *data_types]), choose([1, 1, 1, 3])
        name = f"random {index}"
        if index % 6 == 0:
            m, n, k = (choose([1, 3, 17, 58, 64, 264, 1024]) for _ in range(3))
            signature = make_gemm_signature(data_type, choose(["nn", "nt", "tn", "tt"]))
            yield name, Problem(m, n, k, signature, batch=choose([(), (3,)]), k_batch=split_k)
            continue
        rank, (groups, channels, filters) = choose([2, 2, 2, 1, 3]), choose(channel_counts)
        direction, channels_first = choose(DIRECTIONS), choose([False, False, True])
        is_fused = choose([False, True])
        problem = ConvProblem.sized(
            choose([1, 2, 3]),
            groups * channels,
            groups * filters,
            [choose([9, 12, 17, 32]) for _ in range(rank)],
            [choose([3, 3, 1, 2, 5]) for _ in range(rank)],
            stride=choose([1, 1, 2, 3]),
            padding=choose([1, 1, 0, 2]),
            dilation=choose([1, 1, 1, 2]),
            groups=groups,
            k_batch=split_k,
            signature=make_conv_signature(
                direction, data_type, rank, channels_first, is_fused=is_fused
            ),
        )
        yield name, problem


def record_kernels(directory: Path, family_names: Sequence[str]) -> Record:
    """Writes each source to `directory` under its digest, and returns the record's entries."""
    directory.mkdir(parents=True, exist_ok=True)
    entries: Record = {}
    for target_name, (target, data_types) in _CONFIGURATIONS.items():
        problems = itertools.chain(
            generate_suite_problems(data_types, target.is_gpu), generate_random_problems(data_types)
        )
        for name, problem in problems:
            for family in families(ContractionFamily):
                if family_names and family.name not in family_names:
                    continue
                candidates = list(family.candidates(problem, target))
                if name.startswith("random") and not candidates and problem.signature:
                    is_admitted = family.admits_signature(problem.signature)
                    candidates = list(family.instances(problem.signature)) if is_admitted else []
                seconds = {
                    kernel: kernel.estimate(problem, target)
                    for kernel in candidates
                    if kernel.supports(problem, target)
                }
                if seconds:
                    source = min(seconds, key=seconds.__getitem__).source(problem, target)
                    entries[f"{family.name}: {target_name}: {name}"] = {
                        "estimates": {k.instance_string(): s for k, s in seconds.items()},
                        "launches": _STEP_NOTE.findall(source),
                        "programs": list(write_programs(directory, source)),
                    }
    return entries


def write_programs(directory: Path, source: str) -> Iterator[str]:
    for program in re.split(r"(?m)^// \S+\n(?:// Step .*\n)+", source)[1:]:
        digest = hashlib.sha256(normalise_source(program).encode()).hexdigest()[:20]
        (directory / f"{digest}.cl").write_text(program)
        yield digest


def normalise_source(source: str) -> str:
    """Drops comments and whitespace, and numbers identifiers in the order of first use."""
    numbers: dict[str, int] = {}
    return " ".join(
        f"_{numbers.setdefault(token, len(numbers))}"
        if token.isidentifier() and not _BUILT_IN.fullmatch(token)
        else token
        for token in _TOKEN.findall(source)
        if not token.startswith(("//", "/*"))
    )


@functools.cache
def compile_program(path: Path, target_name: str) -> str:
    """The optimised assembly with its symbols numbered, cached beside the source."""
    assembly_path = path.with_suffix(f".{target_name}.s")
    if not assembly_path.exists():
        options = {
            "h100": "-target nvptx64-nvidia-nvcl -march=sm_80 "
            f"-Xclang -mlink-builtin-bitcode -Xclang {_LIBCLC}",
            "avx2": "-march=haswell",
            "avx512": "-march=cooperlake",
        }[target_name].split()
        command = ["clang-15", "-x", "cl", "-O2", "-w", "-S", *options, str(path), "-o", "-"]
        assembly = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        assembly = re.sub(r"(?m)\s*(//|# ).*$|^\s*\.file.*$", "", assembly)
        symbols = re.findall(r"(?m)^\s*\.type\s+([\w.$]+),@|^\s*\.shared .* (\S+?)[\[;]", assembly)
        for index, symbol in enumerate(map("".join, symbols)):
            assembly = re.sub(rf"(?<![\w.$]){re.escape(symbol)}(?![\w$])", f"s{index}", assembly)
        assembly_path.write_text(assembly)
    return assembly_path.read_text()


def find_differences(old: Record, new: Record, directory: Path, limit: int) -> Iterator[str]:
    """Compiles at most `limit` pairs of programs, drawn at random with a fixed seed."""
    changed: dict[tuple[str, str, str], str] = {}
    for key in sorted(old.keys() | new.keys()):
        if key not in old or key not in new:
            yield f"{key}: only in the {'old' if key in old else 'new'} record"
            continue
        before, after = old[key], new[key]
        if list(before["estimates"]) != list(after["estimates"]):
            yield f"{key}: the supporting candidates differ"
        elif not all(map(math.isclose, before["estimates"].values(), after["estimates"].values())):
            yield f"{key}: the estimates differ"
        elif before["launches"] != after["launches"]:
            yield f"{key}: the launches differ: {before['launches']} and {after['launches']}"
        elif len(before["programs"]) != len(after["programs"]):
            yield f"{key}: the number of programs differs"
        else:
            pairs = zip(before["programs"], after["programs"], strict=True)
            changed |= {(a, b, key.split(": ")[1]): key for a, b in pairs if a != b}
    sample = random.Random(0).sample(sorted(changed), min(limit, len(changed)))
    print(f"{len(new)} entries; {len(changed)} sources changed, compiling {len(sample)} of them")
    for a, b, target_name in sample:
        paths = [directory / f"{digest}.cl" for digest in (a, b)]
        if len({compile_program(path, target_name) for path in paths}) > 1:
            yield f"{changed[a, b, target_name]}: the code differs: {paths[0]} and {paths[1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--family", action="append", default=[], help="repeatable; default: all")
    parser.add_argument("--compile", type=int, default=20, help="changed sources to compile")
    arguments = parser.parse_args()
    record_path = arguments.directory / "record.json"
    entries = record_kernels(arguments.directory, arguments.family)
    if arguments.action == "record":
        record_path.write_text(json.dumps(entries, indent=1))
        return
    prefixes = tuple(f"{name}:" for name in arguments.family) or ""
    old = {k: v for k, v in json.loads(record_path.read_bytes()).items() if k.startswith(prefixes)}
    differences = list(find_differences(old, entries, arguments.directory, arguments.compile))
    print(*differences, f"{len(differences)} differences", sep="\n")
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
