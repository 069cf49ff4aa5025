"""Prints the minimax coefficients of `transcendentals.cl`, highest degree first.

Run it as `python -m benchmarks.fit_polynomials`. It needs no device.
"""

import math

import numpy as np
from numpy.typing import NDArray

type Samples = NDArray[np.float64]

SAMPLE_COUNT = 1500
LAWSON_ITERATIONS = 300


def sample_interval(low: float, high: float) -> Samples:
    """Chebyshev nodes, which exclude both ends."""
    angles = np.pi * (np.arange(SAMPLE_COUNT) + 0.5) / SAMPLE_COUNT
    return (low + high) / 2 + (high - low) / 2 * np.cos(angles)


def solve_minimax(basis: Samples, target: Samples) -> Samples:
    """Lawson's algorithm: least squares, reweighted by the error."""
    weights, scales = np.ones(len(target)), np.linalg.norm(basis, axis=0)
    for _ in range(LAWSON_ITERATIONS):
        roots = np.sqrt(weights / weights.sum())
        solution = np.linalg.lstsq(basis / scales * roots[:, None], target * roots)[0] / scales
        weights = roots**2 * abs(basis @ solution - target) + 1e-300
    return np.asarray(solution, np.float64)


def print_fit(name: str, x: Samples, target: Samples, weight: Samples, powers: range) -> None:
    """Rounds one coefficient to fp32 at a time, and refits the higher ones to the residual."""
    basis, residual = x[:, None] ** np.array(powers) * weight[:, None], target * weight
    literals: list[str] = []
    for index in range(len(powers)):
        coefficient = np.float32(solve_minimax(basis[:, index:], residual)[0])
        residual = residual - basis[:, index] * float(coefficient)
        literals.insert(0, f"{coefficient!s}f")
    print(f"{name}: weighted error {abs(residual).max():.2g}\n    {', '.join(literals)}")


def main() -> None:
    erfc = np.vectorize(math.erfc)
    r = sample_interval(-0.347, 0.347)
    print_fit("exp_reduced", r, np.expm1(r), np.exp(-r), range(1, 6))
    print_fit("expm1_reduced", r, np.expm1(r) - r, 1 / abs(np.expm1(r)), range(2, 7))

    a = sample_interval(0, 4)
    print_fit("erf", a, np.log(erfc(a)), erfc(a) / (1 - erfc(a)), range(1, 9))

    # The weight bounds the absolute error, and its floor the relative error in the tail.
    a = sample_interval(0, 6)
    tail = erfc(a / math.sqrt(2)) / 2
    print_fit("gelu", a, np.log(2 * tail), tail + 1e-5, range(1, 9))


if __name__ == "__main__":
    main()
