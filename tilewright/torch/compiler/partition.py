"""Splits an ATen graph into regions, which tilewright runs, and remainders, which PyTorch runs.

The two alternate. A view belongs to every stage that reads it, so that stages exchange whole
tensors, and a view among the graph's outputs is made by PyTorch from its base.
"""

import math
import operator
from collections.abc import Collection, Iterable

import attrs
import torch
from torch import SymInt, Tensor, fx
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.utils._pytree import tree_leaves

from tilewright.torch.compiler.registry import Category, Lowering, find_lowering
from tilewright.torch.compiler.sizes import SizeReader

aten = torch.ops.aten

_STORAGE_INDEXING_OPERATORS = {
    aten.as_strided.default,
    aten.as_strided_copy.default,
    aten.as_strided_scatter.default,
}
_STORAGE_CLONING_OPERATORS = {aten.copy.default, aten.slice_scatter.default}
"""In eager PyTorch, their result has the first argument's whole storage and storage offset."""

_MAX_GENERATED_ELEMENTS = 2**20
"""A constant may exceed the size of its inputs by this much. A larger one is computed each call."""


@attrs.frozen
class Stage:
    """`nodes` are in the graph's order. `inputs` and `outputs` are what crosses its boundary."""

    is_region: bool
    nodes: list[fx.Node]
    inputs: list[fx.Node]
    outputs: list[fx.Node]


