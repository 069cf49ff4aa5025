"""Float64 layers that carry the manual's error bound, and small problems for every kernel."""

import math

import attrs
import numpy as np

import tilewright as tw
from algorithms.geometry import Geometry
from algorithms.runtime.plan import Plan
from concepts import Add, Clamp
from tilewright import oracle
from tilewright.selection.ranking import rank_by_estimate
from tilewright.verification.scratch import Fill, ScratchOperands

EPSILON = float(np.finfo(np.float32).eps)


def make_values(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@attrs.frozen
class Bounded:
    """Exact `values`, and the `error` that the manual allows so far."""

    values: np.ndarray
    error: np.ndarray

    @classmethod
    def from_exact(cls, x):
        return cls(x.astype(np.float64), np.zeros(x.shape))

    def apply_linear(self, multiply, weight, bias, term_count):
        weight, bias = weight.astype(np.float64), 0 if bias is None else bias.astype(np.float64)
        magnitude = multiply(abs(self.values), abs(weight)) + abs(bias)
        rounding = 2 * math.sqrt(term_count + 1) * EPSILON * magnitude
        values = multiply(self.values, weight) + bias
        return Bounded(values, multiply(self.error, abs(weight)) + rounding)

    def apply_matmul(self, weight, bias=None):
        return self.apply_linear(np.matmul, weight, bias, len(weight))

    def apply_conv(self, weight, bias=None, stride=1, padding=0):
        """On channels-first shapes."""
        geometry = Geometry.of(self.values.shape[2:], weight.shape[2:], stride, padding)
        groups = self.values.shape[1] // weight.shape[1]
        bias = None if bias is None else bias.reshape(-1, 1, 1)
        return self.apply_linear(
            lambda x, w: oracle.conv(x, w, geometry, groups), weight, bias, weight[0].size
        )

    def apply_clamp(self, low, high):
        return Bounded(self.values.clip(low, high), self.error)

    def add_exact(self, addend):
        return Bounded(self.values + addend, self.error)

    def assert_matches(self, result, epsilon=EPSILON):
        assert result.shape == self.values.shape
        excess = abs(result.astype(np.float64) - self.values) - epsilon * abs(self.values)
        assert (excess <= self.error).all(), (excess - self.error).max()


def make_problems(size=9):
    """No vector divides their channels, and each has several chunks of 64."""

    def make_array(*shape):
        return np.zeros(shape, np.float32)

    x, hidden = make_array(1, size, size + 2, 5), make_array(2, size, size, 70)
    expand, project = make_array(70, 1, 1, 5), make_array(37, 1, 1, 70)
    block = {"padding": 1, "channels_last": True, "depthwise_activation": Clamp(0, 6)}
    block["depthwise_bias"] = bias = make_array(70)
    filters = make_array(70, 3, 3, 1)
    return {
        "block": tw.inverted_residual.get_problem(
            x, expand, filters, project, expand_bias=bias, expand_activation="relu", **block
        ),
        "no_expansion": tw.inverted_residual.get_problem(
            hidden, None, filters, project, stride=2, project_bias=make_array(37), **block
        ),
        "mean": tw.expand_depthwise.get_problem(x, expand, filters, **block),
        "mlp": tw.mlp.get_problem(
            make_array(size + 4, 261),
            make_array(261, 70),
            make_array(70, 37),
            b1=bias,
            activation="gelu",
            epilogue=(Add, make_array(37)),
        ),
    }


def choose_kernel(problem, target):
    return rank_by_estimate(problem.with_device(target))[0].kernel


def verify_for_target(problem, target):
    """Runs the target's schedule on the problem's device, as the tuner verifies a kernel."""
    kernel = choose_kernel(problem, target)
    plan = Plan(kernel.instance_string(), problem.device, kernel.schedule(problem, target))
    verdict = ScratchOperands(problem, Fill.REALS).verify_plan(plan)
    assert verdict, f"{kernel.instance_string('short')}: {verdict.objections}"
