"""The cost models' coefficient files, their fit, and their ranking of recorded timings."""

import itertools
import math
import tomllib
from pathlib import Path

import attrs
import pytest

import algorithms
from algorithms import PortableBuilder
from algorithms.coefficients import COEFFICIENT_FILES
from algorithms.families.portable import cost as portable_cost
from algorithms.opencl.target import AVX512, H100
from algorithms.typed.kernel_family import get_families_for
from benchmarks.fitting import (
    Coefficient,
    compute_log_errors,
    fit_coefficients,
    override_coefficients,
    write_coefficients,
)
from benchmarks.random_problems import generate_problems
from benchmarks.recordings import (
    Timing,
    compute_regret,
    list_recordings,
    read_recording,
    write_recording,
)

MAX_MEAN_REGRET = 1.15
MAX_WORST_REGRET = 2.5

GLOBAL_LOAD = Coefficient(portable_cost.COEFFICIENTS, "global_load")

each_file = pytest.mark.parametrize("file", COEFFICIENT_FILES, ids=lambda f: f.path.parent.name)


def make_synthetic_timings(target, problem_count, family=None):
    """For each problem, timings that equal the estimates of its supporting candidates."""
    return [
        [
            Timing(kernel, problem, target, kernel.estimate(problem, target))
            for each in ([family] if family else get_families_for(problem.signature))
            for kernel in dict.fromkeys(each.candidates(problem, target))
            if kernel.supports(problem, target)
        ]
        for problem in itertools.islice(generate_problems(target.is_gpu), problem_count)
    ]


@pytest.mark.parametrize("path", list_recordings(), ids=lambda path: path.stem)
def test_the_lowest_estimate_selects_a_fast_kernel(path):
    regret = compute_regret(read_recording(path))
    assert regret.geometric_mean <= MAX_MEAN_REGRET
    assert regret.worst <= MAX_WORST_REGRET, regret.worst_problem


def test_every_coefficient_file_is_registered_once():
    paths = Path(algorithms.__file__).parent.rglob("cost.toml")
    assert sorted(file.path for file in COEFFICIENT_FILES) == sorted(paths)


@each_file
def test_a_coefficient_file_matches_its_schema_and_has_units(file):
    entries = tomllib.loads(file.path.read_text(encoding="utf-8"))
    assert entries.keys() == attrs.fields_dict(file.schema).keys()
    for name, entry in entries.items():
        assert entry.keys() == {"value", "unit"}, name
        assert type(entry["value"]) in (int, float), name
        assert math.isfinite(entry["value"]), name
        assert entry["unit"].strip(), name


@each_file
def test_writing_changes_only_the_values(file, tmp_path, monkeypatch):
    before = file.path.read_text(encoding="utf-8")
    values = {Coefficient(file, name): 1.25e-5 for name in attrs.fields_dict(file.schema)}
    monkeypatch.setattr(file, "path", tmp_path / "cost.toml")
    file.path.write_text(before, encoding="utf-8")
    write_coefficients(values)
    after = file.path.read_text(encoding="utf-8")
    expected = {name: entry | {"value": 1.25e-5} for name, entry in tomllib.loads(before).items()}
    assert tomllib.loads(after) == expected
    assert after.count("#") == before.count("#")


@pytest.mark.parametrize(
    "target", [H100, attrs.evolve(AVX512, has_bf16_dot=True)], ids=["h100", "avx512"]
)
def test_a_recording_round_trips(target, tmp_path):
    problems = make_synthetic_timings(target, 9)
    write_recording(tmp_path / "timings.json", target, problems)
    loaded = read_recording(tmp_path / "timings.json")
    for before, after in zip(itertools.chain(*problems), itertools.chain(*loaded), strict=True):
        assert (after.kernel, after.target) == (before.kernel, target)
        assert after.estimate_seconds() == before.seconds
        assert after.seconds == pytest.approx(before.seconds, rel=1e-3)


def test_regret_is_the_selected_time_over_the_best_time():
    accurate, inaccurate = make_synthetic_timings(H100, 2, PortableBuilder)
    selected, *_, slowest = sorted(inaccurate, key=lambda timing: timing.seconds)
    regret = compute_regret(
        [accurate, [selected, attrs.evolve(slowest, seconds=selected.seconds / 4)]]
    )
    assert (regret.geometric_mean, regret.worst) == pytest.approx((2, 4))
    assert regret.worst_problem == selected.problem.format_text()


@pytest.fixture(scope="module")
def perturbed_timings():
    """Those of a device on which `GLOBAL_LOAD` is twice its current value."""
    with override_coefficients({GLOBAL_LOAD: 2 * GLOBAL_LOAD.value}):
        return [*itertools.chain(*make_synthetic_timings(H100, 12, PortableBuilder))]


def test_the_fit_recovers_a_perturbed_coefficient(perturbed_timings):
    original = GLOBAL_LOAD.value
    values = fit_coefficients(perturbed_timings, regularization=0.01)
    assert GLOBAL_LOAD.value == original
    expected = {c: c.value for c in values} | {GLOBAL_LOAD: 2 * original}
    assert values == pytest.approx(expected, rel=0.05)
    assert Coefficient(portable_cost.COEFFICIENTS, "cpu_output_store") not in values


def test_a_relative_fit_ignores_the_speed_of_the_machine():
    problems = make_synthetic_timings(H100, 3, PortableBuilder)
    timings = [
        attrs.evolve(timing, seconds=timing.seconds * factor)
        for factor, timings in enumerate(problems, 2)
        for timing in timings
    ]
    values = fit_coefficients(timings, is_relative=True)
    assert GLOBAL_LOAD in values
    assert values == pytest.approx({c: c.value for c in values}, rel=0.01)


def test_the_fit_tolerates_an_outlier(perturbed_timings):
    outlier = attrs.evolve(perturbed_timings[0], seconds=1000 * perturbed_timings[0].seconds)
    with override_coefficients(fit_coefficients([*perturbed_timings, outlier])):
        errors = compute_log_errors(perturbed_timings)
    assert abs(errors).mean() < abs(compute_log_errors(perturbed_timings)).mean() / 3
