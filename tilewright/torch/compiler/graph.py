"""A compiled ATen graph: runs its stages in order."""

import functools
from collections.abc import Collection, Sequence
from typing import Any, cast

from torch import fx

from tilewright.torch.compiler.constants import ConstantCache
from tilewright.torch.compiler.memory import get_memory
from tilewright.torch.compiler.options import Options
from tilewright.torch.compiler.partition import Partition
from tilewright.torch.compiler.recording import get_recording
from tilewright.torch.compiler.region import Region
from tilewright.torch.compiler.remainder import Remainder
from tilewright.torch.compiler.sizes import SizeReader


class CompiledGraph:
    """The outputs from `visible_count` on are saved for the backward pass, in any layout."""

    def __init__(
        self,
        module: fx.GraphModule,
        options: Options,
        frozen_indices: Collection[int] = (),
        visible_count: int | None = None,
    ) -> None:
        self._boxed_call = True  # AOTAutograd passes one list, which a call clears to free tensors.
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._results = cast(Sequence[Any], module.graph.output_node().args[0])
        self._size_reader = SizeReader(self._placeholders)
        self._bind_sizes = functools.lru_cache(maxsize=64)(self._size_reader.bind_key)
        frozen = {self._placeholders[index] for index in frozen_indices}
        memory = get_memory(self._placeholders, options)
        self._partition = partition = Partition(
            module.graph, frozen, memory.torch_device, self._size_reader
        )
        self._constants = ConstantCache(module, partition, memory)
        self._live_inputs = [(i, x) for i, x in enumerate(self._placeholders) if x not in frozen]
        self._returned_inputs = [
            (i, x) for i, x in enumerate(self._placeholders) if x in frozen and x in self._results
        ]
        # PyTorch expects eager's strides wherever it reads a tensor.
        fixed = {*self._results[:visible_count]}
        fixed.update(x for stage in partition.stages if not stage.is_region for x in stage.inputs)
        self._runners = [
            Region(stage, partition, fixed, memory, options)
            if stage.is_region
            else Remainder(stage)
            for stage in partition.stages
        ]
        needed, self._expired = {*self._results, *partition.constants}, list[list[fx.Node]]()
        for stage in reversed(partition.stages):
            self._expired.insert(0, [node for node in stage.inputs if node not in needed])
            needed.update(stage.inputs)

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        sizes = self._bind_sizes(self._size_reader.read_key(arguments))
        constants = self._constants.get_constants(arguments)
        values = constants.values | {node: arguments[i] for i, node in self._live_inputs}
        for index, node in self._returned_inputs:
            values[node] = arguments[index]
        arguments.clear()
        for node in self._partition.size_nodes:
            values[node] = sizes.evaluate(node.meta["val"])
        for runner, expired in zip(self._runners, self._expired, strict=True):
            if isinstance(runner, Region):
                outputs = runner.run(values, sizes, constants)
            else:
                outputs = runner.run([values[node] for node in runner.stage.inputs], sizes)
                if recording := get_recording():
                    recording.add_remainder(runner, self._partition.objections)
            values.update(zip(runner.stage.outputs, outputs, strict=True))
            for node in expired:
                del values[node]
        return [values[x] if isinstance(x, fx.Node) else x for x in self._results]
