"""Comparing a compiled model with eager PyTorch."""

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from tilewright.torch.compiler.backend import compile_graph

RELATIVE_ERRORS = {
    torch.float64: 1e-12,
    torch.float32: 2e-5,
    torch.float16: 4e-3,
    torch.bfloat16: 3e-2,
}


def compile_model(model, dynamic=None, **options):
    return torch.compile(model, backend=compile_graph, options=options, dynamic=dynamic)


def get_significant_strides(tensor):
    return [stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True) if n > 1]


def assert_matches(actual, expected, relative_error=None):
    """Values are compared relative to the largest finite magnitude of each tensor."""
    for index, (a, b) in enumerate(zip(tree_leaves(actual), tree_leaves(expected), strict=True)):
        if not isinstance(b, torch.Tensor):
            assert a == b
            continue
        assert get_significant_strides(a) == get_significant_strides(b), f"result {index}"
        magnitude = b.detach().nan_to_num(0, 0, 0).abs().max().item() if b.numel() else 0
        tolerance = magnitude * (relative_error or RELATIVE_ERRORS.get(b.dtype, 0))
        torch.testing.assert_close(
            a, b, rtol=0, atol=tolerance, equal_nan=True, msg=lambda x, i=index: f"result {i}: {x}"
        )


@torch.no_grad()
def randomize_normalizations(model):
    """Initial statistics and layer scales are 0 or 1, which would hide most mistakes."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.track_running_stats:
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.7, 1.3)
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(torch.rand_like(parameter) * 0.4 - 0.1)
    return model


def make_block(in_channels=8, out_channels=16):
    return randomize_normalizations(
        nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, padding=1),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
        )
    ).eval()
