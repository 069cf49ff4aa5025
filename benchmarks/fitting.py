"""Robust, regularised least squares for the cost models' coefficients.

The residuals are log(estimate ÷ measured time), under a Huber loss. The unknowns are
log(value ÷ current value), under a quadratic penalty, so a coefficient keeps its sign and stays
near its current value unless the timings contradict it. The solver is Gauss-Newton, with
iterative reweighting, finite differences and a backtracking line search.
"""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from algorithms.coefficients import COEFFICIENT_FILES, CoefficientFile
from algorithms.scheduling.scheduler import clear_estimate_caches
from benchmarks.recordings import Timing

type Vector = NDArray[np.float64]

DEFAULT_REGULARIZATION = 0.5
_HUBER_THRESHOLD = 0.2  # Log errors beyond it are penalised linearly.
_DIFFERENCE_STEP = 0.05  # large, because some estimates are step functions of a coefficient
_MAX_LOG_CHANGE = math.log(4)  # of a coefficient in one fit
_MAX_ITERATIONS = 10
_STEP_SCALES = 1, 0.5, 0.25, 0.125
_MIN_IMPROVEMENT = 0.002  # the relative decrease of the loss below which the solver stops


@attrs.frozen
class Coefficient:
    file: CoefficientFile[Any]
    name: str

    @property
    def qualified_name(self) -> str:
        return f"{self.file.path.parent.name}.{self.name}"

    @property
    def value(self) -> float:
        return float(getattr(self.file.values, self.name))


@contextlib.contextmanager
def override_coefficients(values: Mapping[Coefficient, float]) -> Iterator[None]:
    """Changes the values in this process only, until the context exits."""
    originals = {coefficient.file: coefficient.file.values for coefficient in values}
    try:
        for coefficient, value in values.items():
            file = coefficient.file
            file.values = attrs.evolve(file.values, **{coefficient.name: value})
        clear_estimate_caches()
        yield
    finally:
        for file, original in originals.items():
            file.values = original
        clear_estimate_caches()


def write_coefficients(values: Mapping[Coefficient, float]) -> None:
    """Replaces the numbers in the coefficient files, and keeps their units and comments."""
    texts = {c.file.path: c.file.path.read_text(encoding="utf-8") for c in values}
    for coefficient, value in values.items():
        path, name = coefficient.file.path, coefficient.name
        pattern = rf"(?m)^({name}\s*=\s*\{{\s*value\s*=\s*)[^,\s]+"
        texts[path], count = re.subn(pattern, rf"\g<1>{value:g}", texts[path])
        if count != 1:
            raise ValueError(f"{path}: expected one line `{name} = {{ value = ...`, found {count}")
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")


def compute_log_errors(timings: Sequence[Timing]) -> Vector:
    return np.array([math.log(timing.estimate_seconds() / timing.seconds) for timing in timings])


