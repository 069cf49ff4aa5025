import itertools

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import Portable, Reference, build
from concepts import FP32, GemmSignature
from tilewright.profiling.trials import Failure
from tilewright.selection.choice import Choice
from tilewright.selection.ranking import rank_choices
from tilewright.selection.requests import resolve_problem
from tilewright.tuning import search
from tilewright.tuning.space import SearchSpace, enumerate_neighbors
from tilewright.verification.scratch import ScratchOperands

GEMM = GemmSignature(FP32)
TEXT = "gemm 20x12x9"
MIN_BUDGET = 1e-6


@pytest.fixture
def restrict_seeds(faulty_family, monkeypatch):
    """Restricts the search's seeds to kernels with the given faults, which have no neighbors."""

    def set_seeds(*faults):
        monkeypatch.setattr(
            search,
            "rank_by_estimate",
            lambda p: [Choice(faulty_family.kernel(p.signature, fault)) for fault in faults],
        )

    return set_seeds


def test_later_calls_use_the_result_and_the_users_arrays_stay_untouched(store):
    x, w = np.ones((2, 5, 9, 7), np.float32), np.ones((6, 5, 3, 3), np.float32)
    out = np.full((2, 6, 7, 5), 7, np.float32)
    tuning = tw.tune(tw.conv, x, w, out=out, activation="relu", seconds=MIN_BUDGET)
    assert (out == 7).all()
    assert (x == 1).all()
    assert store.entries() == [tuning.entry]
    explanation = tw.explain(tw.conv, x, w, activation="relu")
    assert explanation.winner.identifier == tuning.entry.kernel == tuning.best.choice.name()
    assert explanation.reason.startswith("tuned: measured at")
    assert (tw.conv(x, w, activation="relu") == 45).all()
    # This text names different layouts with the same strides.
    text = "conv n=2 c=5 k=6 size=9x7 filter=3 layout=GNCHW,GKCYX,GNKHW epilogue=relu"
    assert tw.explain(text.replace("n=2", "n=3")).reason.startswith("the lowest estimate")
    assert tw.explain(text).reason == explanation.reason


def test_failed_candidates_are_named_with_their_reasons_and_never_win(restrict_seeds):
    restrict_seeds("wrong", "unbuildable", "unlaunchable", "none")
    tuning = tw.tune(TEXT + " split_k=1", seconds=600)
    assert tuning.best.choice.name("short") == "Faulty<none>"
    assert [t.failure for t in tuning.failures] == [Failure.WRONG, Failure.BUILD, Failure.LAUNCH]
    assert "Faulty<wrong> is wrong: 1 of 240 values" in str(tuning)
    assert "Faulty<unbuildable> failed to build" in str(tuning)


def test_when_no_kernel_works_nothing_is_stored(restrict_seeds, store):
    restrict_seeds("wrong", "lazy")
    with pytest.raises(RuntimeError, match=r"(?s)no kernel works.*wrong.*lazy"):
        tw.tune(TEXT, seconds=MIN_BUDGET)
    assert not store.path.exists()


def test_the_split_count_is_searched_stored_and_used(restrict_seeds, monkeypatch):
    restrict_seeds("none")
    workspace_bytes = 3 * 20 * 12 * 4
    monkeypatch.setattr(
        ScratchOperands,
        "time_plan",
        lambda _, plan, calls: 1 if plan.schedule.workspaces == (workspace_bytes,) else 2,
    )
    tuning = tw.tune(TEXT, seconds=600)
    assert tuning.entry.kernel == tuning.kernel.instance_string() + "+3"
    assert tuning.speedup == 2
    assert next(rank_choices(tuning.problem)) == Choice(tuning.kernel, 3)
    assert (tw.matmul(np.ones((20, 9), "f"), np.ones((9, 12), "f")) == 9).all()
    assert next(rank_choices(resolve_problem(TEXT + " split_k=2"))).split_k is None


def test_the_search_ends_with_its_budget(restrict_seeds, monkeypatch):
    """Uses a fake clock that advances one second per timed call."""
    restrict_seeds("none")
    clock = [0]

    def advance_clock(scratch, plan, calls):
        clock[0] += calls
        return 1

    monkeypatch.setattr(ScratchOperands, "time_plan", advance_clock)
    monkeypatch.setattr(search.Search, "elapsed", property(lambda _: clock[0]))
    short = tw.tune("gemm 20x12x64", seconds=9)
    assert clock[0] <= 9
    assert 1 < len(short.trials) < len(tw.tune("gemm 21x12x64", seconds=90).trials)


def test_ctrl_c_keeps_the_best_so_far_and_leaves_the_problem_to_be_resumed(restrict_seeds, store):
    restrict_seeds("none", "wrong")
    timings = itertools.count()

    def interrupt(*_):
        if next(timings):
            raise KeyboardInterrupt
        return 10

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScratchOperands, "time_plan", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tw.tune(TEXT, seconds=600)
    (entry,) = store.entries()
    assert (entry.seconds, entry.budget) == (10, 0)
    assert (tw.matmul(np.ones((20, 9), "f"), np.ones((9, 12), "f")) == 9).all()
    (outcome,) = tw.sweep([TEXT], MIN_BUDGET)
    assert outcome.tuning


def test_the_progress_bar_shows_on_a_terminal_only(restrict_seeds, capsys, monkeypatch):
    restrict_seeds("none")
    tw.tune(TEXT, seconds=MIN_BUDGET)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(Choice, "name", lambda *_: "[/red]name")
    tw.tune(TEXT, seconds=MIN_BUDGET)
    assert "1 tried, best [/red]name" in capsys.readouterr().err


def test_neighbors_change_one_field_and_satisfy_the_constraints():
    algorithm = Portable(4, 16, 32, 1, 16, double_buffer=False)
    neighbors = [
        kernel.traits.algorithm for kernel in enumerate_neighbors(build(GEMM, algorithm).Instance)
    ]
    for change in {"m_per_block": 2}, {"m_per_block": 8}, {"double_buffer": True}:
        assert attrs.evolve(algorithm, **change) in neighbors
    assert attrs.evolve(algorithm, n_per_item=32) not in neighbors
    pairs = (
        zip(attrs.astuple(algorithm), attrs.astuple(other), strict=True) for other in neighbors
    )
    assert {sum(old != new for old, new in pair) for pair in pairs} == {1}


def test_the_search_space_yields_seeds_then_variants_of_the_best_without_duplicates():
    problem = resolve_problem("gemm 64x64x4096")
    seeds = [Choice(build(GEMM, a).Instance) for a in (Portable(16, 16, 32, 2, 2), Reference())]
    space = SearchSpace(problem, seeds)
    assert space.take_candidates(5, []) == seeds
    variants = space.take_candidates(100, seeds[:1])
    assert variants[0].kernel in set(enumerate_neighbors(seeds[0].kernel))
    assert variants[1].kernel is seeds[0].kernel
    assert variants[1].split_k is not None
    assert len(set(variants)) == len(variants)
    assert all(choice.supports(problem) for choice in variants)
    assert space.take_candidates(100, seeds[:1]) == []


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "10", None])
def test_an_invalid_budget_is_rejected(seconds):
    with pytest.raises((ValueError, TypeError), match="seconds must be"):
        tw.tune(TEXT, seconds=seconds)
