"""Pickles written by release 0.3.0 still load.

Each line of the data file holds a kind, the expected name and a base64 pickle. A pickle refers to
classes and functions by module and name, so none of those can move. Never regenerate the file.
"""

import base64
import pickle
from pathlib import Path

import pytest

import algorithms
import concepts
from reflect import from_string

DATA_PATH = Path(__file__).parents[1] / "data" / "pickles_0.3.0.txt"
ENTRIES = [line.split() for line in DATA_PATH.read_text().splitlines()]


def parametrize_pickles(kind):
    cases = [
        pytest.param(name, base64.b64decode(data), id=name[:48])
        for entry_kind, name, data in ENTRIES
        if entry_kind == kind
    ]
    return pytest.mark.parametrize(("name", "data"), cases)


@parametrize_pickles("class")
def test_kernel_class_loads(name, data):
    assert pickle.loads(data) is from_string(name)


@parametrize_pickles("instance")
def test_kernel_instance_loads(name, data):
    """Where the family admits them, these have a chained epilogue and auxiliary tensors."""
    kernel = pickle.loads(data)
    assert type(kernel) is from_string(name)
    assert kernel.instance_string() == name


@parametrize_pickles("operation")
def test_operation_loads_with_its_parameters(name, data):
    operation = pickle.loads(data)
    class_name, parameters = name.split(":")
    assert type(operation) is concepts.get_operation(class_name)
    assert ",".join(map(str, operation.parameters)) == parameters


@parametrize_pickles("template")
def test_specialized_template_loads(name, data):
    template_name, _, arguments = name.removesuffix("]").partition("[")
    tags = tuple(getattr(concepts, tag) for tag in arguments.split(","))
    assert pickle.loads(data) is getattr(algorithms, template_name)[tags]
