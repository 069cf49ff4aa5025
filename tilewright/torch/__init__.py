"""PyTorch's linear and convolution layers on tilewright's kernels."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "tilewright.torch needs PyTorch: install tilewright with its `torch` extra", name="torch"
    ) from None

from tilewright.torch.compiler.report import explain
from tilewright.torch.compiler.tuning import tune
from tilewright.torch.functional import conv1d, conv2d, conv3d, linear
from tilewright.torch.layers import Conv1d, Conv2d, Conv3d, Linear, accelerate, restore
from tilewright.torch.template_operator import make_operator

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "Linear",
    "accelerate",
    "conv1d",
    "conv2d",
    "conv3d",
    "explain",
    "linear",
    "make_operator",
    "restore",
    "tune",
]
