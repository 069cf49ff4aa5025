"""Winograd's algorithm runs only where a signature permits it."""

import base64
import io
import pickle
from pathlib import Path

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import ConvBuilder, Vector, Winograd, WinogradBuilder, instances
from algorithms.opencl.devices import resolve
from algorithms.opencl.target import AVX2, H100
from concepts import ConstraintError
from reflect import describe, from_string
from tilewright.problems.commands import parse_problem
from tilewright.problems.store_keys import parse_problem_key
from tilewright.selection.choice import Choice
from tilewright.selection.entries import Entry
from tilewright.selection.ranking import rank_by_estimate, rank_choices, rank_tuning_candidates
from tilewright.tuning import search

LAYER = "conv c=64 k=64 size=28x28 filter=3 padding=1"
PLAIN, PERMITTED = (parse_problem(LAYER + suffix) for suffix in ("", " allow_winograd=1"))


def get_selected_family(text, target=AVX2):
    return next(rank_choices(parse_problem(text).with_device(target))).kernel.family.name


def test_selection_needs_the_permission():
    assert get_selected_family(f"{LAYER} allow_winograd=1") == "Winograd"
    assert all(c.kernel.family is not WinogradBuilder for c in rank_by_estimate(PLAIN))
    assert "it needs allow_winograd=True" in str(tw.explain(LAYER))
    with pytest.raises(ConstraintError, match="it needs allow_winograd=True"):
        ConvBuilder[PLAIN.signature, Winograd()]


@pytest.mark.parametrize(
    "text",
    [
        "conv c=1 k=64 size=112x112 filter=3",
        "conv c=512 k=512 size=1x1 filter=3 padding=1",
        "conv c=64 k=64 size=28x28 filter=3 stride=2",
        "conv c=64 k=64 size=28x28 filter=3 dilation=2",
        "conv c=64 k=64 size=28x28 filter=3 groups=2",
        "conv c=64 k=64 size=28x28 filter=3x1",
        "conv c=64 k=64 size=784 filter=3",
        "conv c=64 k=64 size=28x28 filter=3 dtype=i8",
        "conv_backward_weight c=64 k=64 size=28x28 filter=3",
    ],
)
def test_a_direct_kernel_runs_where_winograd_is_slower_or_does_not_apply(text):
    assert get_selected_family(f"{text} allow_winograd=1") == get_selected_family(text)


def test_on_a_gpu_only_the_tuner_tries_it():
    problem = PERMITTED.with_device(H100)
    assert all(c.kernel.family is not WinogradBuilder for c in rank_by_estimate(problem))
    assert {choice.kernel.family for choice in rank_tuning_candidates(problem)} == {WinogradBuilder}
    assert not rank_tuning_candidates(PLAIN.with_device(H100))


@pytest.mark.slow
def test_the_tuner_verifies_a_tuning_candidate(monkeypatch):
    problem = parse_problem("conv c=8 k=8 size=6x6 filter=3 allow_winograd=1")
    problem = problem.with_device(resolve())
    staged = next(k for k in WinogradBuilder.instances(problem.signature) if not k.traits.fused)
    monkeypatch.setattr(search, "rank_by_estimate", lambda _: rank_by_estimate(problem)[:1])
    monkeypatch.setattr(WinogradBuilder, "tuning_candidates", lambda *_: [staged])
    monkeypatch.setattr("tilewright.tuning.space.enumerate_neighbors", lambda _: ())
    result = tw.tune(problem.with_split(1), seconds=600, progress=False)
    assert staged in [trial.choice.kernel for trial in result.trials]
    assert result.default.choice.kernel is not staged
    assert not result.failures


@pytest.mark.skipif("resolve().target.is_gpu", reason="a GPU runs Winograd only when tuned")
def test_the_keyword_reaches_the_signature_and_the_plan_cache():
    random = np.random.default_rng(0)
    x, w = (random.integers(-3, 4, s).astype("f") for s in [(1, 12, 12, 32), (32, 3, 3, 32)])
    keywords = {"padding": 1, "channels_last": True}
    approximate = tw.conv(x, w, allow_winograd=True, **keywords)
    exact = tw.conv(x, w, **keywords)
    assert np.array_equal(exact, approximate.round())
    assert not np.array_equal(exact, approximate)
    for function, *arguments in (tw.conv_transpose, x, w), (tw.conv_backward_data, x, w, x.shape):
        assert function.get_problem(*arguments, allow_winograd=True, **keywords).may_use_winograd
        assert not function.get_problem(*arguments, **keywords).may_use_winograd
    with pytest.raises(TypeError, match="allow_winograd must be True or False, got 'no'"):
        tw.conv(x, w, allow_winograd="no", **keywords)


@pytest.mark.slow
def test_an_empty_batch_gives_an_empty_result():
    x, w = np.ones((0, 16, 8, 8), "f"), np.ones((16, 16, 3, 3), "f")
    assert tw.conv(x, w, allow_winograd=True).shape == (0, 16, 6, 6)


def test_text_and_store_keys_keep_the_permission():
    assert "winograd" not in PLAIN.store_key + PLAIN.format_text()
    assert parse_problem(PERMITTED.format_text()) == PERMITTED != PLAIN
    assert parse_problem_key(PERMITTED.store_key).signature.allow_winograd
    assert not parse_problem_key(PLAIN.store_key).signature.allow_winograd
    with pytest.raises(ValueError, match="allow_winograd must be one of 0, 1, false, true"):
        parse_problem(f"{LAYER} allow_winograd=maybe")


def test_a_stored_kernel_never_serves_a_problem_without_the_permission(store):
    plain, permitted = (problem.with_device(resolve()) for problem in (PLAIN, PERMITTED))
    choice = Choice(list(WinogradBuilder.instances(permitted.signature))[-1])
    entry = Entry.from_measurement(permitted, choice, 1e-9, 1)
    store.add_or_warn(entry)
    store.add_or_warn(attrs.evolve(entry, problem=plain.store_key))
    assert next(rank_choices(permitted)) == choice
    assert all(c.kernel.family is not WinogradBuilder for c in rank_choices(plain))


def test_every_instance_string_and_pickle_keeps_the_permission():
    for kernel in instances(PERMITTED.signature):
        assert kernel.traits.allow_winograd
        assert pickle.loads(pickle.dumps(kernel)) is kernel
        for style in "underscore", "angle":
            assert "allow_winograd=1" in kernel.instance_string(style)
            assert from_string(kernel.instance_string(style)) is kernel
    plain = ConvBuilder[PLAIN.signature, Vector()].Instance
    assert not plain.traits.allow_winograd
    assert "winograd" not in (plain.instance_string() + describe(plain).detailed()).lower()
    assert "allow_winograd" in str(plain.supports(PERMITTED))


def test_a_signature_that_was_pickled_without_the_field_does_not_permit_it():
    lines = (Path(__file__).parents[1] / "data" / "pickles_0.3.0.txt").read_text().splitlines()
    data = next(line for line in lines if line.startswith("class Vector_Forward")).split()[2]

    class SignatureUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            if name == "_kernel_of":
                return lambda family, signature, algorithm: signature
            return super().find_class(module, name)

    signature = SignatureUnpickler(io.BytesIO(base64.b64decode(data))).load()
    assert signature.allow_winograd is False
    assert attrs.evolve(signature) == signature


def test_the_command_line_lists_and_prints_the_kernels(cli):
    listed = cli("instances", "--family", "winograd", "--json").document["instances"]
    assert len(listed) == 6
    assert "transform_input4" in cli("source", listed[0]["kernel"]).stdout
