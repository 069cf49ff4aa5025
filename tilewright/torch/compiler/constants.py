"""The values that depend only on frozen inputs, for each set of those inputs."""

import operator
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from algorithms.placement import round_up
from tilewright.torch.compiler.arena import ALIGNMENT
from tilewright.torch.compiler.memory import Memory, check_not_capturing
from tilewright.torch.compiler.partition import Partition

_get_version = operator.attrgetter("_version")


class ConstantSet:
    """The folded `values` by node, with what the regions derive from them.

    `programs` is the regions' cache. Programs for different sizes share packed weights.
    `captured_programs` outlive that cache, because callers' CUDA graphs read their constants.
    """

    def __init__(self, values: dict[fx.Node, Any]) -> None:
        self.values = values
        self.programs: dict[object, Any] = {}
        self.captured_programs: set[object] = set()
        self._shared = weakref.WeakValueDictionary[Hashable, Tensor]()
        self._free_block: Tensor | None = None
        self._lock = threading.Lock()

    def allocate_bytes(self, byte_count: int, allocate_block: Callable[[int], Tensor]) -> Tensor:
        """Packed weights lie side by side, so that small ones share huge pages."""
        byte_count = round_up(byte_count, ALIGNMENT)
        with self._lock:
            if self._free_block is None or len(self._free_block) < byte_count:
                self._free_block = allocate_block(byte_count)
            tensor, self._free_block = self._free_block[:byte_count], self._free_block[byte_count:]
        return tensor

    def get_shared(self, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        if (tensor := self._shared.get(key)) is None:
            tensor = self._shared[key] = compute()
        return tensor


class ConstantCache:
    """Dynamo gives all instances of a module class one graph, so their weights are the key.

    An entry is replaced when a weight gets new memory or is changed in place, and is dropped with
    its weights. Only a change that PyTorch does not count, as through `.data`, goes unnoticed.
    """

    def __init__(self, module: fx.GraphModule, partition: Partition, memory: Memory) -> None:
        self._memory = memory
        self._module, self._nodes = module, partition.constants
        placeholders = module.graph.find_nodes(op="placeholder")
        self._frozen = {i: node for i, node in enumerate(placeholders) if node in self._nodes}
        self._needed = {node for stage in partition.stages for node in stage.inputs}
        self._needed.update(module.graph.output_node().all_input_nodes)
        self._entries: dict[tuple[int, ...], tuple[object, ConstantSet, object]] = {}

    def get_constants(self, arguments: Sequence[Any]) -> ConstantSet:
        tensors = [arguments[index] for index in self._frozen]
        key, stamp = tuple(map(id, tensors)), _get_stamp(tensors)
        entry = self._entries.get(key)
        if entry is None or entry[0] != stamp:
            entries = self._entries
            references = [weakref.ref(x, lambda _: entries.pop(key, None)) for x in tensors]
            entry = entries[key] = stamp, self._fold_constants(tensors), references
        return entry[1]

    def _fold_constants(self, tensors: Sequence[Tensor]) -> ConstantSet:
        check_not_capturing(self._memory)
        # `data` shares the memory without keeping the parameter alive.
        values = {node: x.data for node, x in zip(self._frozen.values(), tensors, strict=True)}
        with torch.no_grad():
            for node in self._nodes:
                target: Any = node.target
                if node.op == "get_attr":
                    values[node] = operator.attrgetter(target)(self._module)
                elif node.op == "call_function":
                    bound: Any = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
                    values[node] = target(*bound[0], **bound[1])
        return ConstantSet({node: x for node, x in values.items() if node in self._needed})


def _get_stamp(tensors: Sequence[Tensor]) -> object:
    try:
        versions = [*map(_get_version, tensors)]
    except RuntimeError:  # A tensor that was created in inference mode has no version.
        versions = [x._version for x in tensors if not x.is_inference()]
    return [*map(Tensor.data_ptr, tensors)], versions
