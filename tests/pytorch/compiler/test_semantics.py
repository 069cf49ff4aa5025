"""A compiled model behaves as the eager one does."""

import copy
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tilewright.torch as twt
from tests.pytorch.compiler.comparison import (
    assert_matches,
    compile_model,
    make_block,
    randomize_normalizations,
)
from tilewright.torch.compiler.program import Program


@pytest.fixture
def x():
    with torch.no_grad():
        yield torch.randn(2, 8, 9, 9)


@pytest.mark.slow
def test_the_backend_needs_no_import():
    program = (
        "import sys, torch; x = torch.ones(3, 3);"
        "assert torch.compile(lambda x: x @ x, backend='tilewright')(x).sum() == 27;"
        "assert 'pyopencl' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)


@pytest.mark.parametrize("freezing", [False, True])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_results_have_eager_strides_and_survive_later_calls(x, freezing, memory_format):
    model, x = make_block().to(memory_format=memory_format), x.to(memory_format=memory_format)
    compiled = compile_model(model, freezing=freezing)
    first, second = compiled(x), compiled(-x)
    assert_matches((first, second), (model(x), model(-x)))


def test_without_freezing_every_change_shows(x):
    model = make_block()
    compiled = compile_model(model)
    compiled(x)
    model[0].weight.data.mul_(2)
    model[1].running_var.numpy()[:] = 3
    model[1].bias.data = torch.randn(16)
    assert_matches(compiled(x), model(x))


def test_freezing_notices_loaded_weights_and_other_instances(x):
    model, other = make_block(), make_block()
    compiled = compile_model(model, freezing=True)
    assert_matches(compiled(x), model(x))
    assert_matches(compile_model(other, freezing=True)(x), other(x))
    model.load_state_dict(make_block().state_dict())
    assert_matches(compiled(x), model(x))
    model[0].weight.data = torch.randn(16, 8, 3, 3)
    assert_matches(compiled(x), model(x))


def test_frozen_weights_are_released_with_the_model(x, monkeypatch):
    references, initialize = [], Program.__init__

    def track_program(program, *arguments):
        references.append(weakref.ref(program))
        initialize(program, *arguments)

    monkeypatch.setattr(Program, "__init__", track_program)
    compile_model(make_block(), freezing=True)(x)
    gc.collect()
    assert [reference() for reference in references] == [None]


def test_a_constant_result_is_fresh_in_each_call(x):
    block = make_block()

    def model(x):
        return block(x), (block[0].bias * 2)[1:], block[1].weight

    compiled = compile_model(model, freezing=True)
    compiled(x)[1].zero_()
    assert_matches(compiled(x), model(x))
    assert compiled(x)[2] is block[1].weight


def test_a_model_from_inference_mode_can_be_frozen(x):
    with torch.inference_mode():
        model = make_block()
        assert_matches(compile_model(model, freezing=True)(x), model(x))


def test_aliasing_and_in_place_effects_are_eager(x):
    block = make_block(8, 8)

    def model(x):
        y = block(x)
        x[:, :2].add_(y[:, 2:4])
        return y, y.clone(), y.view(2, -1), x.transpose(1, 2)

    expected_x = x.clone()
    y, copied, flat, transposed = results = compile_model(model)(x)
    assert_matches((results, x), (model(expected_x), expected_x))
    assert y.data_ptr() == flat.data_ptr() != copied.data_ptr()
    assert transposed.data_ptr() == x.data_ptr()


def test_a_misaligned_input_is_read_correctly(x):
    model, shifted = make_block(), torch.randn(x.numel() + 1)[1:].view(x.shape)
    compiled = compile_model(model)
    assert_matches((compiled(x), compiled(shifted)), (model(x), model(shifted)))


def test_threads_share_a_compiled_model(x):
    model = make_block()
    compiled = torch.no_grad()(compile_model(model, freezing=True))
    compiled(x)
    inputs = [torch.randn_like(x) for _ in range(64)]
    with ThreadPoolExecutor(4) as pool:
        assert_matches([*pool.map(compiled, inputs)], [*map(model, inputs)])


def test_dynamic_sizes_need_one_graph(x):
    block = make_block()

    def model(x):
        y = F.max_pool2d(block(x), 2)
        return y.flatten(2).mean(1) / y.shape[2], y.shape[0] * y.shape[3]

    compiled = compile_model(model, dynamic=True, freezing=True)
    compiled(torch.randn(2, 8, 9, 12))
    with torch.compiler.set_stance("fail_on_recompile"):
        for shape in (3, 8, 9, 12), (5, 8, 13, 10):
            x = torch.randn(shape)
            assert_matches(compiled(x), model(x))


@pytest.mark.slow
@pytest.mark.parametrize("freezing", [False, True])
def test_autocast_gives_bfloat16(x, freezing):
    model = nn.Sequential(make_block(), nn.Flatten(2), nn.Linear(81, 5), nn.LayerNorm(5))
    with torch.autocast("cpu"):
        assert_matches(compile_model(model, freezing=freezing)(x), model(x))
        assert not twt.explain(model, x, options={"freezing": freezing}).remainders


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
def test_training_gives_eager_gradients_and_statistics(dynamic):
    model = nn.Sequential(
        make_block(),
        nn.ConvTranspose2d(16, 4, 3, 2, groups=2),
        nn.GELU(),
        nn.MaxPool2d(4),
        nn.Flatten(),
        nn.Linear(64, 5),
    )
    model = randomize_normalizations(model).double().train()
    twin = copy.deepcopy(model)
    compiled = compile_model(model, dynamic, freezing=True)
    for batch_size in 3, 3 + dynamic:
        x = torch.randn(batch_size, 8, 9, 9, dtype=torch.float64)
        results = []
        for function, module in (compiled, model), (twin, twin):
            leaf = x.clone().requires_grad_()
            function(leaf).square().sum().backward()
            # The gradient of the bias before a batch norm is rounding error alone.
            gradients = [p.grad for name, p in module.named_parameters() if name != "0.0.bias"]
            results.append((leaf.grad, gradients, [*module.buffers()]))
        assert_matches(*results)


def test_one_unserved_operator_splits_the_region(x):
    first, second = make_block(), make_block(16, 8)

    def model(x):
        return second(first(x).cumsum(2))

    assert_matches(compile_model(model)(x), model(x))
    explanation = twt.explain(model, x)
    assert len(explanation.regions) == 2
    assert "eager PyTorch:\n        1 × cumsum: no kernel serves" in str(explanation)


@pytest.mark.slow
def test_inductor_runs_the_remainder(x):
    block = make_block()

    def model(x):
        y = block(x)
        return torch.where(y > 0.5, y.sin(), y).sort(1), y.as_strided((4, 4), (9, 1), 3)

    assert_matches(compile_model(model)(x)[0].values, model(x)[0].values)
    assert_matches(compile_model(model)(x)[1], model(x)[1])
    assert [each.runner for each in twt.explain(model, x).remainders] == ["Inductor"]


def test_a_refused_problem_goes_to_pytorch(x, caplog):
    def model(x):
        return F.max_pool2d(x, (200, 1), padding=(100, 0))

    assert_matches(compile_model(model)(x), model(x))
    assert "PyTorch runs a region" in caplog.text
    caplog.clear()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"freeze": True}, "no option 'freeze'; known: freezing"), ({"freezing": 1}, "True or False")],
)
def test_an_invalid_option_is_named(x, options, message):
    with pytest.raises(Exception, match=message):
        compile_model(make_block(), **options)(x)
