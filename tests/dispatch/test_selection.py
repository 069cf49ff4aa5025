"""Kernel selection in the array functions."""

import numpy as np
import pytest

import tilewright as tw
from algorithms import ContractionFamily, instances
from algorithms.runtime.backend import BuildError
from concepts import FP32, GemmSignature
from reflect import families
from tests.dispatch.doubles import MockKernel, make_test_key
from tilewright.selection.requests import resolve_problem

A, B = np.ones((20, 9), np.float32), np.ones((9, 12), np.float32)


def is_from_the_wrong_kernel(result):
    return np.count_nonzero(result != 9) == 1


def test_a_call_neither_tunes_nor_creates_the_store(store):
    assert (tw.matmul(A, B) == 9).all()
    assert tw.explain(tw.matmul, A, B).reason == "the lowest estimate of the cost model"
    assert not store.path.parent.exists()
    assert tw.Registry.instance().size() == 0


def test_newly_registered_family_applies_to_cached_problems(request):
    assert (tw.matmul(A, B) == 9).all()
    request.getfixturevalue("faulty_family").offers = ["wrong"]
    assert tw.explain(tw.matmul, A, B).winner.name == "Faulty<wrong>"
    assert is_from_the_wrong_kernel(tw.matmul(A, B))


def test_build_failure_falls_back_to_the_next_family(faulty_family, caplog):
    faulty_family.offers = ["unbuildable", "wrong"]
    assert tw.explain(tw.matmul, A, B).winner.name == "Faulty<unbuildable>"
    for _ in range(2):
        assert (tw.matmul(A, B) == 9).all()
    (warning,) = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert "skipping the Faulty family" in warning
    assert "unbuildable did not build" in warning


def test_a_forced_kernel_that_does_not_build_is_an_error(faulty_family):
    with pytest.raises(BuildError, match="unbuildable did not build"):
        tw.matmul(A, B, kernel=faulty_family.kernel(GemmSignature(FP32), "unbuildable"))


def test_when_no_family_builds_the_first_failure_is_raised(faulty_family, monkeypatch):
    def raise_build_error(device, source, entry, name):
        raise BuildError(name)

    faulty_family.offers = ["wrong"]
    monkeypatch.setattr("algorithms.opencl.programs.kernel", raise_build_error)
    with pytest.raises(BuildError, match="Faulty"):
        tw.matmul(A, B)


def test_kernel_in_the_default_registry_is_a_candidate_immediately(faulty_family):
    assert (tw.matmul(A, B) == 9).all()
    assert tw.default_registry.register_kernel(faulty_family.kernel(GemmSignature(FP32), "wrong"))
    assert is_from_the_wrong_kernel(tw.matmul(A, B))
    tw.default_registry.clear()
    assert (tw.matmul(A, B) == 9).all()


def test_default_registry_accepts_only_kernel_classes():
    with pytest.raises(TypeError, match="only run kernel classes"):
        tw.default_registry.register_kernel(MockKernel(make_test_key(), "mock"))


@pytest.mark.parametrize("text", ["gemm 127x512x437", "conv c=6 k=8 size=9x9 filter=3 fp16"])
def test_explain_lists_every_predefined_kernel_and_every_family(text):
    explanation = tw.explain(text)
    ranked_kernels = explanation.winner, *explanation.runners_up
    estimates = [ranked_kernel.estimate for ranked_kernel in ranked_kernels]
    assert len(estimates) > 1
    assert estimates == sorted(estimates)
    assert not any("Reference" in ranked_kernel.name for ranked_kernel in ranked_kernels)
    identifiers = [
        kernel.identifier
        for kernel in (*ranked_kernels, *explanation.declined)
        if kernel.identifier
    ]
    assert len(identifiers) == len(set(identifiers))
    assert {k.instance_string() for k in instances(resolve_problem(text).signature)} <= set(
        identifiers
    )
    assert all(declined.objections for declined in explanation.declined)
    assert all(family.name in str(explanation) for family in families(ContractionFamily))
    assert all(d.objections[0] in explanation.detailed() for d in explanation.declined)


def test_a_problem_without_a_signature_is_fp32():
    assert tw.explain(tw.Problem(20, 12, 9)) == tw.explain(tw.matmul, A, B)


def test_explain_says_why_nothing_can_run():
    explanation = tw.explain("gemm 9000000x9000000x8")
    assert explanation.winner is None
    assert "largest buffer" in str(explanation)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((np.matmul, A, B), {}, "expected an array function"),
        ((tw.Problem(1, 1, 1),), {"padding": 1}, "no argument but device=, got padding"),
        ((tw.matmul, A, B), {"kernel": instances(GemmSignature(FP32))[0]}, "nothing to choose"),
    ],
)
def test_invalid_explain_arguments_are_rejected(arguments, keywords, message):
    with pytest.raises(TypeError, match=message):
        tw.explain(*arguments, **keywords)
