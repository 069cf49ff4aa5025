"""Subclasses of PyTorch's layers that run on tilewright, and the conversion of models to them.

Pickled models refer to the classes by this module's path. TorchScript parses each `forward`, but
does not compile the branch under `not torch.jit.is_scripting()`.
"""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from tilewright.torch.dispatch import is_plain_eager_call
from tilewright.torch.fallback import find_unsupported_property, is_call_supported
from tilewright.torch.functional import convolve
from tilewright.torch.linear_operator import linear

_log = logging.getLogger("tilewright.torch")


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            return _run_with_fallback(linear, nn.functional.linear, input, self.weight, self.bias)
        return nn.functional.linear(input, self.weight, self.bias)


class _Conv(nn.modules.conv._ConvNd):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            operands = input, self.weight, self.bias
            return _run_with_fallback(self._convolve, self._conv_forward, *operands)
        return self._conv_forward(input, self.weight, self.bias)

    def _convolve(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, is_plain: bool
    ) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            sides = self._reversed_padding_repeated_twice
            input, padding = nn.functional.pad(input, sides, self.padding_mode), "valid"
        rank = len(self.kernel_size)
        return convolve(
            rank, input, weight, bias, self.stride, padding, self.dilation, self.groups, is_plain
        )


class Conv1d(_Conv, nn.Conv1d):
    pass


class Conv2d(_Conv, nn.Conv2d):
    pass


class Conv3d(_Conv, nn.Conv3d):
    pass


def _run_with_fallback(
    function: Callable[..., Tensor], pytorch_function: Callable[..., Tensor], *operands: Any
) -> Tensor:
    is_plain = is_plain_eager_call(operands)
    if not is_call_supported(*operands, is_plain=is_plain):
        return pytorch_function(*operands)
    try:
        return function(*operands, is_plain=is_plain)
    except ValueError:
        # Either the problem is beyond tilewright's limits, or PyTorch raises its usual error.
        return pytorch_function(*operands)


_ACCELERATED_CLASSES: Mapping[type[nn.Module], type[nn.Module]] = {
    nn.Linear: Linear,
    nn.Conv1d: Conv1d,
    nn.Conv2d: Conv2d,
    nn.Conv3d: Conv3d,
}
_PYTORCH_CLASSES = {subclass: base for base, subclass in _ACCELERATED_CLASSES.items()}


def accelerate[Model: nn.Module](model: Model) -> Model:
    """Moves a model's linear and convolution layers to tilewright, in place, and returns it.

    Only each layer's class changes, so its parameters, hooks and every reference to it stay.
    The logger `tilewright.torch` reports each skipped layer and the reason, at level INFO.
    """
    _check_is_module("accelerate", model)
    for name, layer in model.named_modules():
        is_candidate = isinstance(layer, (nn.Linear, nn.modules.conv._ConvNd))
        if not is_candidate or isinstance(layer, (Linear, _Conv)):
            continue
        if reason := _find_skip_reason(layer):
            _log.info(
                "accelerate skipped %s: %s", f"layer {name!r}" if name else "the model", reason
            )
        else:
            layer.__class__ = _ACCELERATED_CLASSES[type(layer)]
    return model


def restore[Model: nn.Module](model: Model) -> Model:
    """Undoes `accelerate`, in place, and returns the model.

    Tools that look layers up by exact type, such as quantization, need PyTorch's own classes.
    """
    _check_is_module("restore", model)
    for layer in model.modules():
        if base := _PYTORCH_CLASSES.get(parametrize.type_before_parametrizations(layer)):
            if parametrize.is_parametrized(layer):
                # The generated class is shared with deep copies, so it must not be modified.
                base = type(type(layer).__name__, (base,), dict(vars(type(layer))))
            layer.__class__ = base
    return model


def _check_is_module(function_name: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{function_name} takes a torch.nn.Module, got {type(model).__name__}")


def _find_skip_reason(layer: nn.Module) -> str | None:
    if type(layer) not in _ACCELERATED_CLASSES:
        return f"its class is {type(layer).__name__}, not exactly nn.Linear or nn.Conv1d, 2d or 3d"
    for method_name in "forward", "_conv_forward":
        if method_name in vars(layer):
            return f"its {method_name} method is overridden on the instance"
    for name, parameter in layer.named_parameters():
        if unsupported_property := find_unsupported_property(parameter):
            return f"its {name} {unsupported_property}"
    return None
