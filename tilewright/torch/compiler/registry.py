"""The table of lowerings, and the rule for which nodes they serve."""

import enum
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

import attrs
import torch
from torch import SymInt, Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from tilewright.torch.compiler.sizes import SizeReader
from tilewright.torch.cuda import find_gpu_layer_objection
from tilewright.torch.tensors import NUMPY_DTYPES


class Category(enum.Enum):
    VIEW = enum.auto()
    CONTRACTION = enum.auto()
    OTHER = enum.auto()


@attrs.frozen
class Lowering:
    """`lower(builder, *arguments)` gets each argument of the schema, with values for tensors.

    It returns a value, or one for each result. `condition` gets the arguments as attributes, with
    fake tensors, and must add no guard. `results` lists those that it computes, if not all.
    """

    lower: Callable[..., Any]
    category: Category
    condition: Callable[[Any], object] | None
    results: Collection[int] | None


_LOWERINGS: dict[object, list[Lowering]] = {}


def register_lowering[F: Callable[..., Any]](
    *targets: object,
    category: Category = Category.OTHER,
    condition: Callable[[Any], object] | None = None,
    results: Collection[int] | None = None,
) -> Callable[[F], F]:
    """Of several lowerings for a target, the first that applies is used."""

    def register(lower: F) -> F:
        for target in targets:
            _LOWERINGS.setdefault(target, []).append(Lowering(lower, category, condition, results))
        return lower

    return register


def bind_arguments(node: fx.Node, resolve: Callable[[fx.Node], Any]) -> dict[str, Any]:
    """Every argument of the operator's schema by name, with `resolve` applied to the nodes."""
    target: Any = node.target
    arguments = {}
    for index, parameter in enumerate(target._schema.arguments):
        default = node.kwargs.get(parameter.name, parameter.default_value)
        argument = node.args[index] if index < len(node.args) else default
        arguments[parameter.name] = fx.node.map_arg(argument, resolve)
    return arguments


def find_lowering(node: fx.Node, device: torch.device, sizes: SizeReader) -> Lowering | str:
    """The lowering that serves the node, or the reason why none does."""
    if not (candidates := _LOWERINGS.get(node.target)):
        return "no kernel serves this operator"
    if not all("val" in each.meta for each in (node, *node.all_input_nodes)):
        return "its shapes are unknown"
    arguments = bind_arguments(node, lambda each: each.meta["val"])
    value, used_results = node.meta["val"], set[int]()
    if isinstance(value, tuple | list):
        used_results = {user.args[1] for user in node.users}  # type: ignore[misc]
    for lowering in candidates:
        if lowering.results is None or used_results <= {*lowering.results}:
            results = [value[index] for index in used_results] if used_results else value
            if objection := _find_objection(tree_leaves((arguments, results)), device, sizes):
                return objection
            if lowering.category is Category.CONTRACTION and (
                objection := _find_speed_objection(node)
            ):
                return objection
            if lowering.condition is None or lowering.condition(SimpleNamespace(**arguments)):
                return lowering
    return "no kernel serves these arguments and results"


def _find_speed_objection(node: fx.Node) -> str:
    operand = node.all_input_nodes[0].meta["val"]
    if not operand.is_cuda:
        return ""
    is_convolution = "convolution" in str(node.target)
    return str(find_gpu_layer_objection(operand.get_device(), operand.dtype, is_convolution))


def _find_objection(leaves: list[Any], device: torch.device, sizes: SizeReader) -> str:
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    for tensor in tensors:
        if tensor.device != device:
            return f"a tensor is on {tensor.device}"
        if tensor.dtype not in NUMPY_DTYPES:
            return f"a tensor has dtype {tensor.dtype}"
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_neg():
            return "a tensor is not dense"
        if any(statically_known_true(extent == 0) for extent in tensor.shape):
            return "a tensor is empty"
    if len({tensor.dtype is torch.float64 for tensor in tensors}) > 1:
        return "it mixes float64 with another dtype"
    for leaf in leaves:
        if isinstance(leaf, torch.SymFloat | torch.SymBool):
            return "a floating-point argument is symbolic"
        if isinstance(leaf, Tensor | SymInt) and not sizes.can_evaluate(leaf):
            return "a size depends on data"
    return ""