def fit_coefficients(
    timings: Sequence[Timing],
    regularization: float = DEFAULT_REGULARIZATION,
    pattern: str = "",
    is_relative: bool = False,
) -> dict[Coefficient, float]:
    """The fitted values, to three digits, of the coefficients that the timings depend on.

    Only those whose qualified name contains `pattern` are fitted. With `is_relative`, only the
    ratios among one problem's timings count, so the machine's speed and its drift do not.
    """
    center = _make_centering_matrix(timings) if is_relative else np.eye(len(timings))
    dependents = {
        coefficient: indices
        for coefficient, indices in _find_dependent_timings(timings).items()
        if re.search(pattern, coefficient.qualified_name)
    }
    initial = np.array([coefficient.value for coefficient in dependents])

    def get_values(log_changes: Vector) -> dict[Coefficient, float]:
        return dict(zip(dependents, (initial * np.exp(log_changes)).tolist(), strict=True))

    def evaluate_loss(log_changes: Vector) -> tuple[float, Vector]:
        with override_coefficients(get_values(log_changes)):
            errors = compute_log_errors(timings)
        magnitudes = np.abs(center @ errors)
        clipped = np.minimum(magnitudes, _HUBER_THRESHOLD)
        huber_loss = clipped @ (2 * magnitudes - clipped)
        return float(huber_loss + regularization * log_changes @ log_changes), errors

    log_changes: Vector = np.zeros(len(initial))
    loss, errors = evaluate_loss(log_changes)
    for _ in range(_MAX_ITERATIONS):
        with override_coefficients(get_values(log_changes)):
            jacobian = center @ _compute_jacobian(timings, errors, dependents)
        residuals = center @ errors
        weighted = jacobian.T * _HUBER_THRESHOLD / np.maximum(np.abs(residuals), _HUBER_THRESHOLD)
        hessian = weighted @ jacobian + regularization * np.eye(len(initial))
        step = np.linalg.solve(hessian, weighted @ residuals + regularization * log_changes)
        previous_loss = loss
        for scale in _STEP_SCALES:
            trial = np.clip(log_changes - scale * step, -_MAX_LOG_CHANGE, _MAX_LOG_CHANGE)
            trial_loss, trial_errors = evaluate_loss(trial)
            if trial_loss < loss:
                log_changes, loss, errors = trial, trial_loss, trial_errors
                break
        if loss >= previous_loss * (1 - _MIN_IMPROVEMENT):
            break
    return {c: float(f"{value:.3g}") for c, value in get_values(log_changes).items()}


def _make_centering_matrix(timings: Sequence[Timing]) -> Vector:
    """Subtracts from each timing's value the mean over its problem."""
    indices: dict[object, int] = {}
    groups = np.array([indices.setdefault((t.problem, t.target), len(indices)) for t in timings])
    is_same_problem = groups[:, None] == groups
    centering: Vector = np.eye(len(timings)) - is_same_problem / is_same_problem.sum(1)
    return centering


def _find_dependent_timings(timings: Sequence[Timing]) -> dict[Coefficient, list[int]]:
    """For each coefficient that matters, the indices of the timings whose family depends on it."""
    errors = compute_log_errors(timings)
    models = [(timing.kernel.family, timing.target) for timing in timings]

    def find_indices(coefficients: Sequence[Coefficient], indices: Sequence[int]) -> list[int]:
        # The factors differ, so that they cannot cancel in a ratio of two coefficients.
        values = {c: c.value * (1.25 + index / 64) for index, c in enumerate(coefficients)}
        with override_coefficients(values):
            changed = compute_log_errors([timings[i] for i in indices]) != errors[list(indices)]
        affected = {models[i] for i, is_changed in zip(indices, changed, strict=True) if is_changed}
        return [i for i in indices if models[i] in affected]

    dependents: dict[Coefficient, list[int]] = {}
    for file in COEFFICIENT_FILES:
        coefficients = [Coefficient(file, name) for name in attrs.fields_dict(file.schema)]
        # Probing the whole file first saves most evaluations, since few families read it.
        file_indices = find_indices(coefficients, range(len(timings)))
        dependents |= {c: find_indices([c], file_indices) for c in coefficients}
    return {coefficient: indices for coefficient, indices in dependents.items() if indices}


def _compute_jacobian(
    timings: Sequence[Timing], errors: Vector, dependents: Mapping[Coefficient, list[int]]
) -> Vector:
    """The derivatives of the log `errors` by each coefficient's logarithm."""
    jacobian = np.zeros((len(timings), len(dependents)))
    for column, (coefficient, indices) in enumerate(dependents.items()):
        with override_coefficients({coefficient: coefficient.value * math.exp(_DIFFERENCE_STEP)}):
            shifted = compute_log_errors([timings[index] for index in indices])
        jacobian[indices, column] = (shifted - errors[indices]) / _DIFFERENCE_STEP
    return jacobian
