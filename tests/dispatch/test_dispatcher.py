"""CK's dispatcher tests, each with mock kernels, real GEMMs and real convolutions."""

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import Portable, Reference, Tensor, build, instances
from concepts import (
    FP16,
    FP32,
    GKYXC,
    NHWGC,
    NHWGK,
    AddClamp,
    Auxiliary,
    BackwardData,
    BackwardWeight,
    ConvSignature,
    Forward,
    GemmSignature,
    RowMajor,
)
from tests.dispatch.doubles import MockKernel, make_test_key
from tilewright import oracle
from tilewright.ck.instances import as_instance

GEMM = GemmSignature(FP32)
SMALL = Portable(16, 16, 32, 2, 2)


def make_integers(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(np.float32)


def make_conv_signature(direction):
    return ConvSignature(
        spatial_dim=2, direction=direction, data_type=FP32, input=NHWGC, weight=GKYXC, output=NHWGK
    )


class MockScenario:
    problem, invalid = tw.Problem(1024, 1024, 1024), tw.Problem(0, 0, 0)
    unsupported = tw.Problem(100, 100, 100)
    operands = None, None, None

    def __init__(self):
        self.first = MockKernel(make_test_key(256), "kernel1", supports_all=False)
        self.second = MockKernel(make_test_key(128), "kernel2")

    def has_run(self):
        return self.first.runs == 1


class GemmScenario:
    problem, invalid = tw.Problem(20, 12, 9), tw.Problem(0, 0, 0)
    unsupported = tw.Problem(20, 12, 9, GemmSignature(FP16))
    signature = GEMM

    def __init__(self):
        self.first, self.second = (
            as_instance(build(self.signature, algorithm).Instance)
            for algorithm in (Reference(), SMALL)
        )
        a, b, self.expected = self.make_operands()
        self.operands = a, b, np.full(self.expected.shape, np.nan, np.float32)

    def make_operands(self):
        a, b = make_integers(20, 9), make_integers(9, 12)
        return a, b, a @ b

    def has_run(self):
        return np.array_equal(self.operands[2], self.expected)


class ConvScenario(GemmScenario):
    problem = tw.ConvProblem.sized(2, 3, 5, (7, 6), (3, 2), padding=1)
    invalid = attrs.evolve(problem, batch=0)
    unsupported = attrs.evolve(problem, signature=make_conv_signature(BackwardData))
    signature = make_conv_signature(Forward)

    def make_operands(self):
        x, w = make_integers(2, 3, 7, 6), make_integers(5, 3, 3, 2)
        x, w, y = (np.moveaxis(v, 1, -1) for v in (x, w, oracle.conv(x, w, self.geometry, 1)))
        return x[..., None, :], w[None], y[..., None, :]

    geometry = problem.geometry


class WeightGradientScenario(ConvScenario):
    signature = make_conv_signature(BackwardWeight)

    def make_operands(self):
        x, dy = make_integers(2, 3, 7, 6), make_integers(2, 5, 7, 7)
        dw = oracle.conv_backward_weight(x, dy, self.geometry, 1)
        x, dy, dw = (np.moveaxis(v, 1, -1) for v in (x, dy, dw))
        return dy[..., None, :], x[..., None, :], dw[None]


@pytest.fixture(params=[MockScenario, GemmScenario, ConvScenario, WeightGradientScenario])
def scenario(request):
    return request.param()


def make_dispatcher(*kernels):
    for kernel in kernels:
        assert tw.Registry.instance().register_kernel(kernel)
    return tw.Dispatcher()


def get_identifier(kernel):
    return kernel.get_key().encode_identifier()


def test_select_kernel_first_fit(scenario):
    selected = make_dispatcher(scenario.first, scenario.second).select_kernel(scenario.problem)
    assert selected is scenario.first
    assert selected.supports(scenario.problem)


def test_select_kernel_invalid_problem(scenario):
    assert make_dispatcher(scenario.first).select_kernel(scenario.invalid) is None


def test_select_kernel_no_match(scenario):
    assert make_dispatcher(scenario.first).select_kernel(scenario.unsupported) is None


def test_select_kernel_heuristic(scenario):
    dispatcher = make_dispatcher(scenario.first, scenario.second)
    dispatcher.set_heuristic(
        lambda problem: [get_identifier(scenario.second), get_identifier(scenario.first)]
    )
    assert dispatcher.select_kernel(scenario.problem) is scenario.second
    dispatcher.set_strategy(tw.Dispatcher.SelectionStrategy.FIRST_FIT)
    assert dispatcher.select_kernel(scenario.problem) is scenario.first


def test_select_kernel_heuristic_fallback(scenario):
    dispatcher = make_dispatcher(scenario.first)
    dispatcher.set_heuristic(lambda problem: ["nonexistent_kernel"])
    assert dispatcher.select_kernel(scenario.problem) is scenario.first


def test_run_basic(scenario):
    assert make_dispatcher(scenario.first).run(*scenario.operands, scenario.problem) > 0
    assert scenario.has_run()


def test_run_no_kernel(scenario):
    with pytest.raises(RuntimeError, match="the registry is empty"):
        tw.Dispatcher().run(*scenario.operands, scenario.problem)


def test_run_explicit(scenario):
    dispatcher = make_dispatcher(scenario.second, scenario.first)
    assert (
        dispatcher.run_explicit(
            get_identifier(scenario.first), *scenario.operands, None, scenario.problem
        )
        > 0
    )
    assert scenario.has_run()


def test_run_explicit_not_found(scenario):
    with pytest.raises(RuntimeError, match="no kernel 'nonexistent'"):
        tw.Dispatcher().run_explicit("nonexistent", *scenario.operands, None, scenario.problem)


def test_run_explicit_not_supported(scenario):
    dispatcher = make_dispatcher(scenario.first)
    with pytest.raises(RuntimeError, match="cannot run"):
        dispatcher.run_explicit(
            get_identifier(scenario.first), *scenario.operands, None, scenario.unsupported
        )
    assert not scenario.has_run()


def test_validate(scenario):
    dispatcher = make_dispatcher(scenario.first)
    dispatcher.run(*scenario.operands, scenario.problem)
    assert dispatcher.validate(*scenario.operands, None, scenario.problem) is True


def test_validate_no_kernel(scenario):
    assert tw.Dispatcher().validate(*scenario.operands, None, scenario.problem) is False


@pytest.mark.parametrize(("strategy", "winner"), [("FirstFit", "first"), ("Heuristic", "second")])
def test_strategy_selection(scenario, strategy, winner):
    dispatcher = make_dispatcher(scenario.first, scenario.second)
    dispatcher.set_strategy(strategy)
    assert (
        dispatcher.select_kernel(scenario.problem) is scenario.first
    )  # There is no heuristic yet.
    dispatcher.set_heuristic(lambda problem: [get_identifier(scenario.second)])
    dispatcher.set_strategy(strategy)
    assert dispatcher.select_kernel(scenario.problem) is getattr(scenario, winner)


def test_custom_registry(scenario):
    registry = tw.Registry()
    registry.register_kernel(scenario.second)
    assert make_dispatcher(scenario.first).select_kernel(scenario.problem) is scenario.first
    assert tw.Dispatcher(registry).select_kernel(scenario.problem) is scenario.second


def test_validate_honours_the_tolerance():
    scenario = GemmScenario()
    dispatcher, (a, b, _) = make_dispatcher(scenario.first), scenario.operands
    perturbed = scenario.expected * np.float32(1.01)
    assert not dispatcher.validate(a, b, perturbed, None, scenario.problem)
    assert dispatcher.validate(a, b, perturbed, None, scenario.problem, tolerance=0.02)


def test_run_fused_applies_the_epilogue_to_tensors():
    signature = GemmSignature(FP32, c_operation=AddClamp, auxiliaries=(Auxiliary(RowMajor, FP32),))
    kernel = tw.TypedInstance(build(signature, Reference()).Instance, (AddClamp(-1, 2),))
    a, b, bias = make_integers(20, 9), make_integers(9, 12), make_integers(1, 12)
    matrix = Tensor[FP32, RowMajor]
    c, problem = matrix.empty((20, 12)), tw.Problem(20, 12, 9, enable_validation=True)
    make_dispatcher(kernel).run_fused(matrix.from_numpy(a), tw.to_device(b), c, [bias], problem)
    np.testing.assert_array_equal(c.numpy(), np.clip(a @ b + bias, -1, 2))


def test_enable_validation_catches_a_wrong_kernel(faulty_family):
    dispatcher = make_dispatcher(faulty_family.kernel(GEMM, "wrong"))
    with pytest.raises(tw.DispatchError, match=r"1 of 240 values are wrong; at \(0, 5\)"):
        dispatcher.run(*GemmScenario().operands, tw.Problem(20, 12, 9, enable_validation=True))


def test_mismatched_operands_are_rejected_before_any_write():
    scenario = GemmScenario()
    dispatcher, (a, b, c) = make_dispatcher(scenario.first), scenario.operands
    with pytest.raises(ValueError, match=r"b must have shape \(9, 12\), got \(9, 11\)"):
        dispatcher.run(a, b[:, 1:], c, scenario.problem)
    with pytest.raises(TypeError, match="holds float32, not float64"):
        dispatcher.run(a.astype(float), b, c, scenario.problem)
    with pytest.raises(ValueError, match="takes 0 tensors in ds, got 1"):
        dispatcher.run_fused(a, b, c, [c], scenario.problem)
    assert np.isnan(c).all()


def test_smem_budget_excludes_kernels_and_explain_reports_it():
    scenario = GemmScenario()
    problem = attrs.evolve(scenario.problem, smem_budget=64)
    explanation = make_dispatcher(scenario.second, scenario.first).explain(problem)
    assert explanation.winner.identifier == get_identifier(scenario.first)
    (declined,) = explanation.declined
    assert declined.identifier == get_identifier(scenario.second)
    assert declined.objections[0].startswith("local memory: needs")


def test_a_persistent_kernel_is_preferred_on_request():
    key = tw.KernelKey(algorithm=tw.KernelKey.Algorithm(persistent=True))
    dispatcher = make_dispatcher(MockScenario().first, MockKernel(key, "persistent"))
    assert dispatcher.select_kernel(MockScenario.problem).name == "kernel1"
    assert dispatcher.select_kernel(tw.Problem(256, 256, 32, prefer_persistent=True)).key is key


def test_first_fit_skips_predefined_kernels_that_decline():
    predefined = [k for k in instances(GemmSignature(FP16)) if k.family.name == "GemmXdlSplitK"]
    predefined.sort(key=lambda kernel: "Padding" in kernel.instance_string())
    selected = make_dispatcher(*predefined).select_kernel(tw.Problem(127, 512, 320))
    assert selected.kernel is not predefined[0]
    assert "MNKPadding" in selected.get_name()
