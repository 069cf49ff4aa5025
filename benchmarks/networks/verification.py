"""Comparison of a contestant's results with those of eager PyTorch in fp32."""

import copy
import math
import statistics

import attrs
import torch
from torch import Tensor, nn

from benchmarks.networks.contestants import Runner, Settings

type Results = dict[str, list[Tensor]]

_MIN_TOLERANCES = {"output": 1e-3, "buffers": 1e-3, "gradients": 3e-2}
"""A rounding error that changes a ReLU's sign changes that element's gradient entirely."""
_ROUNDING_ERROR_FACTOR = 4
_MAX_TOLERANCE = 0.5


@attrs.frozen
class Reference:
    results: Results
    tolerances: dict[str, float]

    def check_results(self, results: Results) -> dict[str, float]:
        """Return the relative error of each kind of result, or raise if one is too large."""
        errors = _compute_errors(results, self.results)
        for kind, error in errors.items():
            if not error <= self.tolerances[kind]:
                raise ValueError(
                    f"{kind}: relative error {error:.2g} exceeds {self.tolerances[kind]:.2g}"
                )
        return errors


def compute_reference(model: nn.Module, images: Tensor, settings: Settings) -> Reference:
    """The tolerances follow eager PyTorch's own rounding error, which depends on the network."""

    def run_eager(contestant: str, dtype: torch.dtype) -> Results:
        eager_settings = attrs.evolve(settings, dtype=dtype, uses_cuda_graphs=False)
        runner = Runner(contestant, copy.deepcopy(model), eager_settings)
        runner.load_images(images)
        return runner.compute_results()

    expected = run_eager("eager-contiguous", torch.float32)
    tolerances = {
        kind: min(max(_MIN_TOLERANCES[kind], _ROUNDING_ERROR_FACTOR * error), _MAX_TOLERANCE)
        for kind, error in _compute_errors(run_eager("eager", settings.dtype), expected).items()
    }
    return Reference(expected, tolerances)


def _compute_errors(actual: Results, expected: Results) -> dict[str, float]:
    """Return the largest relative error in the L2 norm among each kind's tensors."""
    errors = {}
    for kind, tensors in expected.items():
        norms = [float(tensor.norm()) for tensor in tensors]
        # Some tensors are only rounding error, such as the gradient of a bias before a batch norm.
        min_norm = 0.01 * statistics.median(norms) or math.ulp(0)
        ratios = [
            float((a - e).norm()) / max(norm, min_norm)
            for a, e, norm in zip(actual[kind], tensors, norms, strict=True)
        ]
        errors[kind] = max(math.inf if math.isnan(ratio) else ratio for ratio in ratios)
    return errors