class Partition:
    """`size_nodes` depend only on the symbols, and `constants` only on the frozen inputs.

    `objections` says why each operator of a remainder is there.
    """

    def __init__(
        self, graph: fx.Graph, frozen: Collection[fx.Node], device: torch.device, sizes: SizeReader
    ) -> None:
        self.lowerings: dict[fx.Node, Lowering] = {}
        self.objections: dict[fx.Node, str] = {}
        self.size_nodes: list[fx.Node] = []
        self.constants: dict[fx.Node, None] = {}
        self._output = graph.output_node()
        self._views, self._operators = set[fx.Node](), list[fx.Node]()
        self._positions = {node: index for index, node in enumerate(graph.nodes)}
        escaping = _find_escaping_nodes(self._output)
        indexes_storage = any(node.target in _STORAGE_INDEXING_OPERATORS for node in graph.nodes)
        for node in graph.nodes:
            value = node.meta.get("val")
            if node.op == "get_attr" or node in frozen:
                self.constants[node] = None
            elif node.op != "call_function":
                continue
            elif isinstance(value, SymInt) and sizes.can_evaluate(value):
                self.size_nodes.append(node)
            elif node not in escaping and self._is_constant(node):
                self.constants[node] = None
            elif node.target is operator.getitem and node.args[0] in self._views:
                self._views.add(node)
            elif indexes_storage and node.target in _STORAGE_CLONING_OPERATORS:
                self._classify_operator(node, "as_strided may index its result's storage")
            else:
                self._classify_operator(node, find_lowering(node, device, sizes))
        self.stages = self._make_stages(self._assign_levels())

    def _is_constant(self, node: fx.Node) -> bool:
        if not all(each in self.constants for each in node.all_input_nodes) or _is_ordered(node):
            return False
        results = tree_leaves(node.meta.get("val"))
        if not all(isinstance(x, Tensor) and not has_free_symbols(x) for x in results):
            return False
        if node.target is operator.getitem:
            return True
        inputs = tree_leaves([each.meta.get("val") for each in node.all_input_nodes])
        return (
            getattr(node.target, "namespace", None) in ("aten", "prims")
            and not any(has_free_symbols(x) for x in inputs)
            and _count_elements(results) <= _count_elements(inputs) + _MAX_GENERATED_ELEMENTS
        )

    def _classify_operator(self, node: fx.Node, found: Lowering | str) -> None:
        if isinstance(found, Lowering):
            self.lowerings[node] = found
            if found.category is Category.VIEW:
                self._views.add(node)
                return
        elif node.target is not operator.getitem:
            self.objections[node] = found
        self._operators.append(node)

    def _assign_levels(self) -> dict[fx.Node, int]:
        """Each operator's stage. Remainders have even levels, and regions odd ones."""
        levels = self._schedule_early()
        anchored = {levels[node] for node in levels if self._is_contraction(node)}
        if any(node in self.objections for node in levels):
            for node, level in levels.items():
                if level not in anchored and node in self.lowerings:
                    del self.lowerings[node]
                    self.objections[node] = "its region would have no convolution or product"
            levels = self._schedule_early()
        return levels

    def _schedule_early(self) -> dict[fx.Node, int]:
        levels: dict[fx.Node, int] = {}
        ordered_level, dependent_nodes = 0, set[fx.Node]()
        for node in self._operators:
            sources = self._find_sources(node.all_input_nodes)
            level = max((levels.get(source, 0) for source in sources), default=0)
            if node.target is not operator.getitem:
                if is_ordered := _is_ordered(node):
                    level = max(level, ordered_level)
                level += level % 2 != (node in self.lowerings)
                ordered_level = level if is_ordered else ordered_level
            levels[node] = level
            is_single = isinstance(node.meta.get("val"), Tensor) and node in self.lowerings
            is_movable = is_single and node.target is not operator.getitem
            if not is_movable or self._is_contraction(node) or dependent_nodes & {*sources}:
                dependent_nodes.add(node)
        # Work on the graph's inputs alone, such as a cast of a weight, moves to its first reader.
        deadlines: dict[fx.Node, int] = {}
        for node in reversed(self._operators):
            if node not in dependent_nodes and node in deadlines:
                levels[node] = deadlines[node] - 1 + deadlines[node] % 2
            for source in self._find_sources(node.all_input_nodes):
                deadlines[source] = min(deadlines.get(source, levels[node]), levels[node])
        return levels

    def _is_contraction(self, node: fx.Node) -> bool:
        return node in self.lowerings and self.lowerings[node].category is Category.CONTRACTION

    def _find_sources(
        self, nodes: Iterable[fx.Node], views: set[fx.Node] | None = None
    ) -> list[fx.Node]:
        """`nodes`, with each view replaced by its inputs. Those views are added to `views`."""
        sources, pending = [], [*nodes]
        while pending:
            if (node := pending.pop()) in self._views:
                pending += node.all_input_nodes
                if views is not None:
                    views.add(node)
            else:
                sources.append(node)
        return sources

    def _make_stages(self, levels: dict[fx.Node, int]) -> list[Stage]:
        members: dict[int, list[fx.Node]] = {}
        for node, level in levels.items():
            members.setdefault(level, []).append(node)
        groups = [(level % 2 == 1, nodes) for level, nodes in sorted(members.items())]
        if output_views := [node for node in self._output.all_input_nodes if node in self._views]:
            groups.append((False, output_views))
        stages, needed = [], {*self._output.all_input_nodes}
        for is_region, nodes in reversed(groups):
            included = {*nodes}
            reads = (each for node in nodes for each in node.all_input_nodes)
            inputs = {*self._find_sources(reads, included)} - included
            outputs = needed.intersection(nodes)
            stages.append(Stage(is_region, *map(self._sort_nodes, (included, inputs, outputs))))
            needed |= inputs
        return stages[::-1]

    def _sort_nodes(self, nodes: Iterable[fx.Node]) -> list[fx.Node]:
        return sorted(nodes, key=self._positions.__getitem__)


def _is_ordered(node: fx.Node) -> bool:
    """Whether the node has a side effect or draws random numbers, and so keeps its order."""
    is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_random or node.is_impure()


def is_alias(node: fx.Node) -> bool:
    """Whether the node's result may share memory with its first argument."""
    aliasing_targets = operator.getitem, aten._unsafe_view.default
    return node.target in aliasing_targets or getattr(node.target, "is_view", False)


def _find_escaping_nodes(output: fx.Node) -> set[fx.Node]:
    """The nodes whose memory the caller receives. Each call must compute them afresh."""
    escaping, pending = set[fx.Node](), [*output.all_input_nodes]
    while pending:
        escaping.add(node := pending.pop())
        if is_alias(node):
            pending += node.all_input_nodes[:1]
    return escaping


def _count_elements(values: Iterable[object]) -> int:
    return sum(math.prod(value.shape) for value in values if isinstance(value, Tensor))
