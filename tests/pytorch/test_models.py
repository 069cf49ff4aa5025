"""The two example networks against plain PyTorch."""

from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from matplotlib.cbook import get_sample_data
from safetensors.numpy import save_file

from examples import resnet18, train_depthwise
from tests.pytorch.torch_resnet import TorchResNet18

PORTRAIT = Path(get_sample_data("grace_hopper.jpg", asfileobj=False))
BOW_TIE = 457


@pytest.fixture(scope="module")
def weights():
    try:
        return resnet18.load_weights()
    except LocalEntryNotFoundError:
        pytest.skip(f"{resnet18.MODEL} is not cached, and the hub cannot be reached")


@pytest.mark.slow
def test_resnet_logits_match_pytorchs_with_the_pretrained_weights(weights):
    portrait = resnet18.load_image(PORTRAIT)
    images = np.stack([portrait, portrait[::-1]])
    expected = TorchResNet18(weights).double()(torch.tensor(images).double().movedim(-1, 1))
    logits = resnet18.ResNet18(weights)(images)
    torch.testing.assert_close(torch.tensor(logits), expected.float())


@pytest.mark.slow
def test_resnet_classifies_a_photograph_with_weights_from_a_directory(weights, tmp_path, capsys):
    save_file(weights, tmp_path / "model.safetensors")
    resnet18.main([PORTRAIT, PORTRAIT], tmp_path)
    assert capsys.readouterr().out.count(f"{PORTRAIT}: class {BOW_TIE} (") == 2


@pytest.mark.slow
def test_the_depthwise_network_matches_pytorchs_loss_curve():
    expected, actual = train_depthwise.compute_loss_curves()
    torch.testing.assert_close(torch.tensor(actual), torch.tensor(expected))
    assert actual[-1] < actual[0] / 100
