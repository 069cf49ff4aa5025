"""Concepts, families and templates resolve annotations as mypy does."""

import importlib
import sys
from pathlib import Path
from typing import Literal, NewType, Protocol

import attrs
import pytest

from algorithms import ContractionTraits, Gemm, Tensor
from concepts import FP16, FP32, Concept, ConstraintError, DataType, RowMajor, check
from reflect import Family, HasTraits, Template, Traits, from_string, register, specialize
from reflect.family import REGISTERED

type Half = FP16
type Shape = tuple[RowCount, int]
RowCount = NewType("RowCount", int)


@pytest.mark.parametrize("is_deferred", [False, True][: 1 + (sys.version_info >= (3, 14))])
def test_class_checks_agree_with_mypy(is_deferred, tmp_path, monkeypatch):
    """test_mypy.py runs mypy on the same assertions."""
    source = Path(__file__).with_name("annotation_cases.py").read_text()
    if is_deferred:
        source = source.replace("from __future__ import annotations", "")
    module_name = f"annotation_cases_{is_deferred}"
    (tmp_path / f"{module_name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(module_name)
    assert check(module.HasSize, module.GuardedUnion).objections == (
        "HasSize.size: expected int, found int | Decimal",
    )


class HasSize(Concept, Protocol):
    size: int


@pytest.mark.parametrize("annotation", ["Undefined", "undefined.Type", "Undefined[int]", "1 +"])
def test_unresolvable_annotation_fails_only_its_own_member(annotation):
    assert HasSize[type("Extra", (), {"__annotations__": {"size": int, "cost": annotation}})]
    verdict = HasSize[type("Required", (), {"__annotations__": {"size": annotation}})]
    assert str(verdict) == f"HasSize.size: expected int, found {annotation} (unresolved annotation)"


def test_unresolvable_member_of_a_concept_matches_by_class_name():
    class Extent: ...

    class HasExtent(Concept, Protocol):
        size: "Extent"

    assert HasExtent[type("Good", (), {"size": Extent()})()]
    assert not HasExtent[type("Bad", (), {"size": 1})()]


@attrs.frozen
class FillSignature[T: DataType]:
    data_type: type[T]
    value: float = 0.0


class FillAlgorithm(Concept, Protocol):
    shape: Shape
    width: Literal[1, 4]


@attrs.frozen
class FillTile:
    shape: Shape
    width: Literal[1, 4]
    offset: float = 0.0


class Fill[T: DataType](HasTraits[Traits], metaclass=Template): ...


class FillFamily(Family):
    name = "Fill"
    signature_type, concept, descriptor, traits = FillSignature, FillAlgorithm, FillTile, Traits

    def interface(self, signature):
        return specialize(Fill, signature.data_type)


@pytest.fixture
def builder():
    yield register(FillFamily())
    del REGISTERED["Fill"]


def test_family_accepts_aliases_new_types_and_literals(builder):
    kernel = builder[FillSignature(FP16), FillTile((RowCount(8), 2), 4)].Instance
    assert kernel.instance_string() == "Fill_fp16_0.0_Seq(8,2)_4_0.0"
    assert from_string(kernel.instance_string()) is kernel
    assert issubclass(kernel, Fill[Half])
    with pytest.raises(ConstraintError, match=r"width: expected Literal\[1, 4\], found 3"):
        builder[FillSignature(FP16), FillTile((8, 2), 3)]


def test_family_distinguishes_negative_zero(builder):
    kernels = {
        builder[FillSignature(FP16, value), FillTile((8, 2), 1, offset)].Instance
        for value in (0, 0.0, -0.0)
        for offset in (0, 0.0, -0.0)
    }
    assert len(kernels) == len({kernel.instance_string() for kernel in kernels}) == 4


def test_template_resolves_alias_of_a_tag():
    assert Tensor[Half, RowMajor] is Tensor[FP16, RowMajor] is specialize(Tensor, Half, RowMajor)


def test_template_rejects_extra_arguments():
    with pytest.raises(TypeError, match="Tensor takes 2 arguments, not 3"):
        Tensor[FP32, RowMajor, FP16]
    tags = Gemm[FP16].template_arguments
    assert Gemm[(*tags, ContractionTraits)] is Gemm[FP16]
    with pytest.raises(TypeError, match="argument 10 of Gemm: expected a Traits, found FP32"):
        Gemm[(*tags, FP32)]
    with pytest.raises(TypeError, match="Gemm takes 10 arguments, not 11"):
        Gemm[(*tags, ContractionTraits, FP32)]
