"""Schedules, plans and the one launch path behind every interface."""

import subprocess
import sys

import attrs
import numpy as np
import pytest

import tilewright as tw
from algorithms import GemmBuilder, Portable, Tensor, Vector, build
from algorithms.contraction import DynamicInt
from algorithms.lowering import lower
from algorithms.opencl.devices import resolve
from algorithms.opencl.generation import generate, template_from
from algorithms.opencl.target import H100
from algorithms.runtime.arrays import empty
from algorithms.runtime.backend import BuildError
from algorithms.runtime.plan import Plan
from concepts import FP32, Bilinear, GemmSignature, RowMajor, Scale

KERNEL = GemmBuilder[GemmSignature(FP32), Portable(16, 16, 16, 4, 4)].Instance
A = np.random.default_rng(0).integers(-3, 4, (24, 24)).astype(np.float32)


def test_source_for_a_target_loads_no_backend_and_no_numpy():
    code = """
import sys
from algorithms import GemmBuilder, Problem, Wgmma
from algorithms.opencl.target import H100
from concepts import FP16, GemmSignature
kernel = GemmBuilder[GemmSignature(FP16), Wgmma(m_per_block=128, n_per_block=256)].Instance
assert "wgmma" in kernel.source(Problem(512, 512, 512), H100)
print(*{"pyopencl", "numpy"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_a_launch_uses_the_callers_workspaces_and_allocates_nothing(monkeypatch):
    device = resolve()
    plan = KERNEL.plan(tw.Problem(24, 24, 24, k_batch=2))
    first, second = (empty((24, 24), FP32, device) for _ in range(2))
    a, twice = tw.to_device(A), tw.to_device(2 * A)
    workspaces = plan.allocate_workspaces()
    assert plan.schedule.workspaces == (2 * A.nbytes,)
    with monkeypatch.context() as patch:
        patch.setattr(device, "allocate", None)
        plan.launch(device.queue, (a, a, first), workspaces)
        plan.launch(device.queue, (twice, a, second), workspaces)
    np.testing.assert_array_equal([first.numpy(), second.numpy()], [A @ A, 2 * A @ A])


@pytest.mark.skipif(resolve().target.is_gpu, reason="Vector runs on CPUs")
def test_a_constant_operand_is_packed_once_by_the_prepare_phase():
    x, w = (tw.to_device(np.ones(shape, np.float32)) for shape in [(1, 8, 6, 6), (4, 8, 3, 3)])
    problem = attrs.evolve(tw.conv.get_problem(x, w), constants={"input"})
    kernel = build(problem.signature, Vector(repack=True)).Instance
    plan, ordinary = kernel.plan(problem), attrs.evolve(problem, constants=())
    assert len(plan.schedule.prepare) == 1
    assert len(plan.schedule.launches) == len(kernel.schedule(ordinary).launches) - 1
    assert kernel.estimate(problem) < kernel.estimate(ordinary)

    device, zeros = plan.device, tw.to_device(np.zeros(x.shape, np.float32))
    y, workspaces = empty((1, 4, 4, 4), FP32, device), plan.allocate_workspaces()
    operands = [
        array.view(p.shape, p.strides)
        for array, p in zip((x, w, y), problem.placements, strict=True)
    ]
    plan.prepare(device.queue, operands, workspaces)
    plan.launch(device.queue, [zeros, *operands[1:]], workspaces)
    assert (y.numpy() == 72).all()


def test_opencl_refuses_a_cluster():
    schedule = KERNEL.schedule(tw.Problem(24, 24, 24))
    launch = attrs.evolve(schedule.launches[0], cluster=(2,))
    with pytest.raises(BuildError, match="clusters"):
        Plan("clustered", resolve(), attrs.evolve(schedule, launches=(launch,)))


def test_a_dynamic_size_becomes_a_constant_only_explicitly():
    size = DynamicInt(10)
    assert all(type(x) is DynamicInt for x in (size % 4, 64 // size, -size, size << 1))
    (contraction,) = lower(tw.Problem(24, 24, 24, GemmSignature(FP32), H100))
    template = template_from('{{ c.extent("m") }}')
    with pytest.raises(TypeError, match="prints the run-time size 24"):
        generate(template, contraction, groups=(1,), block=(1,))


def test_every_interface_lets_the_result_overlap_an_input():
    by_function, by_kernel, by_dispatcher = (Tensor[FP32, RowMajor].from_numpy(A) for _ in range(3))
    assert tw.matmul(by_function, by_function, out=by_function) is by_function
    KERNEL().run(by_kernel, by_kernel, out=by_kernel)
    registry = tw.Registry()
    registry.register_kernel(KERNEL)
    tw.Dispatcher(registry).run(by_dispatcher, by_dispatcher, by_dispatcher, tw.Problem(24, 24, 24))
    for tensor in by_function, by_kernel, by_dispatcher:
        np.testing.assert_array_equal(np.asarray(tensor), A @ A, strict=True)


@pytest.mark.parametrize("zeros", [(0.0, -0.0), (-0.0, 0.0)])
def test_the_sign_of_a_zero_parameter_is_kept(zeros):
    ones = np.ones((2, 2), np.float32)
    for zero in zeros:
        results = (
            tw.matmul(ones, ones, alpha=zero),
            tw.matmul(ones, ones, alpha=np.float32(zero)),
            tw.matmul(ones, ones, epilogue=Scale(zero)),
            tw.matmul(ones, ones, epilogue=(Bilinear(zero, 0), ones)),
        )
        assert (np.signbit(results) == np.signbit(zero)).all()


def test_a_masked_array_is_refused_wherever_it_appears():
    masked = np.ma.masked_less(A, 0)
    for call in (
        lambda: tw.matmul(masked, A),
        lambda: tw.matmul(A, A, bias=masked[0]),
        lambda: tw.matmul(A, A, out=masked.copy()),
        lambda: tw.matmul([masked, masked], A),
        lambda: tw.to_device(masked),
        lambda: Tensor[FP32, RowMajor].from_numpy(masked),
    ):
        with pytest.raises(TypeError, match="masked array"):
            call()


def test_pytorchs_negative_bit_is_applied_to_an_input_and_refused_in_out():
    torch = pytest.importorskip("torch")
    negated = torch.complex(torch.zeros(24, 24), torch.from_numpy(A)).conj().imag
    np.testing.assert_array_equal(tw.matmul(negated, A), -A @ A)
    with pytest.raises(TypeError, match="out has PyTorch's negative bit"):
        tw.matmul(A, A, out=negated)
