"""Operators that only change a value's shape, strides or offset."""

from typing import Any

import torch

from tilewright.torch.compiler.builder import Builder
from tilewright.torch.compiler.ir import Value, apply_view
from tilewright.torch.compiler.registry import Category, register_lowering

aten = torch.ops.aten


def _register_view(target: Any) -> None:
    names = [parameter.name for parameter in target._schema.arguments[1:]]

    @register_lowering(target, category=Category.VIEW)
    def lower_view(builder: Builder, x: Value, *arguments: Any) -> Any:
        keywords = dict(zip(names, arguments, strict=True))
        return apply_view(x, lambda tensor: target(tensor, **keywords))


# `as_strided` is absent, because its meaning depends on eager PyTorch's layout.
for _target in (
    aten.alias.default,
    aten.detach.default,
    aten.expand.default,
    aten.permute.default,
    aten.select.int,
    aten.slice.Tensor,
    aten.split.Tensor,
    aten.split_with_sizes.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.t.default,
    aten.transpose.int,
    aten.unbind.int,
    aten.unfold.default,
    aten.unsqueeze.default,
):
    _register_view(_target)


@register_lowering(aten.view.default, aten._unsafe_view.default, category=Category.VIEW)
def lower_reshape(builder: Builder, x: Value, shape: Any) -> Value:
    return builder.reshape(x, builder.result.shape)
