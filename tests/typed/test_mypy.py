"""mypy, the run-time verdict and the diagnostic agree on every member of every concept."""

import functools
import importlib.util
import os
import re
import subprocess
import sys
from enum import Enum
from pathlib import Path
from types import UnionType
from typing import get_args, get_origin

import pytest

import concepts
from concepts import Concept, ConceptMeta, check, diagnose, get_member_types
from concepts.subtyping import format_type

ROOT = Path(__file__).parents[2]
CONCEPTS = [c for c in vars(concepts).values() if isinstance(c, ConceptMeta) and c is not Concept]
DECORATORS = {"attrs": "@attrs.frozen", "dataclass": "@dataclasses.dataclass(frozen=True)"}


def iter_paths(concept):
    for name, hint in get_member_types(concept).items():
        yield name
        if isinstance(hint, ConceptMeta):
            yield from (f"{name}.{path}" for path in iter_paths(hint))


def make_valid_leaf(hint):
    """An annotation and a value."""
    if get_origin(hint) is UnionType:
        return make_valid_leaf(get_args(hint)[0])
    if get_origin(hint) is tuple:
        return format_type(hint), repr((1,) * len(get_args(hint)))
    value = format_type(next(iter(hint))) if issubclass(hint, Enum) else repr(hint(1))
    return hint.__name__, value


class CaseModule:
    """A module with one class for each way to satisfy or to violate each concept."""

    def __init__(self):
        self.lines = ["import attrs, dataclasses, typing", "from concepts import *"]
        self.define = functools.cache(self._define)
        self.cases = {}  # by line number: the concept, the class's name and the invalid path
        for concept in CONCEPTS:
            for style in "plain", "named tuple", *DECORATORS:
                self.add_assertion(concept, self.define(concept, style), None)
            for path in iter_paths(concept):
                for fault in "missing", "mistyped":
                    self.add_assertion(concept, self.define(concept, "plain", path, fault), path)

    def add_assertion(self, concept, name, path):
        self.lines.append(f"bool({concept.__name__}[{name}])")
        self.cases[len(self.lines)] = concept, name, path

    def _define(self, concept, style, path="", fault=None):
        invalid, _, subpath = path.partition(".")
        body = []
        for member, hint in get_member_types(concept).items():
            if member == invalid and not subpath:
                body += [f"    {member}: str = 'text'"] * (fault == "mistyped")
            elif isinstance(hint, ConceptMeta):
                inner = self.define(hint, style, *(subpath, fault) * (member == invalid))
                body.append(f"    {member}: {inner} = {inner}()")
            else:
                body.append("    {}: {} = {}".format(member, *make_valid_leaf(hint)))
        name = f"Case{len(self.lines)}"
        base = "(typing.NamedTuple)" * (style == "named tuple")
        self.lines += [DECORATORS.get(style, ""), f"class {name}{base}:", *body, "    pass"]
        return name


@pytest.fixture(scope="module")
def case_module(tmp_path_factory):
    case_module = CaseModule()
    case_module.path = tmp_path_factory.mktemp("concepts") / "concept_cases.py"
    case_module.path.write_text("\n".join(case_module.lines))
    return case_module


def test_the_verdict_and_the_diagnostic_name_exactly_the_invalid_member(case_module, monkeypatch):
    spec = importlib.util.spec_from_file_location(case_module.path.stem, case_module.path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    assert len(case_module.cases) > 1500
    for concept, name, path in case_module.cases.values():
        cls = getattr(module, name)
        invalid = [path] if path else []
        for candidate in cls, cls():
            objections = check(concept, candidate).objections
            assert [o.split(":")[0].partition(".")[2] for o in objections] == invalid
        assert re.findall(r"\[✗\] ([\w.]+): expected", diagnose(concept, cls())) == invalid
        assert (concepts.make_leaf_reader(concept)(cls()) is None) == bool(path)


@pytest.mark.slow
def test_mypy_rejects_exactly_the_invalid_classes_and_the_marked_mistakes(case_module):
    marked = [Path(__file__).with_name(n) for n in ("test_mistakes.py", "annotation_cases.py")]
    cache = f"--cache-dir={case_module.path.parent / 'cache'}"
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", cache, case_module.path, *marked],
        cwd=ROOT,
        env=os.environ | {"MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    errors = [line for line in report.stdout.splitlines() if ": error:" in line]
    assert [line for line in errors if case_module.path.name not in line] == []
    rejected = {int(line.split(":")[1]) for line in errors if case_module.path.name in line}
    assert rejected == {line for line, (_, _, path) in case_module.cases.items() if path}, (
        report.stderr
    )
