"""`accelerate` changes what computes a model, and nothing else about it."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize

import tilewright.torch as twt
from tests.pytorch.support import (
    assert_equal,
    assert_equal_with_gradients,
    fill_parameters,
    make_tensor,
    record_operators,
)


@pytest.fixture
def model():
    head = nn.Sequential(nn.Flatten(), nn.Linear(36, 4), nn.Linear(4, 4), nn.Linear(4, 4))
    head[3].weight = head[2].weight
    return fill_parameters(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), head))


@pytest.fixture
def x():
    return make_tensor(2, 3, 5, 5)


def test_nested_layers_are_converted_in_place_and_give_equal_results(model, x):
    plain = copy.deepcopy(model)
    assert twt.accelerate(twt.accelerate(model)) is model
    assert record_operators(model, x) == ["conv2d", "linear", "linear", "linear"]
    assert record_operators(plain, x) == []
    for candidate in model, plain:
        candidate(x).sum().backward()
    assert_equal(model(x), plain(x))
    assert_equal(*([p.grad for p in candidate.parameters()] for candidate in (model, plain)))


def test_parameter_names_identities_and_ties_are_preserved(model):
    def get_parameter_ids():
        return [(name, id(p)) for name, p in model.state_dict(keep_vars=True).items()]

    before = get_parameter_ids()
    twt.accelerate(model)
    assert get_parameter_ids() == before
    assert model[2][3].weight is model[2][2].weight


def test_hooks_are_preserved_and_removable(model, x):
    events = []
    handles = (
        model[0].register_forward_hook(lambda *_: events.append("forward")),
        model[2][1].register_full_backward_hook(lambda *_: events.append("backward")),
    )
    twt.accelerate(model)(x).sum().backward()
    for handle in handles:
        handle.remove()
    model(x).sum().backward()
    assert events == ["forward", "backward"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_accelerated_and_has_parameters_of_its_own(model, x, clone):
    expected = model(x)
    model_copy = clone(twt.accelerate(model))
    nn.init.zeros_(model[0].weight)
    assert record_operators(model_copy, x) == record_operators(model, x)
    assert_equal(model_copy(x), expected)
    assert model_copy[2][3].weight is model_copy[2][2].weight


def test_an_accelerated_model_compiles_and_exports(model, x):
    expected = model(x)
    twt.accelerate(model)
    assert_equal(torch.compile(model, backend="aot_eager", fullgraph=True)(x), expected)
    assert_equal(torch.export.export(model, (x,)).module()(x), expected)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv1d(2, 2, 4, padding="same", padding_mode="circular"), (2, 6)),
        (nn.Conv3d(2, 2, 2, padding=(1, 0, 1), padding_mode="reflect"), (1, 2, 3, 3, 3)),
    ],
)
def test_a_root_layer_keeps_its_padding_mode(layer, shape):
    accelerated, x = twt.accelerate(copy.deepcopy(fill_parameters(layer))), make_tensor(*shape)
    assert record_operators(accelerated, x) == [type(layer).__name__.lower()]
    assert_equal_with_gradients(accelerated, layer, x)


def test_unsupported_layers_are_skipped_and_logged(caplog):
    class DoubledLinear(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    sparse, patched = nn.Linear(2, 2), nn.Linear(2, 2)
    sparse.weight = nn.Parameter(torch.eye(2).to_sparse())
    patched.forward = torch.relu
    layers = nn.Sequential(
        DoubledLinear(2, 2),
        sparse,
        patched,
        nn.LazyLinear(2),
        nn.Linear(2, 2, device="meta"),
        nn.Conv2d(2, 2, 1, dtype=torch.complex64),
        nn.ConvTranspose2d(2, 2, 1),
        nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 2, 1)),
        nn.MultiheadAttention(2, 1),
        twt.Linear(2, 2),
        nn.ReLU(),
    )
    classes = list(map(type, layers.modules()))
    with caplog.at_level("INFO", "tilewright.torch"):
        assert list(map(type, twt.accelerate(layers).modules())) == classes
    wrong_class = "its class is {}, not exactly nn.Linear or nn.Conv1d, 2d or 3d".format
    assert [message.removeprefix("accelerate skipped layer ") for message in caplog.messages] == [
        f"'0': {wrong_class('DoubledLinear')}",
        "'1': its weight has layout torch.sparse_coo",
        "'2': its forward method is overridden on the instance",
        f"'3': {wrong_class('LazyLinear')}",
        "'4': its weight is on device meta",
        "'5': its weight has dtype torch.complex64",
        f"'6': {wrong_class('ConvTranspose2d')}",
        f"'7': {wrong_class('ParametrizedConv1d')}",
        f"'8.out_proj': {wrong_class('NonDynamicallyQuantizableLinear')}",
    ]


def test_restore_reinstates_pytorch_classes(model, x):
    classes, expected = list(map(type, model.modules())), model(x)
    assert twt.restore(twt.accelerate(model)) is model
    assert list(map(type, model.modules())) == classes
    assert record_operators(model, x) == []
    assert_equal(model(x), expected)


def test_restore_keeps_a_parametrization_and_does_not_affect_copies():
    layer, x = twt.accelerate(fill_parameters(nn.Linear(4, 4))), make_tensor(2, 4)
    parametrize.register_parametrization(layer, "weight", nn.ReLU())
    layer_copy = copy.deepcopy(layer)
    assert record_operators(twt.restore(layer), x) == []
    assert record_operators(layer_copy, x) == ["linear"]
    assert_equal(layer(x), layer_copy(x))
    assert type(parametrize.remove_parametrizations(layer, "weight")) is nn.Linear


@pytest.mark.parametrize("name", ["Linear", "Conv1d", "Conv2d", "Conv3d"])
def test_classes_keep_the_path_that_released_pickles_contain(name):
    assert pickle.loads(f"ctilewright.torch.layers\n{name}\n.".encode()) is getattr(twt, name)


@pytest.mark.parametrize("name", ["accelerate", "restore"])
def test_non_module_is_rejected(model, name):
    with pytest.raises(TypeError, match=rf"{name} takes a torch\.nn\.Module, got OrderedDict"):
        getattr(twt, name)(model.state_dict())
