"""The benchmark's networks, with seeded random weights."""

import random

import timm
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

_MAX_DRAWN_PARAMETERS = 40_000_000
_MAX_DRAWN_FLOPS = 10_000_000_000


class UNet(nn.Module):
    """A segmentation network with max pooling, transposed convolutions and skip connections."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128), class_count: int = 8) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(map(_make_unet_block, (3, *widths), widths))
        outputs = widths[-2::-1]
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose2d(inputs, width, 2, stride=2)
            for inputs, width in zip(widths[:0:-1], outputs, strict=True)
        )
        self.decoders = nn.ModuleList(_make_unet_block(2 * width, width) for width in outputs)
        self.head = nn.Conv2d(widths[0], class_count, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for encoder in self.encoders:
            skips.append(encoder(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for upsampler, decoder in zip(self.upsamplers, self.decoders, strict=True):
            x = decoder(torch.cat([skips.pop(), upsampler(x)], 1))
        logits: Tensor = self.head(x)
        return logits


def _make_unet_block(input_channels: int, output_channels: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in input_channels, output_channels:
        convolution = nn.Conv2d(channels, output_channels, 3, padding=1, bias=False)
        layers += convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True)
    return nn.Sequential(*layers)


def is_model_name(name: str) -> bool:
    return name == "unet" or timm.is_model(name)


def get_image_shape(model: nn.Module) -> tuple[int, ...]:
    """Return the (C, H, W) that the model was designed for."""
    return tuple(getattr(model, "pretrained_cfg", {}).get("input_size", (3, 224, 224)))


def create_model(name: str) -> nn.Module:
    """Return `unet` or a timm model in evaluation mode, in which every layer affects the output."""
    torch.manual_seed(0)
    model = UNet() if name == "unet" else timm.create_model(name)
    with torch.no_grad():
        for parameter_name, parameter in model.named_parameters():
            if parameter.min() == parameter.max():
                _randomize_constant(parameter_name, parameter)
        _calibrate_batch_norms(model)
    for layer in model.modules():  # Verification needs a deterministic training step.
        if isinstance(layer, nn.modules.dropout._DropoutNd):
            layer.p = 0
        for attribute in vars(layer).keys() & {"drop_prob", "drop_rate"}:
            setattr(layer, attribute, 0.0)
    return model.eval()


def _randomize_constant(name: str, parameter: Tensor) -> None:
    """Layer scales and the last scale of a residual branch start near 0, which hides the branch."""
    if name.endswith("bias"):
        parameter.normal_(std=0.1)
    elif parameter.squeeze().ndim > 1:
        parameter.normal_(std=0.02)
    elif parameter.abs().max() < 0.1:
        parameter.uniform_(0.1, 0.4)
    else:
        parameter.uniform_(0.75, 1.25)


def _calibrate_batch_norms(model: nn.Module) -> None:
    """Set the running statistics from a random batch, so that activations keep unit scale."""
    layers = [
        layer for layer in model.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)
    ]
    if not layers:
        return
    momenta = [layer.momentum for layer in layers]
    model.eval()
    for layer in layers:
        layer.train().momentum = 1.0
    model(torch.randn(2, *get_image_shape(model)))
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.momentum = momentum
        if layer.running_var is not None:  # A channel of near-zero variance would amplify rounding.
            layer.running_var += 0.1 * layer.running_var.mean()


def draw_model_names(count: int, seed: int) -> list[str]:
    """Return small timm models from `count` different modules. The first has attention layers."""
    generator, names = random.Random(seed), list[str]()
    modules = timm.list_modules()
    for module in generator.sample(modules, len(modules)):
        if len(names) == count:
            break
        if not (candidates := timm.list_models(module=module, exclude_filters="test_*")):
            continue
        name = generator.choice(candidates)
        if _is_eligible(name, needs_attention=not names):
            names.append(name)
    return names


def _is_eligible(name: str, needs_attention: bool) -> bool:
    try:
        with torch.device("meta"):
            model = timm.create_model(name).eval()
            if sum(p.numel() for p in model.parameters()) > _MAX_DRAWN_PARAMETERS:
                return False
            if needs_attention and not any(hasattr(m, "num_heads") for m in model.modules()):
                return False
            with FlopCounterMode(display=False) as counter:
                model(torch.empty(1, *get_image_shape(model)))
    except RuntimeError:  # The model reads a tensor's values, which the meta device lacks.
        return False
    return bool(counter.get_total_flops() <= _MAX_DRAWN_FLOPS)
