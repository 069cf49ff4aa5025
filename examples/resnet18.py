"""Classifies photographs with a pretrained ResNet-18, on the array functions and without PyTorch.

Needs huggingface-hub, pillow and safetensors.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import tilewright as tw

MODEL = "timm/resnet18.a1_in1k"
Array = NDArray[np.float32]
Weights = Mapping[str, Array]


class ConvNorm:
    """A convolution, its batch norm, a residual and a ReLU, all in one kernel."""

    def __init__(self, weights: Weights, conv: str, norm: str, stride: int = 1) -> None:
        # Folding in float64 rounds each parameter once.
        variance = weights[f"{norm}.running_var"].astype(np.float64)
        scale = weights[f"{norm}.weight"] / np.sqrt(variance + 1e-5)
        filters = np.moveaxis(weights[f"{conv}.weight"] * scale[:, None, None, None], 1, -1)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        self.filters = tw.to_device(np.ascontiguousarray(filters, np.float32))  # channels last
        self.bias = tw.to_device(bias.astype(np.float32))
        self.stride = stride

    def __call__(
        self, x: tw.DeviceArray, residual: tw.DeviceArray | None = None, relu: bool = True
    ) -> tw.DeviceArray:
        return tw.conv(
            x,
            self.filters,
            bias=self.bias,
            residual=residual,
            activation="relu" if relu else None,
            stride=self.stride,
            padding=self.filters.shape[1] // 2,
            channels_last=True,
        )


class Block:
    def __init__(self, weights: Weights, name: str) -> None:
        self.shortcut = None
        if f"{name}.downsample.0.weight" in weights:
            self.shortcut = ConvNorm(weights, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        self.conv1 = ConvNorm(weights, f"{name}.conv1", f"{name}.bn1", 2 if self.shortcut else 1)
        self.conv2 = ConvNorm(weights, f"{name}.conv2", f"{name}.bn2")

    def __call__(self, x: tw.DeviceArray) -> tw.DeviceArray:
        return self.conv2(self.conv1(x), self.shortcut(x, relu=False) if self.shortcut else x)


class ResNet18:
    """Maps images (N, H, W, 3) to logits (N, 1000)."""

    def __init__(self, weights: Weights) -> None:
        self.stem = ConvNorm(weights, "conv1", "bn1", stride=2)
        self.blocks = [Block(weights, f"layer{i}.{j}") for i in (1, 2, 3, 4) for j in (0, 1)]
        self.classifier_weight = tw.to_device(weights["fc.weight"].T.copy())
        self.bias = tw.to_device(weights["fc.bias"])

    def __call__(self, images: Array) -> Array:
        x = self.stem(tw.to_device(images))
        x = tw.max_pool(x, 3, stride=2, padding=1, channels_last=True)
        for block in self.blocks:
            x = block(x)
        features = tw.reduce(x, "mean", axis=(1, 2))
        return tw.matmul(features, self.classifier_weight, bias=self.bias).numpy()


def load_weights(directory: Path | None = None) -> Weights:
    """Reads `model.safetensors` from `directory`, or else from the Hugging Face hub."""
    name = "model.safetensors"
    return load_file(directory / name if directory else hf_hub_download(MODEL, name))


def load_image(path: Path) -> Array:
    """Returns the central 224 × 224 pixels, scaled and normalized as the model card specifies."""
    with Image.open(path) as image:
        square = ImageOps.fit(image.convert("RGB"), (236, 236), Image.Resampling.BICUBIC)
    pixels = np.asarray(square)[6:-6, 6:-6] / 255
    return np.asarray((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225), np.float32)


def main(
    photographs: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)],
    weights: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, description="Directory of model.safetensors."),
    ] = None,
) -> None:
    """Prints each photograph's three most probable ImageNet classes."""
    model = ResNet18(load_weights(weights))
    batch = np.stack([load_image(path) for path in photographs])
    for path, logits in zip(photographs, model(batch), strict=True):
        scores = np.exp(logits - logits.max())
        top_classes = (
            f"class {i} ({scores[i] / scores.sum():.0%})" for i in np.argsort(-scores)[:3]
        )
        print(f"{path}: {', '.join(top_classes)}")


if __name__ == "__main__":
    typer.run(main)
