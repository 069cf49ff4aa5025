"""The network benchmark's models, verification and report."""

import json

import pytest
import torch
import typer

from benchmarks.networks import models
from benchmarks.networks.__main__ import main, summarize_ratios
from benchmarks.networks.contestants import Settings
from benchmarks.networks.timing import measure_case


def test_the_summary_has_the_geometric_mean_and_the_worst_case():
    rows = [
        {"model": "a", "batch_size": 1, "ratios": {"tilewright": 8.0}},
        {"model": "b", "batch_size": 2, "ratios": {"tilewright": 0.5}},
        {"model": "c", "batch_size": 2, "ratios": {}},
    ]
    expected = {"case_count": 2, "worst": 0.5, "worst_case": "b, 2"}
    assert summarize_ratios(rows) == {"tilewright": expected | {"geometric_mean": pytest.approx(2)}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": ["resnet51"]}, "'resnet51' is neither"),
        ({"contestants": "openvino", "train": True}, "'openvino' is not one of"),
        ({"option": ["freezing=yes"]}, "must be JSON"),
    ],
)
def test_invalid_arguments_are_rejected_by_name(arguments, message):
    with pytest.raises(typer.BadParameter, match=message):
        main(**arguments)


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext"])
def test_no_parameter_or_running_statistic_is_constant(name):
    state = models.create_model(name).state_dict()
    assert [k for k, v in state.items() if v.is_floating_point() and v.min() == v.max()] == []


@pytest.mark.slow
def test_the_report_has_a_verified_ratio(tmp_path):
    path = tmp_path / "report.json"
    main(["test_convnext"], [1], contestants="eager,accelerate", rounds=1, json_file=path)
    [row] = json.loads(path.read_text())["cases"]
    assert row["ratios"] == {"accelerate": row["seconds"]["eager"] / row["seconds"]["accelerate"]}
    assert row["errors"]["accelerate"]["output"] < 1e-5


@pytest.mark.slow
def test_a_contestant_with_one_wrong_gradient_gets_no_time(monkeypatch):
    def corrupt_gradient(model):
        model.conv1[0].weight.register_hook(torch.neg)
        return model

    monkeypatch.setattr("benchmarks.networks.contestants.accelerate", corrupt_gradient)
    row = measure_case("test_resnet", 2, ["eager", "accelerate"], Settings(is_training=True), 1)
    assert list(row["seconds"]) == ["eager"]
    assert row["failures"]["accelerate"].startswith("ValueError: gradients: relative error 2 ")
