"""The function that PyTorch's entry point `tilewright` names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.fx.experimental.symbolic_shapes import has_free_symbols

import tilewright.torch.compiler.lowerings  # noqa: F401
from tilewright.torch.compiler.graph import CompiledGraph
from tilewright.torch.compiler.options import Options
from tilewright.torch.compiler.recomputation import recompute_normalized_values
from tilewright.torch.compiler.rewrites import rewrite_functions
from tilewright.torch.cuda import find_served_gpu


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that Dynamo captured. As in Inductor, a `mode` may imply CUDA graphs."""
    parsed = Options.from_mapping(options)
    if mode in ("reduce-overhead", "max-autotune"):
        parsed = attrs.evolve(parsed, cuda_graphs=True)
    tensors = [value for value in example_inputs if isinstance(value, Tensor)]
    has_cpu_tensor = any(tensor.is_cpu and tensor.ndim for tensor in tensors)
    if tensors and not has_cpu_tensor and find_served_gpu(tensors) is None:
        inductor: Any = torch._TorchCompileInductorWrapper(mode, None, None)
        compiled: Callable[..., Any] = inductor(module, example_inputs)
        return compiled
    rewrite_functions(module)
    visible_counts: list[int] = []

    def split_joint_graph(
        joint: fx.GraphModule, *args: Any, num_fwd_outputs: int, **kwargs: Any
    ) -> Any:
        visible_counts.append(num_fwd_outputs)
        recompute_normalized_values(joint)
        return min_cut_rematerialization_partition(
            joint, *args, num_fwd_outputs=num_fwd_outputs, **kwargs
        )

    def compile_forward(graph: fx.GraphModule, _: object) -> CompiledGraph:
        return CompiledGraph(graph, parsed, visible_count=max(visible_counts, default=None))

    def compile_inference(graph: fx.GraphModule, _: object) -> CompiledGraph:
        return CompiledGraph(graph, parsed, _find_frozen_inputs(graph) if parsed.freezing else ())

    return aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=lambda graph, _: CompiledGraph(graph, parsed),
        inference_compiler=compile_inference,
        partition_fn=split_joint_graph,
    )(module, example_inputs)


def _find_frozen_inputs(module: fx.GraphModule) -> list[int]:
    """The parameters and buffers that the graph does not change."""
    metadata = TracingContext.get().fw_metadata
    assert metadata is not None
    values = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
    if len(values) != len(metadata.input_info):  # Tokens or subclasses have shifted the indices.
        return []
    return [
        index
        for index in metadata.static_input_indices
        if isinstance(value := values[index], Tensor)
        and value.layout is torch.strided
        and not has_free_symbols(value)
        and not metadata.input_info[index].mutates_data
    ]
