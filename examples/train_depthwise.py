"""Trains a ConvNeXt to classify the direction of noisy stripes, with and without `accelerate`."""

import copy
import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from tilewright.torch import accelerate

DIRECTION_COUNT = 4


class Block(nn.Module):
    """A ConvNeXt block: a 7 × 7 depthwise convolution, then an MLP on each pixel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(channels, channels, 7, padding=3, groups=channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 4 * channels),
            nn.GELU(),
            nn.Linear(4 * channels, channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.mlp(self.depthwise(x).movedim(1, -1))
        return x + residual.movedim(-1, 1)


def build_model(channels: int = 32) -> nn.Module:
    model = nn.Sequential(
        nn.Conv2d(1, channels, 2, stride=2),
        Block(channels),
        Block(channels),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(channels, DIRECTION_COUNT),
    )
    # Channels-last weights make every activation channels-last, where the kernels are fastest.
    return model.to(memory_format=torch.channels_last)


def generate_batches(
    batch_count: int, batch_size: int = 32, image_size: int = 24
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields images of stripes and their labels, from a fixed seed."""
    generator = torch.Generator().manual_seed(0)
    coordinates = torch.arange(image_size)
    for _ in range(batch_count):
        labels = torch.randint(DIRECTION_COUNT, (batch_size,), generator=generator)
        angle = labels.view(-1, 1, 1, 1) * math.pi / DIRECTION_COUNT
        phase = 2 * math.pi * torch.rand(angle.shape, generator=generator)
        waves = torch.sin(coordinates * angle.cos() + coordinates[:, None] * angle.sin() + phase)
        yield waves + 0.5 * torch.randn(waves.shape, generator=generator), labels


def train_model(model: nn.Module, step_count: int) -> list[float]:
    """Returns the loss at each step."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    losses = []
    for images, labels in generate_batches(step_count):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return losses


def compute_loss_curves(step_count: int = 40) -> tuple[list[float], list[float]]:
    """Returns PyTorch's losses and tilewright's, from the same initial weights."""
    torch.manual_seed(0)
    plain = build_model()
    accelerated = accelerate(copy.deepcopy(plain))
    return train_model(plain, step_count), train_model(accelerated, step_count)


if __name__ == "__main__":
    print(f"{'step':>4}{'PyTorch':>12}{'tilewright':>12}")
    for step, (pytorch_loss, tilewright_loss) in enumerate(
        zip(*compute_loss_curves(), strict=True)
    ):
        print(f"{step:4}{pytorch_loss:12.6f}{tilewright_loss:12.6f}")
