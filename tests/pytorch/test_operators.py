"""The operators against `torch.nn.functional`, and against PyTorch's own checks."""

import ctypes
import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import tilewright.torch as twt
from algorithms.opencl.target import AVX2, H100
from algorithms.runtime.plan import Plan
from tests.arrays.support import run_python
from tests.pytorch.support import (
    assert_equal,
    assert_equal_with_gradients,
    compute_result_and_gradients,
    make_tensor,
)
from tilewright.torch import tensors

# The function, the shapes of input, weight and bias, and the keywords.
CASES = {
    "linear": ("linear", [(2, 3, 5), (4, 5), (4,)], {}),
    "linear of a vector": ("linear", [(5,), (4, 5)], {}),
    "linear of no rows": ("linear", [(0, 5), (4, 5), (4,)], {}),
    "1d": ("conv1d", [(2, 4, 9), (6, 2, 3), (6,)], {"stride": [2], "padding": 1, "groups": 2}),
    "2d": ("conv2d", [(2, 3, 6, 5), (4, 3, 3, 2), (4,)], {"padding": (1, 0), "dilation": (1, 2)}),
    "3d": ("conv3d", [(1, 2, 3, 4, 4), (3, 2, 2, 2, 3)], {"stride": (1, 2, 1), "padding": "valid"}),
    "unbatched, uneven same": ("conv2d", [(3, 6, 5), (4, 3, 4, 3), (4,)], {"padding": "same"}),
    "empty batch": ("conv2d", [(0, 3, 6, 5), (4, 3, 3, 2), (4,)], {"stride": (2,)}),
}


def build_case(name, dtype=torch.float32):
    function_name, shapes, keywords = CASES[name]
    function, reference = (
        partial(getattr(module, function_name), **keywords) for module in (twt, functional)
    )
    return function, reference, *(make_tensor(*shape, dtype=dtype) for shape in shapes)


def to_channels_last(tensor):
    return tensor.detach().to(memory_format=torch.channels_last).requires_grad_()


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients_equal_pytorchs(name):
    assert_equal_with_gradients(*build_case(name))


@pytest.mark.parametrize(("name", "dtype"), [("linear", torch.float16), ("2d", torch.bfloat16)])
def test_half_types_equal_pytorchs(name, dtype):
    assert_equal_with_gradients(*build_case(name, dtype))


@pytest.mark.parametrize("name", ["linear", "2d"])
def test_autocast_lowers_the_type_as_for_pytorchs_layers(name):
    function, reference, *operands = build_case(name)
    with torch.autocast("cpu"):
        assert function(*operands).dtype is torch.bfloat16
        assert_equal(function(*operands), reference(*operands))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear", "1d", "2d", "3d"])
def test_first_and_second_derivatives_match_finite_differences(name):
    function, _, *operands = build_case(name, torch.float64)
    assert torch.autograd.gradcheck(function, operands, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, operands, fast_mode=True)


PARAMETERS_2D = [1, 1], [1, 0], [1, 2], 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("operator", "shapes", "parameters"),
    [
        ("linear", CASES["linear"][1], ()),
        ("conv1d", CASES["1d"][1], ([2], [1], [1], 2)),
        ("conv2d", CASES["2d"][1], PARAMETERS_2D),
        ("conv3d", CASES["3d"][1], (None, [1, 2, 1], [0, 0, 0], [1, 1, 1], 1)),
        ("conv_backward_data", [(2, 4, 6, 3), (4, 3, 3, 2)], ([2, 3, 6, 5], True, *PARAMETERS_2D)),
        (
            "conv_backward_weight",
            [(2, 3, 6, 5), (2, 4, 6, 3)],
            ([4, 3, 3, 2], False, *PARAMETERS_2D),
        ),
    ],
)
def test_opcheck_passes(operator, shapes, parameters):
    arguments = *(make_tensor(*shape) for shape in shapes), *parameters
    outcome = torch.library.opcheck(getattr(torch.ops.tilewright, operator), arguments)
    assert set(outcome.values()) == {"SUCCESS"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.exhaustive)]
)
def test_one_compiled_graph_handles_every_size(backend):
    def run_network(module, x, w, v):
        return module.linear(module.conv2d(x, w, padding="same").relu().movedim(1, -1), v)

    torch.compiler.reset()
    compiled = torch.compile(
        partial(run_network, twt), backend=backend, fullgraph=True, dynamic=True
    )
    weights = make_tensor(4, 3, 3, 3), make_tensor(5, 4)
    for shape, stance in ((2, 3, 6, 7), "default"), ((3, 3, 9, 8), "fail_on_recompile"):
        x = to_channels_last(make_tensor(*shape))
        with torch.compiler.set_stance(stance):
            assert_equal_with_gradients(compiled, partial(run_network, functional), x, *weights)


