"""Rewrites a joint forward and backward graph, so that the forward pass saves fewer tensors."""

from typing import Any

import torch
from torch import fx
from torch._guards import detect_fake_mode

aten = torch.ops.aten

_BATCH_NORMS = {
    aten._native_batch_norm_legit_functional.default,
    aten._native_batch_norm_legit.no_stats,
}
_COPIES = {aten.alias.default, aten.clone.default, aten.detach.default}
_ACTIVATION_GRADIENTS = {
    aten.gelu_backward.default,
    aten.hardsigmoid_backward.default,
    aten.hardswish_backward.default,
    aten.hardtanh_backward.default,
    aten.leaky_relu_backward.default,
    aten.silu_backward.default,
}
"""Their second argument is the activation's input."""


def recompute_normalized_values(module: fx.GraphModule) -> None:
    """An activation's gradient recomputes its input from that of the batch norm before it.

    The batch norm's gradient needs that tensor anyway. Its output is then never stored, because
    it fuses with the activation in one pass, and with the activation's gradient in the other.
    """
    for node in [*module.graph.nodes]:
        if node.target in _ACTIVATION_GRADIENTS:
            source: Any = node.args[1]
            while source.target in _COPIES:
                source = source.args[0]
            if (results := _find_batch_norm_results(source)) and {1, 2} <= results.keys():
                with module.graph.inserting_before(node):
                    node.update_arg(1, _insert_normalization(source, results[1], results[2]))
        elif node.target is aten.native_batch_norm_backward.default and not node.args[7]:
            for index in 5, 6:  # The batch's statistics, which are empty and unused.
                node.update_arg(index, None)
    module.recompile()


def _find_batch_norm_results(output: fx.Node) -> dict[int, fx.Node]:
    """All results by index, if `output` is the first result of a batch norm in training mode."""
    norm: Any = output.args[0] if output.args else None
    if getattr(norm, "target", None) in _BATCH_NORMS and norm.args[-3] and output.args[1] == 0:
        return {user.args[1]: user for user in norm.users}
    return {}


def _insert_normalization(output: fx.Node, mean: fx.Node, inverse_std: fx.Node) -> fx.Node:
    norm: Any = output.args[0]
    (x, weight, bias), value = norm.args[:3], output.meta["val"]

    def insert_call(target: Any, *arguments: Any, **keywords: Any) -> fx.Node:
        node = output.graph.call_function(target, arguments, keywords)
        with detect_fake_mode(value):  # type: ignore[union-attr]
            values = fx.node.map_arg(arguments, lambda each: each.meta["val"])
            node.meta["val"] = target(*values, **keywords)
        node.meta["partitioner_tag"] = "must_be_in_backward"
        return node

    def apply_per_channel(target: Any, operand: fx.Node, vector: fx.Node | None) -> fx.Node:
        if vector is None:
            return operand
        shape = [-1, *[1] * (value.ndim - 2)]
        return insert_call(target, operand, insert_call(aten.view.default, vector, shape))

    result = apply_per_channel(aten.sub.Tensor, x, mean)
    for target, vector in (aten.mul, inverse_std), (aten.mul, weight), (aten.add, bias):
        result = apply_per_channel(target.Tensor, result, vector)
    if result.meta["val"].dtype is not value.dtype:
        result = insert_call(aten._to_copy.default, result, dtype=value.dtype)
    return result
