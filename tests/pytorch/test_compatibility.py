"""Whatever works on a plain model works on the accelerated model, with an equal result."""

import copy
import io
import re

import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import tilewright.torch as twt
from tests.pytorch.support import assert_equal, fill_parameters, make_tensor, record_operators

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors"),
    pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel"),
    pytest.mark.filterwarnings("ignore:Complex modules are a new feature"),
]
requires_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this version of PyTorch has no TorchScript"
)


def run_fx_trace(model, x):
    return torch.fx.symbolic_trace(model)(x)


def run_torchscript(scripted, x):
    assert "tilewright::" not in str(scripted.inlined_graph)
    file = io.BytesIO()
    torch.jit.save(scripted, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))(x)


def run_jit_trace(model, x):
    return run_torchscript(torch.jit.trace(model, x), x)


def run_jit_script(model, x):
    return run_torchscript(torch.jit.script(model), x)


def run_export_under_autocast(model, x, strict=False):
    exported = torch.export.export(model, (x,), strict=strict).module()
    assert "ops.tilewright" not in exported.code
    with torch.autocast("cpu"):
        return exported(x)


def run_strict_export(model, x):
    return run_export_under_autocast(model, x, strict=True)


def run_onnx_export(model, x):
    program = torch.onnx.export(model.eval(), (x,), input_names=["x"], verbose=False)
    return ReferenceEvaluator(program.model_proto).run(None, {"x": x.numpy()})


def run_per_sample_gradients(model, x):
    def compute_loss(parameters, sample):
        return torch.func.functional_call(model, parameters, sample[None]).sum()

    return torch.vmap(torch.func.grad(compute_loss), (None, 0))(dict(model.named_parameters()), x)


def run_jvp(model, x):
    return torch.func.jvp(model, (x,), (x,))


def run_functionalize(model, x):
    return torch.func.functionalize(model)(x)


def run_forward_mode(model, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(model(forward_ad.make_dual(x, 2 * x))))


def run_backward_with_dual_gradient(model, x):
    y = model(x.requires_grad_())
    with forward_ad.dual_level():
        dy = forward_ad.make_dual(torch.ones_like(y), y.detach().sign())
        gradients = torch.autograd.grad(y, [x, *model.parameters()], dy)
        return [tuple(forward_ad.unpack_dual(gradient)) for gradient in gradients]


def run_backward_with_batched_gradients(model, x):
    y = model(x.requires_grad_())
    return torch.autograd.grad(y, x, torch.ones(2, *y.shape), is_grads_batched=True)


def run_backward_under_vmap(model, x):
    y = model(x.requires_grad_())
    return torch.vmap(lambda dy: torch.autograd.grad(y, x, dy))(torch.ones(2, *y.shape))


def run_checkpoint(model, x):
    y = checkpoint(model, x.requires_grad_(), use_reentrant=False)
    return torch.autograd.grad(y, x, torch.ones_like(y))


def run_on_wrapper_subclass(model, x):
    y = model(TwoTensor(x, 2 * x))
    return y.a, y.b


