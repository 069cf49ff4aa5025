"""Problems: what to compute, with its sizes. A signature says which kind, a problem how much."""

from algorithms.problems.base import BaseProblem, ReferenceSample
from algorithms.problems.conv import ConvProblem
from algorithms.problems.gemm import Problem

__all__ = ["AnyProblem", "BaseProblem", "ConvProblem", "Problem", "ReferenceSample"]

AnyProblem = Problem | ConvProblem
"""The problems that lower to contractions."""
