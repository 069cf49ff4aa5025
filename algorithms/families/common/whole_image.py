"""The base class of the engines whose tiles may extend past the edge of a convolution's image."""

from collections.abc import Sequence

from algorithms.contraction import Contraction
from algorithms.lowering import lower, lower_to_single_contraction
from algorithms.opencl.engine import Engine
from algorithms.problems import AnyProblem, ConvProblem


class WholeImageEngine(Engine):
    """Receives one contraction for all stride phases, with a window on every spatial axis."""

    def lower(self, problem: AnyProblem) -> Sequence[Contraction]:
        assert isinstance(problem, ConvProblem)
        has_products = problem.num_ops() and all(problem.placements[-1].shape)
        return (lower_to_single_contraction(problem),) if has_products else lower(problem)