def run_under_function_mode(model, x):
    class NegateLinear(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return -result if function is nn.functional.linear else result

    with NegateLinear():
        return model(x)


def run_on_meta_device(model, x):
    y = model.to("meta")(x.to("meta"))
    return y.is_meta, y.shape


def run_on_conjugate_view(model, x):
    return model.to(torch.complex64)(torch.complex(x, x).conj())


def run_on_negative_view(model, x):
    return model(torch.complex(x, x).conj().imag)


def run_on_empty_batch(model, x):
    return model(x[:0])


def run_in_inference_mode(model, x):
    with torch.inference_mode():
        return model(x)


def run_compiled_on_data_dependent_batch(model, x):
    torch.compiler.reset()
    compiled = torch.compile(lambda x, mask: model[1](x[mask]), backend="aot_eager", fullgraph=True)
    return compiled(model[0](x).detach(), torch.tensor([True, True]))


def assert_equal_after_accelerate(run, model, x):
    accelerated = twt.accelerate(copy.deepcopy(fill_parameters(model)))
    assert_equal(run(accelerated, x.detach()), run(model, x.detach()))


@pytest.mark.parametrize(
    "run",
    [
        run_fx_trace,
        pytest.param(run_jit_trace, marks=requires_torchscript),
        pytest.param(run_jit_script, marks=requires_torchscript),
        run_export_under_autocast,
        run_strict_export,
        run_onnx_export,
        run_per_sample_gradients,
        run_jvp,
        run_functionalize,
        run_forward_mode,
        run_backward_with_dual_gradient,
        run_backward_with_batched_gradients,
        run_backward_under_vmap,
        run_checkpoint,
        run_on_wrapper_subclass,
        run_under_function_mode,
        run_on_meta_device,
        run_on_conjugate_view,
        run_on_negative_view,
        run_on_empty_batch,
        run_in_inference_mode,
        run_compiled_on_data_dependent_batch,
    ],
)
def test_feature_gives_pytorchs_result(run):
    model = nn.Sequential(nn.Conv2d(3, 4, (3, 2), padding="same"), nn.Linear(5, 4))
    assert_equal_after_accelerate(run, model, make_tensor(2, 3, 6, 5))


@pytest.mark.parametrize(
    "run",
    [
        lambda layer, x: layer(x.to_sparse()),
        lambda layer, x: layer(x.to_mkldnn()).to_dense(),
        lambda layer, x: layer(torch.nested.nested_tensor([x, x[:1]])).unbind(),
        lambda layer, x: layer(
            torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged)
        ).unbind(),
    ],
    ids=["sparse", "mkldnn", "nested", "jagged"],
)
def test_linear_accepts_other_layouts(run):
    assert_equal_after_accelerate(run, nn.Linear(5, 4), make_tensor(2, 5))


def test_linear_accepts_a_sparse_gradient():
    def run(layer, x):
        element = layer(x).gather(1, torch.tensor([[1]]), sparse_grad=True)
        return torch.autograd.grad(element.sum(), layer.weight)[0].to_dense()

    assert_equal_after_accelerate(run, nn.Linear(5, 4, bias=False), make_tensor(2, 5))


def test_stride_beyond_the_limit_falls_back():
    layer = nn.Conv1d(2, 2, 2, stride=2**25, dtype=torch.float64)
    assert_equal_after_accelerate(nn.Module.__call__, layer, make_tensor(1, 2, 4).double())


def test_layer_falls_back_without_a_device(monkeypatch, caplog):
    def raise_no_device():
        raise RuntimeError("no OpenCL device")

    monkeypatch.setattr("tilewright.torch.fallback.get_host_device", raise_no_device)
    assert record_operators(nn.Sequential(twt.Linear(5, 4), twt.Linear(4, 4)), torch.ones(5)) == []
    assert caplog.messages == [
        "accelerated layers fall back to PyTorch in this process: no OpenCL device"
    ]


@pytest.mark.parametrize("layer", [nn.Linear(4, 4), nn.Conv2d(4, 4, 3)])
@pytest.mark.parametrize("x", [torch.ones(2, 3, 5, 5), torch.ones(2, 4, 4, 4).double()])
def test_invalid_input_raises_pytorchs_error(layer, x):
    with pytest.raises(RuntimeError) as expected:
        layer(x)
    with pytest.raises(RuntimeError, match=re.escape(str(expected.value))):
        twt.accelerate(copy.deepcopy(layer))(x)


def test_compile_and_autocast_do_not_fall_back():
    def record_graph(graph, example_inputs):
        sources.append(graph.code)
        return graph.forward

    model, sources = twt.accelerate(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Linear(3, 4))), []
    x = make_tensor(2, 3, 5, 5)
    torch.compiler.reset()
    torch.compile(model, backend=record_graph, fullgraph=True)(x)
    assert re.findall(r"ops\.tilewright\.(\w+)", sources[0]) == ["conv2d", "linear"]
    with torch.autocast("cpu"):
        assert record_operators(model, x) == ["conv2d", "linear"]
