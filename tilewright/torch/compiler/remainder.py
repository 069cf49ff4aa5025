"""Runs the operators that tilewright does not serve."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from algorithms.placement import Placement
from tilewright.torch.compiler.partition import Stage, is_alias
from tilewright.torch.compiler.sizes import Sizes, TensorForm

_log = logging.getLogger("tilewright.torch")

_MAX_EAGER_ELEMENTS = 64


class Remainder:
    """A stage as a graph of its own, which Inductor compiles on the first call.

    Eager PyTorch runs it if there is nothing to fuse: one operator, or only tiny tensors.
    """

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        operators = [node for node in stage.nodes if not is_alias(node)]
        self.is_compiled = len(operators) > 1 and not all(map(_is_tiny, operators))
        self._function: Callable[..., Sequence[Any]] | None = None

    def run(self, inputs: list[Any], sizes: Sizes) -> Sequence[Any]:
        inputs = [
            _restore_layout(value, sizes.find_form(node)) if isinstance(value, Tensor) else value
            for node, value in zip(self.stage.inputs, inputs, strict=True)
        ]
        if self._function is None:
            module = _extract_module(self.stage)
            self._function = torch.compile(module) if self.is_compiled else module.forward
        try:
            return self._function(*inputs)
        except torch._dynamo.exc.TorchDynamoException as error:
            if not self.is_compiled:
                raise
            _log.warning("Inductor failed, so eager PyTorch runs a part of the graph: %s", error)
        self.is_compiled, self._function = False, None
        return self.run(inputs, sizes)


def _is_tiny(node: fx.Node) -> bool:
    values = tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    tensors = (value for value in values if isinstance(value, Tensor))
    return all(statically_known_true(x.numel() <= _MAX_EAGER_ELEMENTS) for x in tensors)


def _extract_module(stage: Stage) -> fx.GraphModule:
    graph = fx.Graph()
    copies = {node: graph.placeholder(f"input_{i}") for i, node in enumerate(stage.inputs)}
    for node in stage.nodes:
        arguments: Any = fx.node.map_arg((node.args, node.kwargs), copies.__getitem__)
        copies[node] = graph.create_node(node.op, node.target, *arguments)
    graph.output(tuple(copies[node] for node in stage.outputs))
    return fx.GraphModule({}, graph)


def _restore_layout(tensor: Tensor, form: TensorForm | None) -> Tensor:
    """A tensor that a region saved has the region's layout, in which a `view` may fail."""
    if form is None or tensor.stride() == form.strides:
        return tensor
    expected = Placement.from_array(Placement(form.shape, form.strides))
    actual = Placement.from_array(Placement(form.shape, tensor.stride()))
    if actual == expected or expected.has_internal_overlap:
        return tensor
    return tensor.new_empty_strided(form.shape, form.strides).copy_(tensor)
