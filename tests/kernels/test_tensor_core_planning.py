"""How the mma, wgmma and patch families plan for an H100, which need not be present."""

import itertools
import statistics

import attrs
import pytest

from algorithms import MmaBuilder, Patch, PatchBuilder, Wgmma, WgmmaBuilder, build
from algorithms.contraction import AxisKind
from algorithms.families.common.tensor_core import search_space
from algorithms.families.wgmma.stride_phases import get_executed_step_fraction, has_empty_phase
from algorithms.lowering import lower
from algorithms.opencl.target import H100
from algorithms.scheduling.scheduler import get_contractions
from tilewright.problems.commands import parse_problem


def make_fused_phases(sizes):
    problem = parse_problem(f"conv_backward_data c=128 k=128 {sizes} fp16")
    kernel = build(problem.signature, Wgmma(n_per_block=128)).Instance
    (contraction,) = get_contractions(kernel.engine(), problem)
    return contraction


def count_taps_by_enumeration(contraction):
    """For each stride phase, the taps at which the weights are not padding."""
    phases = [axis for axis in contraction.n if axis.kind is AxisKind.PHASE]
    axes = [*phases, *contraction.k[:-1]]
    counts = dict.fromkeys(itertools.product(*(range(axis.extent) for axis in phases)), 0)
    for indices in itertools.product(*(range(axis.extent) for axis in axes)):
        counts[indices[: len(phases)]] += all(
            0
            <= w.start + sum(w.get_step(a) * i for a, i in zip(axes, indices, strict=True))
            < w.limit
            for w in contraction.b.windows
        )
    return list(counts.values())


@pytest.mark.parametrize(
    "sizes",
    [
        "filter=3x3 stride=2 padding=1",
        "filter=5x4 stride=3x2 padding=1",
        "filter=2x7 stride=3x4",
        "filter=1x3 stride=2x1 padding=1",
    ],
)
def test_skipped_taps_match_an_enumeration(sizes):
    contraction = make_fused_phases(f"size=20x21 {sizes}")
    counts = count_taps_by_enumeration(contraction)
    tap_count = contraction.extent("k") // contraction.k[-1].extent
    expected_fraction = statistics.mean(counts) / tap_count
    assert get_executed_step_fraction(contraction) == pytest.approx(expected_fraction)
    assert has_empty_phase(contraction) == (0 in counts)


def test_81_million_stride_phases_are_not_enumerated():
    contraction = make_fused_phases("size=20000x20000 filter=3x3 stride=9000")
    assert get_executed_step_fraction(contraction) == pytest.approx(9 / 9000**2)


@pytest.mark.parametrize("family", [MmaBuilder, WgmmaBuilder, PatchBuilder], ids=lambda f: f.name)
def test_too_many_launches_are_declined_before_lowering(family, monkeypatch):
    monkeypatch.setattr(search_space, "lower", lambda problem: pytest.fail("lowered the problem"))
    problem = parse_problem("conv_backward_data c=8 k=8 size=90000 filter=30000 stride=29999 fp16")
    assert list(family.candidates(problem, H100)) == []


def test_many_stride_phases_are_grouped_into_few_contractions():
    problem = parse_problem("conv_backward_data c=301 k=35 size=9x30x30 filter=4x4x4 stride=3 fp16")
    assert len(lower(problem)) == 8
    kernels = list(WgmmaBuilder.candidates(problem, H100))
    assert {kernel.traits.repack for kernel in kernels} == {False, True}


@pytest.mark.parametrize(
    ("algorithm", "kilobytes"),
    [(Wgmma(), 194), (Patch(warpgroups=4, stages=2), 51)],
    ids=["Wgmma", "Patch"],
)
def test_staging_buffers_adapt_to_the_local_memory_of_the_target(algorithm, kilobytes):
    problem = parse_problem("conv c=16 k=64 size=32x32 filter=3x3 fp16")
    kernel = build(problem.signature, algorithm).Instance
    small_target = attrs.evolve(H100, local_bytes=kilobytes * 1024)
    assert "CHUNK_COLUMNS 64" in kernel.source(problem, H100)
    assert "CHUNK_COLUMNS 64" not in kernel.source(problem, small_target)
