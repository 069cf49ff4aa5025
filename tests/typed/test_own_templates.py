"""User-defined templates have the features of the built-in ones, and the examples run."""

import dataclasses
import enum
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import pytest

from algorithms import TileBuilder
from concepts import FP16, FP32, Concept, ConstraintError, DataType
from reflect import (
    Family,
    HasTraits,
    InstanceTraits,
    Spelling,
    Template,
    Traits,
    from_string,
    member,
    register,
    specialize,
)
from reflect.family import REGISTERED

ROOT = Path(__file__).parents[2]
T = TypeVar("T", bound=DataType)


class Order(enum.Enum):
    ASCENDING = 1
    DESCENDING = 2


@dataclasses.dataclass(frozen=True)
class Keys:
    data_type: type[DataType]


@dataclasses.dataclass(frozen=True)
class Run:
    length: int


@dataclasses.dataclass(frozen=True)
class Merge:
    run: Run
    order: Order = Order.ASCENDING
    label: str = ""
    tolerance: float = 0.0


class RunDescriptor(Concept, Protocol):
    @property
    def length(self) -> int: ...


class MergeAlgorithm(Concept, Protocol):
    @property
    def run(self) -> RunDescriptor: ...


class SortTraits(Traits):
    run_length: int = member("run.length")


# test_annotations.py covers Python 3.12's generic syntax.
class Rearrange(HasTraits[SortTraits], Generic[T], metaclass=Template): ...  # noqa: UP046


class Sort(Rearrange[T]): ...


class SortFamily(Family):
    name = "Sort"
    signature_type, concept, descriptor, traits = Keys, MergeAlgorithm, Merge, SortTraits

    def interface(self, signature):
        return specialize(Sort, signature.data_type)


@pytest.fixture
def builder():
    yield register(SortFamily())
    del REGISTERED["Sort"]


def test_values_of_every_kind_parse_back(builder):
    kernel = builder[Keys(FP16), Merge(Run(-3), Order.DESCENDING, "a_b,é", 1e-9)].Instance
    assert kernel.instance_string() == "Sort_fp16_-3_DESCENDING_a%5Fb%2C%C3%A9_1e-09"
    assert from_string(kernel.instance_string()) is kernel
    assert from_string(kernel.instance_string("angle")) is pickle.loads(pickle.dumps(kernel))
    assert InstanceTraits[kernel].run_length == -3


def test_a_kernel_derives_from_every_subscripted_base(builder):
    kernel = builder[Keys(FP16), Merge(Run(4))].Instance
    assert issubclass(kernel, Rearrange[FP16])
    assert not issubclass(kernel, Rearrange[FP32])


def test_equal_values_give_one_kernel_with_one_name(builder):
    kernel = builder[Keys(FP16), Merge(Run(True), tolerance=2)].Instance
    assert kernel is builder[Keys(FP16), Merge(Run(1), tolerance=2.0)].Instance
    assert kernel.instance_string() == "Sort_fp16_1_ASCENDING__2.0"


def test_the_signature_is_checked_too(builder):
    with pytest.raises(
        ConstraintError, match=r"data_type: expected type\[DataType\], found 'fp16'"
    ):
        builder[Keys("fp16"), Merge(Run(4))]


def test_a_family_cannot_reuse_a_name_or_omit_a_parameter():
    with pytest.raises(TypeError, match="the name Tile already belongs to algorithms"):
        register(type("DuplicateName", (SortFamily,), {"name": TileBuilder.name})())
    short = {"spellings": lambda _: [Spelling("Sort", "angle", ("data_type", "run_length"))]}
    with pytest.raises(TypeError, match="omits the parameters label, order, tolerance"):
        register(type("IncompleteSpelling", (SortFamily,), short)())
    with pytest.raises(TypeError, match=r"must be passed to register\(\)"):
        SortFamily()[Keys(FP16), Merge(Run(4))]


def run_python(program, stdin=b""):
    """Uses a child process, because a registration cannot be undone."""
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, input=stdin, capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout


@pytest.mark.parametrize("example", ["softmax", "custom_family"])
def test_an_example_runs(example):
    output = run_python(
        f"import runpy; runpy.run_path('examples/{example}.py', run_name='__main__')"
    )
    assert b"Kernel" in output


def test_a_users_kernel_unpickles_in_a_fresh_process():
    pickled = run_python(
        "import pickle, sys\nfrom examples.softmax import *\n"
        "kernel = SoftmaxBuilder[SoftmaxSignature(FP32), BlockPerRow(32)].Instance\n"
        "sys.stdout.buffer.write(pickle.dumps(kernel))"
    )
    name = run_python(
        "import pickle, sys; print(pickle.load(sys.stdin.buffer).instance_string())", pickled
    )
    assert name.strip() == b"Softmax_fp32_32"
