"""What the backend asks of the CUDA driver, observed on the mock."""

import ctypes
import importlib
import sys
from types import SimpleNamespace

import attrs
import pytest
import torch
from cuda.bindings import driver as api

import tilewright as tw
from algorithms.cuda import compiler
from algorithms.cuda.torch_arrays import TorchDevice
from algorithms.opencl.discovery import NoDeviceError
from algorithms.runtime.backend import BuildError, LaunchError
from tests.cuda.mock_driver import FIRST_CONTEXT
from tests.cuda.support import make_integers, multiply_exactly
from tilewright.selection.ranking import rank_choices

OUT_OF_RESOURCES = api.CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES


@pytest.fixture
def operands(driver):
    return make_integers("cpu", 24, 40), make_integers("cpu", 40, 16)


@pytest.fixture
def kernel(operands):
    return next(iter(rank_choices(tw.matmul.get_problem(*operands)))).kernel


def test_warm_call_only_launches_on_the_current_stream(driver, operands):
    driver.cuCtxPushCurrent(FIRST_CONTEXT)
    for stream in 0, 0x7F00_0000_0040:
        driver.current_streams[0] = stream
        driver.calls.clear()
        result = tw.matmul(*operands)
        assert driver.launches[-1].stream == stream
    assert driver.calls == ["cuCtxGetCurrent", "cuLaunchKernel"]
    assert driver.launches[-1].addresses == [x.data_ptr() for x in (*operands, result)]
    assert len(driver.sources) == 1


def test_launch_uses_the_tensors_context_and_restores_the_callers(driver, operands):
    driver.cuCtxPushCurrent(FIRST_CONTEXT)
    driver.current_streams |= {0: 0x10, 1: 0x20}
    for tensor in operands:
        tensor.ordinal = 1
    tw.matmul(*operands)
    assert (driver.launches[-1].context, driver.launches[-1].stream) == (FIRST_CONTEXT + 1, 0x20)
    assert driver.context_stack == [0, FIRST_CONTEXT]


def test_mixed_devices_are_refused_by_name(operands):
    operands[1].ordinal = 1
    with pytest.raises(ValueError, match="found a on cuda:0, b on cuda:1"):
        tw.matmul(*operands)


def test_address_inside_an_element_is_refused_by_name(operands):
    misaligned = torch.frombuffer(bytearray(4 * 40 * 16 + 1), dtype=torch.float32, offset=1)
    with pytest.raises(ValueError, match=r"b is misaligned: .* element size, 4"):
        tw.matmul(operands[0], misaligned.view(40, 16))


def test_captured_calls_replay_with_their_own_workspaces(driver, operands, monkeypatch):
    (a, b), workspaces, allocate = operands, [], TorchDevice.allocate

    def allocate_from_graph_pool(device, size):
        workspaces.append(allocate(device, size))
        return workspaces[-1]

    monkeypatch.setattr(TorchDevice, "allocate", allocate_from_graph_pool)
    driver.is_capturing = True
    results = {alpha: tw.matmul(a, b, alpha=alpha, split_k=2) for alpha in (2.0, 3.0)}
    assert not [name for name in driver.calls if "Synchronize" in name or "Memcpy" in name]
    first_call, second_call = (
        {address for launch in launches for address in launch.addresses}
        for launches in (driver.launches[:2], driver.launches[2:])
    )
    assert first_call & second_call == {a.data_ptr(), b.data_ptr()}
    assert {workspace.data_ptr() for workspace in workspaces} < first_call | second_call
    a.neg_()
    for launch in driver.launches:
        driver.execute_launch(launch)
    for alpha, result in results.items():
        assert torch.equal(result, alpha * multiply_exactly(a, b))


def test_refused_launch_falls_back_to_another_kernel(driver, operands, caplog):
    driver.launch_statuses = [OUT_OF_RESOURCES]
    assert torch.equal(tw.matmul(*operands), multiply_exactly(*operands))
    assert "cuLaunchKernel returned CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES" in caplog.text


def test_refused_launch_of_a_forced_kernel_raises(driver, operands, kernel):
    driver.launch_statuses = [OUT_OF_RESOURCES]
    with pytest.raises(LaunchError, match="OUT_OF_RESOURCES") as raised:
        tw.matmul(*operands, kernel=kernel)
    assert not raised.value.has_written_output
    assert driver.context_stack == [0]


def test_load_error_quotes_the_drivers_log(driver, operands, kernel):
    driver.load_error = b"ptxas fatal: line 7"
    with pytest.raises(BuildError, match="CUDA_ERROR_INVALID_PTX\nptxas fatal: line 7"):
        tw.matmul(*operands, kernel=kernel)
    assert driver.context_stack == [0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"groups": (1, 65536)}, "CUDA's limit is"), ({"cluster": (2,)}, "thread-block clusters")],
)
def test_unsupported_launch_shapes_are_refused(operands, kernel, changes, message):
    launch = kernel.schedule(tw.matmul.get_problem(*operands)).launches[0]
    with pytest.raises(BuildError, match=message):
        TorchDevice.from_ordinal(0).compile("product", [attrs.evolve(launch, **changes)], 1)


def make_opencl_device(sm, pci_bus):
    hardware = SimpleNamespace(pci_bus_id_nv=pci_bus)
    return SimpleNamespace(target=SimpleNamespace(sm=sm), hardware=hardware)


def test_compiler_device_is_the_one_on_the_same_bus(monkeypatch):
    devices = [make_opencl_device(*fields) for fields in [(0, 5), (80, 3), (90, 4), (90, 5)]]
    monkeypatch.setattr(compiler, "devices", lambda: devices)
    assert compiler.find_compiler_device(90, 5) is devices[3]
    with pytest.raises(NoDeviceError, match="lists no GPU of sm_100"):
        compiler.find_compiler_device(100, 5)


@pytest.mark.parametrize(
    ("library", "advice"),
    [
        ("libtilewright-absent.so", "Install the driver's OpenCL component"),
        (ctypes.pythonapi._name, "Create /etc/OpenCL/vendors/nvidia.icd"),
    ],
)
def test_missing_compiler_says_what_to_install(monkeypatch, library, advice):
    monkeypatch.setattr(compiler, "devices", lambda: [make_opencl_device(0, 0)])
    monkeypatch.setattr(compiler, "_COMPILER_LIBRARY", library)
    with pytest.raises(NoDeviceError, match=advice):
        compiler.find_compiler_device(90, 0)


def test_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.delitem(sys.modules, "algorithms.cuda.driver")
    with pytest.raises(ModuleNotFoundError, match="with its `cuda` extra"):
        importlib.import_module("algorithms.cuda.driver")
