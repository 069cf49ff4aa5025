"""Published architectures, with random weights, against eager PyTorch."""

import pytest
import torch

from tests.pytorch.compiler.comparison import (
    assert_matches,
    compile_model,
    randomize_normalizations,
)

timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")

SIZE = 64

TIMM_NAMES = [
    "convnext_atto",
    "convnextv2_atto",
    "cs3darknet_focus_s",
    "dla34",
    "edgenext_xx_small",
    "efficientnet_b0",
    "ghostnet_050",
    "lcnet_050",
    "mobilenetv2_100",
    "mobilenetv4_conv_small",
    "mobileone_s0",
    "mobilevit_xxs",
    "nf_resnet26",
    "poolformer_s12",
    "regnety_002",
    "resnest14d",
    "resnet50",
    "rexnet_100",
    "tf_mobilenetv3_small_100",
]
TIMM_NAMES_WITH_SIZE = ["mixer_s32_224", "resmlp_12_224", "vit_tiny_patch16_224"]
TORCHVISION_NAMES = [
    "alexnet",
    "googlenet",
    "lraspp_mobilenet_v3_large",
    "mnasnet0_5",
    "resnext50_32x4d",
    "shufflenet_v2_x0_5",
    "squeezenet1_1",
    "swin_t",
    "vgg11_bn",
]
NAMES = TIMM_NAMES + TIMM_NAMES_WITH_SIZE + TORCHVISION_NAMES


def create_model(name):
    if name in TORCHVISION_NAMES:
        keywords = {
            "googlenet": {"init_weights": False, "aux_logits": False},
            "lraspp_mobilenet_v3_large": {"weights_backbone": None},
        }
        return torchvision.models.get_model(name, **keywords.get(name, {}))
    return timm.create_model(name, **({"img_size": SIZE} if name in TIMM_NAMES_WITH_SIZE else {}))


@torch.no_grad()
def calibrate_statistics(model):
    """With arbitrary statistics, activations vanish with depth and the input stops mattering."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1
    model(torch.randn(8, 3, SIZE, SIZE))
    return model.eval()


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_inference_matches_eager(name):
    index = NAMES.index(name)
    model = calibrate_statistics(randomize_normalizations(create_model(name)).eval())
    x = torch.randn(1 + index % 2, 3, SIZE, SIZE)
    actual = compile_model(model, freezing=index % 4 != 3)(x)
    assert_matches(actual, model(x), relative_error=1e-3)
