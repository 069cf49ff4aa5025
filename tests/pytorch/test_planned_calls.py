"""Calls that reuse a cached plan, and calls that bypass the dispatcher."""

import copy

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional

import tilewright.torch as twt
from algorithms.families.normalization.family import DeviceNormalization
from algorithms.families.pooling.family import DevicePool
from algorithms.families.reduction.family import DeviceReduce
from algorithms.families.softmax.family import DeviceSoftmax
from algorithms.runtime.backend import LaunchError
from algorithms.runtime.execution import clear_plan_caches
from algorithms.runtime.plan import Plan
from tilewright.torch.tensors import get_host_device


def test_one_shape_is_planned_for_each_layout_and_alignment():
    storage, weight = torch.randn(200), torch.randn(8, 8)
    inputs = [storage[offset : offset + 64].view(8, 8) for offset in (0, 1, 4)]
    for x in [*inputs, inputs[0].T, weight] * 2:
        torch.testing.assert_close(twt.linear(x, weight), functional.linear(x, weight))


def test_a_repeated_call_returns_new_memory_and_reads_the_current_weight():
    layer, x = twt.Conv2d(4, 4, 3, bias=False), torch.randn(1, 4, 5, 5)
    with torch.no_grad():
        first = layer(x)
        layer.weight.data = layer.weight * 2
        assert torch.equal(layer(x), first * 2)


def test_scalars_share_a_plan():
    normalize, x = twt.make_operator(DeviceNormalization), torch.randn(4, 32)
    plan_counts = set()
    for epsilon in 1e-5, 1.0, 3.0:
        expected = functional.layer_norm(x, (32,), eps=epsilon)
        torch.testing.assert_close(normalize(x, epsilon=epsilon), expected)
        plan_counts.add(len(get_host_device().plans))
    assert len(plan_counts) == 1


def test_a_kernel_that_does_not_launch_is_replaced(monkeypatch, request):
    def refuse_first_plan(plan, *arguments, launch=Plan.launch):
        names.append(plan.name)
        if plan.name == names[0]:
            raise LaunchError("refused")
        launch(plan, *arguments)

    names, x = [], torch.randn(9, 9)
    request.addfinalizer(clear_plan_caches)
    monkeypatch.setattr(Plan, "launch", refuse_first_plan)
    for _ in range(2):
        torch.testing.assert_close(twt.linear(x, x), x @ x.T)
    assert names.count(names[0]) == 1


def test_the_profiler_records_the_operator():
    with torch.autograd.profiler.profile() as profile:
        twt.Linear(4, 4)(torch.ones(4))
    assert "tilewright::linear" in {event.name for event in profile.function_events}


def test_an_in_place_activation_may_follow_a_layer():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU(inplace=True)), torch.randn(8, 8)
    gradients = [
        torch.autograd.grad(each(x).sum(), [*each.parameters()])
        for each in (twt.accelerate(copy.deepcopy(model)), model)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "keywords", "reference"),
    [
        (DeviceNormalization, {}, lambda x: functional.layer_norm(x, x.shape[-1:])),
        (DeviceSoftmax, {}, lambda x: x.softmax(-1)),
        (DeviceReduce, {"operation": "sum", "axis": [1]}, lambda x: x.sum(1)),
        (DevicePool, {"is_max": True, "size": [2]}, lambda x: functional.max_pool1d(x, 2)),
    ],
)
def test_one_graph_serves_every_size_of_a_built_in_template(template, keywords, reference):
    torch.compiler.reset()
    operator, counter = twt.make_operator(template), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(
        lambda x: operator(x, **keywords), backend=counter, fullgraph=True, dynamic=True
    )
    for shape in (2, 3, 40), (5, 9, 71), (3, 33, 300):
        x = torch.randn(shape)
        torch.testing.assert_close(compiled(x), reference(x))
    assert counter.frame_count == 1
