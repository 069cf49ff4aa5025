"""Runs mypy with the plugin, and imports the same modules for comparison."""

import json
import os
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PREAMBLE = (
    "import attrs, contextlib, dataclasses, enum, os, typing; "
    "from algorithms import *; from concepts import *; from reflect import InstanceTraits; "
    "sig = ConvSignature(spatial_dim=2, direction=Forward, data_type=FP16, "
    "input=NHWGC, weight=GKYXC, output=NHWGK)\n"
)
_MESSAGE = re.compile(r"^(\S+)\.py:(\d+): (error|note): (.*?)(?:  \[([a-z-]+)\])?$", re.MULTILINE)
_IMPORT_ALL = """
import importlib, json, sys
errors = {}
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
        errors[name] = None
    except Exception as error:
        errors[name] = str(error)
print(json.dumps(errors))
"""


class Message(NamedTuple):
    line: int
    severity: str
    text: str
    code: str


class Workspace:
    def __init__(self, directory):
        self.directory = directory
        self._write_count = 0
        self.configure()

    def configure(self, extra=""):
        self.write("mypy.ini", f"[mypy]\nstrict = True\nplugins = tilewright.mypy\n{extra}")

    def write(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        # mypy takes a file of the same size and modification second to be unchanged.
        self._write_count += 1
        os.utime(path, (10**9 + self._write_count,) * 2)

    def write_module(self, name, text):
        """After a preamble of one line."""
        self.write(f"{name}.py", PREAMBLE + textwrap.dedent(text).strip() + "\n")

    def run_python(self, *arguments):
        environment = os.environ | {"PYTHONPATH": str(ROOT), "MYPYPATH": str(ROOT)}
        return subprocess.run(
            [sys.executable, "-X", "utf8", *arguments],
            cwd=self.directory,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )

    def run_mypy(self, *arguments, program="mypy"):
        """The messages of each module."""
        result = self.run_python("-m", program, *arguments)
        assert result.returncode in (0, 1), result.stdout + result.stderr
        messages = defaultdict(list)
        for name, line, *fields in _MESSAGE.findall(result.stdout):
            messages[name].append(Message(int(line), *fields))
        return messages

    def import_modules(self, names):
        """The error message of each module, or None."""
        return json.loads(self.run_python("-B", "-c", _IMPORT_ALL, *names).stdout)


def get_plugin_errors(messages):
    return [message for message in messages if message.code.startswith("kernel-")]


def assert_same_words(messages, runtime_message):
    """The last error of the plugin, with its notes, has the words of the run-time diagnostic."""
    line = get_plugin_errors(messages)[-1].line
    texts = (m.text for m in messages if m.line == line and (m.code[:7] in ("", "kernel-")))
    assert " ".join(texts).replace(";", "").split() == runtime_message.replace(";", "").split()
