"""Which steps a graph becomes."""

import random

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
from tilewright.torch.compiler.arena import assign_offsets


@torch.no_grad()
def get_steps(model, x, **options):
    assert_matches(compile_model(model, **options)(x), model(x))
    explanation = twt.explain(model, x, options=options)
    assert len(explanation.stages) == 1
    return explanation.steps


def get_functions(model, x, **options):
    return [step.function for step in get_steps(model, x, **options)]


def make_layer(in_channels, out_channels, size, **keywords):
    convolution = nn.Conv2d(in_channels, out_channels, size, bias=False, **keywords)
    return randomize_normalizations(nn.Sequential(convolution, nn.BatchNorm2d(out_channels))).eval()


def test_batch_norm_and_residual_join_the_convolution():
    layer, x = make_layer(8, 8, 3, padding=1), torch.randn(2, 8, 9, 9)

    def model(x):
        return F.hardswish(layer(x) + x)

    (step,) = get_steps(model, x, freezing=True)
    assert step.problem.constants == {"weight"}
    assert {"convolution", "add", "hardswish"} <= {*step.operators}
    assert get_functions(model, x) == ["elementwise", "conv"]  # The first gives the norm's scale.


@pytest.mark.slow
def test_a_grouped_transposed_convolution_folds_its_batch_norm():
    model = nn.Sequential(nn.ConvTranspose2d(8, 6, 3, 2, groups=2), nn.BatchNorm2d(6))
    model, x = randomize_normalizations(model).eval(), torch.randn(2, 8, 5, 5)
    assert get_functions(model, x, freezing=True) == ["conv_transpose"]


@pytest.mark.slow
def test_producers_write_into_a_concatenation():
    first, second = make_block(), make_block(8, 4)
    x = torch.randn(2, 8, 9, 9).to(memory_format=torch.channels_last)
    assert get_functions(lambda x: torch.cat([first(x), second(x)], 1), x, freezing=True) == [
        "conv",
        "conv",
    ]


@pytest.mark.slow
def test_a_part_with_other_readers_lives_inside_its_concatenation():
    first, second, last = make_block(), make_block(16, 32), make_block(64, 8)

    def model(x):
        skip = first(x)
        return last(torch.cat([skip, second(skip), skip], 1))

    # Only the second use of `skip` is copied.
    functions = get_functions(model, torch.randn(2, 8, 9, 9), freezing=True)
    assert functions == ["conv", "conv", "copy", "conv"]


@pytest.mark.slow
@pytest.mark.parametrize("has_gate", [False, True])
def test_an_inverted_residual_block_runs_depth_first(has_gate):
    expand, project = make_layer(8, 32, 1), make_layer(32, 8, 1)
    depthwise, gate = make_layer(32, 32, 3, padding=1, groups=32), make_layer(32, 32, 1)

    def model(x):
        y = F.silu(depthwise(F.relu6(expand(x))))
        return project(y * gate(y.mean((2, 3), keepdim=True)) if has_gate else y) + x

    functions = get_functions(model, torch.randn(2, 8, 9, 9), freezing=True)
    assert functions[0] == ("expand_depthwise" if has_gate else "inverted_residual")
    assert "reduce" not in functions


@pytest.mark.slow
def test_an_intermediate_with_another_reader_is_not_fused_away():
    first, second = nn.Linear(16, 64), nn.Linear(64, 16)
    x = torch.randn(3, 20, 16)

    def run_layers(x):
        hidden = F.gelu(first(x))
        return second(hidden) + x, hidden

    assert get_functions(lambda x: run_layers(x)[0], x, freezing=True) == ["mlp"]
    assert get_functions(run_layers, x, freezing=True) == ["matmul", "matmul"]


@pytest.mark.slow
def test_winograd_runs_only_where_permitted():
    model, x = make_layer(64, 64, 3, padding=1), torch.randn(1, 64, 28, 28)
    for is_permitted in True, False:
        (step,) = get_steps(model, x, freezing=True, allow_winograd=is_permitted)
        assert step.kernel.startswith("Winograd") == is_permitted


@pytest.mark.slow
@torch.no_grad()
def test_a_compiled_model_uses_what_tune_finds(tmp_path, monkeypatch):
    monkeypatch.setattr("tilewright.selection.store.get_cache_directory", lambda: tmp_path)
    model, x, options = make_block(), torch.randn(2, 8, 11, 11), {"freezing": True}
    compiled = compile_model(model, **options)
    compiled(x)
    (result,) = twt.tune(model, x, options=options, seconds=1, progress=False)
    (step,) = twt.explain(model, x, options=options).steps
    assert step.problem == result.problem
    assert step.kernel == result.kernel.instance_string()
    assert_matches(compiled(x), model(x))


@pytest.mark.parametrize("seed", range(5))
def test_live_intermediates_never_overlap_in_the_arena(seed):
    rng = random.Random(seed)
    byte_counts = {key: rng.randrange(1, 5000) for key in range(40)}
    uses = [[key, *rng.sample(range(max(key - 4, 0), key + 1), min(key, 2))] for key in byte_counts]
    offsets, total = assign_offsets(uses, byte_counts)
    assert total < sum(byte_counts.values()) / 3
    for index in range(len(uses)):
        live = set().union(*uses[: index + 1]) & set().union(*uses[index:])
        ranges = sorted((offsets[key], offsets[key] + byte_counts[key]) for key in live)
        boundaries = [boundary for pair in ranges for boundary in pair]
        assert boundaries == sorted(boundaries)
        assert boundaries[-1] <= total
