"""Drivers that miscompile a kernel, crash, hang or reject a launch."""

import logging
import subprocess
import sys
from types import SimpleNamespace

import attrs
import numpy as np
import pyopencl as cl
import pytest

import tilewright as tw
from algorithms import ContractionFamily, Portable, Tensor, build
from algorithms.opencl import discovery, drivers, probes, programs
from algorithms.opencl.devices import resolve
from algorithms.opencl.generation import Launch
from algorithms.opencl.target import AVX2, GENERIC_GPU, H100
from algorithms.runtime.backend import BuildError, LaunchError, VerificationError
from algorithms.runtime.fifo_cache import FifoCache
from algorithms.scheduling import scheduler
from algorithms.typed import driver_samples
from concepts import FP32, GemmSignature, RowMajor
from reflect import families
from tests.arrays.support import assert_same, make_integers, run_python
from tests.kernels.layers import layers
from tilewright.selection.planning import plan_best_kernel
from tilewright.selection.requests import resolve_problem
from tilewright.verification.expectation import ExpectedOutputs

A, B = make_integers(20, 9), make_integers(9, 12)
SIGNATURE = GemmSignature(FP32)
LAYERS = layers(fused=True)


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """The default device, without the plans and the probe outcomes of other tests."""
    monkeypatch.setattr(resolve(), "plans", FifoCache(16))
    monkeypatch.setattr(probes, "_failures", {})
    return resolve()


@pytest.fixture
def untested_driver(device, monkeypatch):
    monkeypatch.setattr(device, "has_tested_driver", False)


def forbid_child_processes(monkeypatch):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("a child was started"))


def test_a_tested_driver_is_not_verified(device, monkeypatch):
    monkeypatch.setattr(device, "has_tested_driver", True)
    forbid_child_processes(monkeypatch)
    assert_same(tw.matmul(A, B), A @ B)


def test_a_wrong_engine_is_neither_offered_nor_forced(untested_driver, faulty_family, monkeypatch):
    faulty_family.offers = ["wrong"]
    assert_same(tw.matmul(A, B), A @ B)

    # As in a new process, only the outcomes on disk remain.
    probes._failures.clear()
    forbid_child_processes(monkeypatch)
    explanation = tw.explain(tw.matmul, A, B)
    assert not any("Faulty" in c.name for c in (explanation.winner, *explanation.runners_up))
    (declined,) = (d for d in explanation.declined if d.family == "Faulty")
    assert "results differ from NumPy's" in declined.objections[0]

    kernel, out = faulty_family.kernel(SIGNATURE, "wrong"), np.zeros((20, 12), np.float32)
    with pytest.raises(VerificationError, match="Faulty<wrong> failed verification"):
        tw.matmul(A, B, kernel=kernel, out=out)
    assert not out.any()
    with pytest.raises(VerificationError):
        kernel().run(*(Tensor[FP32, RowMajor].from_numpy(x) for x in (A, B)))
    with pytest.raises(VerificationError):
        tw.matmul(make_integers(4100, 9), B, kernel=kernel)


def test_an_engine_that_leaves_results_unwritten_fails(untested_driver, faulty_family):
    with pytest.raises(VerificationError, match="results differ"):
        tw.matmul(A[:2], B, kernel=faulty_family.kernel(SIGNATURE, "lazy"))


def run_probe(driver, body):
    source = f"kernel void contract(int sizes, long call, volatile global int *x) {{ {body} }}"
    launch = Launch(
        source=source, groups=(1,), block=(1,), sizes=bytes(4), slots=(0,), parameters=()
    )
    data = probes.ProbeData([np.zeros(1, np.int32)], np.ones(1, np.int32))
    return probes.find_failure(driver, [probes.Schedule(launches=(launch,))], lambda: data)


@pytest.mark.skipif(resolve().target.is_gpu, reason="a fault would disturb the GPU's other users")
def test_a_crash_ends_only_the_child(device):
    assert "the process ended" in run_probe(device.identity, "__builtin_trap();")


def test_a_probe_has_a_timeout(device, monkeypatch):
    monkeypatch.setattr(probes, "TIMEOUT_SECONDS", 0)
    assert "did not finish within 0 s" in run_probe(device.identity, "*x = 1;")


