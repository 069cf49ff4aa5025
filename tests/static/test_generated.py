"""Generated programs get the import's verdict or silence: cold, from a cache and under dmypy."""

import random

import pytest

from tests.static.cases import V3, declare
from tests.static.support import assert_same_words, get_plugin_errors

# Each defines TILE from the values {a} and {b}, with whether the plugin must know the result.
DEFINITIONS = [
    ("TILE = {a}", True),
    ("TILE: typing.Final = {a} + {b}", True),
    ("_, TILE = {a}, {b}", True),
    ("TILE = {a} if {b} % 2 else max({a}, {b})", True),
    ("from {constants} import FIRST as TILE", True),
    ("import {constants}\nTILE = {constants}.SECOND * {a}", True),
    ("from {constants} import *\nTILE = SECOND", True),
    ("from {constants} import ALGORITHM\nTILE = ALGORITHM.m_per_block", True),
    ("from {constants} import REBOUND as TILE", False),
    ("TILE = {a}\nTILE = {b}", False),
    ("TILE = {a}\nif os.getpid():\n    TILE = {b}", False),
    ("TILE = {a}\ndef set_tile() -> None:\n    global TILE\n    TILE = {b}\nset_tile()", False),
    ("def get_tile() -> int:\n    return {a}\nTILE = get_tile()", False),
]
DECLARATIONS = [
    declare("TILE"),
    "PortableBuilder[sig, attrs.evolve(Portable(64, 64, 16, 4, 4), n_per_block=TILE)]",
    "GemmBuilder[GemmSignature(FP32), Portable(64, 64, TILE, 4, 4, k_waves=4)]",
    "ConvBuilder[sig, v3.with_thread_block(ThreadBlock(256, MNK(128, 128, TILE)))]",
]
# Each runs {}, with whether the plugin must know that it does.
CONTEXTS = [
    ("{}", True),
    ("K = {}", True),
    ("def build_kernel() -> object:\n    return {}\nbuild_kernel()", True),
    ("class Kernels:\n    K = {}", True),
    ("if TILE > 32:\n    {}", True),
    ("if TILE % 4 == 0:\n    {}", True),
    ("try:\n    {}\nexcept TypeError:\n    pass", True),
    ("if os.getpid() > 0:\n    {}", False),
    ("[{} for TILE in (TILE + 1,)]", False),
]
VALUES = 16, 31, 32, 33, 62, 63, 64, 64


class Programs:
    def __init__(self, workspace, prefix, count):
        self.workspace, self.random = workspace, random.Random(count)
        self.constants = f"{prefix}_constants"
        self.is_provable = {}
        for index in range(count):
            self.write_program(f"{prefix}_{index}")
        self.write_constants(64, 64)
        self.files = [f"{name}.py" for name in self.is_provable]

    def write_program(self, name):
        definition, is_constant = self.random.choice(DEFINITIONS)
        context, is_reached = self.random.choice(CONTEXTS)
        declaration = self.random.choice(DECLARATIONS)
        a, b = self.random.choices(VALUES, k=2)
        lines = V3 * ("v3" in declaration), definition.format(a=a, b=b, constants=self.constants)
        self.workspace.write_module(name, "\n".join((*lines, context.format(declaration))))
        self.is_provable[name] = is_constant and is_reached

    def write_constants(self, first, second):
        """The edit changes values but no type, in a module that no program imports directly."""
        self.workspace.write(f"{self.constants}_base.py", f"FIRST = {first}\nBASE = {second}\n")
        text = (
            f"import algorithms\nfrom {self.constants}_base import BASE, FIRST as FIRST\n"
            "SECOND = BASE\nALGORITHM = algorithms.Portable(FIRST, 1, 1, 1, 1)\n"
            "REBOUND = FIRST\nREBOUND += 1\n"
        )
        if not (self.workspace.directory / f"{self.constants}.py").exists():
            self.workspace.write(f"{self.constants}.py", text)

    def assert_verdicts(self, messages):
        import_errors = self.workspace.import_modules(self.is_provable)
        assert 0 < sum(map(bool, import_errors.values())) < len(import_errors)
        for name, import_error in import_errors.items():
            if get_plugin_errors(messages[name]):
                assert import_error, name
                assert_same_words(messages[name], import_error)
            else:
                assert not (import_error and self.is_provable[name]), name


@pytest.mark.slow
def test_a_few_programs(workspace):
    programs = Programs(workspace, "few", 30)
    programs.assert_verdicts(workspace.run_mypy(*programs.files))


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["cache", "parallel", "daemon"])
def test_many_programs_after_edits(mode, workspace):
    programs = Programs(workspace, mode, 120 + len(mode))
    options = {"cache": [], "parallel": ["--num-workers=2"], "daemon": ["run", "--"]}[mode]
    program = "mypy.dmypy" if mode == "daemon" else "mypy"
    try:
        for first, second in (64, 64), (63, 64), (64, 33), (64, 64):
            programs.write_constants(first, second)
            programs.write_program(f"{mode}_{programs.random.randrange(100)}")
            programs.assert_verdicts(workspace.run_mypy(*options, *programs.files, program=program))
    finally:
        workspace.run_python("-m", "mypy.dmypy", "stop")
