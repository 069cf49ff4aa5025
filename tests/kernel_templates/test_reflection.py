"""Traits, names, selection and tuning, which a short-form template gets with no more code."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest

import tilewright as tw
from algorithms import from_string, instances
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import H100
from concepts import FP16, FP32, Add, ConstraintError
from reflect import InstanceTraits, describe, diff

from .samples import Axpy, SumAndMax, Tile, axpy, sum_and_max

X = np.ones((40, 33), np.float32)
KERNEL = Axpy[FP32, FP16].build(Tile(24, 4))


def test_traits_and_descriptions_follow_from_the_descriptor():
    assert (InstanceTraits[KERNEL].block_size, InstanceTraits[KERNEL].step) == (24, 96)
    assert "block_size: 24" in describe(KERNEL).detailed()
    assert "vector_width" in str(diff(KERNEL, Axpy[FP32, FP16].build(Tile(24, 1))))
    with pytest.raises(AttributeError, match="no trait 'blocksize', only block_size, vector_width"):
        _ = InstanceTraits[KERNEL].blocksize


def test_names_and_pickles_give_the_same_class():
    assert KERNEL.instance_string() == "Axpy_fp32_fp16_24_4"
    problem = axpy.get_problem(X, X, epilogue=(Add, X), input_ops=("relu", None), out_dtype=FP16)
    for kernel in KERNEL, instances(problem.signature)[0]:
        assert from_string(kernel.instance_string()) is kernel
        assert from_string(kernel.instance_string("angle")) is kernel
        assert pickle.loads(pickle.dumps(kernel)) is kernel
    assert pickle.loads(pickle.dumps(problem)) == problem


def test_the_concept_is_structural():
    class Plain(NamedTuple):
        block_size: int
        vector_width: int

    assert Axpy[FP32, FP16].build(Plain(24, 4)) is KERNEL
    assert not Axpy.builder.concept[object]


def test_instances_are_the_choices_within_the_limits():
    algorithms = [kernel.traits.algorithm for kernel in instances(KERNEL.signature)]
    assert algorithms == [Tile(1, 4), Tile(24, 4), Tile(24, 1)]
    for algorithm, message in (Tile(1, 1), "step: expected more"), (Tile(2, 4), "one of 1, 24"):
        with pytest.raises(ConstraintError, match=message):
            Axpy[FP32, FP32].build(algorithm)


def test_source_needs_only_a_target():
    source = KERNEL.source(axpy.get_problem(X, X.astype(np.float16)), H100)
    assert "#define BLOCK_SIZE 24" in source
    assert "cvt.f32.f16" in source


def test_untuned_the_lowest_estimate_runs_or_else_the_first():
    assert tw.explain(axpy, X).winner.name == "Axpy<1, 4>"
    assert tw.explain(sum_and_max, X[0]).winner.name == "SumAndMax<24, 4>"


def test_tuning_verifies_stores_and_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    keywords = {"alpha": 2, "epilogue": (Add, X[0])}
    tuning = tw.tune(axpy, X, X[:, :1], **keywords, seconds=30, progress=False)
    assert (len(tuning.trials), tuning.failures) == (3, [])
    explanation = tw.explain(axpy, X, X[:, :1], **keywords)
    assert explanation.reason.startswith("tuned")
    assert explanation.winner.identifier == tuning.kernel.instance_string()
    assert (axpy(X, X[:, :1], **keywords) == 4).all()


@pytest.mark.parametrize("untested", [False, True], ids=["profiler", "untested driver"])
def test_a_kernel_that_differs_from_its_reference_is_caught(untested, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    problem, kernel = sum_and_max.get_problem(X[0]), SumAndMax[FP32].build(Tile(1, 1))
    if untested:
        monkeypatch.setattr(resolve(), "has_tested_driver", False)
    assert tw.profile(problem, [kernel])
    monkeypatch.setattr("algorithms.opencl.probes._failures", {})
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "second"))
    monkeypatch.setattr(SumAndMax, "compute_reference", lambda x, **_: (x.sum(), x.min()))
    (failure,) = tw.profile(problem, [kernel]).failures
    assert ("failed verification" if untested else "1 of 1 values are wrong") in failure.reason