def test_a_child_that_does_not_reach_the_device_fails_without_a_record(device, monkeypatch):
    for executable in None, "true", "no such program":
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", executable)
            assert "could not run" in run_probe(device.identity, "*x += 1;")
        probes._failures.clear()
    assert run_probe(device.identity, "*x += 1;") == ""
    assert run_probe(attrs.evolve(device.identity, version="another"), "*x += 1;")


@pytest.mark.parametrize("name", LAYERS)
def test_a_sample_s_result_agrees_with_the_oracle(name):
    sample = next(driver_samples.enumerate_samples(LAYERS[name].get_problem()))
    a, b = driver_samples.make_operands(sample)
    buffers = a, b, driver_samples.compute_result(sample, a, b)
    *inputs, result = (
        np.lib.stride_tricks.as_strided(x, p.shape, [s * x.itemsize for s in p.strides])
        for x, p in zip(buffers, sample.placements, strict=True)
    )
    assert result.any()
    assert ExpectedOutputs(sample, inputs, [(), (), ()], integer_valued=True).check_outputs(
        [result]
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", LAYERS)
def test_a_correct_engine_passes(untested_driver, name):
    assert "failed verification" not in str(tw.explain(LAYERS[name].get_problem()))


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", [AVX2, GENERIC_GPU, H100], ids=lambda target: target.name)
@pytest.mark.parametrize("name", LAYERS)
def test_every_offered_kernel_supports_a_sample(name, target):
    problem = LAYERS[name].get_problem()
    candidates = list(driver_samples.enumerate_samples(problem))
    for family in families(ContractionFamily):
        for kernel in family.candidates(problem, target):
            assert not kernel.supports(problem, target) or any(
                not any(family.problem_objections(kernel.traits, sample))
                and not scheduler.find_objections(kernel.engine(), sample, target)
                for sample in candidates
            )


def test_a_sample_is_small_for_a_large_problem():
    for text in "gemm 90000x80000x70000", "conv c=4096 k=4096 size=999x999 filter=3":
        assert next(driver_samples.enumerate_samples(resolve_problem(text))).num_bytes() < 2**20


@pytest.mark.toolchain
def test_rusticl_ranks_last_and_gives_correct_results():
    code = """
        assert "llvmpipe" in tw.devices()[-1].name
        assert (tw.matmul(a, a, device="rusticl") == 4).all()
        assert (tw.matmul(a, a, alpha=2, device="rusticl") == 8).all()  # one 4-byte parameter
        assert (tw.softmax(a, device="rusticl") == 1 / 4).all()
        assert (tw.layer_norm(a, device="rusticl") == 0).all()
        print(tw.explain(tw.matmul, a, a, device="rusticl"))
    """
    assert "llvm.prefetch" in run_python(code, RUSTICL_ENABLE="llvmpipe")


@pytest.mark.toolchain
def test_llvmpipe_s_loop_limit_gives_no_wrong_result():
    code = """
        a = np.ones((4, 2_000_000), np.float32)
        try:
            print((tw.matmul(a, a.T, split_k=1, device="rusticl") == 2_000_000).all())
        except ValueError as error:
            print("results differ" in str(error))
    """
    assert run_python(code, RUSTICL_ENABLE="llvmpipe").endswith("True\n")


def test_a_software_rasterizer_ranks_last(monkeypatch):
    expected = [
        SimpleNamespace(name="Radeon", type=cl.device_type.GPU, max_compute_units=1),
        SimpleNamespace(name="EPYC", type=cl.device_type.CPU, max_compute_units=2),
        SimpleNamespace(name="zink (lavapipe)", type=cl.device_type.GPU, max_compute_units=8),
        SimpleNamespace(name="llvmpipe (LLVM 15)", type=cl.device_type.CPU, max_compute_units=8),
    ]
    platform = SimpleNamespace(name="any", get_devices=lambda: expected[::-1])
    monkeypatch.setattr(cl, "get_platforms", lambda: [platform])
    assert discovery.find_hardware() == expected


@pytest.mark.parametrize(
    ("platform", "is_cpu", "sm", "expected"),
    [
        ("Intel(R) OpenCL", True, 0, True),
        ("Intel(R) OpenCL Graphics", False, 0, False),
        (drivers.POCL, True, 0, True),
        (drivers.POCL, False, 90, False),
        ("Oclgrind", True, 0, True),
        ("NVIDIA CUDA", False, 90, True),
        ("NVIDIA CUDA", False, 80, False),
        ("rusticl", True, 0, False),
    ],
)
def test_the_list_of_tested_drivers(platform, is_cpu, sm, expected):
    assert drivers.is_tested_driver(platform, is_cpu, sm) == expected


@pytest.fixture
def reject_launch(device, monkeypatch):
    """Makes the driver reject the launch with a given index, counted from now."""
    monkeypatch.setattr("algorithms.opencl.eventless.make_launcher", lambda *_: None)
    enqueue = cl.enqueue_nd_range_kernel

    def install(rejected_index):
        indices = iter(range(1000))

        def enqueue_or_reject(*arguments):
            if next(indices) == rejected_index:
                raise cl.RuntimeError("OUT_OF_RESOURCES")
            return enqueue(*arguments)

        monkeypatch.setattr(cl, "enqueue_nd_range_kernel", enqueue_or_reject)

    return install


@pytest.mark.parametrize("rejected_index", [0, 1], ids=["products", "reduction"])
def test_rejected_launch_falls_back_and_updates_out_once(reject_launch, rejected_index, caplog):
    a, b, out = make_integers(20, 64), make_integers(64, 12), np.ones((20, 12), np.float32)
    reject_launch(rejected_index)
    for call_count in 1, 2:
        tw.matmul(a, b, out=out, beta=1, split_k=2)
        assert_same(out, 1 + call_count * a @ b)
    (warning,) = (r.message for r in caplog.records if r.levelno == logging.WARNING)
    assert "OUT_OF_RESOURCES" in warning


def test_rejected_launch_after_a_partial_write_raises_once(reject_launch):
    x, w = make_integers(1, 16, 5), make_integers(16, 16, 3)
    expected = tw.conv_transpose(x, w, stride=2)
    resolve().plans.clear()
    reject_launch(1)
    plan = plan_best_kernel(resolve_problem(tw.conv_transpose, x, w, stride=2), resolve(), []).plan
    if len(plan.schedule.launches) < 2:
        pytest.skip("this device takes all stride phases in one launch")
    with pytest.raises(LaunchError, match="OUT_OF_RESOURCES"):
        tw.conv_transpose(x, w, stride=2)
    assert_same(tw.conv_transpose(x, w, stride=2), expected)


def test_a_kernel_s_work_group_limit_is_honoured_except_on_nvidia(device, monkeypatch):
    kernel = build(SIGNATURE, Portable(16, 16, 32, 2, 2)).Instance
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *_: 32)
    monkeypatch.setattr(device, "target", attrs.evolve(device.target, sm=0))
    with pytest.raises(LaunchError, match="size is 64, and CL_KERNEL_WORK_GROUP_SIZE is 32"):
        tw.matmul(A, B, kernel=kernel)
    device.plans.clear()
    device.target = attrs.evolve(device.target, sm=90)
    assert_same(tw.matmul(A, B, kernel=kernel), A @ B)


PTX = b".target sm_90, texmode_independent\n.reqntid 384, 1, 1\n/*resident 2*/ /*sm90a op; sm90a*/"


def test_ptx_edits_apply():
    assert programs.edit_ptx(PTX) == (
        b".target sm_90a, texmode_independent\n.reqntid 384, 1, 1\n.minnctapersm 2\n"
        b"/*resident 2*/ op;"
    )


@pytest.mark.parametrize("missing", [b"sm_90,", b".reqntid", b"/*resident 2*/", b"/*sm90a "])
def test_a_ptx_edit_that_finds_nothing_is_an_error(missing):
    with pytest.raises(ValueError, match="not PTX with"):
        programs.edit_ptx(PTX.replace(missing, b""), source=PTX.decode())


def test_a_binary_that_cannot_be_edited_is_a_build_error(device, monkeypatch):
    monkeypatch.setattr(device, "target", attrs.evolve(device.target, sm=90))
    with pytest.raises(BuildError, match=r"edited did not build.*not PTX"):
        programs.kernel(device, "/*resident 2*/ kernel void edited(global int *x) {}", "edited")
