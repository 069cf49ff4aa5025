"""From a region's ATen nodes, at concrete sizes, to optimized steps."""

import operator
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from torch import Tensor, fx

from algorithms.placement import MAX_ALIGNMENT
from tilewright.torch.compiler.builder import Builder
from tilewright.torch.compiler.copy_elision import elide_copies
from tilewright.torch.compiler.depth_first import fuse_depth_first
from tilewright.torch.compiler.folding import fold_affine_steps
from tilewright.torch.compiler.fusion import fuse_pointwise_steps, remove_dead_steps
from tilewright.torch.compiler.ir import Step, Value
from tilewright.torch.compiler.memory import Memory
from tilewright.torch.compiler.options import Options
from tilewright.torch.compiler.partition import Stage
from tilewright.torch.compiler.registry import Lowering, bind_arguments
from tilewright.torch.compiler.sizes import Sizes, TensorForm
from tilewright.torch.compiler.sum_fusion import fuse_summed_products


class Translation(NamedTuple):
    steps: list[Step]
    inputs: list[Value]
    outputs: list[Value]


def translate_stage(
    stage: Stage,
    lowerings: Mapping[fx.Node, Lowering],
    inputs: Mapping[fx.Node, Tensor],
    constants: Mapping[fx.Node, Tensor],
    sizes: Sizes,
    fixed: Collection[fx.Node],
    memory: Memory,
    options: Options,
) -> Translation:
    """Only the forms of `inputs` are used. Outputs in `fixed` get eager PyTorch's strides."""
    builder = Builder(memory.device, memory.torch_device, options)
    values: dict[fx.Node, Any] = {}
    for node in stage.inputs:
        if node in inputs:
            values[node] = builder.make_value(TensorForm.from_tensor(inputs[node]), is_input=True)
        elif node in constants:
            values[node] = _import_constant(builder, node.name, constants[node])
        else:
            values[node] = sizes.evaluate(node.meta["val"])
    for node in stage.nodes:
        if node.target is operator.getitem:
            source: Any = node.args[0]
            values[node] = values[source][node.args[1]] if node.users else None
            continue
        forms = sizes.get_form(node)
        builder.origin = get_operator_name(node)
        builder.results = [forms] if isinstance(forms, TensorForm) else forms
        arguments = bind_arguments(node, values.__getitem__)
        if any(0 in form.shape for form in builder.results[:1] if form):
            raise ValueError(f"the result of {builder.origin} is empty")
        values[node] = lowerings[node].lower(builder, *arguments.values())
    builder.origin = "output"
    outputs = [builder.export(values[x], sizes.get_form(x), x not in fixed) for x in stage.outputs]
    steps = fold_affine_steps(builder, remove_dead_steps(builder.steps))
    steps = fuse_pointwise_steps(fuse_summed_products(builder, steps))
    steps = elide_copies(fuse_depth_first(steps))
    return Translation(steps, [values[node] for node in inputs], outputs)


def get_operator_name(node: fx.Node) -> str:
    target = getattr(node.target, "overloadpacket", node.target)
    return str(getattr(target, "__name__", target))


def _import_constant(builder: Builder, name: str, tensor: Tensor) -> Value:
    if tensor.data_ptr() % MAX_ALIGNMENT:
        tensor = tensor.clone()
    return builder.make_constant(TensorForm.from_tensor(tensor), name, lambda: tensor)