def test_groups_padding_and_stride_stay_symbolic_when_compiled():
    def convolve(module, x, w, stride):
        return module.conv1d(x, w, None, stride, w.shape[2] // 2, 1, x.shape[1] // w.shape[1])

    torch.compiler.reset()
    compiled = torch.compile(
        partial(convolve, twt), backend="aot_eager", fullgraph=True, dynamic=True
    )
    for groups, filter_size, stride, stance in (2, 5, 2, "default"), (3, 7, 3, "fail_on_recompile"):
        x, w = make_tensor(9, 4 * groups, 17), make_tensor(5 * groups, 4, filter_size)
        with torch.compiler.set_stance(stance), torch.no_grad():
            assert_equal(compiled(x, w, stride), convolve(functional, x, w, stride))


@pytest.mark.parametrize("name", ["linear", "2d"])
def test_exported_function_follows_autocast(name):
    function, reference, *operands = build_case(name)

    class Wrapper(torch.nn.Module):
        def forward(self, *operands):
            return function(*operands)

    exported = torch.export.export(Wrapper(), tuple(operands)).module()
    assert "ops.tilewright" in exported.code
    with torch.autocast("cpu"):
        assert_equal(exported(*operands), reference(*operands))


@pytest.mark.parametrize("name", ["linear", "1d", "2d", "3d"])
def test_flop_count_of_forward_and_backward_equals_pytorchs(name):
    def count_flops(function):
        with FlopCounterMode(display=False) as counter:
            compute_result_and_gradients(function, *operands)
        return counter.get_total_flops()

    function, reference, *operands = build_case(name)
    assert count_flops(function) == count_flops(reference) > 0


@pytest.mark.parametrize("name", ["linear", "2d"])
def test_negative_bit_is_applied(name):
    function, reference, *operands = build_case(name)
    negated = [torch._neg_view(-operand.detach()).requires_grad_() for operand in operands]
    assert all(operand.is_neg() for operand in negated)
    assert_equal_with_gradients(function, reference, *negated)
    assert_equal(torch.tensor(tensors.view_as_array(negated[0].detach())), operands[0])


@pytest.mark.parametrize("name", ["linear", "2d"])
def test_meta_tensors_give_a_meta_result(name):
    function, reference, *operands = build_case(name)
    result = function(*(operand.to("meta") for operand in operands))
    assert result.is_meta
    assert result.shape == reference(*operands).shape


def test_kernels_work_on_the_tensors_own_memory(monkeypatch):
    addresses = []

    def record_launch(plan, queue, arrays, *arguments, launch=Plan.launch):
        addresses.extend(
            plan.device.locate_buffer(a.buffer)[1] + a.offset * x.element_size() for a in arrays
        )
        return launch(plan, queue, arrays, *arguments)

    monkeypatch.setattr(Plan, "launch", record_launch)
    x, w, bias = make_tensor(4, 3, 13, 5)[1:3, :, 1::2], make_tensor(4, 3, 3, 2), make_tensor(4)
    result = twt.conv2d(x, w, bias)
    assert_equal(result, functional.conv2d(x, w, bias))
    assert addresses == [tensor.data_ptr() for tensor in (x, w, bias, result)]


def test_an_operand_can_still_be_resized():
    x = torch.ones(5)
    twt.linear(x, torch.ones(4, 5))
    assert x.resize_(1000).shape == (1000,)


@pytest.mark.skipif("OMP_WAIT_POLICY" in os.environ, reason="the user has chosen how threads wait")
def test_pytorchs_threads_are_blocked_during_a_kernel_and_released_after_an_interrupt(request):
    def raise_interrupt(**_):
        team_sizes.append(get_team_size())
        raise KeyboardInterrupt

    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    team_sizes, get_team_size = [], ctypes.CDLL(torch._C.__file__).omp_get_num_threads
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            tensors.run_array_function(raise_interrupt, torch.empty(1))
        team_sizes.append(get_team_size())
        assert torch.ones(2**20).sum() == 2**20
    assert team_sizes == [3, 1, 3, 1]


@pytest.mark.slow
def test_in_a_forked_process_layers_fall_back_and_functions_raise():
    output = run_python("""
        import os, signal, warnings, torch, tilewright.torch as twt
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        torch.set_num_threads(2)
        x = torch.ones(4, 4)
        twt.linear(x, x)
        if not os.fork():
            signal.alarm(60)
            assert torch.ones(2**20).sum() == 2**20
            print("layer:", twt.Linear(4, 3)(x).shape)
            try:
                twt.linear(x, x)
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "layer: torch.Size([4, 3])" in output
    assert "fork" in output


def test_a_cpu_device_is_preferred_to_a_default_gpu(monkeypatch):
    gpu, cpu = SimpleNamespace(target=H100), SimpleNamespace(target=AVX2)
    monkeypatch.setattr(tensors, "resolve", lambda: gpu)
    for available in (gpu, cpu), (gpu,):
        monkeypatch.setattr(tensors, "devices", lambda available=available: available)
        assert tensors.get_host_device.__wrapped__() is available[-1]


X, W = torch.ones(1, 4, 5, 5), torch.ones(2, 4, 3, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (partial(twt.conv2d, X.to("meta"), W), ValueError, "CPU tensors, but input is on meta"),
        (partial(twt.linear, X, W[0, 0].to("meta")), ValueError, "but weight is on meta"),
        (partial(twt.conv2d, X, W.double()), TypeError, "float32, weight is torch.float64"),
        (partial(twt.conv2d, X.int(), W.int()), TypeError, "one type of float16, bfloat16"),
        (partial(twt.linear, X, W[0, 0]), ValueError, r"shapes \(1, 4, 5, 5\) and \(3, 3\)"),
        (partial(twt.conv2d, X.to_sparse(), W), TypeError, "dense tensors, but input is"),
        (partial(twt.conv3d, X, W), ValueError, "4 or 5 axes and a weight of 5"),
        (partial(twt.conv2d, X, W, torch.ones(1)), ValueError, r"bias must have shape \(2,\)"),
        (partial(twt.conv2d, X, W, groups=2), ValueError, "4 channels, but .* expects 8"),
        (partial(twt.conv2d, X, W, groups=0), ValueError, "groups must be at least 1"),
        (partial(twt.conv2d, X, W, groups=4), ValueError, "multiple of groups=4 output channels"),
        (partial(twt.conv2d, X, W, padding=-1), ValueError, "padding must be at least 0"),
        (partial(twt.conv2d, X, W, stride=0), ValueError, "stride must be at least 1"),
        (partial(twt.conv2d, X, W, dilation=3), ValueError, "spans 7 .* padded input only 5"),
        (partial(twt.conv2d, X, W, padding="full"), ValueError, '"same" or "valid", got .full.'),
        (partial(twt.conv2d, X, W, None, 2, "same"), ValueError, "needs a stride of 1"),
    ],
)
def test_invalid_arguments_raise_a_specific_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is")
def test_a_forward_mode_derivative_is_refused_rather_than_zero():
    with pytest.raises(NotImplementedError, match="no forward-mode derivatives"):
        torch.func.jvp(partial(twt.conv2d, X), (W,), (W,))


def test_without_pytorch_only_tilewright_torch_fails_and_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; import tilewright; import tilewright.torch"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stderr.splitlines()[-1] == (
        "ModuleNotFoundError: tilewright.torch needs PyTorch: "
        "install tilewright with its `torch` extra"
    )
